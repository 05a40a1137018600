//! Checks that an installed binary needs nothing from the checkout that it was built in.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::environment::{Environment, Mux};
use crate::support::model::Step;
use crate::support::sandbox::repository;

/// Run the quickstart and a real Pi task with a copy of an installed binary
#[derive(clap::Args)]
pub struct Args {
    binary: PathBuf,
}

pub fn check(Args { binary }: &Args) {
    for mux in [Mux::Headless, Mux::Tmux] {
        let environment = Environment::open(mux);
        let sandbox = &environment.sandbox;
        let program = sandbox.bin.join("herdr-subagents");
        fs::remove_file(&program).unwrap();
        fs::copy(binary, program).unwrap_or_else(|error| panic!("{}: {error}", binary.display()));

        sandbox.write(
            "quickstart.json",
            fs::read(repository().join("examples/quickstart.json")).unwrap(),
        );
        assert_eq!(
            sandbox.json(&["run", "quickstart.json"], 0)["status"],
            "completed"
        );

        let steps = [
            Step::bash("cat README.md"),
            Step::report("It works", "Far from the checkout."),
        ];
        sandbox.model.script("INSTALLED", steps);
        sandbox.run(json!({ "agent": "explorer", "prompt": "INSTALLED" }), 0);
        assert!(
            sandbox
                .wait_for_request("INSTALLED", 2)
                .mentions("A project.")
        );
        assert_eq!(
            sandbox.cli(&["result", "last", "1"]).exits(0).stdout,
            "Far from the checkout."
        );
        sandbox.assert_no_children();
        println!(
            "{} ran the quickstart and a Pi task ({})",
            binary.display(),
            mux.name()
        );
    }
}
