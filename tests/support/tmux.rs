//! A private tmux server.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::wait_for;

pub struct Tmux {
    socket: PathBuf,
    env: Vec<(String, String)>,
}

impl Tmux {
    /// The shell of the server's first pane, which stands for the user's.
    pub const CALLER: &str = "%0";

    pub fn start(
        socket: PathBuf,
        env: &[(String, String)],
        cwd: &Path,
        (columns, rows): (u16, u16),
    ) -> Self {
        let tmux = Self::at(socket, env);
        let columns = columns.to_string();
        let rows = rows.to_string();
        tmux.call(&[
            "new-session",
            "-d",
            "-s",
            "main",
            "-x",
            &columns,
            "-y",
            &rows,
            "-c",
            cwd.to_str().unwrap(),
            "/bin/sh",
        ]);
        tmux
    }

    /// A server that something else starts.
    pub fn at(socket: PathBuf, env: &[(String, String)]) -> Self {
        Self {
            socket,
            env: env.to_vec(),
        }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub fn try_call(&self, args: &[&str]) -> Option<String> {
        let mut tmux = Command::new("tmux");
        let output = tmux
            .current_dir("/")
            .env_clear()
            .envs(self.env.clone())
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(&self.socket)
            .args(args)
            .output();
        let output = output.expect("tmux is missing; run scripts/test");
        output.status.success().then(|| {
            String::from_utf8_lossy(&output.stdout)
                .trim_end()
                .to_owned()
        })
    }

    #[track_caller]
    pub fn call(&self, args: &[&str]) -> String {
        self.try_call(args)
            .unwrap_or_else(|| panic!("tmux {args:?} failed"))
    }

    pub fn pid(&self) -> u32 {
        self.call(&["display-message", "-p", "#{pid}"])
            .parse()
            .unwrap()
    }

    pub fn caller_env(&self) -> Vec<(String, String)> {
        vec![
            (
                "TMUX".into(),
                format!("{},{},0", self.socket.display(), self.pid()),
            ),
            ("TMUX_PANE".into(), Self::CALLER.into()),
        ]
    }

    /// `format` for every pane but the caller's.
    pub fn child_panes(&self, format: &str) -> Vec<String> {
        let listing = self.call(&[
            "list-panes",
            "-a",
            "-f",
            "#{!=:#{pane_id},%0}",
            "-F",
            format,
        ]);
        listing.lines().map(str::to_owned).collect()
    }

    pub fn type_line(&self, pane: &str, line: &str) {
        self.call(&["send-keys", "-t", pane, "-l", line]);
        self.keys(pane, &["Enter"]);
    }

    pub fn keys(&self, pane: &str, keys: &[&str]) {
        self.call(&[&["send-keys", "-t", pane], keys].concat());
    }

    pub fn screen(&self, pane: &str) -> String {
        self.try_call(&["capture-pane", "-p", "-J", "-t", pane])
            .unwrap_or_default()
    }

    /// Waits until the pane shows `text`, and returns its screen.
    #[track_caller]
    pub fn wait_for_text(&self, pane: &str, text: &str) -> String {
        wait_for(&format!("{text:?} in pane {pane}"), || {
            Some(self.screen(pane)).filter(|screen| screen.contains(text))
        })
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for pane in self
                .try_call(&["list-panes", "-a", "-F", "#{pane_id}"])
                .unwrap_or_default()
                .lines()
            {
                eprintln!("pane {pane} showed:\n{}", self.screen(pane));
            }
        }
        self.try_call(&["kill-server"]);
    }
}
