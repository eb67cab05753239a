//! Orders of the rows and columns that keep the factors sparse. All is in the host's memory.

use std::collections::BTreeSet;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMat;
use faer::sparse::linalg::amd;
use rouge_base::{Access, Cost, Dim, Out, Pointer, Result, Skip, Status, Type};
use rouge_cusparse::{Description, Indices, Sparse};

use super::factors::too_large;
use super::steps::Size;
use crate::handle::SparseSolver;
use crate::params::WORKSPACE;

routines! {
    "SpXcsrissymHost" [on_host] => is_symmetric,
    "SpXcsrsymrcmHost" [on_host] => |pattern, out| order(pattern, out, cuthill_mckee),
    "SpXcsrsymamdHost SpXcsrsymmdqHost" [on_host] => |pattern, out| {
        order(pattern, out, minimum_degree)
    },
    "SpXcsrmetisndHost" [on_host] => |pattern, _: Skip<1>, out| order(pattern, out, minimum_degree),
    "SpXcsrperm_bufferSizeHost" => |_: SparseSolver, _: Skip<8>, size: Out<usize>| {
        size.set(WORKSPACE)
    },
    "SpXcsrpermHost" [on_host] => permute,
}

fn pattern(
    description: Description,
    shape: [usize; 2],
    entries: usize,
    offsets: Pointer,
    columns: Pointer,
) -> Sparse {
    description.csr(shape, entries, (Pointer::default(), offsets, columns))
}

fn is_symmetric(
    caller: SparseSolver,
    (Dim(n), Dim(entries), description): (Dim, Dim, Description),
    arrays: (Pointer, Pointer, Pointer),
    out: Out<i32>,
) -> Result {
    let ([starts, ends, columns], base) = (
        [(arrays.0, n), (arrays.1, n), (arrays.2, entries)]
            .map(|(it, length)| it.array(Type::I32, length).read()),
        description.base(),
    );
    out.set(caller.wait_for(Cost(0.0), (starts, ends, columns), move |arrays, _| {
        let ([starts, ends, columns], mut pairs) =
            (<[_; 3]>::from(arrays).map(|it| Indices::new(it, base)), BTreeSet::new());
        for row in 0..n {
            pairs.extend(
                (starts.get(row)..ends.below(row, entries + 1)?)
                    .map(|entry| (row, columns.get(entry))),
            );
        }
        Ok(pairs.iter().all(|&(row, col)| pairs.contains(&(col, row))).into())
    })?)
}

/// For each row of `A + Aᵀ`, its sorted columns.
type Graph = [Vec<usize>];
type Pattern = (SparseSolver, Size, Size, Description, Pointer, Pointer);

fn order(
    (caller, Size(n), Size(entries), description, offsets, columns): Pattern,
    out: Pointer,
    method: fn(&Graph) -> Result<Vec<usize>>,
) -> Result {
    let a = pattern(description, [n; 2], entries, offsets, columns);
    caller.wait_for(
        a.cost(),
        (a.with_values(None), out.array(Type::I32, n).write()),
        move |(a, out), _| {
            let mut graph = vec![Vec::new(); n];
            a.for_each(|row, col, _| {
                [(row, col), (col, row)].into_iter().for_each(|(from, to)| graph[from].push(to))
            })?;
            for neighbours in &mut graph {
                neighbours.sort_unstable();
                neighbours.dedup();
            }
            method(&graph).map(|order| {
                order.into_iter().enumerate().for_each(|(at, index)| out.set(at, 0, index as f64))
            })
        },
    )
}

/// In reverse: a search by breadth, with the nodes of fewer neighbours first.
fn cuthill_mckee(graph: &Graph) -> Result<Vec<usize>> {
    let by_degree = |mut nodes: Vec<usize>| {
        nodes.sort_by_key(|&node| graph[node].len());
        nodes
    };
    let (mut order, mut is_seen, mut done) = (Vec::new(), vec![false; graph.len()], 0);
    let mut is_new = |node: &usize| !std::mem::replace(&mut is_seen[*node], true);
    for start in by_degree((0..graph.len()).collect()) {
        order.extend(Some(start).filter(&mut is_new));
        while let Some(&node) = order.get(done) {
            order.extend(by_degree(graph[node].iter().copied().filter(&mut is_new).collect()));
            done += 1;
        }
    }
    order.reverse();
    Ok(order)
}

fn minimum_degree(graph: &Graph) -> Result<Vec<usize>> {
    let (size, mut offsets) = (graph.len(), vec![0]);
    graph.iter().for_each(|it| offsets.push(offsets[offsets.len() - 1] + it.len()));
    let mut room = MemBuffer::new(amd::order_scratch::<usize>(size, offsets[size]));
    let pattern = SymbolicSparseColMat::new_checked(size, size, offsets, None, graph.concat());
    let [mut order, mut places] = [(); 2].map(|()| vec![0; size]);
    amd::order(
        &mut order,
        &mut places,
        pattern.as_ref(),
        Default::default(),
        MemStack::new(&mut room),
    )
    .map_err(too_large)?;
    Ok(order)
}

/// Replaces the pattern of `A` by that of `A(p, q)`, and moves the numbers of `map` with its
/// entries.
fn permute(
    caller: SparseSolver,
    (Dim(m), Dim(n), Dim(entries), description): (Dim, Dim, Dim, Description),
    (offsets, columns, p, q, map): (Pointer, Pointer, Pointer, Pointer, Pointer),
    _: Skip<1>,
) -> Result {
    let (a, update) =
        (pattern(description, [m, n], entries, offsets, columns), Some(Access::Update));
    let [p, q, map] =
        [(p, m), (q, n), (map, entries)].map(|(it, length)| it.array(Type::I32, length));
    caller.wait_for(
        a.cost(),
        (a.to([update, update, None]), p.read(), q.read(), map.update()),
        move |(a, p, q, map), _| {
            let places = |order| -> Result<Vec<usize>> {
                let order = Indices::new(order, 0);
                let mut places = vec![usize::MAX; order.count()];
                (0..order.count())
                    .try_for_each(|at| order.below(at, order.count()).map(|it| places[it] = at))?;
                Status::InvalidValue
                    .unless(!places.contains(&usize::MAX), "an order has an index twice")
                    .map(|()| places)
            };
            let (rows, cols, map, mut moved) =
                (places(p)?, places(q)?, || map.cells::<i32>(0), Vec::new());
            a.for_each(|row, col, slot| moved.push((rows[row], cols[col], map()[slot].get())))?;
            moved.sort_unstable();
            (0..=m).for_each(|row| a.major.set(row, moved.partition_point(|it| it.0 < row)));
            for (at, (_, col, number)) in moved.into_iter().enumerate() {
                a.minor.set(at, col);
                map()[at].set(number);
            }
            Ok(())
        },
    )
}
