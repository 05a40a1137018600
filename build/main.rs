//! Has the linker put the functions that every run uses side by side, in a release build for Linux.
//!
//! Linux maps a program's code in pieces of 64 KB. A wrapper runs about a tenth of the code, but in the compiler's order
//! that tenth is spread over most of the pieces, which then all count as resident. The order changes no behaviour, so a
//! name that is out of date does no harm, and a linker that cannot take an order gets none.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// One pattern on each line, for a function's symbol without its hashes. `scripts/order-functions` writes the file.
const FUNCTIONS: &str = include_str!("function-order.txt");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build");
    if env::var("PROFILE")? != "release" || env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let script = out_dir.join("function-order.ld");
    fs::write(&script, linker_script())?;
    let argument = format!("-T{}", script.display());
    if links_with(&argument, &out_dir)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Adds one section to the linker's usual layout. The compiler gives each function an input section of its own.
fn linker_script() -> String {
    let mut script = String::from("SECTIONS { .text.ordered : {\n");
    for function in FUNCTIONS.lines() {
        script += &format!("  *(.text.{function} .text.unlikely.{function})\n");
    }
    script + "} } INSERT BEFORE .text;\n"
}

/// Whether an empty program can be linked with `argument`. LLD and GNU ld take such a script, but gold and mold do not.
fn links_with(argument: &str, out_dir: &Path) -> Result<bool, Box<dyn Error>> {
    let source = out_dir.join("empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(&source).arg("--out-dir").arg(out_dir);
    rustc.arg("--target").arg(env::var("TARGET")?);
    rustc.arg(format!("-Clink-arg={argument}"));
    // A user chooses a linker through flags or by name, and the trial must use the same one.
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    Ok(rustc.output()?.status.success())
}
