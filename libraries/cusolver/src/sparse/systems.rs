//! Whole systems in one call, and the eigenvalue nearest to a guess.

use rouge_base::{Buffer, Dim, Form, Hint, Out, Pointer, Result, Skip, Status, Value, ZERO, copy};
use rouge_cusparse::Square;
use rouge_dense::{dot, norm, scale};

use super::factors::{Expanded, Tolerance};
use super::steps::{Tall, check_filled};
use crate::handle::SparseSolver;

routines! {
    "Sp?csrlsvqr" => |system| solve(system, false),
    "Sp?csrlsvqrHost Sp?csrlsvluHost" [on_host] => |system| solve(system, false),
    "Sp?csrlsvchol" => |system| solve(system, true),
    "Sp?csrlsvcholHost" [on_host] => |system| solve(system, true),
    "Sp?csreigvsi" => nearest_eigenvalue,
    "Sp?csreigvsiHost" [on_host] => nearest_eigenvalue,
    "Sp?csrqrsvBatched" => solve_batch,
}

/// The hint asks for a reordering, which there always is.
type System<'call> = (SparseSolver, Square, Pointer, Tolerance, Hint<3>, Pointer, Out<'call, i32>);

fn solve(
    (caller, Square(a), b, Tolerance(tolerance), _, x, singularity): System,
    is_definite: bool,
) -> Result {
    check_filled(&a)?;
    let [b, x] = [b, x].map(|it| it.array(a.ty(), a.shape().0));
    let operands = (a.read(), b.read(), x.write());
    let zero_pivot = caller.wait_for(a.cost(), operands, move |(a, b, x), _| {
        let factors = Expanded::new(&a, ZERO)?.factor(is_definite)?;
        factors.solve(b, x);
        Ok(factors.zero_pivot(tolerance))
    })?;
    singularity.set(zero_pivot.map_or(-1, |col| col as i32))
}

/// The matrices share their indices.
fn solve_batch(
    caller: SparseSolver,
    Tall(mut a): Tall,
    b: Pointer,
    x: Pointer,
    Dim(count): Dim,
    _: Skip<2>,
) -> Result {
    a.batch = (count, [0, 0, a.entries as isize]);
    let (b, x) = (b.array(a.ty(), a.shape().0), x.array(a.ty(), a.shape().1));
    caller.batch(count).submit(
        a.cost().times(100),
        (a.read(), b.read(), x.write()),
        |(a, b, x), _| Expanded::new(&a, ZERO)?.factor(false).map(|it| it.solve(b, x)),
    )
}

/// By inverse iteration.
fn nearest_eigenvalue(
    caller: SparseSolver,
    Square(a): Square,
    guess: Value,
    start: Pointer,
    Dim(iterations): Dim,
    Tolerance(tolerance): Tolerance,
    value: Pointer,
    vector: Pointer,
    form: Form,
) -> Result {
    let [start, vector] = [start, vector].map(|it| it.array(form.ty(), a.shape().0));
    let operands = (a.read(), start.read(), value.array(form.ty(), 1).write(), vector.write());
    caller.wait_for(a.cost(), operands, move |(a, start, value, x), par| {
        let factors = Expanded::new(&a, guess)?.factor(false)?;
        Status::InvalidValue
            .unless(factors.zero_pivot(0.0).is_none(), "the guess makes the matrix singular")?;
        copy(start, x);
        scale(norm(x, par).recip().into(), x);
        value.set(0, 0, guess);
        for _ in 0..iterations {
            let (old, before) = (Buffer::copy_of(x, x.ty()), value.get(0, 0));
            factors.solve(x, x);
            let length = norm(x, par);
            scale(length.recip().into(), x);
            value.set(0, 0, guess + dot(x.conj_if(true), old.view(), par) / length);
            if (value.get(0, 0) - before).norm() <= tolerance {
                break;
            }
        }
        Ok(())
    })
}
