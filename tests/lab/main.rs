//! What `scripts/soak`, `demo`, `bench` and `check-install` run, each in the tests' private world.

mod interrupt;
mod soak;
#[path = "../support/mod.rs"]
mod support;
mod venue;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Lab {
    #[command(bin_name = "scripts/soak")]
    Soak(soak::Args),
}

fn main() -> ExitCode {
    let lab = Lab::parse();
    interrupt::catch();
    let passed = match lab {
        Lab::Soak(args) => soak::run(&args),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
