//! Reads the mnemonics, and knows which shapes and types go together.

use rouge_ptx::Modifiers;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::fragment::Element::{self, *};
use super::fragment::{Fragment, Role};
use super::instruction::{
    Arithmetic, Direction, Instruction, Operation, Product, QuadPairs, Tiles, Transfer,
};
use crate::intrinsic::form::Modifier::{Rm, Rn, Rp, Rz};

type Result<T> = std::result::Result<T, String>;

/// m, n and k.
type Shape = [usize; 3];

type Words<'a> = Modifiers<&'a str>;

impl Instruction {
    pub fn decode(mnemonic: &str) -> Result<Instruction> {
        let (opcode, mut words) = Modifiers::split(mnemonic);
        words.take("aligned");
        words.require(&["sync"])?;
        let operation = match opcode {
            "mma" => mma(&mut words, 8)?,
            "wgmma" => warpgroup_step(mma(&mut words, 16)?),
            "wmma" => wmma(&mut words)?,
            "ldmatrix" => tiles(&mut words, Direction::Load)?,
            "stmatrix" => tiles(&mut words, Direction::Store)?,
            "movmatrix" => {
                for word in ["m8n8", "trans", "b16"] {
                    words.require(&[word])?;
                }
                Operation::Transpose
            }
            _ => return Err(format!("Rouge does not support `{opcode}`")),
        };
        words.finish().map(|()| Instruction { mnemonic: mnemonic.into(), operation })
    }
}

/// It is stored as its mnemonic, so that no stored shape is one that the decoder would refuse.
impl Serialize for Instruction {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        self.mnemonic.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Instruction {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        Instruction::decode(<&str>::deserialize(from)?).map_err(de::Error::custom)
    }
}

fn element(words: &mut Words) -> Result<Element> {
    let found = words.take_with(|word| word.parse().ok());
    found.ok_or_else(|| "it lacks a type that Rouge's tensor cores have".into())
}

fn is_row_major(words: &mut Words) -> Result<bool> {
    words.choose(&[("row", true), ("col", false)])
}

fn shape(words: &mut Words) -> Result<Shape> {
    let read = |word: &str| {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
    };
    words.take_with(read).ok_or_else(|| "it needs a shape".into())
}

fn tiles(words: &mut Words, direction: Direction) -> Result<Operation> {
    words.require(&["m8n8"])?;
    words.require(&["b16"])?;
    words.take_any(&["shared", "shared::cta"]);
    let count = words.choose(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    Ok(Operation::Tiles(Tiles { direction, count, transposed: words.take("trans") }))
}

fn mma(words: &mut Words, widest: usize) -> Result<Operation> {
    let sparse = words.take_any(&["sp", "sp::ordered_metadata"]).is_some();
    let shape @ [m, n, k] = shape(words)?;
    let orders = [is_row_major(words)?, is_row_major(words)?];
    let types @ [d, a, b, c] = [element(words)?, element(words)?, element(words)?, element(words)?];
    if shape == [8, 8, 4] && (a, b) == (F16, F16) && !sparse {
        return match (d, c) {
            (F16, F16) | (F32, F16 | F32) => {
                Ok(Operation::QuadPairs(QuadPairs { row_major: orders, c, d }))
            }
            _ => Err(mismatch()),
        };
    }
    if orders != [true, false] {
        return Err("it needs .row.col".into());
    }
    // The k of one register of B, times how many registers of A's it may be.
    let step = 4 * a.per_register() * a.count() * if sparse { 2 } else { 1 };
    let small = matches!(a, F64 | S8 | U8 | S4 | U4 | Bits) && !sparse;
    let known = match (m, n) {
        (8, 8) => small && k == step,
        (16, 8 | 16) if n <= widest => k == step || k == 2 * step || (a == F64 && k == 4 * step),
        _ => false,
    };
    if !known || (sparse && matches!(a, F64 | Bits)) {
        return Err(mismatch());
    }
    product(words, shape, types, sparse).map(Operation::Product)
}

/// A warp's part of a `wgmma`, for 8 or 16 columns. It is spelled as an `mma` of that shape would
/// be.
fn warpgroup_step(operation: Operation) -> Operation {
    match operation {
        Operation::Product(it) if matches!(it.a.element, E4m3 | E5m2) => {
            Operation::Product(Product { arithmetic: Arithmetic::Coarse, ..it })
        }
        Operation::Product(it) if it.a.element == Tf32 => {
            Operation::Product(Product { arithmetic: Arithmetic::Float { steps: 1 }, ..it })
        }
        _ => operation,
    }
}

fn wmma(words: &mut Words) -> Result<Operation> {
    let (action, shape) = (words.require(&["load", "store", "mma"])?, shape(words)?);
    if action != "mma" {
        let direction = if action == "load" { Direction::Load } else { Direction::Store };
        return transfer(words, shape, direction);
    }
    // A fragment is the same whichever way its matrix lay in memory.
    is_row_major(words).and(is_row_major(words))?;
    let (d, second) = (element(words)?, element(words)?);
    let types = match element(words) {
        Ok(b) => [d, second, b, element(words)?],
        Err(_) => [d, F16, F16, second],
    };
    if !is_wmma_shape(shape, types[1]) {
        return Err(mismatch());
    }
    let mut product = product(words, shape, types, false)?;
    [&mut product.a, &mut product.b].into_iter().for_each(repeat_halves);
    Ok(Operation::Product(product))
}

fn is_wmma_shape(shape: Shape, element: Element) -> bool {
    match shape {
        [16, 16, 16] | [32, 8, 16] | [8, 32, 16] => matches!(element, F16 | Bf16 | S8 | U8),
        [16, 16, 8] => element == Tf32,
        [8, 8, 4] => element == F64,
        [8, 8, 32] => matches!(element, S4 | U4),
        [8, 8, 128] => element == Bits,
        _ => false,
    }
}

fn repeat_halves(fragment: &mut Fragment) {
    if fragment.element == F16 {
        fragment.copies = 8 / fragment.registers();
    }
}

fn transfer(
    words: &mut Words,
    shape @ [m, n, k]: Shape,
    direction: Direction,
) -> Result<Operation> {
    let matrix =
        words.require(if direction == Direction::Load { &["a", "b", "c"] } else { &["d"] })?;
    let (row_major, element) = (is_row_major(words)?, element(words)?);
    words.take_any(&["global", "shared", "shared::cta"]);
    let (inner, transposed) = (k / element.count(), n > m);
    let (fragment, rows_are_outer) = match matrix {
        "a" | "b" if !is_wmma_shape(shape, element) => return Err(mismatch()),
        "a" | "b" => {
            let role = if (matrix == "a") != transposed { Role::A } else { Role::B };
            let mut fragment =
                Fragment::new(role, element, if matrix == "a" { m } else { n }, inner);
            repeat_halves(&mut fragment);
            (fragment, matrix == "a")
        }
        _ => {
            let fits = |factor| is_wmma_shape(shape, factor) && accumulates(factor, element);
            if ![F16, Tf32, F64, S8, S4, Bits].into_iter().any(fits) {
                return Err(mismatch());
            }
            (Fragment::new(Role::Accumulator, element, m.max(n), m.min(n)), !transposed)
        }
    };
    let along_lines = row_major == rows_are_outer;
    if matches!(element, S4 | U4 | Bits) && !along_lines {
        return Err("elements of less than a byte need a row-major A and a column-major B".into());
    }
    Ok(Operation::Transfer(Transfer { direction, fragment, along_lines }))
}

/// Whether products of `factor` may be summed in `sum`.
fn accumulates(factor: Element, sum: Element) -> bool {
    match factor {
        F16 | E4m3 | E5m2 => matches!(sum, F16 | F32),
        Bf16 | Tf32 => sum == F32,
        F64 => sum == F64,
        S8 | U8 | S4 | U4 | Bits => sum == S32,
        F32 | S32 => false,
    }
}

fn product(
    words: &mut Words,
    [m, n, k]: Shape,
    [d, a, b, c]: [Element; 4],
    sparse: bool,
) -> Result<Product> {
    let alike = a == b || (a.bits() == b.bits() && a.bits() <= 8);
    if !alike || ![(a, c), (a, d), (b, d)].iter().all(|&(factor, sum)| accumulates(factor, sum)) {
        return Err(mismatch());
    }
    let arithmetic = match a {
        Bits => {
            words.require(&["popc"])?;
            Arithmetic::Count { differing: words.require(&["xor", "and"])? == "xor" }
        }
        F64 => {
            let roundings = [("rn", Rn), ("rz", Rz), ("rm", Rm), ("rp", Rp)];
            Arithmetic::Double(words.choose(&roundings).unwrap_or(Rn))
        }
        _ if d == S32 => Arithmetic::Integer { saturates: words.take("satfinite") },
        // `wmma` on tf32, which alone has this n, is made of two m16n8k4.
        _ => Arithmetic::Float { steps: if a == Tf32 && n == 16 { 2 } else { 1 } },
    };
    // A wide product is done as its transpose, so that the longer side always lies along vectors.
    let (transposed, k) = (n > m, k / a.count());
    let (a, b, m, n) = if transposed { (b, a, n, m) } else { (a, b, m, n) };
    Ok(Product {
        a: Fragment::new(Role::A, a, m, if sparse { k / 2 } else { k }),
        b: Fragment::new(Role::B, b, n, k),
        c: Fragment::new(Role::Accumulator, c, m, n),
        d: Fragment::new(Role::Accumulator, d, m, n),
        transposed,
        arithmetic,
    })
}

fn mismatch() -> String {
    "its shape and its types do not go together".into()
}
