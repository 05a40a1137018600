use super::overrides::PiOverrides;
use super::*;
use crate::config::document;

fn parse(text: &str, dialect: Dialect) -> Result<Persona> {
    meaning::parse("stem", "p.md", text, dialect, &PiOverrides::default()).persona
}

fn borrowed(head: &str) -> Result<Persona> {
    parse(&format!("---\n{head}\n---\nLook."), Dialect::PiSubagents)
}

#[test]
fn a_description_may_hold_colons_and_the_body_may_hold_rules() {
    let text = "\n---\r\ndescription: Use when: it's red\r\n---\r\nOne\n---\nTwo\n";
    let persona = parse(text, Dialect::Ours).unwrap();
    assert_eq!(persona.name, "stem");
    assert_eq!(persona.description, "Use when: it's red");
    assert_eq!(persona.prompt, "One\n---\nTwo");
}

#[test]
fn a_description_with_a_dialogue_in_it_ends_at_the_next_field() {
    let head = "description: Examples:\n<example>\nuser: \"Check it\"\n</example>\ntools: Read";
    let persona = borrowed(head).unwrap();
    assert!(persona.description.ends_with("</example>"));
    assert_eq!(persona.tools.unwrap(), ["Read"]);
    let refused = borrowed(&format!("{head}\nmaxTurns: 3")).unwrap_err();
    assert_eq!(refused.problems[0].line, Some(7));
}

#[test]
fn a_bad_value_is_a_problem_in_our_files_and_is_listed_in_those_of_pi_subagents() {
    let text = "---\ntools: read, grep\nthinking: deeply\ncolour: red\n---\nLook.";
    let error = parse(text, Dialect::Ours).unwrap_err();
    assert_eq!(error.problems[0].line, Some(3));
    let borrowed = parse(text, Dialect::PiSubagents).unwrap();
    assert_eq!(borrowed.ignored_fields, ["thinking", "colour"]);
    assert_eq!(borrowed.access, Access::Read);
}

#[test]
fn an_empty_file_or_an_endless_frontmatter_is_refused() {
    assert!(parse(" \n", Dialect::Ours).is_err());
    assert!(parse("---\nname: a\nLook.", Dialect::Ours).is_err());
}

#[test]
fn each_way_to_forbid_writing_makes_a_reader() {
    for head in [
        "tools:",
        "tools: none",
        "tools: Read Grep Bash(*)",
        "tools: -edit, -write",
        "tools: {write: false, edit: false}",
        "allowed-tools: [Read]",
        "readonly: true",
        "disallowedTools: Write, Edit",
        "permission: {write: deny, edit: deny}",
        "permission: {'*': deny, read: allow}",
        "permissionMode: plan",
        "acceptanceRole: read-only",
        "runner: {type: external-cli, adapter: codex-exec, command: codex}",
    ] {
        assert_eq!(borrowed(head).unwrap().access, Access::Read, "{head}");
    }
    for head in [
        "tools: *",
        "tools: inherit",
        "tools: Read, MultiEdit",
        "tools: +grep",
        "readonly: false",
        "disallowed_tools: edit",
        "machine: false",
        "runner: {type: external-cli, adapter: claude-code-writer}",
    ] {
        assert_eq!(borrowed(head).unwrap().access, Access::Write, "{head}");
    }
}

#[test]
fn a_restriction_that_cannot_be_honoured_refuses_the_persona() {
    for (head, culprit) in [
        ("cwd: elsewhere", "cwd"),
        ("launcher: net", "launcher"),
        ("max_turns: 5", "max_turns"),
        ("hooks: {PreToolUse: [x]}", "hooks"),
        ("tools: Read, Bash(git add, git log)", "git add, git log"),
        ("permission: {edit: {'*.env': deny}}", "permission.edit"),
        (
            "permission: {external_directory: ask}",
            "external_directory",
        ),
        ("readonly: mostly", "readonly"),
        ("runner: {type: external-job}", "runner"),
        ("disabled: true", "disabled"),
    ] {
        let message = borrowed(head).unwrap_err().problems[0].to_string();
        assert!(message.contains(culprit), "{message}");
    }
}

#[test]
fn the_guards_of_other_programs_personas_become_ours() {
    let head = "permissions: {edit: ask, write: deny, bash: {'*': deny, 'git log*': allow}}\n\
        toolBudget: {\"hard\": 5, \"block\": \"*\"}\ntoolTimeoutMs: 1500";
    let persona = borrowed(head).unwrap();
    assert_eq!(persona.exclude_tools, ["write"]);
    let guards = persona.extras.guards;
    let rules = guards.permission.unwrap().value.0;
    let shown: Vec<_> = rules
        .iter()
        .map(|it| format!("{it}={}", it.action))
        .collect();
    assert_eq!(
        shown,
        [
            "edit=ask",
            "write=deny",
            "bash=deny",
            "bash(git log*)=allow"
        ]
    );
    assert_eq!(guards.tool_budget.unwrap().value.hard, 5);
    assert_eq!(guards.tool_timeout.unwrap().value, Millis::from(1500));
}

#[test]
fn guards_that_restrict_nothing_or_only_make_a_reader_need_no_rules() {
    for head in [
        "toolBudget: false\ntoolTimeoutMs: false",
        "toolBudget: {}",
        "permission: {edit: {'*.md': allow}}",
    ] {
        let guards = borrowed(head).unwrap().extras.guards;
        assert!(guards.tool_budget.is_none() && guards.tool_timeout.is_none());
        assert!(
            guards
                .permission
                .is_none_or(|rules| rules.value.0.is_empty())
        );
    }
    let reader = borrowed("permission: {edit: deny, write: deny, bash: allow}").unwrap();
    assert_eq!(reader.access, Access::Read);
    assert!(reader.extras.guards.permission.is_none());
}

#[test]
fn special_values_and_other_units_are_understood() {
    let head = "package: team\nmodel: inherit\nthinking: false\ntimeoutMs: 90000\nskill: a, b";
    let persona = borrowed(head).unwrap();
    assert_eq!(persona.name, "team.stem");
    assert_eq!(persona.tuning.model, None);
    assert_eq!(persona.timeout, Some(Millis::seconds(90)));
    assert_eq!(persona.tuning.skills.unwrap(), ["a", "b"]);
    assert!(persona.ignored_fields.is_empty());
}

#[test]
fn the_overrides_in_pis_settings_replace_fields_one_by_one() {
    let section = |json: &str| ("s.json".into(), document::parse("s.json", json).unwrap());
    let overrides = PiOverrides(vec![
        section(r#"{"agentOverrides": {"stem": {"model": "project", "machine": false}}}"#),
        section(
            r#"{"defaultThinking": "low", "agentOverrides": {"stem": {"model": "user", "tools": "inherit"}}}"#,
        ),
    ]);
    let text = "---\nmodel: file\ntools: read\nmachine: mac\n---\nLook.";
    let found = meaning::parse("stem", "p.md", text, Dialect::PiSubagents, &overrides);
    let persona = found.persona.unwrap();
    assert_eq!(persona.tuning.model.as_deref(), Some("project"));
    assert_eq!(persona.tuning.thinking, Some(Thinking::Low));
    assert_eq!(persona.tools, None);
}
