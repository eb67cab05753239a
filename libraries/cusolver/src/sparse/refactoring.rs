//! cuSolverRf, for a sequence of matrices with the same entries. Each is factored afresh, so the
//! factors and the orders that the program gives are not used.

use parking_lot::Mutex;
use rouge_base::{
    Cost, Int, Pointer, Queue, Result, Scratch, Skip, Status, Type, ZERO, create, destroy,
};
use rouge_cusparse::Sparse;

use super::factors::Expanded;
use super::steps::{Info, Progress, Size};

routines! {
    "RfCreate" => create::<Mutex<Progress>>,
    "RfDestroy" => destroy::<Mutex<Progress>>,
    "RfSetMatrixFormat" => |_: Info, format: i32, _: i32| {
        Status::NotSupported.unless(format == 0, "the matrices must be CSR")
    },
    "RfSetNumericProperties" => |_: Info, _: (f64, f64)| (),
    "RfSetAlgs" => |_: Info, _: Skip<2>| (),
    "RfSetResetValuesFastMode" => |_: Info, _: Skip<1>| (),
    "RfSetupHost" [on_host] => set_up,
    "RfSetupDevice" => set_up,
    "RfResetValues" => |matrix, _: Skip<2>, info| reset(matrix, &info),
    "RfAnalyze" => |_: Info| (),
    "RfRefactor" => refactor,
    "RfSolve" => solve,
}

/// `CUSOLVER_STATUS_ZERO_PIVOT`
const ZERO_PIVOT: Status = Status::Own(10);

/// The default stream.
struct Caller(Queue);

param! {
    impl |call| -> Caller { Ok(Caller(Queue::new(call.function, 0))) }
}

type Matrix = (Caller, Size, Size, Pointer, Pointer, Pointer);

fn reset(
    (Caller(queue), Size(n), Size(entries), offsets, columns, values): Matrix,
    info: &Info,
) -> Result {
    let a = Sparse::csr(
        [n; 2],
        entries,
        [offsets, columns, values],
        [Type::I32, Type::I32, Type::F64],
        0,
    );
    info.lock().matrix = Some(queue.wait_for(a.cost(), a.read(), |a, _| Expanded::new(&a, ZERO))?);
    Ok(())
}

fn set_up(matrix: Matrix, _: Skip<10>, info: Info) -> Result {
    reset(matrix, &info).and_then(|()| info.lock().factor())
}

fn refactor(info: Info) -> Result {
    let progress = &mut *info.lock();
    progress.factor()?;
    progress.factors()?.zero_pivot(0.0).map_or(Ok(()), |_| Err(ZERO_PIVOT.into()))
}

fn solve(
    Caller(queue): Caller,
    info: Info,
    _: Skip<2>,
    Size(sides): Size,
    (Scratch, room): (Scratch, Int),
    x: Pointer,
    leading: Int,
) -> Result {
    let factors = info.lock().factors()?;
    let [rows, _] = factors.shape();
    room.at_least(rows, "the leading dimension")?;
    let x = x.matrix(Type::F64, rows, sides, leading.at_least(rows, "the leading dimension")?);
    queue.submit(Cost::elements(rows).times(200), x.update(), move |x, _| factors.solve(x, x))
}
