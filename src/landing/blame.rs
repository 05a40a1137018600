//! Finds what makes a stack of branches fail its gates, with few runs of them.

use crate::model::error::Result;

/// A tree to run gates on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TrialTree {
    /// The target with this many of the stack's branches. With none, it is the target alone.
    First(usize),
    /// The target with just the branch at this position.
    Only(usize),
}

/// A gate that failed, by its number.
#[derive(Debug, Clone, PartialEq)]
pub struct GateFailure {
    pub gate: usize,
    pub output: String,
}

/// Runs gates. Asking the same thing twice costs nothing.
pub trait GateRunner {
    /// The gates of the stack's first `count` branches.
    fn gates_of_first(&self, count: usize) -> Vec<usize>;

    /// Whether those gates are known to pass on those branches, without running them.
    fn has_passed(&self, count: usize) -> bool;

    /// Runs `gates` in order, up to the first that fails.
    fn run(&mut self, tree: TrialTree, gates: &[usize]) -> Result<Option<GateFailure>>;
}

/// What a search found to be at fault.
#[derive(Debug, PartialEq)]
pub enum Blame {
    Nobody,
    /// The branch at this position turns a gate red.
    Branch(usize, GateFailure),
    /// The gate fails without any branch.
    Target(GateFailure),
}

/// Tries all `count` branches together, and halves them only if that fails.
pub fn find(runner: &mut impl GateRunner, count: usize) -> Result<Blame> {
    let Some(mut failure) = run_first(runner, count)? else {
        return Ok(Blame::Nobody);
    };
    // The first `good` branches pass, or are none, and the first `bad` fail.
    let mut good = (1..count)
        .rev()
        .find(|known| runner.has_passed(*known))
        .unwrap_or(0);
    let mut bad = count;
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        match run_first(runner, middle)? {
            None => good = middle,
            Some(earlier) => {
                bad = middle;
                failure = earlier;
            }
        }
    }
    let culprit = good;
    let gate = [failure.gate];
    if good > 0 && runner.gates_of_first(good).contains(&failure.gate) {
        return Ok(Blame::Branch(culprit, failure));
    }
    // This gate has not been seen to pass, so it may have nothing to do with the branch.
    let Some(on_target) = runner.run(TrialTree::First(0), &gate)? else {
        return Ok(Blame::Branch(culprit, failure));
    };
    // A task's own gate fails on the target too if it tests what that task adds.
    if good > 0 && runner.run(TrialTree::Only(culprit), &gate)?.is_none() {
        return Ok(Blame::Branch(culprit, failure));
    }
    Ok(Blame::Target(on_target))
}

fn run_first(runner: &mut impl GateRunner, count: usize) -> Result<Option<GateFailure>> {
    let gates = runner.gates_of_first(count);
    runner.run(TrialTree::First(count), &gates)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `passes` is given a gate and the branches in the tree.
    struct FakeGates<F> {
        is_one_gate_each: bool,
        passes: F,
        runs: usize,
    }

    impl<F: Fn(usize, &[usize]) -> bool> GateRunner for FakeGates<F> {
        fn gates_of_first(&self, count: usize) -> Vec<usize> {
            if self.is_one_gate_each {
                (0..count).collect()
            } else {
                vec![0]
            }
        }

        fn has_passed(&self, _count: usize) -> bool {
            false
        }

        fn run(&mut self, tree: TrialTree, gates: &[usize]) -> Result<Option<GateFailure>> {
            self.runs += 1;
            let branches: Vec<usize> = match tree {
                TrialTree::First(count) => (0..count).collect(),
                TrialTree::Only(position) => vec![position],
            };
            Ok(gates
                .iter()
                .find(|gate| !(self.passes)(**gate, &branches))
                .map(|gate| failure(*gate)))
        }
    }

    fn failure(gate: usize) -> GateFailure {
        GateFailure {
            gate,
            output: String::new(),
        }
    }

    fn blame(
        count: usize,
        is_one_gate_each: bool,
        passes: impl Fn(usize, &[usize]) -> bool,
    ) -> (Blame, usize) {
        let mut gates = FakeGates {
            is_one_gate_each,
            passes,
            runs: 0,
        };
        (find(&mut gates, count).unwrap(), gates.runs)
    }

    #[test]
    fn good_branches_cost_one_run() {
        assert_eq!(blame(16, false, |_, _| true), (Blame::Nobody, 1));
    }

    #[test]
    fn one_bad_branch_of_sixteen_is_found_in_six_runs_at_most() {
        for bad in 0..16 {
            let (found, runs) = blame(16, false, |_, branches| !branches.contains(&bad));
            assert_eq!(found, Blame::Branch(bad, failure(0)));
            assert!(runs <= 6, "{bad}: {runs}");
        }
    }

    #[test]
    fn of_two_branches_that_fail_only_together_the_later_is_blamed() {
        let apart = |_, branches: &[usize]| !(branches.contains(&1) && branches.contains(&4));
        assert_eq!(blame(6, false, apart).0, Blame::Branch(4, failure(0)));
    }

    #[test]
    fn a_target_that_fails_by_itself_is_no_branchs_fault() {
        assert_eq!(blame(5, false, |_, _| false).0, Blame::Target(failure(0)));
        assert_eq!(
            blame(5, true, |gate, _| gate != 3).0,
            Blame::Target(failure(3))
        );
    }

    #[test]
    fn a_gate_that_needs_its_own_branch_does_not_make_the_target_red() {
        let passes = |gate, branches: &[usize]| {
            branches.contains(&gate) && !(gate == 2 && branches.contains(&0))
        };
        assert_eq!(blame(3, true, passes).0, Blame::Branch(2, failure(2)));
    }
}
