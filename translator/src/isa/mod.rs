//! The meaning of every PTX instruction that only computes.
//!
//! A [`Form`] is an opcode with all its modifiers. Its meaning is one Rust function on
//! [`Bits`](bits::Bits). Run on known values, that function evaluates the instruction; run on
//! unknown ones, it leaves a [trace](trace) of branch-free IR. So the interpreter, the constant
//! folder and compiled code give the same bits, for approximate instructions too.
//!
//! Where the ISA is silent or wrong, the meaning is what an H100 does, as the conformance suite
//! has recorded it. Values of 8 and 16 bits are zero-extended, as arguments and as results.

mod approximate;
mod bits;
mod bitwise;
mod compare;
mod convert;
mod decode;
mod float;
mod format;
mod integer;
mod meaning;
mod name;
mod rounding;
#[cfg(test)]
mod tests;
mod trace;
mod types;
mod video;

use std::borrow::Cow;

use rouge_ptx::{Instruction, Type};
use smallvec::SmallVec;

use self::bits::Bits;
pub(crate) use self::bits::Facts;
pub(crate) use self::format::Format;
use self::meaning::Meaning;
pub(crate) use self::name::Name;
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
    meaning: Meaning,
    /// What is expanded in its place, if the processor does the
    /// [flushing](crate::passes::flushing).
    unflushed: Option<Box<Meaning>>,
    /// For each argument, a value with its type and with what is known of it.
    arguments: Box<[Bits]>,
}

/// How many arguments `lop3.and` has.
const MOST_ARGUMENTS: usize = 5;

impl Form {
    /// The name of an instruction's form: its mnemonic, and what only its operands show.
    pub fn name_of(instruction: &Instruction) -> Cow<'_, str> {
        name::of(instruction)
    }

    /// Reads a form's name.
    pub fn decode(name: &str) -> Result<Form, Unsupported> {
        let mut words = Name::new(name);
        let meaning = decode::meaning(&mut words)?;
        let Signature { sources, carry_in, .. } = &meaning.signature;
        let mut arguments: Box<[Bits]> =
            scalars(sources, *carry_in).map(|ty| Bits::new(ty, 0)).collect();
        for (argument, note) in arguments.iter_mut().zip(words.notes.iter().skip(1)) {
            argument.facts = note.facts();
        }
        let moded = words.notes.first().is_some_and(|note| note.selector == "moded");
        let unflushed = moded.then(|| decode::meaning(&mut Name::new(&name.replace(".ftz", ""))));
        Ok(Form {
            name: name.into(),
            meaning,
            unflushed: unflushed.transpose()?.map(Box::new),
            arguments,
        })
    }

    pub fn signature(&self) -> &Signature {
        &self.meaning.signature
    }

    /// The routine of an [`Op::Pure`](crate::ir::Op::Pure) that stands for this form.
    pub fn routine(&self) -> RoutineData {
        let Signature { sources, results, carry_in, carry_out } = self.signature();
        RoutineData {
            name: self.name.to_string(),
            args: scalars(sources, *carry_in).collect(),
            results: scalars(results, *carry_out).collect(),
        }
    }

    /// Computes the results for one thread. All values are zero-extended.
    pub fn eval(&self, args: &[u64], results: &mut [u64]) {
        let mut values = [Bits::b32(0); MOST_ARGUMENTS];
        for ((value, like), &bits) in values.iter_mut().zip(&self.arguments).zip(args) {
            *value = Bits::new(like.ty, bits);
        }
        let computed = (self.meaning.function)(&values[..self.arguments.len()]);
        for (result, value) in results.iter_mut().zip(computed) {
            *result = value.known().expect("known arguments give known results");
        }
    }

    /// Appends branch-free arithmetic that gives the same bits as [`Form::eval`], if there is any.
    pub fn expand(&self, b: &mut Builder, args: &[Value]) -> Option<Values> {
        let Signature { results, carry_out, .. } = self.signature();
        trace::lower(b, args, |args| {
            for (arg, like) in args.iter_mut().zip(&self.arguments) {
                arg.facts = like.facts;
            }
            let computed = (self.unflushed.as_deref().unwrap_or(&self.meaning).function)(args);
            computed[..results.len() + usize::from(*carry_out)].into()
        })
    }
}

/// The names of the forms of `(old, operand)` by which `atom` and `red` combine one element: in
/// global memory, and in shared memory. The operation is `add`, `min`, `max`, `inc` or `dec`.
pub fn atomic_forms(operation: &str, ty: Type) -> [String; 2] {
    ["global", "shared"].map(|space| format!("atom.{space}.{operation}{ty}"))
}

/// What holds values of these types in the IR, and then the carry flag if there is one.
fn scalars(types: &[Type], carry: bool) -> impl Iterator<Item = Scalar> {
    types.iter().copied().chain(carry.then_some(Type::Pred)).map(|ty| match ty {
        Type::Pred => Scalar::Pred,
        _ if ty.size() == 8 => Scalar::B64,
        _ => Scalar::B32,
    })
}
