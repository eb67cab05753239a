//! What the mnemonic of a texture or surface instruction says. The front end reads it to lay out the
//! operands, and the runtime to run them.

use rouge_ptx::Type;

use super::Shape;

/// An instruction. Its routine takes the handle, the layer if there is one, the coordinates, and
/// then what its operation says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// `tex` or `tld4`. Then come the level or the two gradients, and perhaps the offsets.
    Lookup(Geometry, Lookup),
    /// `suld`, `sust` or `sured`. Then come the values to store.
    Surface(Geometry, Access),
    /// `txq` or `suq`, which ask for the width, the height or the depth. A level may follow.
    Size { axis: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    /// How many coordinates there are, without the layer.
    pub dimensions: usize,
    pub layered: bool,
    pub cube: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lookup {
    pub lod: Lod,
    /// Whether the coordinates are integers.
    pub indexed: bool,
    /// The channel that `tld4` gathers.
    pub gather: Option<usize>,
    /// The type of the destination's registers. The routine gives four values even for `.f16x2`.
    pub output: Type,
}

/// How a lookup chooses its level of detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lod {
    Base,
    Level,
    Gradients,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub operation: Operation,
    /// Whether `x` counts texels, whose format is heeded, rather than bytes.
    pub formatted: bool,
    pub ty: Type,
    pub count: usize,
    pub outside: Outside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Load,
    Store,
    Reduce(Reduction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Add,
    Min,
    Max,
    And,
    Or,
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outside {
    Trap,
    Clamp,
    Zero,
}

type Result<T> = std::result::Result<T, String>;

impl Form {
    pub fn decode(mnemonic: &str) -> Result<Form> {
        let mut words = Words(mnemonic.split('.').collect());
        let form = match words.0.remove(0) {
            "tex" => Form::Lookup(words.geometry()?, words.lookup(None)?),
            "tld4" => {
                let channel = words.require(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
                Form::Lookup(words.geometry()?, words.lookup(Some(channel))?)
            }
            "suld" => Form::Surface(words.geometry()?, words.access(Operation::Load)?),
            "sust" => Form::Surface(words.geometry()?, words.access(Operation::Store)?),
            "sured" => {
                let operation = Operation::Reduce(words.reduction()?);
                Form::Surface(words.geometry()?, words.access(operation)?)
            }
            "txq" | "suq" => Form::Size { axis: words.axis()? },
            opcode => return Err(format!("Rouge does not support `{opcode}`")),
        };
        words.0.first().map_or(Ok(form), |word| Err(format!("it cannot have .{word}")))
    }
}

impl Lookup {
    pub fn gives_halves(&self) -> bool {
        matches!(self.output, Type::F16 | Type::F16x2)
    }
}

impl Geometry {
    /// Whether a lookup with this geometry finds anything in an image of that shape.
    pub(super) fn suits(self, shape: Shape, indexed: bool) -> bool {
        match (self.dimensions, self.layered) {
            _ if self.cube => shape == Shape::Cubes,
            (1, false) if indexed => matches!(shape, Shape::Buffer | Shape::Rows),
            (1, true) => shape == Shape::Rows,
            (1 | 2, _) => shape == Shape::Planes,
            _ => shape == Shape::Volume,
        }
    }

    /// The same for a surface, which is less particular.
    pub(super) fn suits_surface(self, shape: Shape) -> bool {
        match self.dimensions {
            1 => shape == Shape::Rows,
            2 => shape != Shape::Rows,
            _ => shape == Shape::Volume,
        }
    }
}

/// The modifiers that are still to be understood.
struct Words<'a>(Vec<&'a str>);

impl Words<'_> {
    /// Takes the first modifier that is among the choices, and gives its meaning.
    fn take<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let meaning = |word| Some(choices.iter().find(|choice| choice.0 == word)?.1);
        let mut words = self.0.iter().enumerate();
        let (index, found) = words.find_map(|(index, &word)| Some((index, meaning(word)?)))?;
        self.0.remove(index);
        Some(found)
    }

    fn require<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.take(choices).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
            format!("Rouge supports it only with .{}", words.join(" or ."))
        })
    }

    fn ty(&mut self, names: &[&str]) -> Result<Type> {
        let named = names.iter().filter_map(|&name| Some((name, Type::from_name(name)?)));
        self.require(&named.collect::<Vec<_>>())
    }

    fn geometry(&mut self) -> Result<Geometry> {
        let flat = |dimensions, layered| Geometry { dimensions, layered, cube: false };
        let cube = |layered| Geometry { dimensions: 3, layered, cube: true };
        self.require(&[
            ("1d", flat(1, false)),
            ("2d", flat(2, false)),
            ("3d", flat(3, false)),
            ("a1d", flat(1, true)),
            ("a2d", flat(2, true)),
            ("cube", cube(false)),
            ("acube", cube(true)),
        ])
    }

    fn lookup(&mut self, gather: Option<usize>) -> Result<Lookup> {
        let lod =
            self.take(&[("base", Lod::Base), ("level", Lod::Level), ("grad", Lod::Gradients)]);
        let output = self.ty(&["u32", "s32", "f32", "f16", "f16x2"])?;
        self.require(&[(if output == Type::F16x2 { "v2" } else { "v4" }, ())])?;
        let indexed = self.require(&[("f32", false), ("s32", true)])?;
        Ok(Lookup { lod: lod.unwrap_or(Lod::Base), indexed, gather, output })
    }

    fn reduction(&mut self) -> Result<Reduction> {
        use Reduction::*;
        self.require(&[("add", Add), ("min", Min), ("max", Max), ("and", And), ("or", Or)])
    }

    fn access(&mut self, operation: Operation) -> Result<Access> {
        let layouts = [("b", false), ("p", true)];
        let formatted =
            self.require(&layouts[..if operation == Operation::Load { 1 } else { 2 }])?;
        self.take(&["ca", "cg", "cs", "cv", "wb", "wt"].map(|cache| (cache, ())));
        let (ty, count) = if let Operation::Reduce(_) = operation {
            (self.ty(&["b32", "u32", "s32", "b64", "u64", "s64"])?, 1)
        } else {
            let count = self.take(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
            (self.ty(if formatted { &["b32"] } else { &["b8", "b16", "b32", "b64"] })?, count)
        };
        let modes = [("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)];
        Ok(Access { operation, formatted, ty, count, outside: self.require(&modes)? })
    }

    fn axis(&mut self) -> Result<usize> {
        self.take(&[("level", ())]);
        self.ty(&["b32"])?;
        self.require(&[("width", 0), ("height", 1), ("depth", 2)])
    }
}
