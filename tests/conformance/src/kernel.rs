//! Makes a kernel of one form: each thread loads its inputs, runs the form and stores its outputs.
//!
//! The input and the output are each a column of 64-bit words for every operand. Besides those
//! operands, a form may use `%h0`, `%r0`, `%d0`, `%q0` and `%p0` and their successors, of 16 to 128
//! bits and predicates, and the addresses of 16 bytes of its own: `%global`, and `%shared` with its
//! generic address `%generic`.

use crate::Probe;
use crate::inputs::{self, Kind};

const THREADS: usize = 128;
const CELL: usize = 16;

const PROLOGUE: &str = "\
.reg .b16 %h<8>; .reg .b32 %r<8>, %row, %word<2>; .reg .b64 %d<8>, %in, %out, %offset;
.reg .b128 %q<3>; .reg .pred %p<4>;
ld.param.u64 %in, [input]; ld.param.u64 %out, [output];
mov.u32 %word0, %ctaid.x; mov.u32 %word1, %tid.x; mad.lo.u32 %row, %word0, 128, %word1;
mul.wide.u32 %offset, %row, 8; add.u64 %in, %in, %offset; add.u64 %out, %out, %offset;
";

const SHARED_CELL: &str = "\
.shared .align 16 .b8 cells[2048]; .reg .b32 %shared; .reg .b64 %generic;
mov.u32 %shared, cells; mad.lo.u32 %shared, %word1, 16, %shared;
cvt.u64.u32 %generic, %shared; cvta.shared.u64 %generic, %generic;
";

/// A form whose operands have been given registers.
pub struct Operands {
    text: String,
    pub inputs: Vec<Kind>,
    pub outputs: Vec<Kind>,
}

impl Operands {
    pub fn of(form: &str) -> Operands {
        let mut operands = Operands { text: String::new(), inputs: vec![], outputs: vec![] };
        let mut rest = form;
        while let Some(at) = rest.find(['<', '>']) {
            let (before, marker, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
            let end = after.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(after.len());
            let (list, prefix) = if marker == "<" {
                (&mut operands.inputs, 'i')
            } else {
                (&mut operands.outputs, 'o')
            };
            operands.text += &format!("{before}%{prefix}{}", list.len());
            list.push(Kind::named(&after[..end]));
            rest = &after[end..];
        }
        operands.text += rest;
        operands
    }
}

pub fn probe(form: &str) -> Probe {
    let Operands { text, inputs, outputs } = Operands::of(form);
    let columns = inputs::columns(&inputs, THREADS);
    let rows = columns.first().map_or(THREADS, Vec::len);
    let mut output_size = outputs.len() * rows * 8;

    let mut body = PROLOGUE.to_owned();
    if text.contains("%shared") || text.contains("%generic") {
        body += SHARED_CELL;
    }
    if text.contains("%global") {
        body += ".reg .b64 %global; add.u64 %global, %out, %offset;\n";
        body += &format!("add.u64 %global, %global, {output_size};\n");
        output_size += rows * CELL;
    }
    let mut stores = String::new();
    for (index, kind) in inputs.iter().enumerate() {
        body += &load(&format!("%i{index}"), kind.register_bits(), index * rows * 8);
    }
    for (index, kind) in outputs.iter().enumerate() {
        body += &declare(&format!("%o{index}"), kind.register_bits());
        stores += &store(&format!("%o{index}"), kind.register_bits(), index * rows * 8);
    }
    Probe {
        name: form.into(),
        body: format!("{body}{text};\n{stores}ret;\n"),
        blocks: (rows / THREADS) as u32,
        threads: THREADS as u32,
        input: columns.iter().flatten().flat_map(|word| word.to_le_bytes()).collect(),
        output_size,
    }
}

fn declare(register: &str, bits: u32) -> String {
    if bits == 1 {
        format!(".reg .pred {register};\n")
    } else {
        format!(".reg .b{bits} {register};\n")
    }
}

fn load(register: &str, bits: u32, offset: usize) -> String {
    declare(register, bits)
        + &match bits {
            1 => format!(
                "ld.global.b32 %word0, [%in+{offset}]; setp.ne.b32 {register}, %word0, 0;\n"
            ),
            _ => format!("ld.global.b{bits} {register}, [%in+{offset}];\n"),
        }
}

fn store(register: &str, bits: u32, offset: usize) -> String {
    match bits {
        1 => format!("selp.b32 %word0, 1, 0, {register}; st.global.b32 [%out+{offset}], %word0;\n"),
        _ => format!("st.global.b{bits} [%out+{offset}], {register};\n"),
    }
}
