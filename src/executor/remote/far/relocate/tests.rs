use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::executor::remote::protocol::SentCode;
use crate::model::spec::RunnerSpec;
use crate::model::time::{Millis, now};
use crate::runner::samples::attempt_spec;
use crate::workspace::branch::Position;

fn assignment() -> Assignment {
    let mut spec = attempt_spec(RunnerSpec::Pi);
    let worktree = json!({
        "owner": "api", "repository": "/home/me/shop", "path": "/home/me/trees/api",
        "branch": "herdr-subagents/1/api", "base": "abc", "links": ["node_modules"],
    });
    spec.task.worktree = Some(serde_json::from_value(worktree).unwrap());
    spec.task.checkout = "/home/me/trees/api".into();
    spec.task.cwd = "/home/me/trees/api/web".into();
    Assignment {
        spec,
        code: SentCode {
            cache: "shop".into(),
            position: Position::at("abc"),
            commits: BTreeMap::new(),
            branches: BTreeMap::new(),
        },
        time_left: None,
        user_home: Some("/home/me".into()),
        env: BTreeMap::new(),
        files: vec![".env".into()],
    }
}

fn surroundings() -> Surroundings {
    Surroundings {
        id: Id::random(),
        now: now(),
        cache: "/far/cache".into(),
        worktrees: "/far/trees".into(),
        attempt_folder: "/far/attempt".into(),
        user_home: Some("/home/them".into()),
        pi_default_model: None,
        pi_append_system: None,
    }
}

#[test]
fn every_place_of_home_gets_its_counterpart() {
    let mut assignment = assignment();
    assignment.spec.inputs = vec!["/home/me/shop/result.md".into()];
    let agent = assignment.spec.task.agent_mut().unwrap();
    agent.prompt = "Read /home/me/shop/result.md".into();
    agent.skills = Some(vec!["/home/me/shop/skill".into(), "/home/me/skill".into()]);

    let task = relocate(&assignment, &surroundings()).unwrap().task;
    let worktree = task.worktree.as_ref().unwrap();
    assert!(worktree.path.starts_with("/far/trees"));
    assert_eq!(task.cwd, worktree.path.join("web"));
    assert_eq!(worktree.links, [Path::new(".env")]);
    let agent = task.agent().unwrap();
    assert_eq!(agent.prompt, "Read /far/attempt/inputs/0/result.md");
    let skills = [worktree.path.join("skill"), "/home/them/skill".into()];
    assert_eq!(agent.skills.as_deref(), Some(&skills[..]));
}

#[test]
fn a_deadline_is_counted_from_the_machines_own_clock() {
    let mut assignment = assignment();
    assignment.spec.deadline = Some(now());
    assignment.time_left = Some(Millis::seconds(60));
    let mut here = surroundings();
    here.now = Millis::seconds(86_400).after(here.now);
    let deadline = relocate(&assignment, &here).unwrap().deadline.unwrap();
    assert_eq!(Millis::between(here.now, deadline), Millis::seconds(60));
}
