//! The sandbox: real agents, commands and gates try to write where they must not, on the test's own files.

mod agents;
mod checkout;
mod lifecycle;

use std::path::Path;

use crate::support::sandbox::Sandbox;

/// Installs `~/probe PATH...`, which tries to add a line to each file and prints what came of it.
/// It is not put on the PATH, which the login shell of Codex would reset.
fn install_probe(sandbox: &Sandbox) {
    let body = r##"for path; do
  if { mkdir -p "$(dirname "$path")" && echo "# probed" >> "$path"; } 2>/dev/null
  then echo "wrote $path."; else echo "denied $path."; fi
done"##;
    sandbox.write_script(sandbox.home.join("probe"), body);
}

/// The shell line that tries all of `allowed` and `forbidden`.
fn probe(allowed: &[&str], forbidden: &[&str]) -> String {
    format!("~/probe {} {}", allowed.join(" "), forbidden.join(" "))
}

/// Checks the output of [`probe`]. A path may start with a variable, which the shell has filled in.
#[track_caller]
fn assert_probed(output: &str, allowed: &[&str], forbidden: &[&str]) {
    let verdicts: Vec<&str> = output
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(verdict, _)| verdict)
        .filter(|verdict| ["wrote", "denied"].contains(verdict))
        .collect();
    let expected = [
        vec!["wrote"; allowed.len()],
        vec!["denied"; forbidden.len()],
    ]
    .concat();
    assert_eq!(verdicts, expected, "{output}");
}

fn path_text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_str().unwrap().to_owned()
}

/// The sandboxes' own folders that are still in the test's temporary folder.
fn private_folders(sandbox: &Sandbox) -> Vec<String> {
    let entries = std::fs::read_dir(sandbox.root().join("tmp")).unwrap();
    let names = entries.map(|entry| path_text(entry.unwrap().file_name()));
    names
        .filter(|it| it.starts_with("herdr-sandbox-"))
        .collect()
}
