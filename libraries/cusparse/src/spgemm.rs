//! The product of two sparse matrices. The call that tells its size waits.

use std::sync::Arc;

use parking_lot::Mutex;
use rouge_base::{
    Access, Cost, Hint, ONE, Object, Op, Out, Par, Pointer, Queue, Result, Skip, Status, Type,
    Value, ZERO, create, destroy,
};

use crate::assembly::{Csr, Terms};
use crate::descriptors::Shared;
use crate::handle::{BUFFER_SIZE, Caller};
use crate::matrix::{Sparse, Stored};
use crate::products::check_shapes;
use crate::sums::{add, both_by_rows, set_entries};

routines! {
    "SpGEMM_createDescr" => create::<Mutex<Progress>>,
    "SpGEMM_destroyDescr" => destroy::<Mutex<Progress>>,
    "SpGEMM_workEstimation" => |Scaled(product, ..), room| estimate(product, room),
    "SpGEMM_getNumProducts" => count_terms,
    "SpGEMM_estimateMemory" => estimate_memory,
    "SpGEMM_compute" => compute,
    "SpGEMM_copy" => copy,
    "SpGEMMreuse_workEstimation" => estimate,
    "SpGEMMreuse_nnz" => find_pattern,
    "SpGEMMreuse_copy" => copy_pattern,
    "SpGEMMreuse_compute" => recompute,
}

#[derive(Default)]
struct Progress {
    /// What the work was estimated for.
    factors: Option<(Queue, [Sparse; 2])>,
    result: Option<Arc<Csr>>,
}

struct Product {
    caller: Caller,
    factors: [Sparse; 2],
    c: Shared<Sparse>,
    progress: Object<Mutex<Progress>>,
}

/// With `alpha`, `beta`, and the type that is computed in.
struct Scaled(Product, [Pointer; 2], Type);

param! {
    impl |call| -> Product {
        let (caller, ops, a, b, c, Hint::<5>(_), progress) = call.read()?;
        Product { caller, factors: [a, b], c, progress }.checked(ops, a.ty())
    }
    impl |call| -> Scaled {
        let (caller, ops, alpha, a, b, beta, c, ty, Hint::<5>(_), progress) = call.read()?;
        let product = Product { caller, factors: [a, b], c, progress }.checked(ops, ty)?;
        Ok(Scaled(product, [alpha, beta], ty))
    }
}

impl Product {
    fn checked(self, ops: (Op, Op), ty: Type) -> Result<Product> {
        let ([a, b], c) = (self.factors, *self.c.lock());
        let suits =
            ops == (Op::None, Op::None) && [a, b, c].iter().all(|it| it.is_csr() && it.ty() == ty);
        let cause = "the matrices must be CSR of the type that is computed in, and not transposed";
        Status::NotSupported.unless(suits, cause)?;
        check_shapes(a.shape(), b.shape(), c.shape()).map(|()| self)
    }

    fn cost(&self) -> Cost {
        let [a, b] = self.factors;
        a.cost().times(8 * (b.entries / b.shape().0.max(1) + 1))
    }

    /// Tells the program the result's size, and keeps that.
    fn keep(&self, result: Csr) -> Result {
        set_entries(&self.c, result.entries())?;
        self.progress.lock().result = Some(result.into());
        Ok(())
    }

    /// What has been kept, and the matrix that has been made for it.
    fn kept(&self) -> Result<(Arc<Csr>, Sparse)> {
        let (result, c) = (self.progress.lock().result.clone(), *self.c.lock());
        let result = result
            .ok_or_else(|| Status::InvalidValue.because("the product has not been computed"))?;
        let is_its = c.shape() == result.stored().format.shape() && c.entries == result.entries();
        Status::InvalidValue.unless(is_its, "it is not the product's matrix").map(|()| (result, c))
    }
}

/// Its values are zero if the factors have none.
fn multiply(alpha: Value, a: Stored, b: Stored, par: Par) -> Result<Csr> {
    let (shape, ty) = ([a.format.shape().0, b.format.shape().1], a.format.ty().scalar());
    both_by_rows([a, b], ty, |[a, b]| {
        let factor =
            |entry| if a.values.is_empty() { ZERO } else { alpha * a.values.get(entry, 0) };
        let terms: &Terms =
            &|row, add| a.row(row)?.try_for_each(|entry| add(0, a.col(entry)?, factor(entry)));
        Csr::sum_rows(shape, ty, &[b], terms, par)
    })
}

/// Unless `beta` is zero, the old result must have the product's entries.
fn store(product: &Csr, beta: Value, c: Stored, par: Par) -> Result {
    match beta {
        ZERO => product.store(c),
        _ => add([(ONE, product.stored()), (beta, c)], c.format.ty(), par)?.store(c),
    }
}

/// A buffer and its size. With none, the call only asks for the size.
struct Room {
    is_query: bool,
}

param! {
    impl |call| -> Room {
        const INSUFFICIENT_RESOURCES: Status = Status::Own(11);
        let (size, buffer): (Out<usize>, usize) = call.read()?;
        if buffer == 0 {
            return size.set(BUFFER_SIZE).map(|()| Room { is_query: true });
        }
        // SAFETY: with a buffer, the program has put its size there.
        let suffices = unsafe { size.read() } as isize >= BUFFER_SIZE as isize;
        INSUFFICIENT_RESOURCES.unless(suffices, "the buffer is too small")?;
        Ok(Room { is_query: false })
    }
}

fn estimate(product: Product, _: Room) {
    product.progress.lock().factors = Some((*product.caller, product.factors));
}

fn count_terms(progress: Object<Mutex<Progress>>, out: Out<usize>) -> Result {
    let factors = progress.lock().factors;
    let (queue, [a, b]) =
        factors.ok_or_else(|| Status::InvalidValue.because("the work has not been estimated"))?;
    out.set(queue.wait_for(a.cost(), (a.with_values(None), b.with_values(None)), |(a, b), _| {
        (0..a.format.entries).map(|entry| Ok(b.row(a.col(entry)?)?.len())).sum()
    })?)
}

fn estimate_memory(
    _: Scaled,
    _: f32,
    third: Option<Out<usize>>,
    _: Skip<1>,
    second: Option<Out<usize>>,
) -> Result {
    [third, second].into_iter().try_for_each(|size| Out::set_optional(size, BUFFER_SIZE))
}

fn compute(Scaled(product, [alpha, _], ty): Scaled, room: Room) -> Result {
    if room.is_query {
        return Ok(());
    }
    let (caller, [a, b]) = (&product.caller, product.factors);
    let operands = (caller.coefficient(alpha, ty)?, a.read(), b.read());
    product.keep(
        caller
            .wait_for(product.cost(), operands, |(alpha, a, b), par| multiply(alpha, a, b, par))?,
    )
}

fn copy(Scaled(product, [_, beta], ty): Scaled) -> Result {
    let (result, c) = product.kept()?;
    let operands = (product.caller.coefficient(beta, ty)?, c.write());
    product.caller.submit(c.cost(), operands, move |(beta, c), par| store(&result, beta, c, par))
}

fn find_pattern(product: Product, first: Room, _: (Room, Room)) -> Result {
    if first.is_query {
        return Ok(());
    }
    let operands: (_, _) = product.factors.map(|it| it.with_values(None)).into();
    product.keep(
        product
            .caller
            .wait_for(product.cost(), operands, |(a, b), par| multiply(ZERO, a, b, par))?,
    )
}

fn copy_pattern(product: Product, room: Room) -> Result {
    if room.is_query {
        return Ok(());
    }
    let ((result, c), write) = (product.kept()?, Some(Access::Write));
    product.caller.submit(c.cost(), c.to([write, write, None]), move |c, _| result.store(c))
}

fn recompute(Scaled(product, coefficients, ty): Scaled) -> Result {
    let (caller, [a, b], (_, c)) = (&product.caller, product.factors, product.kept()?);
    let [alpha, beta] = coefficients.map(|it| caller.coefficient(it, ty));
    let operands = (alpha?, a.read(), b.read(), beta?, c.write());
    caller.submit(product.cost(), operands, |(alpha, a, b, beta, c), par| {
        store(&multiply(alpha, a, b, par)?, beta, c, par)
    })
}
