//! What `scripts/soak`, `demo`, `picture`, `bench`, `order-functions` and `check-install` run, each in one of the tests'
//! sandboxes.

mod bench;
mod demo;
mod environment;
mod function_order;
mod installed;
mod interrupt;
mod soak;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Lab {
    #[command(bin_name = "scripts/soak")]
    Soak(soak::Args),
    /// Show three real Pi children in panes, against a scripted model
    #[command(bin_name = "scripts/demo")]
    Demo,
    #[command(bin_name = "scripts/picture")]
    Picture(demo::picture::Args),
    #[command(bin_name = "scripts/bench")]
    Bench(bench::Args),
    Installed(installed::Args),
    FunctionOrder(function_order::Args),
    /// Do the runs that `function-order` traces
    Workload {
        name: function_order::Workload,
    },
}

/// Like a test, each of these panics when something that it relies on goes wrong.
fn main() -> ExitCode {
    let lab = Lab::parse();
    interrupt::catch();
    let mut passed = true;
    match lab {
        Lab::Soak(args) => passed = soak::run(&args),
        Lab::Demo => passed = demo::run(),
        Lab::Picture(args) => demo::picture::draw(&args),
        Lab::Bench(args) => bench::run(&args),
        Lab::Installed(args) => installed::check(&args),
        Lab::FunctionOrder(args) => function_order::write(&args),
        Lab::Workload { name } => name.run(),
    }
    if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
