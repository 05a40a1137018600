use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::action::ActionKind;
use super::app::{App, DashboardEffect};
use super::detail::push_entry;
use super::page::{Page, wrap};
use super::{theme, view};
use crate::model::attempt::Question;
use crate::model::error::{Code, Error};
use crate::model::fan_out::GroupKind;
use crate::model::run::RunStatus;
use crate::model::task::{ErrorKind, TaskStatus};
use crate::model::time::{Millis, Time};
use crate::model::usage::Usage;
use crate::model::view::{GateOutcome, GateView, RunSummary, RunView, TaskView};
use crate::ops::projects::ProjectScope;
use crate::ops::run_list::RunList;
use crate::runner::transcript::Entry;
use crate::store::Project;

/// Near noon, so that it is the same date in almost every time zone.
fn start() -> Time {
    "2026-03-02T11:00:00Z".parse().unwrap()
}

fn task(order: usize, name: &str, status: TaskStatus) -> TaskView {
    let has_begun = status != TaskStatus::Queued;
    TaskView {
        agent: Some("reviewer".into()),
        model: Some("anthropic/sonnet".into()),
        attempts: has_begun.into(),
        started_at: has_begun.then(start),
        completed_at: status
            .is_settled()
            .then(|| Millis::seconds(42).after(start())),
        usage: has_begun.then_some(Usage {
            input_tokens: 12_000,
            output_tokens: 400,
            cost: Some(0.042),
        }),
        ..TaskView::new(order, name.into(), status)
    }
}

fn asking(order: usize, name: &str, text: &str, options: &[&str]) -> TaskView {
    let options = options.iter().map(|option| option.to_string()).collect();
    let question = Question {
        id: name.to_owned().into(),
        text: text.into(),
        options,
        schema: None,
        answer: None,
    };
    TaskView {
        question: Some(Box::new(question)),
        ..task(order, name, TaskStatus::Blocked)
    }
}

fn run(id: &str, label: &str, status: RunStatus, tasks: Vec<TaskView>) -> RunView {
    let summary = RunSummary {
        id: id.to_owned().into(),
        label: label.into(),
        status,
        paused: false,
        started_at: start() - chrono::TimeDelta::days(status.is_settled().into()),
        completed_at: None,
        task_count: tasks.len(),
        parent_run_id: None,
        mission: None,
    };
    RunView {
        usage: Usage::total(tasks.iter().map(|task| task.usage)),
        tasks,
        ..RunView::empty(
            summary,
            format!("/shop/.pi/herdr-subagents/runs/20260302T110000000Z-{id}").as_ref(),
        )
    }
}

fn run_list(runs: Vec<RunView>) -> RunList {
    RunList::of(Project::at("/shop".into()), ProjectScope::Current, runs)
}

fn showing(runs: Vec<RunView>, entries: &[Entry]) -> App {
    let mut app = App::new(run_list(runs));
    app.detail.page = Page::growing();
    for entry in entries {
        push_entry(&mut app.detail.page, entry);
    }
    app
}

fn review() -> App {
    let tasks = vec![
        TaskView {
            summary: Some("No dead links".into()),
            ..task(1, "docs", TaskStatus::Completed)
        },
        TaskView {
            tool: Some("bash".into()),
            usage: None,
            ..task(2, "tests", TaskStatus::Running)
        },
        asking(
            3,
            "api",
            "Two clients still call /v1/orders. Keep it?",
            &["Keep it", "Remove it"],
        ),
        TaskView {
            error: Some("no report within 15m".into()),
            error_kind: Some(ErrorKind::Timeout),
            ..task(4, "schema", TaskStatus::Failed)
        },
        TaskView {
            agent: None,
            model: None,
            ..task(5, "lint", TaskStatus::Queued)
        },
    ];
    let earlier = run(
        "77b0c1d2",
        "nightly",
        RunStatus::Completed,
        vec![task(1, "a", TaskStatus::Completed)],
    );
    let entries = [
        Entry::User {
            text: "Review the API boundary.".into(),
        },
        Entry::Assistant {
            text: "I will look for callers of the old endpoint first.".into(),
        },
        Entry::ToolCall {
            name: "bash".into(),
            arguments: json!({ "command": "grep -rl /v1/orders" }),
        },
        Entry::ToolResult {
            text: "web/cart.ts\nios/Orders.swift".into(),
            is_error: false,
        },
    ];
    showing(
        vec![
            run("3f2a9c10", "review", RunStatus::Running, tasks),
            earlier,
        ],
        &entries,
    )
}

fn wide_characters() -> App {
    let question = "古いエンドポイントを残しますか？二つのクライアントがまだ使っています。";
    let tasks = vec![
        asking(
            1,
            "日本語のとても長いタスクの名前です",
            question,
            &["残す 👍", "削除する"],
        ),
        TaskView {
            progress: Some("\x1b[2J읽는 중\x07".into()),
            ..task(2, "검토 🙂", TaskStatus::Running)
        },
    ];
    let entries = [Entry::Assistant {
        text: "接口的边界已经检查完毕，没有发现问题。".repeat(3),
    }];
    showing(
        vec![run(
            "3f2a9c10",
            "レビュー\x1b]0;title\x07",
            RunStatus::Running,
            tasks,
        )],
        &entries,
    )
}

fn frame(app: &mut App, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let now = Millis::seconds(75).after(start());
    terminal
        .draw(|frame| view::draw(frame, app, now))
        .unwrap()
        .buffer
        .clone()
}

fn screen(app: &mut App, width: u16, height: u16) -> String {
    let row = |cells: &[ratatui::buffer::Cell]| {
        let mut text = String::new();
        while let Some(cell) = cells.get(text.width()) {
            text += cell.symbol();
        }
        text.trim_end().to_owned() + "\n"
    };
    frame(app, width, height)
        .content
        .chunks(width.into())
        .map(row)
        .collect()
}

fn press(app: &mut App, key: KeyCode) -> Option<DashboardEffect> {
    app.handle(Event::Key(KeyEvent::from(key)))
}

fn typed(mut app: App, keys: &str) -> App {
    for key in keys.chars() {
        press(&mut app, KeyCode::Char(key));
    }
    app
}

#[test]
fn a_run_at_each_size() {
    for (width, height) in [(60, 15), (80, 24), (100, 22), (150, 24)] {
        insta::assert_snapshot!(
            format!("run_{width}x{height}"),
            screen(&mut review(), width, height)
        );
    }
}

#[test]
fn each_mode_fits_the_smallest_size() {
    for (name, keys) in [
        ("answer", "2"),
        ("steer", "jsSkip the slow ones"),
        ("stop", "jx"),
        ("help", "?"),
    ] {
        insta::assert_snapshot!(name, screen(&mut typed(review(), keys), 60, 15));
    }
    insta::assert_snapshot!("no_runs", screen(&mut showing(Vec::new(), &[]), 60, 15));
}

#[test]
fn wide_characters_keep_the_columns_straight() {
    insta::assert_snapshot!("wide_60x15", screen(&mut wide_characters(), 60, 15));
    let answer = format!("a{}", "残してください。".repeat(8));
    insta::assert_snapshot!(
        "wide_100x22",
        screen(&mut typed(wide_characters(), &answer), 100, 22)
    );
}

#[test]
fn without_colour_the_selection_and_the_question_still_stand_out() {
    let mut buffer = frame(&mut review(), 60, 15);
    assert!(buffer.content.iter().any(|cell| cell.fg == Color::Yellow));
    theme::remove_colour(&mut buffer);
    assert!(
        buffer
            .content
            .iter()
            .all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
    );
    let marked = |modifier| {
        let cells = buffer.content.chunk_by(|a, b| a.modifier == b.modifier);
        let runs = cells.filter(|cells| cells[0].modifier.contains(modifier));
        runs.map(|cells| {
            cells
                .iter()
                .map(|cell| cell.symbol())
                .collect::<String>()
                .trim()
                .to_owned()
        })
        .collect::<Vec<_>>()
        .join(" | ")
    };
    let emphasis = format!(
        "reversed: {}\nbold: {}",
        marked(Modifier::REVERSED),
        marked(Modifier::BOLD)
    );
    insta::assert_snapshot!("no_colour", emphasis);
}

#[test]
fn every_size_shows_a_way_out() {
    for (width, height) in [1, 39, 40, 61, 89, 90]
        .into_iter()
        .flat_map(|w| [1, 9, 10, 11, 16].map(|h| (w, h)))
    {
        for keys in ["", "a", "x", "?", "z", "G"] {
            let shown = screen(&mut typed(wide_characters(), keys), width, height);
            let has_way_out = ["quit", "cancel", "leave it", "back"]
                .iter()
                .any(|way| shown.contains(way));
            assert!(has_way_out || width == 1 || height == 1, "{shown}");
        }
    }
}

#[test]
fn what_is_typed_goes_to_the_task_it_was_begun_for_though_the_rows_move() {
    let mut app = typed(review(), "aKeep");
    let tasks = vec![
        asking(2, "tests", "And this?", &[]),
        task(3, "api", TaskStatus::Running),
    ];
    app.run_list = run_list(vec![run("3f2a9c10", "review", RunStatus::Running, tasks)]);
    app.tree.arrange(&mut app.run_list);
    assert_eq!(
        app.tree.selection(&app.run_list).unwrap().1.unwrap().name,
        "api"
    );
    let Some(DashboardEffect::Perform(action)) = press(&mut app, KeyCode::Enter) else {
        panic!("nothing was sent")
    };
    assert_eq!(
        (action.target.task.as_deref(), action.text.as_str()),
        (Some("api"), "Keep")
    );
    assert!(matches!(&action.kind, ActionKind::Answer(question) if question.id.as_str() == "api"));

    app.finish(
        *action,
        Err(Error::new(Code::WrongState, "it was already answered")),
    );
    assert!(screen(&mut app, 60, 15).contains("✗ it was already answered"));
    assert!(
        screen(&mut typed(app, "s"), 60, 15).contains("› Keep"),
        "the words were lost"
    );
}

#[test]
fn text_is_edited_by_characters_and_a_paste_sends_nothing() {
    let mut app = typed(review(), "s日本x語");
    for key in [KeyCode::Left, KeyCode::Backspace, KeyCode::End] {
        press(&mut app, key);
    }
    assert_eq!(app.handle(Event::Paste("\rtwo\x1b[2J".into())), None);
    let Some(DashboardEffect::Perform(action)) = press(&mut app, KeyCode::Enter) else {
        panic!("nothing was sent")
    };
    assert_eq!(action.text, "日本語\ntwo");
}

#[test]
fn control_keys_delete_as_the_manual_says() {
    for (key, left) in [('w', "one three"), ('u', "three"), ('k', "one two ")] {
        let mut app = typed(review(), "sone two three");
        for _ in "three".chars() {
            press(&mut app, KeyCode::Left);
        }
        let chord = KeyEvent::new(KeyCode::Char(key), KeyModifiers::CONTROL);
        app.handle(Event::Key(chord));
        let Some(DashboardEffect::Perform(action)) = press(&mut app, KeyCode::Enter) else {
            panic!("nothing was sent")
        };
        assert_eq!(action.text, left, "Ctrl-{key}");
    }
}

#[test]
fn a_verdict_shows_in_the_row_of_a_task_that_is_not_selected_and_in_the_overview() {
    let judged = TaskView {
        summary: Some("A long account of the review. ".repeat(9)),
        data: serde_json::from_value(json!({ "verdict": "blocked" })).unwrap(),
        ..task(2, "judge", TaskStatus::Completed)
    };
    let tasks = vec![task(1, "write", TaskStatus::Running), judged];
    let review = run("3f2a9c10", "review", RunStatus::Running, tasks);
    let mut app = showing(vec![review], &[]);
    for (width, height) in [(60, 15), (100, 22)] {
        let shown = screen(&mut app, width, height);
        assert!(shown.contains("⊘ judge"), "{shown}");
        assert!(shown.contains("verdict: b"), "{shown}");
    }
    let mut app = typed(app, "g");
    app.read_selected();
    let shown = screen(&mut app, 100, 22);
    assert!(shown.contains("verdicts 1 blocked"), "{shown}");
}

#[test]
fn a_result_tells_how_the_work_did_in_its_checks() {
    let criterion =
        json!({ "id": "c1", "text": "Old links work", "met": false, "evidence": "404" });
    let review = json!({ "agent": "reviewer", "verdict": "blocked", "summary": "Not yet",
        "blockers": ["No redirect"] });
    let checked = TaskView {
        criteria: vec![serde_json::from_value(criterion).unwrap()],
        gates: vec![GateView {
            name: "lint".into(),
            outcome: GateOutcome::Failed,
            allow_failure: true,
        }],
        review: serde_json::from_value(review).unwrap(),
        ..task(1, "move", TaskStatus::Failed)
    };
    let links = run("3f2a9c10", "links", RunStatus::Failed, vec![checked]);
    let mut app = showing(vec![links], &[]);
    press(&mut app, KeyCode::Tab);
    app.read_selected();
    let shown = screen(&mut app, 100, 22);
    for expected in [
        "not met: Old links work (404)",
        "gate failed, as it may: lint",
        "reviewer blocked: Not yet",
        "- No redirect",
    ] {
        assert!(shown.contains(expected), "{expected}\n{shown}");
    }
}

#[test]
fn the_top_row_counts_work_and_marks_a_total_that_lacks_a_price() {
    let group = TaskView {
        agent: None,
        stands_for: Some(GroupKind::Items),
        ..task(1, "fix", TaskStatus::Queued)
    };
    let tasks = vec![
        group,
        task(2, "fix.a", TaskStatus::Running),
        task(3, "fix.b", TaskStatus::Queued),
    ];
    let mut live = run("3f2a9c10", "fixes", RunStatus::Running, tasks);
    live.summary.paused = true;
    let mut unpriced = task(1, "a", TaskStatus::Completed);
    unpriced.usage.as_mut().unwrap().cost = None;
    let earlier = run("77b0c1d2", "nightly", RunStatus::Completed, vec![unpriced]);
    let shown = screen(&mut showing(vec![live, earlier], &[]), 100, 22);
    for expected in [
        "1 running · 1 queued · 24.8k tokens, $0.0420+",
        "paused",
        "group",
    ] {
        assert!(shown.contains(expected), "{expected}\n{shown}");
    }
}

#[test]
fn lines_break_at_spaces_and_keep_their_indent() {
    assert_eq!(wrap("  └ one two three", 11), ["  └ one two", "    three"]);
    assert_eq!(wrap("abcdefgh", 3), ["abc", "def", "gh"]);
    assert_eq!(wrap("日本語です", 5), ["日本", "語で", "す"]);
}
