//! The sandbox on Linux: a view of the file system in which each rule is a mount.

use std::ffi::OsString;
use std::path::Path;

use super::agent_state::AgentState;
use super::path_rules::{PathAccess, PathRules};
use crate::model::error::{IoContext, Result};
use crate::store::files;

/// The arguments for `bwrap`, up to the program that it is to run.
///
/// It gets no `--new-session`, since an agent needs its terminal. Nor does it get `--die-with-parent`,
/// which would turn the wrapper's SIGTERM into a SIGKILL for the agent.
pub fn args(rules: &PathRules) -> Vec<OsString> {
    // With processes of its own, it can neither signal others nor reach their files through /proc.
    let mut args: Vec<OsString> = ["--unshare-user-try", "--unshare-pid", "--unshare-ipc"]
        .map(Into::into)
        .into();
    // Root would otherwise keep the right to undo the mounts.
    args.extend(["--cap-drop", "ALL"].map(Into::into));
    if nix::unistd::geteuid().is_root() {
        // Without this one, root cannot start a further sandbox inside, as Codex does.
        args.extend(["--cap-add", "CAP_SETFCAP"].map(Into::into));
    }
    args.extend(["--ro-bind", "/", "/"].map(Into::into));
    let (devices, others): (Vec<_>, Vec<_>) = rules
        .in_order()
        .into_iter()
        .partition(|(path, _)| path.starts_with("/dev"));
    for (path, access) in &others {
        args.extend(mount(path, access));
    }
    args.extend(["--dev", "/dev", "--proc", "/proc"].map(Into::into));
    for (path, access) in &devices {
        args.extend(mount(path, access));
    }
    args.push("--".into());
    args
}

fn mount(path: &Path, access: &PathAccess) -> Vec<OsString> {
    let (option, source) = match access {
        // An agent's folder has entries that come and go.
        PathAccess::Read => ("--ro-bind-try", path),
        PathAccess::Write if path.starts_with("/dev") => ("--dev-bind", path),
        PathAccess::Write => ("--bind", path),
        PathAccess::Hidden if path.is_dir() => return vec!["--tmpfs".into(), path.into()],
        PathAccess::Hidden => ("--ro-bind", Path::new("/dev/null")),
        PathAccess::ReplacedBy(other) => ("--bind", other.as_path()),
    };
    vec![option.into(), source.into(), path.into()]
}

/// Gives the agent private stand-ins, below `private_folder`, for its folders and for the files that it rewrites.
///
/// A stand-in folder shows the real one's entries, except the scratch ones. So the agent can make
/// the locks and logs that it wants beside its settings, and none of them is ever seen outside.
pub fn replace_state(
    rules: &mut PathRules,
    state: &AgentState,
    private_folder: &Path,
) -> Result<()> {
    if state.folders.is_empty() && state.copied_files.is_empty() {
        return Ok(());
    }
    let stand_ins = tempfile::Builder::new()
        .prefix("state-")
        .tempdir_in(private_folder)
        .at("create a folder in", private_folder)?
        .keep();
    for (number, folder) in state.folders.iter().enumerate() {
        let stand_in = stand_ins.join(format!("folder-{number}"));
        files::create_dir(&stand_in)?;
        for entry in std::fs::read_dir(&folder.path).at("list", &folder.path)? {
            let entry = entry.at("list", &folder.path)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if folder.layout.is_scratch(&name) {
                continue;
            }
            if folder.layout.copied.contains(&name.as_str()) {
                files::copy_if_present(&entry.path(), &stand_in.join(name))?;
            } else if let Ok(target) = entry.path().read_link() {
                let link = stand_in.join(entry.file_name());
                std::os::unix::fs::symlink(target, &link).at("create", &link)?;
            } else {
                rules.set_if_unset(&entry.path(), PathAccess::Read);
            }
        }
        rules.set(&folder.path, PathAccess::ReplacedBy(stand_in));
    }
    for (number, file) in state.copied_files.iter().enumerate() {
        let stand_in = stand_ins.join(format!("file-{number}"));
        files::copy_if_present(file, &stand_in)?;
        rules.set(file, PathAccess::ReplacedBy(stand_in));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mounts_follow_the_root_in_order_and_a_device_follows_the_new_dev() {
        let rules = PathRules::sample(&[
            ("/work/.git", PathAccess::Read),
            ("/dev/kvm", PathAccess::Write),
            ("/work", PathAccess::Write),
        ]);
        let line = args(&rules).join(" ".as_ref());
        let expected = "--ro-bind / / --bind /work /work --ro-bind-try /work/.git /work/.git \
            --dev /dev --proc /proc --dev-bind /dev/kvm /dev/kvm --";
        assert!(line.to_string_lossy().ends_with(expected), "{line:?}");
    }
}
