//! The wrapper: the first process in a pane. It owns one attempt, with or without a supervisor.

mod agent;
mod capture;
mod checkout;
mod checks;
mod child_environment;
mod command;
mod confine;
pub mod ending_screen;
mod event_loop;
mod gates;
mod linger;
mod machine;
mod reviews;
mod sidebar;
mod steps;
mod terminal;
mod wake_up;

use std::io::{BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use self::event_loop::{EventSources, Wake};
use self::machine::AttemptMachine;
use self::reviews::Reviews;
pub use self::sidebar::Sidebar;
use self::terminal::Terminal;
pub use self::terminal::{Emulator, Sink};
use super::handshake::{self, GO, Welcome};
use super::review::ReviewLauncher;
use super::session::SessionFollower;
use super::{report, teardown};
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::error::{Error, IoContext, Result};
use crate::model::pane::Server;
use crate::model::task::ErrorKind;
use crate::process::environment::Environment;
use crate::process::lock::Lock;
use crate::process::pid_snapshot::PidSnapshot;
use crate::process::sweep::{self, ProcessMatcher};
use crate::sandbox::Confinement;
use crate::store::cost_log::CostLog;
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, Verdict};
use crate::workspace::WorktreeUse;
use crate::workspace::checkout_lock::{CheckoutGuard, NoWriterSince};
use crate::workspace::ports::PortLease;

/// All that one attempt holds while it runs. The files beside this one each add a part of its work.
struct Wrapper {
    dir: AttemptDir,
    spec: AttemptSpec,
    /// The caller's environment, which Git and the project's hooks get.
    inherited: Environment,
    /// The child's environment.
    environment: Environment,
    /// The sandbox of the programs that are running, if they have one.
    confinement: Option<Confinement>,
    /// The multiplexer that shows the attempt.
    server: Server,
    ports: Option<PortLease>,
    worktree_use: Option<WorktreeUse>,
    terminal: Terminal,
    sidebar: Sidebar,
    sources: EventSources,
    machine: AttemptMachine,
    session: Option<SessionFollower>,
    reviews: Reviews,
    /// Present under `--max-cost`.
    cost_log: Option<CostLog>,
    supervisor: UnixStream,
    /// The attempt's lock on its checkout.
    hold: Option<CheckoutGuard>,
    is_standby: bool,
    /// What a standby has read of its checkout is good for as long as this lasts.
    no_writer_since: Option<NoWriterSince>,
    /// The processes from before the attempt, which cannot be its own.
    earlier_processes: Option<PidSnapshot>,
    /// True from the start of a child until all its processes have been ended.
    has_processes: bool,
    /// True while the pane shows what an interactive agent drew.
    shows_agent: bool,
    /// The state as it was last written.
    saved_state: Option<AttemptState>,
}

/// Why a step was cut short.
enum Interruption {
    Over(Ending),
    /// The agent booted without its login, which happens to agents that start together, or ahead of a writer.
    Restart,
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Over(Ending::failed(ErrorKind::LaunchFailed, error.message))
    }
}

/// Fetches an attempt from the supervisor at `socket`, runs it, and returns when its pane may close.
/// A launch that was called off, or that another wrapper has taken, is no error.
pub fn run(socket: &Path, token: &str) -> Result<()> {
    // Headless, this takes us out of reach of the caller's terminal. In a pane we lead a session already.
    let _ = nix::unistd::setsid();
    let Some((supervisor, replies, welcome)) = handshake::greet(socket, token)? else {
        return Ok(());
    };
    serve(&welcome, supervisor, replies)
}

/// Runs a review for the wrapper that started this process. The welcome comes on the standard input, and the review
/// is stopped when that is closed.
pub fn run_review() -> Result<()> {
    let _ = nix::unistd::setsid();
    let mut line = String::new();
    std::io::stdin()
        .read_line(&mut line)
        .during("read the review's welcome")?;
    let welcome: Welcome = serde_json::from_str(&line).during("read the review's welcome")?;
    // A review waits for no slot, so this process gives itself the go that a supervisor would.
    let (link, mut far_end) = UnixStream::pair().during("start a review")?;
    far_end.write_all(GO.as_bytes()).during("start a review")?;
    crate::process::background(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        let _ = kill(Pid::this(), Signal::SIGTERM);
        drop(far_end);
    })?;
    let replies = BufReader::new(link.try_clone().during("start a review")?);
    serve(&welcome, link, replies)
}

fn serve(welcome: &Welcome, supervisor: UnixStream, replies: BufReader<UnixStream>) -> Result<()> {
    let dir = AttemptDir::at(welcome.attempt_dir.clone());
    let Some(lock) = Lock::try_take(&dir.lock_path())? else {
        return Ok(());
    };
    let spec = dir.spec()?;
    if spec.id != welcome.attempt_id {
        return Ok(());
    }
    // An attempt that needs only its gate was claimed by the wrapper that did its work.
    if !welcome.gate_only && !dir.claim()? {
        return Ok(());
    }
    crate::process::runtime()?.block_on(async {
        let created = Wrapper::new(dir.clone(), spec.clone(), welcome, supervisor, replies);
        let mut wrapper = match created {
            Ok(wrapper) => wrapper,
            Err(error) => {
                let ending = Ending::failed(ErrorKind::LaunchFailed, &error.message);
                let _ = report::seal(&dir, &spec, ending);
                return Err(error);
            }
        };
        let ending = wrapper.run_to_completion(welcome.gate_only).await;
        wrapper.remove_sandbox();
        // A pane that is kept open holds on to neither.
        wrapper.worktree_use = None;
        wrapper.ports = None;
        wrapper.leave(lock, ending?).await;
        Ok(())
    })
}

impl Wrapper {
    fn new(
        dir: AttemptDir,
        mut spec: AttemptSpec,
        welcome: &Welcome,
        supervisor: UnixStream,
        replies: BufReader<UnixStream>,
    ) -> Result<Self> {
        let sources = EventSources::new(&dir, replies)?;
        let wakes = sources.sender.clone();
        let terminal = Terminal::open(&welcome.pane, welcome.resent, move || {
            let _ = wakes.send(Wake::Files);
        })?;
        let state = AttemptState {
            wrapper: sweep::identify(std::process::id()),
            closed: false,
            lingering: false,
            ..dir.state()
        };
        let ports = PortLease::take((&spec.task.checkout, &spec.task.name));
        let port = ports.as_ref().map(|lease| lease.first);
        child_environment::fill_port(&dir, &mut spec, port)?;
        let caller = Environment::from_bytes(&welcome.environment);
        let review_launcher = ReviewLauncher {
            program: welcome.program.clone(),
            environment: child_environment::inherited(caller.clone(), &spec),
        };
        let inherited = child_environment::inherited(terminal.describe_in(caller), &spec);
        let cost_log = spec
            .run_max_cost
            .map(|_| CostLog::open(&dir.task().run(), state.cost()));
        Ok(Self {
            cost_log,
            environment: child_environment::for_child(&inherited, &dir, &spec, welcome, port),
            inherited,
            confinement: None,
            server: welcome.pane.server.clone(),
            ports,
            worktree_use: None,
            sidebar: Sidebar::new(&welcome.pane, &spec),
            machine: AttemptMachine::new(&spec, state, terminal.is_open_pane()),
            session: SessionFollower::of(&dir, &spec),
            reviews: Reviews::new(review_launcher, &spec),
            hold: None,
            is_standby: welcome.standby,
            no_writer_since: None,
            earlier_processes: PidSnapshot::take(),
            has_processes: false,
            shows_agent: false,
            saved_state: None,
            dir,
            spec,
            terminal,
            sources,
            supervisor,
        })
    }

    /// Runs the attempt and then its checks. Whatever happens, no process of theirs is left.
    async fn run_to_completion(&mut self, gate_only: bool) -> Result<Ending> {
        let mut ending = match self.run_until_gate(gate_only).await {
            Ok(ending) => ending,
            Err(interruption) => interruption.into_ending(),
        };
        if !gate_only {
            ending = self.conclude(ending)?;
        }
        if self.dir.verdict(self.spec.task.has_checks()) != Verdict::AwaitingGate {
            return Ok(ending);
        }
        if ending == Ending::Completed {
            let checked = self.run_checks().await;
            ending = checked.unwrap_or_else(Interruption::into_ending);
        }
        files::write_json(&self.dir.gate_path(), &ending, Durability::Synced)?;
        Ok(ending)
    }

    async fn run_until_gate(&mut self, gate_only: bool) -> Result<Ending, Interruption> {
        self.prepare_checkout(gate_only).await?;
        if gate_only {
            self.wait_for_go().await?;
            return Ok(Ending::Completed);
        }
        self.work().await
    }

    /// Seals the attempt, ends its processes and saves what it made. Returns the ending that stands.
    fn conclude(&mut self, ending: Ending) -> Result<Ending> {
        let sealed = report::seal(&self.dir, &self.spec, ending);
        self.reviews.stop_watchdog();
        if !self.spec.task.has_checks() {
            self.sources.stop_watching_files();
        }
        if self.has_processes {
            // Before the agent goes, since it takes its screen with it.
            self.save_screen(self.terminal.screen());
            self.end_processes();
        }
        self.reviews.end_watchdog();
        // A message may have been read in the attempt's last instant.
        self.read_mail();
        teardown::save_partial_result(&self.dir, &mut self.machine.state, self.session.as_mut())?;
        sealed
    }

    fn end_processes(&mut self) {
        let matcher = ProcessMatcher::new(self.spec.id.clone(), self.machine.state.process.take())
            .seen_from_wrapper(self.earlier_processes.as_ref());
        teardown::end_processes(&self.dir, &matcher);
        self.has_processes = false;
        self.release_confinement();
        self.terminal.restore();
    }

    /// Best effort: a screen is a hint, and the session or the output holds the same and more.
    fn save_screen(&self, screen: Option<String>) {
        let Some(screen) = screen else { return };
        let trimmed = screen.lines().map(str::trim_end).join("\n");
        let text = format!("{}\n", trimmed.trim_end());
        let _ = files::write(&self.dir.screen_path(), text.as_bytes(), Durability::Cached);
    }
}

impl Interruption {
    fn into_ending(self) -> Ending {
        match self {
            Self::Over(ending) => ending,
            Self::Restart => Ending::failed(
                ErrorKind::LaunchFailed,
                "the agent could not be started again",
            ),
        }
    }
}
