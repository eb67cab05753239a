//! The words that declarations are made of: types, state spaces and linkage.

use std::fmt;

/// Declares an enum of PTX keywords, with the spelling of each (less its dot).
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[doc = concat!("`.", $text, "`")] $(#[$doc])* $variant,)*
        }

        impl $name {
            /// Reads a keyword that is written without its dot.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The keyword, without its dot.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, ".{}", self.name())
            }
        }
    };
}

keywords! {
    /// The type of a register, or of one element of a variable.
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", Bf16 = "bf16", Bf16x2 = "bf16x2", F32 = "f32", F64 = "f64",
        Texref = "texref", Samplerref = "samplerref", Surfref = "surfref",
    }
}

impl Type {
    /// The size in bytes. A predicate counts as one, and an opaque type as a 64-bit handle.
    pub fn size(self) -> u64 {
        use Type::*;
        match self {
            Pred | B8 | U8 | S8 => 1,
            B16 | U16 | S16 | F16 | Bf16 => 2,
            B32 | U32 | S32 | F16x2 | Bf16x2 | F32 => 4,
            B64 | U64 | S64 | F64 | Texref | Samplerref | Surfref => 8,
            B128 => 16,
        }
    }

    /// Whether this is a reference to a texture, a sampler or a surface.
    pub fn is_opaque(self) -> bool {
        matches!(self, Type::Texref | Type::Samplerref | Type::Surfref)
    }
}

keywords! {
    /// A state space.
    Space {
        /// holds the parameters of a `.func` and a module's own registers. A body's are no
        /// variables.
        Reg = "reg",
        Global = "global", Const = "const", Shared = "shared", Local = "local", Param = "param",
    }
}

/// Which other modules see a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Linkage {
    /// No directive: private to its module.
    #[default]
    Internal,
    /// `.visible`
    Visible,
    /// `.extern`: declared here, and defined elsewhere or, for shared memory, by the launch.
    Extern,
    /// `.weak`: visible, and yields to any other definition.
    Weak,
    /// `.common`: like weak, and the largest definition wins.
    Common,
}
