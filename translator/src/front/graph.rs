//! The call graph, and the choice of what to inline.
//!
//! Inlined code is much the faster, so everything is inlined that can be, until the kernel has
//! grown by its budget. Beyond that, the functions whose copies cost most become subroutines.

/// Inlining may always bring a kernel up to this many instructions.
const BASE_BUDGET: f64 = 20_000.0;
/// And beyond that, to this many times the size of its functions.
const GROWTH: f64 = 2.0;

/// A function. Node 0 is the kernel.
#[derive(Default)]
pub(super) struct Node {
    /// Its own instructions.
    pub size: usize,
    /// The node that each of its direct calls goes to.
    pub calls: Vec<usize>,
    /// The nodes that it may call through pointers.
    pub may_call: Vec<usize>,
    /// Whether it may be called while it is running.
    pub recursive: bool,
    /// Whether direct calls go to its one copy.
    pub outlined: bool,
}

/// Sets every node's `recursive` and `outlined`.
pub(super) fn choose_subroutines(nodes: &mut [Node]) {
    for index in 0..nodes.len() {
        let recursive = reaches_itself(nodes, index);
        (nodes[index].recursive, nodes[index].outlined) = (recursive, recursive);
    }
    let order = callers_first(nodes);
    let budget = BASE_BUDGET + GROWTH * nodes.iter().map(|node| node.size as f64).sum::<f64>();
    while let Some(costliest) = over_budget(nodes, &order, budget) {
        nodes[costliest].outlined = true;
    }
}

fn reaches_itself(nodes: &[Node], start: usize) -> bool {
    let mut seen = rustc_hash::FxHashSet::default();
    let mut pending = vec![start];
    while let Some(node) = pending.pop() {
        let callees = nodes[node].calls.iter().chain(&nodes[node].may_call);
        pending.extend(callees.filter(|&&callee| seen.insert(callee)));
    }
    seen.contains(&start)
}

/// The calls of a node that are inlined, as things stand.
fn inlined(nodes: &[Node], node: usize) -> impl Iterator<Item = usize> {
    nodes[node].calls.iter().copied().filter(|&callee| !nodes[callee].outlined)
}

/// Orders the nodes so that each comes before those that are inlined into it.
fn callers_first(nodes: &[Node]) -> Vec<usize> {
    let mut callers = vec![0; nodes.len()];
    (0..nodes.len()).flat_map(|node| inlined(nodes, node)).for_each(|callee| callers[callee] += 1);
    let mut order: Vec<usize> = (0..nodes.len()).filter(|&node| callers[node] == 0).collect();
    for next in 0..nodes.len() {
        for callee in inlined(nodes, order[next]) {
            callers[callee] -= 1;
            if callers[callee] == 0 {
                order.push(callee);
            }
        }
    }
    order
}

/// If the kernel is too large, the node whose outlining saves most. Sizes can grow exponentially,
/// so they are floats.
fn over_budget(nodes: &[Node], order: &[usize], budget: f64) -> Option<usize> {
    let mut copies = vec![0.0f64; nodes.len()];
    for &node in order {
        copies[node] = copies[node].max(1.0);
        inlined(nodes, node).for_each(|callee| copies[callee] += copies[node]);
    }
    let total: f64 = nodes.iter().zip(&copies).map(|(node, n)| n * node.size as f64).sum();
    if total <= budget {
        return None;
    }
    let mut sizes = vec![0.0; nodes.len()];
    for &node in order.iter().rev() {
        let callees: f64 = inlined(nodes, node).map(|callee| sizes[callee]).sum();
        sizes[node] = nodes[node].size as f64 + callees;
    }
    let saving = |node: usize| (copies[node] - 1.0) * sizes[node];
    let repeated = (0..nodes.len()).filter(|&node| copies[node] > 1.0);
    repeated.max_by(|&a, &b| saving(a).total_cmp(&saving(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlined(graph: &[(usize, &[usize])]) -> Vec<usize> {
        let node = |&(size, calls): &(usize, &[usize])| Node {
            size,
            calls: calls.into(),
            ..Node::default()
        };
        let mut nodes: Vec<Node> = graph.iter().map(node).collect();
        choose_subroutines(&mut nodes);
        (0..nodes.len()).filter(|&index| nodes[index].outlined).collect()
    }

    #[test]
    fn only_the_functions_on_a_cycle_are_recursive() {
        assert_eq!(outlined(&[(9, &[1]), (9, &[2]), (9, &[3, 4]), (9, &[2]), (9, &[])]), [2, 3]);
    }

    #[test]
    fn a_large_callee_is_outlined_and_a_small_one_is_not() {
        assert_eq!(outlined(&[(50, &[1, 2].repeat(20)), (5_000, &[]), (10, &[])]), [1]);
    }

    #[test]
    fn exponential_growth_is_cut_in_a_few_places() {
        let calls: Vec<[usize; 2]> = (1..60).map(|next| [next; 2]).collect();
        let chain = calls.iter().map(|calls| (10, &calls[..])).chain([(10, &[][..])]);
        let cuts = outlined(&chain.collect::<Vec<_>>()).len();
        assert!((5..20).contains(&cuts), "{cuts} cuts");
    }
}
