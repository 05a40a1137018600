//! What follows from the tasks' needs: an order, cycles, and writers that could overlap.

use std::collections::{HashMap, HashSet};

use crate::model::spec::{Access, TaskSpec};

/// Each task's needs as indexes. Needs outside `specs` are left out.
fn edges(specs: &[TaskSpec]) -> Vec<Vec<usize>> {
    let index_of: HashMap<&str, usize> = specs
        .iter()
        .enumerate()
        .map(|(index, spec)| (spec.name.as_str(), index))
        .collect();
    specs
        .iter()
        .map(|spec| {
            spec.needs
                .iter()
                .filter_map(|need| index_of.get(need.as_str()).copied())
                .collect()
        })
        .collect()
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
    let (mut marks, mut order) = (vec![Mark::New; specs.len()], Vec::new());
    for start in 0..specs.len() {
        // A stack of our own, since a chain may be 10,000 tasks long.
        let mut path = if marks[start] == Mark::New {
            vec![(start, edges[start].iter())]
        } else {
            Vec::new()
        };
        while let Some((task, needs)) = path.last_mut() {
            marks[*task] = Mark::OnPath;
            match needs.next().map(|need| (*need, marks[*need])) {
                Some((need, Mark::New)) => path.push((need, edges[need].iter())),
                Some((need, Mark::OnPath)) => {
                    return Err(path
                        .iter()
                        .map(|(task, _)| *task)
                        .skip_while(|task| *task != need)
                        .collect());
                }
                Some((_, Mark::Done)) => {}
                None => {
                    marks[*task] = Mark::Done;
                    order.push(*task);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}

/// Pairs of a writer and another task in its checkout, of which neither needs the other.
pub fn overlaps(specs: &[TaskSpec], at_most: usize) -> Vec<(usize, usize)> {
    let (edges, order) = (edges(specs), order(specs).unwrap_or_default());
    let mut rank = vec![0; specs.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(position, task)| rank[*task] = position);
    // Being ordered is transitive, so it is enough to look back as far as the checkout's last writer.
    let mut since_last_writer: HashMap<_, Vec<usize>> = HashMap::new();
    let mut pairs = Vec::new();
    for &task in &order {
        let writes = |task: usize| specs[task].access == Access::Write;
        let recent = since_last_writer.entry(&specs[task].checkout).or_default();
        let rivals = if writes(task) {
            &recent[..]
        } else {
            recent
                .get(..1)
                .filter(|first| writes(first[0]))
                .unwrap_or_default()
        };
        if let Some(&oldest) = rivals.first() {
            let needed = ancestors(&edges, task, |ancestor| rank[ancestor] >= rank[oldest]);
            pairs.extend(
                rivals
                    .iter()
                    .filter(|rival| !needed.contains(rival))
                    .map(|&rival| {
                        if writes(rival) {
                            (rival, task)
                        } else {
                            (task, rival)
                        }
                    }),
            );
        }
        if pairs.len() >= at_most {
            break;
        }
        if writes(task) {
            recent.clear();
        }
        recent.push(task);
    }
    pairs.truncate(at_most);
    pairs
}

fn ancestors(edges: &[Vec<usize>], task: usize, within: impl Fn(usize) -> bool) -> HashSet<usize> {
    let (mut found, mut frontier) = (HashSet::new(), vec![task]);
    while let Some(next) = frontier.pop() {
        frontier.extend(
            edges[next]
                .iter()
                .copied()
                .filter(|need| within(*need) && found.insert(*need)),
        );
    }
    found
}
