//! Runs a script in QuickJS, which has no files, network or processes, within limits on memory and time.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use rquickjs::context::EvalOptions;
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Object, Runtime};
use serde::Deserialize;
use serde_json::{Value, json};

use super::watchdog::TurnWatchdog;
use super::{Call, CallAnswer, Turn};
use crate::model::error::{Problem, Result};
use crate::model::limits;
use crate::model::run::RunRecord;
use crate::model::text::one_line;

const PRELUDE: &str = include_str!("prelude.js");
const MEMORY: usize = 256 * 1024 * 1024;
const STACK: usize = 512 * 1024;
/// Of processor time, so that a busy machine cannot make a script fail on replay.
const TIME_BETWEEN_WAITS: Duration = Duration::from_secs(2);
/// When a turn that the engine cannot interrupt is given up.
const TIME_UNTIL_STUCK: Duration = Duration::from_secs(4);
/// The script's name in stack traces. Its real one could hold anything.
const TRACE_NAME: &str = "workflow-script";

/// A script that has been started. It runs only inside [`Engine::start`] and [`Engine::answer`].
pub struct Engine {
    interpreter: Interpreter,
    watchdog: TurnWatchdog,
}

struct Interpreter {
    name: String,
    context: Context,
    /// The processor time of this thread at which the present turn is interrupted.
    deadline: Rc<Cell<Duration>>,
}

/// An exception, or anything else that was thrown.
#[derive(Debug, Default, Deserialize)]
struct Thrown {
    message: String,
    stack: String,
}

/// What the prelude reports after a turn.
#[derive(Deserialize)]
struct Drained {
    calls: Vec<Call>,
    done: bool,
    value: Option<Value>,
    thrown: Option<Thrown>,
}

/// Compiles a script without running it.
pub fn check_syntax(name: &str, source: &str) -> Result<()> {
    if source.trim().is_empty() {
        return Err(Problem::new(name, None, "the script is empty").into());
    }
    let compiled = Interpreter::new(name)
        .and_then(|interpreter| interpreter.enter(|ctx| compile(ctx, source).map(drop)));
    compiled.map_err(|thrown| {
        let (line, column) = thrown.place().unzip();
        let column = column
            .map(|column| format!("column {column}: "))
            .unwrap_or_default();
        // An unclosed bracket shows at our closing line, just past the script's last.
        let line = line.map(|line| line.min(source.lines().count()).max(1));
        Problem::new(name, line, format!("{column}{}", thrown.message)).into()
    })
}

/// The script is a function's body, which is what allows `await` and `return` at its top.
fn compile<'js>(ctx: &Ctx<'js>, source: &str) -> rquickjs::Result<Function<'js>> {
    let source = source
        .strip_prefix("#!")
        .map_or(source.to_owned(), |rest| format!("//{rest}"));
    evaluate(
        ctx,
        TRACE_NAME,
        format!("(async function () {{\n{source}\n}})"),
    )
}

fn evaluate<'js>(ctx: &Ctx<'js>, name: &str, source: String) -> rquickjs::Result<Function<'js>> {
    let mut options = EvalOptions::default();
    options.filename = Some(name.into());
    ctx.eval_with_options(source, options)
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)
        .map(Duration::from)
        .unwrap_or_default()
}

fn out_of_time() -> String {
    let limit = humantime::format_duration(TIME_BETWEEN_WAITS);
    format!("the script computed for over {limit} without waiting for anything")
}

impl Engine {
    /// Runs the script up to its first wait. If this or a later turn gets stuck and so never returns, `on_stuck` is
    /// called on another thread with the script's error.
    pub fn start(
        name: &str,
        source: &str,
        run: &RunRecord,
        on_stuck: impl FnOnce(String) + Send + 'static,
    ) -> Result<(Self, Turn), String> {
        let interpreter = Interpreter::new(name).map_err(|thrown| thrown.message)?;
        let stuck = format!("{name}: {}", out_of_time());
        let watchdog = TurnWatchdog::start(TIME_UNTIL_STUCK, move || on_stuck(stuck))
            .map_err(|error| error.message)?;
        let engine = Self {
            interpreter,
            watchdog,
        };
        let setup = json!({
            "args": run.options.args,
            "seed": run.id,
            "at": run.started_at,
            "hasState": run.mission.is_some(),
        });
        let turn = engine.turn(|ctx| {
            let script = compile(ctx, source)?;
            evaluate(ctx, "prelude", PRELUDE.into())?.call((script, setup.to_string()))
        });
        Ok((engine, turn))
    }

    /// Gives the script one answer, and runs it up to its next wait.
    pub fn answer(&self, answer: &CallAnswer) -> Turn {
        self.turn(|ctx| host_function(ctx, "answer")?.call((json!(answer).to_string(),)))
    }

    fn turn(&self, begin: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<()>) -> Turn {
        self.watchdog.watch(|| self.interpreter.turn(begin))
    }
}

impl Interpreter {
    fn new(name: &str) -> Result<Self, Thrown> {
        let failed = |error: rquickjs::Error| Thrown {
            message: error.to_string(),
            stack: String::new(),
        };
        let runtime = Runtime::new().map_err(failed)?;
        runtime.set_memory_limit(MEMORY);
        runtime.set_max_stack_size(STACK);
        let deadline = Rc::new(Cell::new(processor_time() + TIME_BETWEEN_WAITS));
        let due = deadline.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || processor_time() > due.get())));
        Ok(Self {
            name: name.into(),
            context: Context::full(&runtime).map_err(failed)?,
            deadline,
        })
    }

    fn turn(&self, begin: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<()>) -> Turn {
        self.deadline.set(processor_time() + TIME_BETWEEN_WAITS);
        let drained = self
            .enter(begin)
            .and_then(|()| self.run_jobs())
            .and_then(|()| {
                let json: String = self.enter(|ctx| host_function(ctx, "drain")?.call(()))?;
                let unreadable = |fault| Thrown {
                    message: format!("the script's values cannot be read: {fault}"),
                    stack: String::new(),
                };
                serde_json::from_str::<Drained>(&json).map_err(unreadable)
            });
        match drained {
            Ok(Drained {
                calls,
                thrown: Some(thrown),
                ..
            }) => Turn {
                calls,
                end: Some(Err(self.explain(&thrown))),
            },
            Ok(Drained {
                calls, done, value, ..
            }) => Turn {
                calls,
                end: done.then_some(Ok(value)),
            },
            Err(thrown) => Turn {
                calls: Vec::new(),
                end: Some(Err(self.explain(&thrown))),
            },
        }
    }

    fn run_jobs(&self) -> Result<(), Thrown> {
        self.enter(|ctx| ctx.drain_jobs().map_err(|_| rquickjs::Error::Exception))?;
        if self.is_overdue() {
            Err(Thrown::default())
        } else {
            Ok(())
        }
    }

    fn is_overdue(&self) -> bool {
        processor_time() > self.deadline.get()
    }

    fn enter<T>(&self, work: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<T>) -> Result<T, Thrown> {
        self.context.with(|ctx| {
            work(&ctx).catch(&ctx).map_err(|caught| match caught {
                CaughtError::Exception(exception) => Thrown {
                    message: exception.message().unwrap_or_default(),
                    stack: exception.stack().unwrap_or_default(),
                },
                // With no memory left for an exception, QuickJS throws null.
                CaughtError::Value(_) => Thrown {
                    message: "out of memory".into(),
                    stack: String::new(),
                },
                CaughtError::Error(error) => Thrown {
                    message: error.to_string(),
                    stack: String::new(),
                },
            })
        })
    }

    fn explain(&self, thrown: &Thrown) -> String {
        // QuickJS keeps no position for an empty loop, and names the wrapper's line then.
        let place = thrown
            .place()
            .filter(|(line, _)| *line > 0)
            .map(|(line, column)| format!(":{line}:{column}"))
            .unwrap_or_default();
        let message = if self.is_overdue() {
            out_of_time()
        } else if thrown.message.ends_with("out of memory") {
            format!(
                "the script ran out of memory; its limit is {}",
                limits::size(MEMORY)
            )
        } else {
            one_line(&thrown.message, 2000)
        };
        format!("{}{place}: {message}", self.name)
    }
}

fn host_function<'js>(ctx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    ctx.globals().get::<_, Object<'js>>("__host")?.get(name)
}

impl Thrown {
    /// The innermost line and column in the script itself.
    fn place(&self) -> Option<(usize, usize)> {
        let (_, rest) = self.stack.split_once(&format!("{TRACE_NAME}:"))?;
        let mut numbers = rest
            .split(|c: char| !c.is_ascii_digit())
            .map(str::parse::<usize>);
        Some((
            numbers.next()?.ok()?.saturating_sub(1),
            numbers.next()?.ok()?,
        ))
    }
}
