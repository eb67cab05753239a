//! Fuses products into sums, as ptxas does with a `mul` and an `add` or `sub` that name no
//! rounding.
//!
//! That changes results, so it runs once, before any tier. The rules are those seen on a GPU:
//!
//! - A product is fused only if each use of it, through any `neg`, is a sum with the same type and
//!   `.ftz`.
//! - No branch, fence or call may come between, unless a factor is one that a GPU keeps in no
//!   register: an immediate, a parameter of the kernel or a constant at a fixed address.
//! - Sums are fused in order, starting with those that are a product's only use. Of two products in
//!   one sum, the one with fewer uses left is fused, or else the first. The other is then rounded.
//! - Sums of pairs of halves are fused in plain order, and all of a product's uses count to the end.
//! - A product with 1.0 is a `mov`, one with -1.0 is a `neg`, and one of two constants is a constant.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::intrinsic::Modifier::{
    self, Bf16, Bf16x2, F16, F16x2, F32, F64, Ftz, Rn, S64, Sat, U64,
};
use rouge_ir::intrinsic::Opcode::{self, Add, Cvt, Div, Fma, Mul, Neg, Rcp, Rem, Sqrt, Sub};
use rouge_ir::intrinsic::{Form, Intrinsic};
use rouge_ir::{Block, Def, Function, Inst, Op, Routine, Space, Terminator, Value, rewrite};
use rouge_isa::{Semantics, Ty};
use rouge_ptx::Modifiers;

/// A form that takes part in fusing.
#[derive(Clone)]
struct Role {
    kind: Opcode,
    ty: Modifier,
    ftz: bool,
    sat: bool,
}

impl Role {
    fn of(form: &Form) -> Option<Role> {
        let mut modifiers = Modifiers::from_iter(form.modifiers.iter().copied());
        let kind = Some(form.opcode).filter(|it| matches!(it, Mul | Add | Sub | Neg))?;
        let ty = modifiers.take_any(&[F16, F16x2, Bf16, Bf16x2, F32, F64])?;
        let (ftz, sat) = (modifiers.take(Ftz), kind != Mul && modifiers.take(Sat));
        modifiers.finish().ok().map(|()| Role { kind, ty, ftz, sat })
    }

    /// Whether this can do without the rounded result of `mul`.
    fn absorbs(&self, mul: &Role) -> bool {
        self.ty == mul.ty
            && match self.kind {
                Add | Sub => self.ftz == mul.ftz,
                Neg => !self.ftz || mul.ftz,
                _ => false,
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
    /// Whether it is of pairs of halves.
    is_packed: bool,
}

struct Roles(SecondaryMap<Routine, Option<Role>>);

/// Keeps every product from being fused, as in a build for debugging.
pub fn forbid(func: &mut Function) {
    for routine in func.routines.values_mut() {
        if let Intrinsic::Compute(form) = &mut routine.intrinsic
            && Role::of(form).is_some_and(|role| role.kind == Mul)
        {
            form.modifiers.insert(0, Rn);
        }
    }
}

/// Runs on thread IR in SSA form, without dead code. It leaves the fused products dead.
pub fn run(func: &mut Function) {
    let blocks = func.reverse_postorder();
    drop_trivial(func);
    let roles = Roles::of_routines(func);
    let chosen = choose(&roles.sites(func, &blocks));
    for block in blocks {
        for inst in std::mem::take(&mut func[block].insts) {
            if let (Some(site), Some(sum)) = (chosen[inst], roles.of(func, inst)) {
                fuse(func, block, sum, site);
            }
            if func[inst].op != Op::ContractionBarrier {
                func[block].insts.push(inst);
            }
        }
    }
}

/// Removes the instructions that ptxas takes for a `mov`, and turns products with -1.0 into `neg`.
/// Like ptxas, it converts single constants, which is how nvcc writes a literal half.
fn drop_trivial(func: &mut Function) {
    let roles = Roles::of_routines(func);
    rewrite::each_inst(func, |b, inst| {
        let Op::Pure(routine) = inst.op else { return None };
        let form = b.func.form(routine)?;
        if form.opcode == Cvt && matches!(form.modifiers[..], [F32, F32] | [F64, F64]) {
            return Some(inst.args.clone());
        }
        if let Some(bits) = converted_constant(b.func, form, &inst.args) {
            return Some([b.constant(b.ty(inst.results[0]), bits)][..].into());
        }
        let mul = roles.0[routine].as_ref().filter(|role| role.kind == Mul && !role.ftz)?;
        let format = Ty::of(mul.ty).filter(|ty| !ty.pair)?.format()?;
        let sign = 1 << (format.bits() - 1);
        let (one, x) = (0..2).find_map(|side| {
            let one =
                b.func.constant(inst.args[side]).filter(|bits| bits & !sign == format.one())?;
            Some((one, inst.args[1 - side]))
        })?;
        if one & sign == 0 {
            return Some([x][..].into());
        }
        let neg = pure(b.func, Neg, &[Some(mul.ty)]);
        Some(b.inst(neg, &[x], &[b.ty(x)]))
    });
}

fn converted_constant(func: &Function, form: &Form, args: &[Value]) -> Option<u64> {
    let is_packed = form.modifiers.iter().any(|&it| Ty::of(it).is_some_and(|ty| ty.pair));
    if form.opcode != Cvt || is_packed {
        return None;
    }
    let args: Vec<_> = args.iter().map(|&arg| func.constant(arg)).collect::<Option<_>>()?;
    let mut result = [0];
    Semantics::of(form).eval(&args, &mut result);
    Some(result[0])
}

fn pure(func: &mut Function, opcode: Opcode, modifiers: &[Option<Modifier>]) -> Op {
    let form = Form::new(opcode, modifiers.iter().flatten().copied());
    Op::Pure(func.routine(Semantics::of(&form).routine()))
}

impl Roles {
    fn of_routines(func: &Function) -> Roles {
        Roles(func.routines.iter().map(|(id, data)| (id, data.form().and_then(Role::of))).collect())
    }

    fn of(&self, func: &Function, inst: Inst) -> Option<&Role> {
        match func[inst].op {
            Op::Pure(routine) => self.0[routine].as_ref(),
            _ => None,
        }
    }

    /// The `mul` behind a value, and whether the value is its negation.
    fn product(&self, func: &Function, mut value: Value) -> Option<(Inst, bool)> {
        let mut negated = false;
        loop {
            let Def::Inst(inst) = func.def(value) else { return None };
            let args = &func[inst].args;
            match self.of(func, inst)?.kind {
                Mul if args.iter().any(|&arg| func.constant(arg).is_none()) => {
                    return Some((inst, negated));
                }
                Neg => (value, negated) = (args[0], !negated),
                _ => return None,
            }
        }
    }

    fn needs_no_register(&self, func: &Function, mut value: Value) -> bool {
        while let Def::Inst(inst) = func.def(value)
            && self.of(func, inst).is_some_and(|role| role.kind == Neg)
        {
            value = func[inst].args[0];
        }
        let Def::Inst(inst) = func.def(value) else { return false };
        match func[inst].op {
            Op::Load(access) if matches!(access.space, Space::Param | Space::Const) => {
                func.constant(func[inst].args[0]).is_some()
            }
            op => matches!(op, Op::Const(_)),
        }
    }

    /// Every use of the products that sums alone use, in order.
    fn sites(&self, func: &Function, blocks: &[Block]) -> Vec<Site> {
        let segments = segments(func, blocks);
        let reaches = |mul: Inst, sum| {
            segments[mul] == segments[sum]
                || func[mul].args.iter().any(|&factor| self.needs_no_register(func, factor))
        };
        let (mut sites, mut rounded) = (Vec::new(), EntitySet::new());
        for &block in blocks {
            for &inst in &func[block].insts {
                for (side, &arg) in func[inst].args.iter().enumerate() {
                    let Some((mul, negated)) = self.product(func, arg) else { continue };
                    let roles = self.of(func, inst).zip(self.of(func, mul));
                    match roles.filter(|(user, mul)| user.absorbs(mul)) {
                        Some((user, _)) if user.kind == Neg => {}
                        Some((user, _)) if reaches(mul, inst) => {
                            let is_packed = matches!(user.ty, F16x2 | Bf16x2);
                            sites.push(Site { sum: inst, side, mul, negated, is_packed });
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

/// Whether ptxas ends a block at an instruction: a fence, a call, or one that it makes a call of.
fn interrupts(func: &Function, inst: Inst) -> bool {
    let Op::Pure(routine) = func[inst].op else {
        return matches!(func[inst].op, Op::Fence | Op::BlockFence | Op::ContractionBarrier);
    };
    func.form(routine).is_some_and(|form| {
        matches!(form.opcode, Div | Rem | Rcp | Sqrt)
            && (form.is_rounded() || form.has_any(&[U64, S64]))
    })
}

/// Gives instructions the same number if no branch, join or interruption comes between them.
fn segments(func: &Function, blocks: &[Block]) -> SecondaryMap<Inst, u32> {
    let mut entries = SecondaryMap::<Block, u32>::new();
    blocks.iter().flat_map(|&block| func.successors(block)).for_each(|block| entries[block] += 1);
    let mut inherited = SecondaryMap::<Block, Option<u32>>::new();
    let (mut segments, mut fresh) = (SecondaryMap::new(), 0..);
    for &block in blocks {
        let mut segment = inherited[block].or_else(|| fresh.next());
        for &inst in &func[block].insts {
            if interrupts(func, inst) {
                segment = fresh.next();
            }
            segments[inst] = segment.unwrap_or_default();
        }
        if let Terminator::Jump(edge) = &func[block].terminator
            && entries[edge.block] == 1
        {
            inherited[edge.block] = segment;
        }
    }
    segments
}

/// The site at which each sum is fused.
fn choose(sites: &[Site]) -> SecondaryMap<Inst, Option<Site>> {
    let mut uses = SecondaryMap::<Inst, usize>::new();
    sites.iter().for_each(|site| uses[site.mul] += 1);
    let mut sums: Vec<_> = sites.chunk_by(|a, b| a.sum == b.sum).collect();
    sums.sort_by_key(|candidates| {
        candidates.iter().all(|site| site.is_packed || uses[site.mul] > 1)
    });

    let (mut chosen, mut rounded) = (SecondaryMap::new(), EntitySet::new());
    for candidates in sums {
        let is_double = matches!(candidates, [a, b] if a.mul == b.mul);
        let open = candidates.iter().filter(|site| !is_double && !rounded.contains(site.mul));
        let winner = open.min_by_key(|site| uses[site.mul]).copied();
        for site in candidates {
            uses[site.mul] -= usize::from(!site.is_packed);
            if winner.is_none_or(|winner| winner.mul != site.mul) {
                rounded.insert(site.mul);
            }
        }
        chosen[candidates[0].sum] = winner;
    }
    chosen
}

/// Makes a sum an fma. Any negations that this needs are appended to `block`.
fn fuse(func: &mut Function, block: Block, role: &Role, site: Site) {
    let Site { sum, side, mul, negated, .. } = site;
    let (ftz, sat) = (role.ftz.then_some(Ftz), role.sat.then_some(Sat));
    let fma = pure(func, Fma, &[Some(Rn), ftz, sat, Some(role.ty)]);
    let neg = pure(func, Neg, &[ftz, Some(role.ty)]);

    let (factors, addend) = (func[mul].args.clone(), func[sum].args[1 - side]);
    let mut signed = |value, negate: bool| {
        if !negate {
            return value;
        }
        let negation = func.add_inst(neg, &[value], &[func.ty(value)], func[sum].line);
        func[block].insts.push(negation);
        func[negation].results[0]
    };
    let subtracts = role.kind == Sub;
    let factor = signed(factors[1], negated != (subtracts && side == 1));
    let addend = signed(addend, subtracts && side == 0);
    (func[sum].op, func[sum].args) = (fma, [factors[0], factor, addend][..].into());
}
