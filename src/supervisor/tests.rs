//! The supervisor, fed with events, over real records and an executor that only takes notes.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};

use super::admission::{TaskBatch, TaskOrigin};
use super::inherit::NewTask;
use super::*;
use crate::executor::{
    AttemptControl, AttemptEvent, AttemptKey, AttemptPlan, Executor, ReadyAttempt, StartMode,
};
use crate::model::attempt::{Ending, StopCause};
use crate::model::error::{Code, Error};
use crate::model::id::Id;
use crate::model::request::{Addition, Request, RequestReply, RunChange};
use crate::model::run::RunRecord;
use crate::model::spec::Worktree;
use crate::model::task::{ErrorKind, TaskRecord};
use crate::store::Project;

#[derive(Default)]
struct ExecutorNotes {
    plans: Vec<(AttemptKey, AttemptPlan)>,
    controls: Vec<(AttemptKey, AttemptControl)>,
}

impl Executor for Rc<RefCell<ExecutorNotes>> {
    fn start(&mut self, key: AttemptKey, plan: AttemptPlan, _: StartMode) {
        self.borrow_mut().plans.push((key, plan));
    }

    fn attach(&mut self, _: AttemptKey, task: TaskRecord) {
        panic!("{} was never started", task.spec.name);
    }

    fn send(&mut self, key: AttemptKey, control: AttemptControl) {
        self.borrow_mut().controls.push((key, control));
    }

    fn retire(&mut self, worktrees: Vec<Worktree>) {
        panic!("no task has a worktree: {worktrees:?}");
    }

    fn announce(&mut self, _: String, _: String) {}

    fn abandon(&mut self) {}
}

/// A task that runs `true`, unless `fields` say otherwise.
fn task(name: &str, fields: Value) -> NewTask {
    let mut spec = json!({
        "name": name, "work": { "command": "true" }, "access": "read", "cwd": "/", "checkout": "/",
        "env": {}, "templated": true, "retries": 0, "needs": [],
    });
    for (key, value) in fields.as_object().unwrap() {
        spec[key] = value.clone();
    }
    TaskRecord::new(&Id::random(), 0, serde_json::from_value(spec).unwrap()).into()
}

struct FedRun {
    _project: tempfile::TempDir,
    dir: RunDir,
    supervisor: Supervisor,
    notes: Rc<RefCell<ExecutorNotes>>,
}

impl FedRun {
    /// Two of the tasks may run at once.
    fn of(mut tasks: Vec<NewTask>) -> Self {
        let run: RunRecord = serde_json::from_value(json!({
            "formatVersion": 1, "id": Id::random(), "label": "fed", "status": "running", "startedAt": now(),
            "requestedConcurrency": 2, "effectiveConcurrency": 2, "taskCount": tasks.len(),
            "options": {
                "cwd": "/", "mux": "headless", "layout": "tab", "launch": "direct", "keepPanes": false,
                "failFast": false, "prestart": true, "budget": {}, "args": {}, "depth": 1,
                "patience": { "launch": 1000, "abortGrace": 1000, "silence": 0 },
                "ceilings": { "maxAccess": "write", "maxThinking": "max", "maxDepth": 1 },
            },
        }))
        .unwrap();
        let project = tempfile::tempdir().unwrap();
        let draft = Project::at(project.path().to_owned())
            .draft_run(&run)
            .unwrap();
        for (task, order) in tasks.iter_mut().zip(1..) {
            task.record.order = order;
            task.write_into(&draft.dir).unwrap();
        }
        let (dir, _lock) = draft.publish().unwrap();
        let notes = Rc::new(RefCell::new(ExecutorNotes::default()));
        let executor = Box::new(notes.clone());
        let (sender, _events) = mpsc::unbounded_channel();
        let mut supervisor =
            Supervisor::take_over(dir.clone(), run, executor, sender, true).unwrap();
        supervisor.advance().unwrap();
        Self {
            _project: project,
            dir,
            supervisor,
            notes,
        }
    }

    fn feed(&mut self, event: SupervisorEvent) -> Result<Progression> {
        self.supervisor.handle(event)?;
        self.supervisor.advance()
    }

    /// Tells of the attempt that was the `nth` to be started, from 0.
    fn tell(&mut self, nth: usize, event: AttemptEvent) -> Result<Progression> {
        let key = self.notes.borrow().plans[nth].0;
        self.feed(SupervisorEvent::Executor(ExecutorEvent::Attempt(
            key, event,
        )))
    }

    fn complete(&mut self, nth: usize) {
        self.tell(nth, AttemptEvent::Ready(ReadyAttempt::default()))
            .unwrap();
        self.tell(nth, AttemptEvent::Ended(Ending::Completed, None))
            .unwrap();
    }

    fn records(&self) -> Vec<TaskRecord> {
        self.dir.load_tasks(&self.dir.load().unwrap()).unwrap()
    }
}

#[test]
fn a_plan_has_its_upstream_and_the_lowest_free_slot_and_the_run_waits_for_every_gone() {
    let last = task("c", json!({ "needs": ["b"] }));
    let mut run = FedRun::of(vec![task("a", json!({})), task("b", json!({})), last]);
    run.complete(1);
    let plan = run.notes.borrow().plans[2].1.clone();
    assert_eq!(plan.slot, 1);
    assert_eq!(plan.upstream, [run.records()[1].clone()]);
    run.complete(0);
    run.complete(2);
    let progress = [0, 1, 2].map(|nth| run.tell(nth, AttemptEvent::Gone).unwrap());
    assert_eq!(
        progress,
        [
            Progression::Waiting,
            Progression::Waiting,
            Progression::Done
        ]
    );
    assert!(run.dir.load().unwrap().status.is_settled());
}

#[test]
fn a_stopped_attempt_gets_no_go() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    run.feed(SupervisorEvent::Interrupt).unwrap();
    run.tell(0, AttemptEvent::Ready(ReadyAttempt::default()))
        .unwrap();
    run.tell(0, AttemptEvent::NotStarted(None)).unwrap();
    let stop = AttemptControl::Stop(StopCause::RunCancelled);
    assert_eq!(run.notes.borrow().controls, [(AttemptKey(1), stop)]);
    assert_eq!(run.records()[0].attempts, 0);
    assert!(run.records()[0].outcome().is_some());
}

#[test]
fn an_unavailable_executor_leaves_the_queue_as_it_is() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    let before = run.records();
    let fault = Error::new(Code::MuxUnavailable, "gone");
    run.feed(SupervisorEvent::Executor(ExecutorEvent::Unavailable(fault)))
        .unwrap();
    run.tell(0, AttemptEvent::NotStarted(None)).unwrap();
    assert_eq!(
        run.tell(0, AttemptEvent::Gone).unwrap_err().code,
        Code::MuxUnavailable
    );
    assert_eq!(run.records(), before);
    assert_eq!(run.notes.borrow().plans.len(), 1);
}

#[test]
fn every_request_gets_a_reply() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    let redo = Request::Redo {
        order: 1,
        attempt: 7,
        guidance: "again".into(),
    };
    for request in [
        Request::CancelTask { order: 1 },
        Request::CancelTask { order: 2 },
        redo,
    ] {
        run.dir.request(&request).unwrap();
    }
    std::fs::write(
        run.dir.requests_folder().join("pause.json"),
        r#"{"kind":"pause"}"#,
    )
    .unwrap();
    run.feed(SupervisorEvent::RequestsChanged).unwrap();
    let refusals = ["cancel-1", "cancel-2", "redo-1-7", "pause"].map(|key| {
        match run.dir.reply(key).unwrap() {
            RequestReply::Accepted => None,
            RequestReply::Refused { error } => Some(error.code),
        }
    });
    assert_eq!(
        refusals,
        [
            None,
            Some(Code::UnknownTask),
            Some(Code::WrongState),
            Some(Code::Unsupported)
        ]
    );
    assert_eq!(run.dir.request_keys(), ["cancel-1"]);
}

#[test]
fn a_batch_counts_only_once_it_is_admitted_and_only_if_its_origin_may_run_it() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    let (sender, _events) = mpsc::unbounded_channel();
    let link = run.supervisor.link_driver(sender).unwrap();
    let write = |origin| TaskBatch::write(&link.dir, &link.run, origin, vec![task("b", json!({}))]);
    assert_eq!(write(TaskOrigin::Agent).unwrap_err().code, Code::Forbidden);
    assert_eq!(run.dir.task_dirs().unwrap().len(), 1);

    let batch = write(TaskOrigin::User).unwrap();
    assert_eq!(run.records().len(), 1);
    let notices = Vec::new();
    run.feed(SupervisorEvent::Driver(DriverRequest::Admit {
        batch,
        notices,
    }))
    .unwrap();
    assert_eq!(run.records()[1].order, 2);
    assert_eq!(run.records()[1].run_id, link.run.id);
    assert_eq!(run.notes.borrow().plans[1].1.task.spec.name, "b");
}

#[test]
fn a_batch_that_comes_after_a_cancel_is_not_admitted() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    let (sender, _events) = mpsc::unbounded_channel();
    let mut link = run.supervisor.link_driver(sender).unwrap();
    let tasks = vec![task("b", json!({}))];
    let batch = TaskBatch::write(&link.dir, &link.run, TaskOrigin::User, tasks).unwrap();
    run.feed(SupervisorEvent::Interrupt).unwrap();
    let notices = Vec::new();
    run.feed(SupervisorEvent::Driver(DriverRequest::Admit {
        batch,
        notices,
    }))
    .unwrap();
    assert_eq!(run.records().len(), 1);
    assert_eq!(link.changed_tasks(Duration::ZERO), None);
}

#[test]
fn an_interrupt_stops_the_children_while_a_long_queue_is_still_being_recorded() {
    let dependant = task("c", json!({ "needs": ["a"] }));
    let mut run = FedRun::of(vec![task("a", json!({})), task("b", json!({})), dependant]);
    run.tell(0, AttemptEvent::Ready(ReadyAttempt::default()))
        .unwrap();
    let interrupt = CancelToken::default();
    run.supervisor.watch_interrupt(interrupt.clone());
    interrupt.cancel();
    // This event settles "a" and "c", and the interrupt's own event is not taken before it is done.
    let failure = Ending::failed(ErrorKind::Exited, "exit 1");
    run.tell(0, AttemptEvent::Ended(failure, None)).unwrap();
    let stop = (AttemptKey(2), AttemptControl::Stop(StopCause::RunCancelled));
    assert!(run.notes.borrow().controls.contains(&stop));
    assert_eq!(run.dir.request_keys(), ["cancel"]);
}

#[test]
fn an_addition_that_was_admitted_before_a_crash_is_only_acknowledged() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    let request = Request::Add(Box::new(Addition {
        id: Id::random(),
        tasks: run.records(),
        args: Default::default(),
        parent: Default::default(),
    }));
    run.dir.request(&request).unwrap();
    run.feed(SupervisorEvent::RequestsChanged).unwrap();
    assert!(matches!(
        run.dir.reply(&request.key()),
        Some(RequestReply::Accepted)
    ));
    assert_eq!(run.dir.request_keys(), [""; 0]);
    assert_eq!(run.dir.task_dirs().unwrap().len(), 1);
}

#[test]
fn a_pause_calls_off_a_launch_that_has_not_had_its_go() {
    let mut run = FedRun::of(vec![task("a", json!({}))]);
    let mut change = RunChange::nothing();
    change.paused = Some(true);
    run.dir.request(&Request::Change(change)).unwrap();
    run.feed(SupervisorEvent::RequestsChanged).unwrap();
    run.tell(0, AttemptEvent::Ready(ReadyAttempt::default()))
        .unwrap();
    run.tell(0, AttemptEvent::NotStarted(None)).unwrap();
    run.tell(0, AttemptEvent::Gone).unwrap();
    assert_eq!(run.notes.borrow().plans.len(), 1);
    assert_eq!(run.records()[0].attempts, 0);
    assert_eq!(run.records()[0].outcome(), None);
}
