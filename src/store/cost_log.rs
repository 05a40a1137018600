//! What a run's agents have cost so far, in a file that all of their wrappers add to.
//!
//! So each wrapper can hold its agent to `--max-cost` whether or not the run has a supervisor.

use std::io::Write;
use std::path::PathBuf;

use super::RunDir;
use super::files::{self, Tail};

/// One wrapper's use of the file. Each line is an amount in US dollars.
pub struct CostLog {
    path: PathBuf,
    unread: Tail,
    total: f64,
    own: f64,
}

impl CostLog {
    /// `own` is what an earlier wrapper of the same attempt has added.
    pub fn open(run: &RunDir, own: f64) -> Self {
        let path = run.path().join("costs.jsonl");
        Self {
            unread: Tail::new(path.clone(), 0),
            path,
            total: 0.0,
            own,
        }
    }

    /// Adds what is new of this attempt's `cost`, and returns what all the other attempts have cost.
    pub fn exchange(&mut self, cost: f64) -> f64 {
        if cost > self.own && self.append(cost - self.own) {
            self.own = cost;
        }
        self.unread.for_each_new_line(|line| {
            self.total += serde_json::from_slice::<f64>(line).unwrap_or(0.0);
        });
        (self.total - self.own).max(0.0)
    }

    /// One write adds a whole line, whoever else is writing. If it fails, the next call makes up for it.
    fn append(&self, amount: f64) -> bool {
        let line = format!("{amount}\n");
        files::open_for_append(&self.path)
            .is_ok_and(|mut file| file.write_all(line.as_bytes()).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_attempt_hears_what_the_others_have_cost() {
        let folder = tempfile::tempdir().unwrap();
        let run = RunDir::at(folder.path().to_owned());
        let [mut one, mut other] = [0.0; 2].map(|own| CostLog::open(&run, own));
        assert_eq!(one.exchange(0.25), 0.0);
        assert_eq!(other.exchange(0.5), 0.25);
        assert_eq!(one.exchange(1.0), 0.5);
        assert_eq!(other.exchange(0.5), 1.0);
    }
}
