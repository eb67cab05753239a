//! An instruction that only computes, with all its modifiers. `rouge_isa` gives it its meaning.

use std::fmt;

use rouge_ptx::{Instruction, Operand};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[rustfmt::skip]
pub enum Opcode {
    Add, Sub, Mul, Mad, Div, Abs, Neg, Min, Max,
    Mul24, Mad24, Addc, Subc, Madc, Rem, Sad, Dp2a, Dp4a,
    Fma, Rcp, Sqrt, Rsqrt, Ex2, Lg2, Sin, Cos, Tanh, Copysign, Testp,
    And, Or, Xor, Not, Cnot, Lop3, Shl, Shr, Shf,
    Popc, Clz, Brev, Bfind, Fns, Bfe, Bfi, Szext, Bmsk, Prmt,
    Setp, Set, Selp, Slct, Cvt,
    Vadd, Vsub, Vabsdiff, Vmin, Vmax, Vshl, Vshr, Vset, Vmad,
    Vadd2, Vsub2, Vavrg2, Vabsdiff2, Vmin2, Vmax2, Vset2,
    Vadd4, Vsub4, Vavrg4, Vabsdiff4, Vmin4, Vmax4, Vset4,
    /// `(old, operand) -> new`: what `atom` and `red` do to one element, in one state space.
    Atom,
    /// `(state, change) -> state`: what an arrival or a transaction does to an mbarrier.
    Mbarrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[rustfmt::skip]
pub enum Modifier {
    // Types.
    Pred, B16, B32, B64, U2, U4, U8, U16, U32, U64, S2, S4, S8, S16, S32, S64, U16x2, S16x2,
    F16, Bf16, Tf32, F32, F64, F16x2, Bf16x2, F32x2,
    E2m1x2, E2m3x2, E3m2x2, E4m3x2, E5m2x2, Ue8m0x2,
    // Rounding and range.
    Rn, Rz, Rm, Rp, Rna, Rni, Rzi, Rmi, Rpi, Approx, Full, Ftz, Sat, Satfinite, Relu, Oob,
    // Comparisons and classes.
    Eq, Ne, Lt, Le, Gt, Ge, Lo, Ls, Hi, Hs, Equ, Neu, Ltu, Leu, Gtu, Geu, Num, Nan,
    Finite, Infinite, Number, Notanumber, Normal, Subnormal,
    // Second operations.
    Add, Min, Max, Inc, Dec, And, Or, Xor, Abs, Xorsign, Cc, Po, Shr7, Shr15, Pack,
    /// Of `min` and `max`: a NaN is propagated.
    #[strum(to_string = "NaN")]
    PropagateNan,
    // Parts, shifts and permutations.
    Wide, L, R, Clamp, Wrap, Shiftamt, F4e, B4e, Rc8, Ecl, Ecr, Rc16,
    // State spaces.
    Global, Shared,
}

/// What is known of an f32 argument before the program runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// It is not subnormal.
    pub flushed: bool,
    /// It lies between 0 and 1.
    pub unit: bool,
}

/// The sign and the part of a register that a video instruction's operand names, as in `-%r1.h0`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector {
    pub negated: bool,
    /// Without the dot, and empty for the whole register.
    pub part: Box<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Form {
    pub opcode: Opcode,
    /// In the order in which they were written.
    pub modifiers: Vec<Modifier>,
    /// One for each operand, from the destination on, where operands decide the meaning: in video
    /// instructions, and in `min` and `max` of three.
    pub selectors: Vec<Selector>,
    /// What a pass has proved of each argument, if any has. No result depends on it.
    pub facts: Vec<Facts>,
    /// Whether the processor's mode does the work of its `.ftz`, so that its expansion need not.
    pub hardware_flushes: bool,
    /// Whether it is approximate, and must have the bits of a GPU's approximation.
    pub is_exact: bool,
}

impl Form {
    pub fn new(opcode: Opcode, modifiers: impl IntoIterator<Item = Modifier>) -> Form {
        let modifiers = modifiers.into_iter().collect();
        let (selectors, facts) = Default::default();
        Form { opcode, modifiers, selectors, facts, hardware_flushes: false, is_exact: false }
    }

    /// Reads the words of a mnemonic. Whether they go together is for `rouge_isa` to say.
    pub fn parse(mnemonic: &str) -> Result<Form, String> {
        let mut words = mnemonic.split('.');
        let opcode = words.next().and_then(|word| word.parse().ok());
        let opcode = opcode.ok_or("Rouge knows no such instruction")?;
        let modifier = |word: &str| word.parse().map_err(|_| format!("it cannot have .{word}"));
        Ok(Form::new(opcode, words.map(modifier).collect::<Result<Vec<_>, _>>()?))
    }

    pub fn decode(instruction: &Instruction) -> Result<Form, String> {
        let (mut form, operands) = (Form::parse(&instruction.mnemonic)?, &instruction.operands);
        let of_three = matches!(form.opcode, Opcode::Min | Opcode::Max) && operands.len() == 4;
        if of_three || form.is_video() {
            form.selectors = operands.iter().map(selector).collect();
        }
        Ok(form)
    }

    pub fn is_approximate(&self) -> bool {
        self.has_any(&[Modifier::Approx, Modifier::Full])
    }

    pub fn is_video(&self) -> bool {
        (Opcode::Vadd as u8..=Opcode::Vset4 as u8).contains(&(self.opcode as u8))
    }

    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn has_any(&self, modifiers: &[Modifier]) -> bool {
        modifiers.iter().any(|&modifier| self.has(modifier))
    }

    /// Whether it names one of IEEE 754's roundings.
    pub fn is_rounded(&self) -> bool {
        self.has(Modifier::Rn) || self.is_directed()
    }

    /// Whether it rounds toward zero or an infinity.
    pub fn is_directed(&self) -> bool {
        self.has_any(&[Modifier::Rz, Modifier::Rm, Modifier::Rp])
    }
}

fn selector(operand: &Operand) -> Selector {
    match operand {
        Operand::Minus(inner) => Selector { negated: true, ..selector(inner) },
        Operand::Selected(_, part) => Selector { negated: false, part: (**part).into() },
        _ => Selector::default(),
    }
}

/// Its mnemonic.
impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.opcode)?;
        self.modifiers.iter().try_for_each(|modifier| write!(f, ".{modifier}"))
    }
}
