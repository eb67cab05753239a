//! Texture and surface instructions. The front end lays out their operands by a [`Form`], and the
//! runtime runs it.

use rouge_ptx::{Modifiers, Type};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instruction {
    /// As it was written, for messages and for writing PTX.
    pub mnemonic: Box<str>,
    pub form: Form,
}

/// What an instruction does. Its routine takes the handle, the layer if there is one, the
/// coordinates, and then what its operation says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// `tex` or `tld4`. Then come the level or the two gradients, and perhaps the offsets.
    Lookup(Geometry, Lookup),
    /// `suld`, `sust` or `sured`. Then come the values to store.
    Surface(Geometry, Access),
    /// `txq` or `suq`, which ask for the width, the height or the depth. A level may follow.
    Size { axis: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// How many coordinates there are, without the layer.
    pub dimensions: usize,
    pub layered: bool,
    pub cube: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub lod: Lod,
    /// Whether the coordinates are integers.
    pub indexed: bool,
    /// The channel that `tld4` gathers.
    pub gather: Option<usize>,
    /// The type of the destination's registers. The routine gives four values even for `.f16x2`.
    pub output: Type,
}

/// How a lookup chooses its level of detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lod {
    Base,
    Level,
    Gradients,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub operation: Operation,
    /// Whether `x` counts texels, whose format is heeded, rather than bytes.
    pub formatted: bool,
    pub ty: Type,
    pub count: usize,
    pub outside: Outside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Load,
    Store,
    Reduce(Reduction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reduction {
    Add,
    Min,
    Max,
    And,
    Or,
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outside {
    Trap,
    Clamp,
    Zero,
}

type Result<T> = std::result::Result<T, String>;

impl Instruction {
    pub fn decode(mnemonic: &str) -> Result<Instruction> {
        let (opcode, mut words) = Modifiers::split(mnemonic);
        let w = &mut words;
        let form = match opcode {
            "tex" => Form::Lookup(geometry(w)?, lookup(w, None)?),
            "tld4" => {
                let channel = w.choose(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
                Form::Lookup(geometry(w)?, lookup(w, Some(channel))?)
            }
            "suld" => Form::Surface(geometry(w)?, access(w, Operation::Load)?),
            "sust" => Form::Surface(geometry(w)?, access(w, Operation::Store)?),
            "sured" => {
                let operation = Operation::Reduce(reduction(w)?);
                Form::Surface(geometry(w)?, access(w, operation)?)
            }
            "txq" | "suq" => Form::Size { axis: axis(w)? },
            _ => return Err(format!("Rouge does not support `{opcode}`")),
        };
        words.finish().map(|()| Instruction { mnemonic: mnemonic.into(), form })
    }
}

impl Form {
    pub fn writes(self) -> bool {
        matches!(self, Form::Surface(_, access) if access.operation != Operation::Load)
    }
}

impl Lookup {
    pub fn gives_halves(&self) -> bool {
        matches!(self.output, Type::F16 | Type::F16x2)
    }
}

fn ty(words: &mut Modifiers<&str>, names: &[&'static str]) -> Result<Type> {
    Ok(Type::from_name(words.require(names)?).expect("the names are of types"))
}

fn geometry(words: &mut Modifiers<&str>) -> Result<Geometry> {
    let flat = |dimensions, layered| Geometry { dimensions, layered, cube: false };
    let cube = |layered| Geometry { dimensions: 3, layered, cube: true };
    words.choose(&[
        ("1d", flat(1, false)),
        ("2d", flat(2, false)),
        ("3d", flat(3, false)),
        ("a1d", flat(1, true)),
        ("a2d", flat(2, true)),
        ("cube", cube(false)),
        ("acube", cube(true)),
    ])
}

fn lookup(words: &mut Modifiers<&str>, gather: Option<usize>) -> Result<Lookup> {
    let lod = words.choose(&[("base", Lod::Base), ("level", Lod::Level), ("grad", Lod::Gradients)]);
    let output = ty(words, &["u32", "s32", "f32", "f16", "f16x2"])?;
    words.require(&[if output == Type::F16x2 { "v2" } else { "v4" }])?;
    let indexed = words.choose(&[("f32", false), ("s32", true)])?;
    Ok(Lookup { lod: lod.unwrap_or(Lod::Base), indexed, gather, output })
}

fn reduction(words: &mut Modifiers<&str>) -> Result<Reduction> {
    use Reduction::*;
    words.choose(&[("add", Add), ("min", Min), ("max", Max), ("and", And), ("or", Or)])
}

fn access(words: &mut Modifiers<&str>, operation: Operation) -> Result<Access> {
    let formatted =
        words.require(if operation == Operation::Load { &["b"] } else { &["b", "p"] })? == "p";
    words.take_any(&["ca", "cg", "cs", "cv", "wb", "wt"]);
    let (ty, count) = if let Operation::Reduce(_) = operation {
        (ty(words, &["b32", "u32", "s32", "b64", "u64", "s64"])?, 1)
    } else {
        let count = words.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        (ty(words, if formatted { &["b32"] } else { &["b8", "b16", "b32", "b64"] })?, count)
    };
    let modes = [("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)];
    Ok(Access { operation, formatted, ty, count, outside: words.choose(&modes)? })
}

fn axis(words: &mut Modifiers<&str>) -> Result<usize> {
    words.take("level");
    words.require(&["b32"])?;
    words.choose(&[("width", 0), ("height", 1), ("depth", 2)])
}
