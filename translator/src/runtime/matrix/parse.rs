//! Reads the mnemonics, and knows which shapes and types go together.

use super::fragment::Element::{self, *};
use super::fragment::{Fragment, Role};
use super::product::{Arithmetic, Product};
use super::quadpair::QuadPairs;
use super::transfer::{Direction, Tiles, Transfer};
use super::{Matrix, Operation};
use crate::isa::Form;

type Result<T> = std::result::Result<T, String>;

/// m, n and k.
type Shape = [usize; 3];

/// The modifiers that have not been read yet.
struct Words<'a>(Vec<&'a str>);

impl<'a> Words<'a> {
    fn take_with<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let at = self.0.iter().position(|&word| read(word).is_some())?;
        read(self.0.remove(at))
    }

    /// Takes one of the words that `choices` lists.
    fn take(&mut self, choices: &str) -> Option<&'a str> {
        self.take_with(|word| choices.split(' ').any(|choice| choice == word).then_some(word))
    }

    fn require(&mut self, choices: &str) -> Result<&'a str> {
        self.take(choices).ok_or_else(|| format!("it needs .{}", choices.replace(' ', " or .")))
    }

    fn element(&mut self) -> Result<Element> {
        self.take_with(Element::named)
            .ok_or_else(|| "it lacks a type that Rouge's tensor cores have".into())
    }

    fn is_row_major(&mut self) -> Result<bool> {
        Ok(self.require("row col")? == "row")
    }

    fn shape(&mut self) -> Result<Shape> {
        let read = |word: &str| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        };
        self.take_with(read).ok_or_else(|| "it needs a shape".into())
    }
}

impl Matrix {
    /// Gives nothing if the mnemonic is no instruction of the tensor cores.
    pub fn parse(mnemonic: &str) -> Option<Result<Matrix>> {
        let (opcode, modifiers) = mnemonic.split_once('.').unwrap_or((mnemonic, ""));
        let read: fn(&mut Words) -> Result<Operation> = match opcode {
            "mma" => mma,
            "wmma" => wmma,
            "ldmatrix" => |words| tiles(words, Direction::Load),
            "stmatrix" => |words| tiles(words, Direction::Store),
            "movmatrix" => |words| {
                ["m8n8", "trans", "b16"]
                    .iter()
                    .try_for_each(|word| words.require(word).map(drop))?;
                Ok(Operation::Transpose)
            },
            _ => return None,
        };
        let mut words = Words(modifiers.split('.').collect());
        words.take("aligned");
        let operation = words.require("sync").and_then(|_| read(&mut words));
        Some(match (operation, words.0.first()) {
            (Ok(_), Some(word)) => Err(format!("it cannot have .{word}")),
            (operation, _) => operation.map(Matrix),
        })
    }
}

fn tiles(words: &mut Words, direction: Direction) -> Result<Operation> {
    words.require("m8n8")?;
    words.require("b16")?;
    words.take("shared shared::cta");
    let count = usize::from(words.require("x1 x2 x4")?.as_bytes()[1] - b'0');
    Ok(Operation::Tiles(Tiles { direction, count, transposed: words.take("trans").is_some() }))
}

fn mma(words: &mut Words) -> Result<Operation> {
    let sparse = words.take("sp sp::ordered_metadata").is_some();
    let shape @ [m, n, k] = words.shape()?;
    let orders = [words.is_row_major()?, words.is_row_major()?];
    let types @ [d, a, b, c] =
        [words.element()?, words.element()?, words.element()?, words.element()?];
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
        (16, 8) => k == step || k == 2 * step || (a == F64 && k == 4 * step),
        _ => false,
    };
    if !known || (sparse && matches!(a, F64 | Bits)) {
        return Err(mismatch());
    }
    product(words, shape, types, sparse).map(Box::new).map(Operation::Product)
}

fn wmma(words: &mut Words) -> Result<Operation> {
    let (action, shape) = (words.require("load store mma")?, words.shape()?);
    if action != "mma" {
        return transfer(
            words,
            shape,
            if action == "load" { Direction::Load } else { Direction::Store },
        );
    }
    // A fragment is the same whichever way its matrix lay in memory.
    words.is_row_major().and(words.is_row_major())?;
    let (d, second) = (words.element()?, words.element()?);
    let types = match words.element() {
        Ok(b) => [d, second, b, words.element()?],
        Err(_) => [d, F16, F16, second],
    };
    if !is_wmma_shape(shape, types[1]) {
        return Err(mismatch());
    }
    let mut product = product(words, shape, types, false)?;
    [&mut product.a, &mut product.b].into_iter().for_each(repeat_halves);
    Ok(Operation::Product(Box::new(product)))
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
        fragment.copies = 8 / fragment.origins.len();
    }
}

fn transfer(
    words: &mut Words,
    shape @ [m, n, k]: Shape,
    direction: Direction,
) -> Result<Operation> {
    let matrix = words.require(if direction == Direction::Load { "a b c" } else { "d" })?;
    let (row_major, element) = (words.is_row_major()?, words.element()?);
    words.take("global shared shared::cta");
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
            let factors = [F16, Tf32, F64, S8, S4, Bits].into_iter();
            if !factors
                .filter(|&factor| is_wmma_shape(shape, factor))
                .any(|factor| accumulates(factor, element))
            {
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
            words.require("popc")?;
            Arithmetic::Count { differing: words.require("xor and")? == "xor" }
        }
        F64 => {
            let rounding = words.take("rn rz rm rp").unwrap_or("rn");
            let fma =
                Form::decode(&format!("fma.{rounding}.f64")).map_err(|error| error.to_string())?;
            Arithmetic::Double { fma: Box::new(fma), nearest: rounding == "rn" }
        }
        _ if d == S32 => Arithmetic::Integer { saturates: words.take("satfinite").is_some() },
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
