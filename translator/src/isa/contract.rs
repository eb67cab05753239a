//! Fuses products into sums, as ptxas does with a `mul` and an `add` or `sub` that name no rounding.
//!
//! That changes results, so it runs once, before any tier. A product is fused if it need never be
//! rounded: every use of it, through any `neg`, is such a sum in the same block, with the same type
//! and `.ftz`. Where both operands of a sum could be fused, the first is.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::Form;
use super::name::Name;
use crate::ir::{Block, Def, Function, Inst, Op, Routine, Value};

/// A form that takes part in fusing.
#[derive(Clone, PartialEq)]
struct Role {
    kind: Kind,
    /// Without the dot.
    ty: String,
    ftz: bool,
    sat: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Mul,
    Add,
    Sub,
    Neg,
}

impl Role {
    fn of(name: &str) -> Option<Role> {
        let mut name = Name::new(name);
        let kind = match name.opcode {
            "mul" => Kind::Mul,
            "add" => Kind::Add,
            "sub" => Kind::Sub,
            "neg" => Kind::Neg,
            _ => return None,
        };
        let ty = name.optional("f16 f16x2 bf16 bf16x2 f32 f64")?.into();
        let role =
            Role { kind, ty, ftz: name.flag("ftz"), sat: kind != Kind::Mul && name.flag("sat") };
        name.finish().ok().map(|()| role)
    }

    fn is_sum(&self) -> bool {
        matches!(self.kind, Kind::Add | Kind::Sub)
    }
}

/// A value that is the result of a `mul`, or its negation.
#[derive(Clone, Copy)]
struct Product {
    mul: Inst,
    negated: bool,
}

struct Roles(SecondaryMap<Routine, Option<Role>>);

impl Roles {
    fn of(&self, func: &Function, inst: Inst) -> Option<&Role> {
        match func[inst].op {
            Op::Pure(routine) => self.0[routine].as_ref(),
            _ => None,
        }
    }

    fn product(&self, func: &Function, mut value: Value) -> Option<Product> {
        let mut negated = false;
        loop {
            let Def::Inst(inst) = func.def(value) else { return None };
            match self.of(func, inst)?.kind {
                Kind::Mul => return Some(Product { mul: inst, negated }),
                Kind::Neg => (value, negated) = (func[inst].args[0], !negated),
                _ => return None,
            }
        }
    }

    /// Whether `user` can do without the rounded result of `mul`.
    fn absorbs(&self, func: &Function, user: Inst, mul: Inst) -> bool {
        let (Some(user), Some(mul)) = (self.of(func, user), self.of(func, mul)) else {
            return false;
        };
        user.ty == mul.ty && (user.kind == Kind::Neg || user.is_sum() && user.ftz == mul.ftz)
    }
}

/// Runs on thread IR in SSA form, without dead code. It leaves the fused products dead.
pub fn contract(func: &mut Function) {
    let roles = Roles(func.routines.iter().map(|(id, data)| (id, Role::of(&data.name))).collect());
    let blocks = func.reverse_postorder();
    let rounded = rounded_products(func, &roles, &blocks);
    for block in blocks {
        for inst in std::mem::take(&mut func[block].insts) {
            if let Some(sum) = roles.of(func, inst).filter(|role| role.is_sum()) {
                let fusable = |side| {
                    let product = roles.product(func, func[inst].args[side])?;
                    (!rounded.contains(product.mul)).then_some((side, product))
                };
                if let Some((side, product)) = fusable(0).or_else(|| fusable(1)) {
                    fuse(func, block, inst, sum, side, product);
                }
            }
            func[block].insts.push(inst);
        }
    }
}

/// The products that have a use which cannot absorb them.
fn rounded_products(func: &Function, roles: &Roles, blocks: &[Block]) -> EntitySet<Inst> {
    let mut home = SecondaryMap::<Inst, Option<Block>>::new();
    let mut rounded = EntitySet::new();
    for &block in blocks {
        for &inst in &func[block].insts {
            home[inst] = Some(block);
            let muls =
                func[inst].args.iter().filter_map(|&arg| Some(roles.product(func, arg)?.mul));
            rounded.extend(
                muls.filter(|&mul| home[mul] != Some(block) || !roles.absorbs(func, inst, mul)),
            );
        }
        let leaving = func[block].terminator.uses();
        rounded.extend(leaving.filter_map(|value| Some(roles.product(func, value)?.mul)));
    }
    rounded
}

/// Makes `inst` an fma of the product that is its operand number `side`. Any negations that this
/// needs are appended to `block`.
fn fuse(func: &mut Function, block: Block, inst: Inst, sum: &Role, side: usize, product: Product) {
    let mut routine = |name: String| {
        let form = Form::decode(&name).expect("every type of sum has a neg and an fma");
        Op::Pure(func.routine(form.routine()))
    };
    let (ftz, sat) = (if sum.ftz { ".ftz" } else { "" }, if sum.sat { ".sat" } else { "" });
    let fma = routine(format!("fma.rn{ftz}{sat}.{}", sum.ty));
    let neg = routine(format!("neg{ftz}.{}", sum.ty));

    let (factors, addend) = (func[product.mul].args.clone(), func[inst].args[1 - side]);
    let mut signed = |value, negate: bool| {
        if !negate {
            return value;
        }
        let negation = func.add_inst(neg, &[value], &[func.ty(value)], func[inst].line);
        func[block].insts.push(negation);
        func[negation].results[0]
    };
    let subtracts = sum.kind == Kind::Sub;
    let factor = signed(factors[1], product.negated != (subtracts && side == 1));
    let addend = signed(addend, subtracts && side == 0);
    (func[inst].op, func[inst].args) = (fma, [factors[0], factor, addend][..].into());
}
