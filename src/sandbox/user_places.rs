//! The user's own places: those that stay read-only even inside a path that `sandboxWrite` opens, and
//! the sockets through which a program could be started outside the sandbox.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::LaunchToConfine;
use super::agent_state::locate;
use super::path_rules::{PathAccess, PathRules};
use crate::git::Git;
use crate::model::pane::Server;
use crate::model::runners::BUILT_IN;
use crate::model::vars;
use crate::process::environment::Environment;
use crate::store::files;

/// What a shell, Git or SSH reads from the home folder as it starts.
const STARTUP_FILES: [&str; 9] = [
    ".bash_profile",
    ".bashrc",
    ".gitconfig",
    ".profile",
    ".ssh",
    ".tmux.conf",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];

/// The base folders in which this program keeps worktrees, its extension for Pi and its notes.
const BASE_FOLDERS: [(&str, &str); 3] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

const SYSTEM_SOCKETS: [&str; 6] = [
    "/run/containerd",
    "/run/dbus",
    "/run/podman",
    "/run/systemd/private",
    "/tmp/.X11-unix",
    "/var/run/docker.sock",
];

/// The entries of the user's runtime folder that are hidden. Others hold programs that are on the PATH.
const RUNTIME_SOCKETS: [&str; 4] = ["bus", "docker.sock", "podman", "systemd"];

/// Adds the rules for all of these places. Later rules for the very same paths take their place.
pub fn protect(rules: &mut PathRules, launch: &LaunchToConfine<'_>) {
    for path in settings(launch).iter().chain(&project_places(launch)) {
        rules.set(path, PathAccess::Read);
    }
    for path in multiplexer_sockets(launch)
        .iter()
        .chain(&service_sockets(launch.environment))
    {
        rules.set(path, PathAccess::Hidden);
    }
}

/// The temporary folder of a program that has `environment`.
pub fn temp_folder(environment: &Environment) -> PathBuf {
    absolute_path(environment, "TMPDIR").unwrap_or("/tmp".into())
}

fn absolute_path(environment: &Environment, variable: &str) -> Option<PathBuf> {
    let path = Path::new(environment.get(variable)?);
    path.is_absolute().then(|| path.to_owned())
}

/// The folder that `variable` names, or else the one at `below_home`.
fn base_folder(environment: &Environment, variable: &str, below_home: &str) -> Option<PathBuf> {
    let usual = || Some(absolute_path(environment, "HOME")?.join(below_home));
    absolute_path(environment, variable).or_else(usual)
}

fn settings(launch: &LaunchToConfine<'_>) -> Vec<PathBuf> {
    let environment = launch.inherited;
    let mut paths = Vec::new();
    if let Some(home) = absolute_path(environment, "HOME") {
        paths.extend(STARTUP_FILES.map(|name| home.join(name)));
        paths.push(home);
    }
    paths.extend(base_folder(environment, "XDG_CONFIG_HOME", ".config"));
    for (variable, below_home) in BASE_FOLDERS {
        let base = base_folder(environment, variable, below_home);
        paths.extend(base.map(|base| base.join("herdr-subagents")));
    }
    for runner in BUILT_IN {
        let folders = runner.state.folders.iter().map(|folder| &folder.path);
        for path in folders.chain(runner.state.copied_files) {
            paths.extend(locate(path, environment, &launch.spec.task.cwd));
        }
        let temp_folder = temp_folder(environment);
        paths.extend(
            runner
                .state
                .temp_caches
                .iter()
                .map(|it| temp_folder.join(it)),
        );
    }
    paths.extend(absolute_path(launch.environment, vars::BIN));
    paths
}

/// The project and its repository. A writer's own checkout is opened afterwards.
fn project_places(launch: &LaunchToConfine<'_>) -> Vec<PathBuf> {
    let task = &launch.spec.task;
    let mut tops = vec![&launch.spec.project, &task.checkout];
    tops.extend(task.worktree.iter().map(|worktree| &worktree.repository));
    let mut paths = vec![launch.dir.task().run().project().home()];
    for top in tops {
        paths.extend([top.clone(), top.join(".git"), top.join(".pi")]);
        if let Ok(folder) = Git::at(top).common_folder() {
            paths.extend([folder.join("hooks"), folder.join("config"), folder]);
        }
    }
    paths
}

/// A multiplexer runs any command that it is sent.
fn multiplexer_sockets(launch: &LaunchToConfine<'_>) -> Vec<PathBuf> {
    // A headless task is not told of the caller's multiplexer, but its wrapper has the variables.
    let environment = &launch.inherited.clone().in_this_pane();
    let callers_pane = launch.dir.task().run().caller_pane();
    let mut paths = Vec::new();
    for server in callers_pane
        .iter()
        .map(|it| &it.server)
        .chain([launch.server])
    {
        match server {
            Server::Tmux { socket, .. } => paths.extend(socket.clone()),
            Server::Herdr { socket, .. } => {
                paths.extend(socket.iter().flat_map(|it| with_herdrs_others(it)))
            }
            Server::Hosted { socket } => paths.push(socket.clone()),
            Server::Headless => {}
        }
    }
    for variable in ["HERDR_SOCKET_PATH", "HERDR_CLIENT_SOCKET_PATH"] {
        if let Some(socket) = absolute_path(environment, variable) {
            paths.extend(with_herdrs_others(&socket));
        }
    }
    if let Some(description) = environment.get("TMUX").and_then(|it| it.to_str()) {
        // The socket is followed by the server's pid and the session's number.
        paths.extend(description.rsplitn(3, ',').last().map(PathBuf::from));
    }
    let tmux_folder = format!("tmux-{}", nix::unistd::getuid());
    paths.push(Path::new("/tmp").join(&tmux_folder));
    paths.extend(absolute_path(environment, "TMUX_TMPDIR").map(|it| it.join(&tmux_folder)));
    let config = base_folder(environment, "XDG_CONFIG_HOME", ".config");
    paths.extend(config.map(|config| config.join("herdr")));
    paths
}

/// Herdr has a second socket beside this one, for the clients that type in its panes.
fn with_herdrs_others(socket: &Path) -> Vec<PathBuf> {
    let stem = socket.file_stem().unwrap_or_default().as_encoded_bytes();
    let mut sockets = files::list(socket.parent().unwrap_or(socket)).unwrap_or_default();
    sockets.retain(|path| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(stem) && path.metadata().is_ok_and(|it| it.file_type().is_socket())
    });
    sockets
}

/// Container engines, the session's service manager and the display start programs too.
fn service_sockets(environment: &Environment) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = SYSTEM_SOCKETS.map(PathBuf::from).into();
    let usual = PathBuf::from(format!("/run/user/{}", nix::unistd::getuid()));
    for folder in absolute_path(environment, "XDG_RUNTIME_DIR")
        .iter()
        .chain([&usual])
    {
        paths.extend(RUNTIME_SOCKETS.map(|name| folder.join(name)));
    }
    if let Some(host) = environment.get("DOCKER_HOST").and_then(|it| it.to_str()) {
        paths.extend(host.strip_prefix("unix://").map(PathBuf::from));
    }
    if let Some(home) = absolute_path(environment, "HOME") {
        paths.push(home.join(".docker/run"));
    }
    paths
}
