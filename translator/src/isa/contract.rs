//! Fuses products into sums, as ptxas does with a `mul` and an `add` or `sub` that name no rounding.
//!
//! That changes results, so it runs once, before any tier. The rules are those seen on a GPU:
//!
//! - A product is fused only if it need never be rounded: each use of it, through any `neg`, is a
//!   different sum with the same type and `.ftz`, and no branch or fence comes between.
//! - A sum takes in one product. Products with one use go first, and then the first operand.
//! - A product with 1.0 is its other factor, and one of two constants is a constant.

use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

use super::Form;
use super::name::Name;
use crate::ir::{Block, Def, Function, Inst, Op, Routine, Terminator, Value};
use crate::passes::replace::Replacements;

/// A form that takes part in fusing.
#[derive(Clone)]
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
        let (ftz, sat) = (name.flag("ftz"), kind != Kind::Mul && name.flag("sat"));
        name.finish().ok().map(|()| Role { kind, ty, ftz, sat })
    }

    /// Whether this can do without the rounded result of `mul`.
    fn absorbs(&self, mul: &Role) -> bool {
        self.ty == mul.ty
            && match self.kind {
                Kind::Mul => false,
                Kind::Add | Kind::Sub => self.ftz == mul.ftz,
                Kind::Neg => !self.ftz || mul.ftz,
            }
    }
}

/// A sum, one of whose operands is the result of a `mul`, or its negation.
#[derive(Clone, Copy)]
struct Site {
    sum: Inst,
    side: usize,
    mul: Inst,
    negated: bool,
}

struct Roles(SecondaryMap<Routine, Option<Role>>);

/// Keeps every product from being fused, as in a build for debugging.
pub fn forbid_contraction(func: &mut Function) {
    for routine in func.routines.values_mut() {
        if Role::of(&routine.name).is_some_and(|role| role.kind == Kind::Mul) {
            routine.name.insert_str("mul".len(), ".rn");
        }
    }
}

/// Runs on thread IR in SSA form, without dead code. It leaves the fused products dead.
pub fn contract(func: &mut Function) {
    let roles = Roles(func.routines.iter().map(|(id, data)| (id, Role::of(&data.name))).collect());
    let blocks = func.reverse_postorder();
    roles.drop_copies(func, &blocks);
    let chosen = choose(&roles.sites(func, &blocks));
    for block in blocks {
        for inst in std::mem::take(&mut func[block].insts) {
            if let (Some(site), Some(sum)) = (chosen[inst], roles.of(func, inst)) {
                fuse(func, block, sum, site);
            }
            func[block].insts.push(inst);
        }
    }
}

impl Roles {
    fn of(&self, func: &Function, inst: Inst) -> Option<&Role> {
        match func[inst].op {
            Op::Pure(routine) => self.0[routine].as_ref(),
            _ => None,
        }
    }

    /// The value that `inst` gives unchanged, if ptxas takes it for a `mov`.
    fn copied(&self, func: &Function, inst: Inst) -> Option<Value> {
        let (Op::Pure(routine), args) = (func[inst].op, &func[inst].args) else { return None };
        if matches!(&*func.routines[routine].name, "cvt.f32.f32" | "cvt.f64.f64") {
            return Some(args[0]);
        }
        let mul = self.of(func, inst).filter(|role| role.kind == Kind::Mul && !role.ftz)?;
        let one = match &*mul.ty {
            "f32" => 1f32.to_bits().into(),
            "f64" => 1f64.to_bits(),
            _ => return None,
        };
        (0..2).find(|&side| func.constant(args[side]) == Some(one)).map(|side| args[1 - side])
    }

    fn drop_copies(&self, func: &mut Function, blocks: &[Block]) {
        let mut copies = Replacements::default();
        for &block in blocks {
            let mut insts = std::mem::take(&mut func[block].insts);
            insts.retain(|&inst| {
                let source = self.copied(func, inst);
                source.map(|source| copies.set(func[inst].results[0], source)).is_none()
            });
            func[block].insts = insts;
        }
        copies.apply(func);
    }

    /// The `mul` behind a value, and whether the value is its negation.
    fn product(&self, func: &Function, mut value: Value) -> Option<(Inst, bool)> {
        let mut negated = false;
        loop {
            let Def::Inst(inst) = func.def(value) else { return None };
            let args = &func[inst].args;
            match self.of(func, inst)?.kind {
                Kind::Mul if args.iter().any(|&arg| func.constant(arg).is_none()) => {
                    return Some((inst, negated));
                }
                Kind::Neg => (value, negated) = (args[0], !negated),
                _ => return None,
            }
        }
    }

    /// Every use of the products that sums alone use, in order.
    fn sites(&self, func: &Function, blocks: &[Block]) -> Vec<Site> {
        let stretches = stretches(func, blocks);
        let (mut sites, mut rounded) = (Vec::new(), EntitySet::new());
        for &block in blocks {
            for &inst in &func[block].insts {
                for (side, &arg) in func[inst].args.iter().enumerate() {
                    let Some((mul, negated)) = self.product(func, arg) else { continue };
                    let roles = self.of(func, inst).zip(self.of(func, mul));
                    match roles.filter(|(user, mul)| user.absorbs(mul)) {
                        Some((user, _)) if user.kind == Kind::Neg => {}
                        Some(_) if stretches[inst] == stretches[mul] => {
                            sites.push(Site { sum: inst, side, mul, negated });
                        }
                        _ => _ = rounded.insert(mul),
                    }
                }
            }
            let leaving = func[block].terminator.uses();
            rounded.extend(leaving.filter_map(|value| Some(self.product(func, value)?.0)));
        }
        sites.retain(|site| !rounded.contains(site.mul));
        sites
    }
}

/// Gives instructions the same number if no branch, join or fence comes between them.
fn stretches(func: &Function, blocks: &[Block]) -> SecondaryMap<Inst, u32> {
    let mut entries = SecondaryMap::<Block, u32>::new();
    blocks.iter().flat_map(|&block| func.successors(block)).for_each(|block| entries[block] += 1);
    let mut inherited = SecondaryMap::<Block, Option<u32>>::new();
    let (mut stretches, mut fresh) = (SecondaryMap::new(), 0..);
    for &block in blocks {
        let mut stretch = inherited[block].or_else(|| fresh.next());
        for &inst in &func[block].insts {
            if func[inst].op == Op::Fence {
                stretch = fresh.next();
            }
            stretches[inst] = stretch.unwrap_or_default();
        }
        if let Terminator::Jump(edge) = &func[block].terminator
            && entries[edge.block] == 1
        {
            inherited[edge.block] = stretch;
        }
    }
    stretches
}

/// The site at which each sum is fused. A product is fused at all of its sites, or at none.
fn choose(sites: &[Site]) -> SecondaryMap<Inst, Option<Site>> {
    let mut uses = SecondaryMap::<Inst, SmallVec<[Site; 1]>>::new();
    sites.iter().for_each(|&site| uses[site.mul].push(site));
    let (single, shared): (Vec<Site>, _) = sites.iter().partition(|site| uses[site.mul].len() == 1);
    let mut chosen = SecondaryMap::<Inst, Option<Site>>::new();
    for site in single.into_iter().chain(shared) {
        let uses = std::mem::take(&mut uses[site.mul]);
        let distinct = uses.windows(2).all(|pair| pair[0].sum != pair[1].sum);
        if distinct && uses.iter().all(|site| chosen[site.sum].is_none()) {
            uses.into_iter().for_each(|site| chosen[site.sum] = Some(site));
        }
    }
    chosen
}

/// Makes a sum an fma. Any negations that this needs are appended to `block`.
fn fuse(func: &mut Function, block: Block, role: &Role, site: Site) {
    let Site { sum, side, mul, negated } = site;
    let mut routine = |name: String| {
        let form = Form::decode(&name).expect("every type of sum has a neg and an fma");
        Op::Pure(func.routine(form.routine()))
    };
    let (ftz, sat) = (if role.ftz { ".ftz" } else { "" }, if role.sat { ".sat" } else { "" });
    let fma = routine(format!("fma.rn{ftz}{sat}.{}", role.ty));
    let neg = routine(format!("neg{ftz}.{}", role.ty));

    let (factors, addend) = (func[mul].args.clone(), func[sum].args[1 - side]);
    let mut signed = |value, negate: bool| {
        if !negate {
            return value;
        }
        let negation = func.add_inst(neg, &[value], &[func.ty(value)], func[sum].line);
        func[block].insts.push(negation);
        func[negation].results[0]
    };
    let subtracts = role.kind == Kind::Sub;
    let factor = signed(factors[1], negated != (subtracts && side == 1));
    let addend = signed(addend, subtracts && side == 0);
    (func[sum].op, func[sum].args) = (fma, [factors[0], factor, addend][..].into());
}
