//! Starts our server on another machine, with nothing there but `sh`.
//!
//! The shell is given one line at a time and answers each, so that it never reads ahead into what is not meant for it.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::unreachable;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::machine::Connection;
use crate::model::text::{last_lines, one_line, printable};
use crate::process::call::no_answer;
use crate::process::own_program;

/// Starts each answer, which sets it apart from whatever a login prints.
pub const MARK: &str = "herdr-subagents-link:";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const STEP_DEADLINE: Duration = Duration::from_secs(30);
const COPY_DEADLINE: Duration = Duration::from_secs(600);
const LAST_WORDS_DEADLINE: Duration = Duration::from_secs(1);
/// The most that is read of what a machine prints before an answer, or as its complaint.
const MOST_NOISE: u64 = 1024 * 1024;

/// A shell on another machine, and then the server that has taken its place.
pub struct RemoteShell {
    /// It is killed when this is dropped.
    pub process: Child,
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
    complaints: Option<JoinHandle<Vec<u8>>>,
}

/// Tells this build of the program from any other. The first answer stands, even if an upgrade replaces the file.
pub fn build_name() -> Result<String> {
    static NAME: LazyLock<Result<String>> = LazyLock::new(|| {
        let program = own_program()?;
        let file = program.metadata().at("read", &program)?;
        Ok(format!("{VERSION}-{}-{}", file.len(), file.mtime()))
    });
    NAME.clone()
}

/// The command that gives a shell on the machine.
fn shell_argv(connection: &Connection) -> Vec<&str> {
    match connection {
        Connection::Ssh(destination) => vec![
            "ssh",
            "-T",
            // Nobody can be asked for a password, or whether to trust a new host key.
            "-oBatchMode=yes",
            // The agents there must not be able to use the user's keys or ports.
            "-oForwardAgent=no",
            "-oForwardX11=no",
            "-oClearAllForwardings=yes",
            "-oRemoteCommand=none",
            "--",
            destination,
            "sh",
        ],
        Connection::Connect(prefix) => prefix.iter().map(String::as_str).chain(["sh"]).collect(),
    }
}

/// Whether a program that was built for this machine suits one whose `uname -sm` is `theirs`.
fn is_same_system(theirs: &str, our_os: &str, our_processor: &str) -> bool {
    let (os, processor) = theirs.split_once(' ').unwrap_or((theirs, ""));
    let os = match os {
        "Linux" => "linux",
        "Darwin" => "macos",
        other => other,
    };
    let processor = match processor {
        "arm64" => "aarch64",
        "amd64" => "x86_64",
        other => other,
    };
    os == our_os && processor == our_processor
}

impl RemoteShell {
    /// Returns once the server is running, with the streams that lead to it.
    pub async fn start_server(connection: &Connection) -> Result<Self> {
        let mut shell = Self::open(connection)?;
        match shell.become_server(connection).await {
            Ok(()) => Ok(shell),
            Err(error) if error.code == Code::MachineUnreachable => Err(shell.explain(error).await),
            Err(error) => Err(error),
        }
    }

    fn open(connection: &Connection) -> Result<Self> {
        let argv = shell_argv(connection);
        let program = argv.first().copied().unwrap_or("sh");
        let mut process = Command::new(program)
            .args(argv.iter().skip(1))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|cause| unreachable(format!("cannot start {program}: {cause}")))?;
        let pipes = (
            process.stdin.take(),
            process.stdout.take(),
            process.stderr.take(),
        );
        let (Some(input), Some(output), Some(mut errors)) = pipes else {
            return Err(unreachable(format!("{program} has no pipes")));
        };
        let complaints = tokio::spawn(async move {
            let mut said = Vec::new();
            let _ = (&mut errors).take(MOST_NOISE).read_to_end(&mut said).await;
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
            said
        });
        Ok(Self {
            process,
            input,
            output: BufReader::new(output),
            complaints: Some(complaints),
        })
    }

    async fn become_server(&mut self, connection: &Connection) -> Result<()> {
        let build = build_name()?;
        let look = format!(
            r#"folder="${{XDG_DATA_HOME:-$HOME/.local/share}}/herdr-subagents/remote/programs"; program="$folder/{build}/herdr-subagents"; if [ -x "$program" ]; then touch "$program"; echo "{MARK}present"; else echo "{MARK}$(uname -sm)"; fi"#
        );
        let found = self.ask(&look).await?;
        if found != "present" {
            self.provide_program(&found).await?;
        }
        // A command that ssh runs lacks the PATH which the user's profile sets, and the agents are mostly on that.
        let serve = match connection {
            Connection::Ssh(_) => {
                r#"case "$SHELL" in ""|*csh|*/nu) login=sh;; *) login="$SHELL";; esac; REMOTE_PROGRAM="$program" exec "$login" -lc 'exec "$REMOTE_PROGRAM" internal remote server'"#
            }
            Connection::Connect(_) => r#"exec "$program" internal remote server"#,
        };
        match self.ask(serve).await {
            Ok(version) if version == VERSION => Ok(()),
            Ok(version) => Err(must_install(&format!("it has herdr-subagents {version}"))),
            Err(error) => Err(error),
        }
    }

    /// Copies this program if it suits `system`. Failing that, the one that is installed there is used.
    async fn provide_program(&mut self, system: &str) -> Result<()> {
        use std::env::consts::{ARCH, OS};
        let mut obstacle = format!("it is {system}, for which this program was not built");
        if is_same_system(system, OS, ARCH) {
            match self.copy_program().await? {
                None => return Ok(()),
                Some(fault) => obstacle = format!("a copy of this program fails there ({fault})"),
            }
        }
        let find = format!(
            r#"program=$(PATH="$PATH:$HOME/.cargo/bin:$HOME/.local/bin"; command -v herdr-subagents); echo "{MARK}$program""#
        );
        if self.ask(&find).await?.is_empty() {
            return Err(must_install(&obstacle));
        }
        Ok(())
    }

    /// Returns what went wrong there, if anything did. Copies that nobody has used for 30 days are removed.
    async fn copy_program(&mut self) -> Result<Option<String>> {
        let program = own_program()?;
        let bytes = std::fs::read(&program).at("read", &program)?;
        let size = bytes.len();
        let prepare = format!(
            r#"find "$folder" -type f -mtime +30 -exec rm -f {{}} + 2>/dev/null; draft="$program.$$"; fault=$(umask 077; mkdir -p "${{program%/*}}" 2>&1 && touch "$draft" 2>&1); echo "{MARK}$fault""#
        );
        let fault = self.ask(&prepare).await?;
        if !fault.is_empty() {
            return Ok(Some(fault));
        }
        // The braces make the shell read the whole line first. A copy that was cut short is never put in place.
        let receive = format!(
            r#"{{ echo "{MARK}"; head -c {size} > "$draft" && [ $(wc -c < "$draft") -eq {size} ] || {{ rm -f "$draft"; exit 1; }}; chmod 700 "$draft"; if fault=$("$draft" --version 2>&1); then mv "$draft" "$program"; echo "{MARK}"; else rm -f "$draft"; echo "{MARK}it does not start: $fault"; fi; }}"#
        );
        self.ask(&receive).await?;
        let fault = self.exchange(&bytes, COPY_DEADLINE).await?;
        Ok((!fault.is_empty()).then_some(fault))
    }

    async fn ask(&mut self, line: &str) -> Result<String> {
        let line = format!("{line}\n");
        self.exchange(line.as_bytes(), STEP_DEADLINE).await
    }

    async fn exchange(&mut self, bytes: &[u8], deadline: Duration) -> Result<String> {
        let exchange = async {
            self.input.write_all(bytes).await?;
            let mut output = (&mut self.output).take(MOST_NOISE);
            let mut line = Vec::new();
            while output.read_until(b'\n', &mut line).await? > 0 {
                if let Some((_, answer)) = String::from_utf8_lossy(&line).split_once(MARK) {
                    return Ok(one_line(answer, 300));
                }
                line.clear();
            }
            Err(std::io::Error::other("the connection closed"))
        };
        let outcome = timeout(deadline, exchange).await;
        outcome
            .unwrap_or_else(|_| Err(no_answer(deadline)))
            .map_err(|cause| unreachable(cause.to_string()))
    }

    /// What `ssh` or the shell said is a better account than a closed pipe.
    async fn explain(mut self, error: Error) -> Error {
        drop(self.input);
        let mut said = String::new();
        if let Some(complaints) = self.complaints.take()
            && let Ok(Ok(bytes)) = timeout(LAST_WORDS_DEADLINE, complaints).await
        {
            said = last_lines(&printable(&String::from_utf8_lossy(&bytes)), 2);
        }
        if said.trim().is_empty() {
            return error;
        }
        unreachable(one_line(&said, 400))
    }
}

fn must_install(obstacle: &str) -> Error {
    let message = format!("{obstacle}; install herdr-subagents {VERSION} there, on the PATH");
    Error::new(Code::ProgramMissing, message)
        .hint("run `cargo install --locked --path .` in a clone of this release on that machine")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_matches_under_any_of_its_names() {
        assert!(is_same_system("Linux x86_64", "linux", "x86_64"));
        assert!(is_same_system("Darwin arm64", "macos", "aarch64"));
        assert!(!is_same_system("Linux aarch64", "linux", "x86_64"));
        assert!(!is_same_system("Linux aarch64", "macos", "aarch64"));
        assert!(!is_same_system("", "linux", "x86_64"));
    }

    #[test]
    fn a_destination_is_never_read_as_an_option() {
        let connection = Connection::Ssh("-oProxyCommand=x".into());
        let argv = shell_argv(&connection);
        assert!(argv.ends_with(&["--", "-oProxyCommand=x", "sh"]));
    }
}
