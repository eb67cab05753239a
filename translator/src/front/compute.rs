//! Instructions that only compute. What each one means is [`isa`](crate::isa)'s business.

use rouge_ptx::{Operand, Type};

use super::Result;
use super::lower::Lowering;
use super::operand::Fit;
use super::syntax::{Syntax, split_pair};
use crate::ir::{self, Op, Routine, Values};
use crate::isa::{Form, Signature};

impl Lowering<'_> {
    pub fn compute(&mut self, syntax: &mut Syntax) -> Result {
        let (routine, signature) = self.form(&Form::name_of(syntax.instruction))?;
        syntax.take_all();
        let count = signature.sources.len() + 1;
        if syntax.operands.len() != count {
            return Err(syntax.wrong_count(count));
        }
        let fit = if syntax.opcode == "cvt" { Fit::AtLeast } else { Fit::Exact };
        let mut args = Values::new();
        for (source, &ty) in syntax.operands[1..].iter().zip(&signature.sources) {
            args.push(self.read_fit(&whole_register(source, syntax), ty, fit)?);
        }
        if signature.carry_in {
            args.push(self.get(self.carry));
        }
        let scalars = &self.b.func.routines[routine].results;
        let types: Vec<ir::Type> = scalars.iter().map(|&scalar| scalar.into()).collect();
        let results = self.b.inst(Op::Pure(routine), &args, &types);
        if signature.carry_out {
            self.set(self.carry, results[results.len() - 1]);
        }
        match signature.results[..] {
            [first_ty, second_ty] => {
                let (first, second) = split_pair(&syntax.operands[0]);
                self.write(first, first_ty, results[0])?;
                self.write(second, second_ty, results[1])
            }
            ref types => {
                let ty = types.first().copied().unwrap_or(Type::B32);
                self.write_fit(&whole_register(&syntax.operands[0], syntax), ty, fit, results[0])
            }
        }
    }

    /// The routine and the operands of the form with this name.
    pub fn form(&mut self, name: &str) -> Result<(Routine, Signature)> {
        if let Some(known) = self.forms.get(name) {
            return Ok(known.clone());
        }
        let form = Form::decode(name).map_err(|unsupported| unsupported.to_string())?;
        let found = (self.b.func.routine(form.routine()), form.signature().clone());
        self.forms.insert(name.into(), found.clone());
        Ok(found)
    }
}

/// Drops a video instruction's selector and sign, which are part of its form's name.
fn whole_register(operand: &Operand, syntax: &Syntax) -> Operand {
    match operand {
        _ if !syntax.opcode.starts_with('v') => operand.clone(),
        Operand::Selected(register, _) => Operand::Register(*register),
        Operand::Minus(inner) => whole_register(inner, syntax),
        _ => operand.clone(),
    }
}
