//! The probes of the tensor cores' instructions, which a warp or a warpgroup runs together.
//!
//! | Operand | Meaning |
//! |---|---|
//! | `<f16*4` | a vector of 4 registers, full of inputs of this kind; with no `*`, one register |
//! | `>b32*4` | the same, for outputs |
//! | `=f32*4` | the same, for inputs that become outputs |
//! | `@f16+0x4000000000000002` | a descriptor with these bits, of a tile of such inputs in shared memory |
//! | `<sp`, `<sp::ordered_metadata`, `<halves` | where a sparse matrix's elements are |
//! | `[tile]`, `[%generic]` | a tile of random bits in shared memory, which is an output too |
//! | `[%row]` | 16 bytes of that tile, at a different place for each lane |
//!
//! Each block has inputs in its own [`Distribution`]. The answers depend on every bit made here.

use std::fmt::Write;
use std::iter::repeat_n;

use crate::Probe;
use crate::inputs::{Layout, Random};

const WARP: usize = 32;
const WARPGROUP: usize = 128;
/// How many registers of each thread fill a tile that has a descriptor.
const DESCRIBED: usize = 32;
/// The bytes of the tile. A warp moves 128 at a time.
const TILE: usize = 5120;

/// What one block's floats are like.
#[derive(Clone, Copy)]
enum Distribution {
    /// Small and whole, so that nothing is rounded.
    Exact,
    /// Within this many powers of two of 1.
    Spread(u64),
    /// Among the subnormals, or such that products are.
    Tiny,
    /// Such that sums of products overflow.
    Huge,
    /// Mostly zero, with infinities and NaNs here and there.
    Special,
    Random,
}

const DISTRIBUTIONS: [Distribution; 8] = [
    Distribution::Exact,
    Distribution::Spread(1),
    Distribution::Spread(4),
    Distribution::Spread(12),
    Distribution::Tiny,
    Distribution::Huge,
    Distribution::Special,
    Distribution::Random,
];

pub fn is_matrix(form: &str) -> bool {
    let opcode = form.split('.').next();
    matches!(opcode, Some("mma" | "wmma" | "wgmma" | "ldmatrix" | "stmatrix" | "movmatrix"))
}

/// One register of an operand.
#[derive(Clone)]
struct Register<'a> {
    kind: &'a str,
    name: String,
    bytes: usize,
}

pub fn probe(form: &str) -> Probe {
    let (mut inputs, mut outputs, mut instruction) = (Vec::new(), Vec::new(), String::new());
    let is_warpgroup = form.starts_with("wgmma");
    let (lanes, mut staging) = (if is_warpgroup { WARPGROUP } else { WARP }, String::new());
    for word in form.split_inclusive([' ', ',']) {
        let (operand, comma) = word.split_at(word.trim_end_matches([' ', ',']).len());
        match operand.split_at_checked(1) {
            Some(("<", operand)) => instruction += &declare(operand, "in", &mut inputs),
            Some((">", operand)) => instruction += &declare(operand, "out", &mut outputs),
            Some(("=", operand)) => {
                let first = inputs.len();
                instruction += &declare(operand, "in", &mut inputs);
                outputs.extend_from_slice(&inputs[first..]);
            }
            Some(("@", operand)) => instruction += &describe(operand, &mut inputs, &mut staging),
            _ => instruction += operand,
        }
        instruction += comma;
    }
    let blocks = WARPGROUP / lanes * DISTRIBUTIONS.len();
    let (tile, blocks) = if form.contains('[') { (TILE, 2) } else { (0, blocks) };
    if is_warpgroup {
        instruction = format!(
            "{staging}fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;\n{instruction};\n\
             wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"
        );
    }
    let size =
        |registers: &[Register]| tile + lanes * registers.iter().map(|r| r.bytes).sum::<usize>();

    let mut body = String::from(
        ".reg .b32 %lane, %block, %row, %word; .reg .b64 %input, %output, %at, %generic;\n\
         mov.u32 %lane, %tid.x; mov.u32 %block, %ctaid.x;\n",
    );
    for (buffer, registers) in [("input", &inputs), ("output", &outputs)] {
        _ = writeln!(body, "ld.param.u64 %{buffer}, [{buffer}];");
        _ = writeln!(body, "mad.wide.u32 %{buffer}, %block, {}, %{buffer};", size(registers));
        for register in registers.iter().filter(|it| it.name.contains(&buffer[..2])) {
            _ = writeln!(body, ".reg .b{} {};", 8 * register.bytes, register.name);
        }
    }
    body += &move_registers(&inputs, lanes, tile, "ld.global.bN REGISTER, [%at];", "%input");
    if tile != 0 {
        _ = writeln!(body, ".shared .align 128 .b8 tile[{TILE}];\ncvta.shared.u64 %generic, tile;");
        body += &move_tile(
            "Fill",
            "ld.global.b32 %word, [%at]; st.shared.b32 [%row], %word;",
            "%input",
        );
        body += "mad.lo.u32 %row, %lane, 37, 11; and.b32 %row, %row, 255;\n";
        body += "mov.u32 %word, tile; mad.lo.u32 %row, %row, 16, %word;\n";
    }
    _ = writeln!(body, "{instruction};");
    body += &move_registers(&outputs, lanes, tile, "st.global.bN [%at], REGISTER;", "%output");
    if tile != 0 {
        body += &move_tile(
            "Drain",
            "ld.shared.b32 %word, [%row]; st.global.b32 [%at], %word;",
            "%output",
        );
    }
    let (input, output_size) = (input(&inputs, lanes, tile, blocks), blocks * size(&outputs));
    Probe {
        name: form.into(),
        body,
        blocks: blocks as u32,
        threads: lanes as u32,
        input,
        output_size,
    }
}

/// Adds an operand's registers to a list, and gives its text.
fn declare<'a>(operand: &'a str, prefix: &str, registers: &mut Vec<Register<'a>>) -> String {
    let (kind, count) =
        operand.split_once('*').map_or((operand, None), |(kind, n)| (kind, n.parse().ok()));
    let (first, bytes) = (registers.len(), if kind.ends_with("64") { 8 } else { 4 });
    let names: Vec<_> =
        (first..first + count.unwrap_or(1)).map(|index| format!("%{prefix}{index}")).collect();
    registers.extend(names.iter().map(|name| Register { kind, name: name.clone(), bytes }));
    if count.is_some() { format!("{{{}}}", names.join(", ")) } else { names.concat() }
}

/// Adds the code that fills a tile from more registers, and gives the name of its descriptor.
fn describe<'a>(operand: &'a str, registers: &mut Vec<Register<'a>>, code: &mut String) -> String {
    let (kind, bits) = operand.split_once('+').expect("a descriptor's bits");
    let (tile, row) = (format!("tile{}", registers.len()), 4 * WARPGROUP);
    _ = writeln!(
        code,
        ".shared .align 1024 .b8 {tile}[{}]; .reg .b64 %{tile}; mov.u32 %word, {tile};\n\
         mad.lo.u32 %row, %lane, 4, %word; bfe.u32 %word, %word, 4, 14;\n\
         mad.wide.u32 %{tile}, %word, 1, {bits};",
        DESCRIBED * row
    );
    for offset in (0..).step_by(row).take(DESCRIBED) {
        _ = writeln!(code, "st.shared.b32 [%row+{offset}], {};", declare(kind, "in", registers));
    }
    format!("%{tile}")
}

/// Each register is a row of a buffer, with an element for each lane.
fn move_registers(
    registers: &[Register],
    lanes: usize,
    mut offset: usize,
    template: &str,
    buffer: &str,
) -> String {
    let mut text = String::new();
    for Register { name, bytes, .. } in registers {
        let access = template.replace('N', &(8 * bytes).to_string()).replace("REGISTER", name);
        _ = writeln!(
            text,
            "mad.wide.u32 %at, %lane, {bytes}, {buffer}; add.u64 %at, %at, {offset}; {access}"
        );
        offset += lanes * bytes;
    }
    text
}

/// A loop in which `%row` goes over the tile, and `%at` over the start of a buffer.
fn move_tile(label: &str, step: &str, buffer: &str) -> String {
    format!(
        "bar.sync 0;\n{{ .reg .b32 %offset; .reg .pred %more; shl.b32 %offset, %lane, 2;\n\
         {label}: mov.u32 %row, tile; add.u32 %row, %row, %offset; \
         mad.wide.u32 %at, %offset, 1, {buffer};\n\
         {step}\nadd.u32 %offset, %offset, 128; setp.lt.u32 %more, %offset, {TILE}; \
         @%more bra {label}; }}\n\
         bar.sync 0;\n"
    )
}

fn input(registers: &[Register], lanes: usize, tile: usize, blocks: usize) -> Vec<u8> {
    let (mut bytes, random) = (Vec::new(), &mut Random(1));
    for &distribution in DISTRIBUTIONS.iter().cycle().take(blocks) {
        bytes.extend((0..tile).map(|_| random.bits() as u8));
        for register in registers.iter().flat_map(|register| repeat_n(register, lanes)) {
            bytes.extend(&contents(register, distribution, random).to_le_bytes()[..register.bytes]);
        }
    }
    bytes
}

fn contents(register: &Register, distribution: Distribution, random: &mut Random) -> u64 {
    let mut nibbles = |choices: &[u64]| (0..8).fold(0, |all, _| all << 4 | pick(choices, random));
    let layout = match register.kind {
        "sp" => return nibbles(&[1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14]),
        "sp::ordered_metadata" => return nibbles(&[4, 8, 9, 12, 13, 14]),
        "halves" => return nibbles(&[4, 14]),
        // Near where a sum saturates, or near zero.
        "s32" => {
            return pick(&[0, 1 << 31], random)
                + (random.bits() as i32 >> pick(&[12, 16, 22, 28], random)) as u64 % (1 << 32);
        }
        kind => Layout::named(kind),
    };
    let Some(layout) = layout else { return random.bits() };
    let starts = (0..8 * register.bytes).step_by(layout.bits() as usize);
    starts.fold(0, |all, start| all | float(layout, distribution, random) << start)
}

fn pick(choices: &[u64], random: &mut Random) -> u64 {
    choices[random.below(choices.len() as u64) as usize]
}

fn float(layout: Layout, distribution: Distribution, random: &mut Random) -> u64 {
    let Layout { exponent: exponent_bits, fraction: fraction_bits } = layout;
    let (top, bias) = ((1u64 << exponent_bits) - 1, (1u64 << (exponent_bits - 1)) - 1);
    let (sign, fraction) = (random.below(2u32), random.bits() >> (64 - fraction_bits));
    let (exponent, fraction) = match distribution {
        Distribution::Exact => (bias + 1, random.below(2u32) << (fraction_bits - 1)),
        Distribution::Spread(by) => {
            (bias - by.min(bias) + random.below(2 * by.min(bias)), fraction)
        }
        Distribution::Tiny => (pick(&[0, 0, 1, bias / 2 - 2, bias / 2], random), fraction),
        Distribution::Huge => (bias + bias / 2 - 1 + random.below(3u32), fraction),
        Distribution::Special => match random.below(64u32) {
            0 => (top, 0),
            1 => (top, fraction | 1),
            2..24 => (bias, fraction),
            _ => (0, 0),
        },
        Distribution::Random => (random.below(top), fraction),
    };
    (sign << exponent_bits | exponent) << fraction_bits | fraction
}
