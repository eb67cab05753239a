//! A form's meaning, ready to be evaluated or expanded.

use rouge_ir::intrinsic::{Form, Intrinsic, Modifier, RoutineData};
use rouge_ir::{Builder, Scalar, Value, Values};
use rouge_ptx::Type;
use smallvec::SmallVec;

use crate::bits::Bits;
use crate::meaning::{Meaning, Signature};
use crate::{decode, trace};

/// How many arguments `lop3.and` has.
const MOST_ARGUMENTS: usize = 5;

pub struct Semantics {
    form: Form,
    meaning: Meaning,
    /// What is expanded in its place, if [`Form::hardware_flushes`].
    unflushed: Option<Meaning>,
    arguments: Vec<Scalar>,
}

impl Semantics {
    /// Fails, with a clause about the instruction, if its modifiers do not go together.
    pub fn new(form: &Form) -> Result<Semantics, String> {
        let meaning = decode::meaning(form)?;
        let arguments = scalars(&meaning.signature.sources, meaning.signature.carry_in).collect();
        let unflushed = (form.hardware_flushes && !form.is_exact).then(|| {
            let modifiers = form.modifiers.iter().copied().filter(|&it| it != Modifier::Ftz);
            decode::meaning(&Form::new(form.opcode, modifiers))
        });
        Ok(Semantics { form: form.clone(), meaning, unflushed: unflushed.transpose()?, arguments })
    }

    /// For a form that is already in a function, and so has passed [`Semantics::new`].
    pub fn of(form: &Form) -> Semantics {
        Semantics::new(form).unwrap_or_else(|reason| panic!("`{form}` has no meaning: {reason}"))
    }

    pub fn signature(&self) -> &Signature {
        &self.meaning.signature
    }

    /// The routine of an [`Op::Pure`](rouge_ir::Op::Pure) that stands for the form.
    pub fn routine(&self) -> RoutineData {
        let Signature { results, carry_out, .. } = self.signature();
        RoutineData {
            intrinsic: Intrinsic::Compute(self.form.clone()),
            args: self.arguments.clone(),
            results: scalars(results, *carry_out).collect(),
        }
    }

    /// Computes the results for one thread. All values are zero-extended.
    pub fn eval(&self, args: &[u64], results: &mut [u64]) {
        let mut values = [Bits::b32(0); MOST_ARGUMENTS];
        for ((value, &ty), &bits) in values.iter_mut().zip(&self.arguments).zip(args) {
            *value = Bits::new(ty, bits);
        }
        let computed = (self.meaning.function)(&values[..self.arguments.len()]);
        for (result, value) in results.iter_mut().zip(computed) {
            *result = value.known().expect("known arguments give known results");
        }
    }

    /// Appends branch-free arithmetic that gives the same bits as [`Semantics::eval`], if there is
    /// any.
    pub fn expand(&self, b: &mut Builder, args: &[Value]) -> Option<Values> {
        let Signature { results, carry_out, .. } = self.signature();
        let count = results.len() + usize::from(*carry_out);
        trace::lower(b, args, |args| {
            let mut args: SmallVec<[Bits; MOST_ARGUMENTS]> =
                args.into_iter().map(Bits::from).collect();
            args.iter_mut().zip(&self.form.facts).for_each(|(arg, &facts)| arg.facts = facts);
            let computed = (self.unflushed.as_ref().unwrap_or(&self.meaning).function)(&args);
            computed[..count].iter().map(|&result| result.into()).collect()
        })
    }
}

/// What holds values of these types in the IR, and then the carry flag if there is one.
fn scalars(types: &[Type], carry: bool) -> impl Iterator<Item = Scalar> {
    types.iter().copied().chain(carry.then_some(Type::Pred)).map(|ty| match ty {
        Type::Pred => Scalar::Pred,
        _ if ty.size() == 8 => Scalar::B64,
        _ => Scalar::B32,
    })
}
