//! The meaning of every PTX instruction that only computes.

use std::borrow::Cow;

use rouge_ptx::{Instruction, Type};
use smallvec::SmallVec;

use crate::ir::{Builder, RoutineData, Scalar, Value, Values};

/// Why a name is no form that Rouge knows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(String);

/// The operands of a form, in the order in which PTX writes them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The operands after the first.
    pub sources: SmallVec<[Type; 4]>,
    /// The first operand. There are two where PTX allows `d|p`, whether or not it is written so.
    pub results: SmallVec<[Type; 2]>,
    /// Whether the carry flag, a predicate, is one more argument after the sources.
    pub carry_in: bool,
    /// Whether the carry flag, a predicate, is one more result after the others.
    pub carry_out: bool,
}

/// An instruction with all its modifiers.
pub struct Form {
    name: Box<str>,
    signature: Signature,
}

impl Form {
    /// The name of an instruction's form: its mnemonic, and what only its operands show.
    pub fn name_of(instruction: &Instruction) -> Cow<'_, str> {
        Cow::Borrowed(&instruction.mnemonic)
    }

    /// Reads a form's name.
    pub fn decode(name: &str) -> Result<Form, Unsupported> {
        Err(Unsupported(format!("`{name}` is no instruction that Rouge knows")))
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The routine of an [`Op::Pure`](crate::ir::Op::Pure) that stands for this form.
    pub fn routine(&self) -> RoutineData {
        let Signature { sources, results, carry_in, carry_out } = &self.signature;
        let scalars = |types: &[Type], carry: bool| {
            types.iter().map(|&ty| scalar(ty)).chain(carry.then_some(Scalar::Pred)).collect()
        };
        RoutineData {
            name: self.name.to_string(),
            args: scalars(sources, *carry_in),
            results: scalars(results, *carry_out),
        }
    }

    /// Computes the results for one thread. All values are zero-extended.
    pub fn eval(&self, _args: &[u64], _results: &mut [u64]) {}

    /// Appends branch-free arithmetic that gives the same bits as [`Form::eval`], if there is any.
    pub fn expand(&self, _b: &mut Builder, _args: &[Value]) -> Option<Values> {
        None
    }
}

/// The names of the forms of `(old, operand)` by which `atom` and `red` combine one element: in
/// global memory, and in shared memory. The operation is `add`, `min`, `max`, `inc` or `dec`.
pub fn atomic_forms(operation: &str, ty: Type) -> [String; 2] {
    ["global", "shared"].map(|space| format!("atom.{space}.{operation}{ty}"))
}

/// What holds a value of a PTX type in the IR.
fn scalar(ty: Type) -> Scalar {
    match ty {
        Type::Pred => Scalar::Pred,
        _ if ty.size() == 8 => Scalar::B64,
        _ => Scalar::B32,
    }
}
