//! Which function gives each opcode its meaning.

use rouge_ir::intrinsic::Opcode::*;
use rouge_ir::intrinsic::{Form, Modifier};

use crate::meaning::Decoded;
use crate::reader::Reader;
use crate::types::Ty;
use crate::{approximate, bitwise, compare, convert, float, integer, mbarrier, video};

pub fn meaning(form: &Form) -> Decoded {
    let is_float = form.modifiers.iter().any(|&it| Ty::of(it).and_then(Ty::format).is_some());
    let is_approximate = form.is_approximate();
    let decoder: fn(&mut Reader) -> Decoded = match form.opcode {
        Add | Sub if is_float => float::add,
        Mul if is_float => float::mul,
        Mad if is_float => float::fma,
        Div if is_approximate => approximate::div,
        Div if is_float => float::div,
        Abs | Neg if is_float => float::sign,
        Min | Max if is_float => float::extremum,
        Rcp | Sqrt if is_approximate => approximate::root_or_reciprocal,
        Rsqrt => approximate::root_or_reciprocal,
        Ex2 | Lg2 | Sin | Cos | Tanh => approximate::transcendental,
        Fma => float::fma,
        Rcp => float::div,
        Sqrt => float::sqrt,
        Copysign => float::copysign,

        Add | Sub => integer::add,
        Mul | Mul24 => integer::mul,
        Mad | Mad24 => integer::mad,
        Addc | Subc | Madc => integer::with_carry,
        Div | Rem => integer::divide,
        Abs | Neg => integer::sign,
        Min | Max => integer::extremum,
        Sad => integer::sad,
        Dp2a | Dp4a => integer::dot,

        And | Or | Xor | Not => bitwise::logic,
        Cnot => bitwise::cnot,
        Lop3 => bitwise::lop3,
        Shl => bitwise::shl,
        Shr => bitwise::shr,
        Shf => bitwise::funnel,
        Popc | Clz | Brev => bitwise::count,
        Bfind => bitwise::bfind,
        Fns => bitwise::fns,
        Bfe => bitwise::bfe,
        Bfi => bitwise::bfi,
        Szext => bitwise::szext,
        Bmsk => bitwise::bmsk,
        Prmt => bitwise::prmt,

        Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vshl | Vshr | Vset => video::scalar,
        Vmad => video::vmad,
        Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2 => |form| video::simd(form, 2),
        Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4 => |form| video::simd(form, 4),

        Testp => compare::testp,
        Setp => compare::setp,
        Set => compare::set,
        Selp => compare::selp,
        Slct => compare::slct,
        Cvt => convert::cvt,
        Atom => atomic,
        Mbarrier => mbarrier::update,
    };
    let mut reader = Reader::new(form);
    let meaning = decoder(&mut reader)?;
    reader.finish().map(|()| meaning)
}

fn atomic(form: &mut Reader) -> Decoded {
    use Modifier::{Dec, Global, Inc, Shared};
    let global = form.require(&[Global, Shared])? == Global;
    match form.require(&[Modifier::Add, Modifier::Min, Modifier::Max, Inc, Dec])? {
        Modifier::Add => float::atomic_add(form, global),
        operation @ (Inc | Dec) => integer::count(form, operation == Inc),
        operation => {
            form.opcode = if operation == Modifier::Min { Min } else { Max };
            float::extremum(form)
        }
    }
}
