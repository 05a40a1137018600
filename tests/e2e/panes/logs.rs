//! Printing a long log of what a pane showed.

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;

#[test]
fn a_log_is_printed_as_one_json_document() {
    for (command, lines) in [("true", 0), ("echo one", 1), ("seq 20000", 20_000)] {
        let sandbox = Sandbox::new();
        sandbox.run(json!({ "command": command }), 0);
        let printed = sandbox.cli(&["logs", "last", "1", "--json"]).exits(0);
        let document: Value = printed.json();
        assert_eq!(document["entries"].as_array().unwrap().len(), lines);
        assert_eq!(printed.stdout, format!("{document:#}\n"));
    }
}

/// Only Linux counts the heap towards `ulimit -d`.
#[cfg(target_os = "linux")]
#[test]
fn a_log_larger_than_the_memory_allowed_is_printed_whole() {
    use std::path::Path;

    use crate::support::text;

    const LINES: usize = 40_000;
    let sandbox = Sandbox::new();
    let run = sandbox.run(json!({ "command": "echo one" }), 0);
    let screen = Path::new(text(&run["tasks"][0]["screenPath"]));
    let output = screen.with_file_name("output.txt");
    assert!(output.is_file(), "{output:?}");
    std::fs::write(output, ("x".repeat(999) + "\n").repeat(LINES)).unwrap();

    let mut count_entries = sandbox.program("/bin/sh");
    let script = "(ulimit -d 32000; exec \"$0\" logs last 1 --json) | grep -c xxx";
    count_entries.args(["-c", script]);
    count_entries.arg(crate::support::sandbox::binary());
    let counted = count_entries.output().unwrap().stdout;
    assert_eq!(String::from_utf8_lossy(&counted).trim(), LINES.to_string());
}
