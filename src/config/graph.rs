//! What follows from the tasks' needs: an order, cycles, and tasks that could overlap.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;

use crate::model::spec::TaskSpec;

/// Each task's needs as indexes. A task that stands for a group needs its members too. Needs outside `specs` are
/// left out.
fn edges(specs: &[TaskSpec]) -> Vec<Vec<usize>> {
    let index_of: HashMap<&str, usize> = specs
        .iter()
        .enumerate()
        .map(|(index, spec)| (spec.name.as_str(), index))
        .collect();
    let mut edges: Vec<Vec<usize>> = Vec::new();
    for spec in specs {
        let needs = spec.needs.iter();
        let indexes = needs.filter_map(|need| index_of.get(need.as_str()));
        edges.push(indexes.copied().collect());
    }
    for (member, spec) in specs.iter().enumerate() {
        if let Some(group) = spec.group().and_then(|name| index_of.get(name)) {
            edges[*group].push(member);
        }
    }
    edges
}

/// The tasks with each one after its needs, or else one cycle.
pub fn order(specs: &[TaskSpec]) -> Result<Vec<usize>, Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Done,
    }
    let edges = edges(specs);
    let mut marks = vec![Mark::New; specs.len()];
    let mut order = Vec::new();
    for start in 0..specs.len() {
        if marks[start] != Mark::New {
            continue;
        }
        // A stack of our own, since a chain may be 10,000 tasks long.
        let mut path = vec![(start, edges[start].iter())];
        while let Some((task, needs)) = path.last_mut() {
            marks[*task] = Mark::OnPath;
            let Some(&need) = needs.next() else {
                marks[*task] = Mark::Done;
                order.push(*task);
                path.pop();
                continue;
            };
            match marks[need] {
                Mark::New => path.push((need, edges[need].iter())),
                Mark::OnPath => {
                    let tasks = path.iter().map(|(task, _)| *task);
                    return Err(tasks.skip_while(|task| *task != need).collect());
                }
                Mark::Done => {}
            }
        }
    }
    Ok(order)
}

/// Which tasks are ordered by their needs, directly or through others.
pub struct Ordering {
    /// For each task, itself and all that come before it or after it.
    ordered_with: Vec<FixedBitSet>,
}

impl Ordering {
    /// `order` is what [`order`] gave for `specs`.
    pub fn of(specs: &[TaskSpec], order: &[usize]) -> Self {
        let needs = edges(specs);
        let mut dependants = vec![Vec::new(); specs.len()];
        for (task, needs) in needs.iter().enumerate() {
            for need in needs {
                dependants[*need].push(task);
            }
        }
        let mut ordered_with = reachable(&needs, order.iter().copied());
        let later = reachable(&dependants, order.iter().rev().copied());
        for (earlier, later) in ordered_with.iter_mut().zip(&later) {
            earlier.union_with(later);
        }
        Self { ordered_with }
    }

    /// Those of `others` that could run at the same time as `task`.
    pub fn could_overlap<'a>(
        &'a self,
        task: usize,
        others: &'a FixedBitSet,
    ) -> impl Iterator<Item = usize> + 'a {
        others.difference(&self.ordered_with[task])
    }
}

/// For each task, itself and all that `edges` lead to. `order` has each task after those.
fn reachable(edges: &[Vec<usize>], order: impl Iterator<Item = usize>) -> Vec<FixedBitSet> {
    let mut reached = vec![FixedBitSet::new(); edges.len()];
    for task in order {
        let mut set = FixedBitSet::with_capacity(edges.len());
        set.insert(task);
        for next in &edges[task] {
            set.union_with(&reached[*next]);
        }
        reached[task] = set;
    }
    reached
}
