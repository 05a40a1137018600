//! Checks the agents and keys that a script writes out, without running it.

use std::collections::HashMap;

use tree_sitter::{Node, Parser};

use super::persona_meant;
use crate::config::persona::Personas;
use crate::model::error::{Error, Problem, Result};
use crate::model::text::{did_you_mean, quoted};

/// The kinds of syntax whose insides may never run, or run only in place of something else.
const BRANCHING: [&str; 8] = [
    "if_statement",
    "switch_statement",
    "ternary_expression",
    "binary_expression",
    "try_statement",
    "function_declaration",
    "function_expression",
    "arrow_function",
];

/// A string that stands in the script as it is.
#[derive(Debug, Clone, PartialEq)]
struct Literal {
    text: String,
    line: usize,
}

/// A place where the script starts a task.
struct TaskSite {
    key: Option<Literal>,
    agent: Option<Literal>,
    /// Its other fields as they are written, without spaces.
    fields: Vec<String>,
    is_certain: bool,
}

#[derive(Default)]
struct Sites {
    tasks: Vec<TaskSite>,
    /// The keys that are given to `runs.steer` and `runs.status`.
    mentions: Vec<Literal>,
    /// Some key is known only once the script runs.
    has_computed_keys: bool,
}

/// Fails with every literal agent and key that the run would refuse. `allowed` is the `allowedAgents` setting.
pub fn check_literals(
    name: &str,
    source: &str,
    personas: &Personas,
    allowed: Option<&[String]>,
) -> Result<()> {
    let sites = find_sites(source);
    let mut problems = key_problems(name, &sites);
    for agent in sites.tasks.iter().filter_map(|task| task.agent.as_ref()) {
        problems.extend(agent_problems(name, agent, personas, allowed));
    }
    if problems.is_empty() {
        return Ok(());
    }
    problems.sort_by_key(|problem| problem.line);
    Err(Error::invalid(problems))
}

fn agent_problems(
    file: &str,
    agent: &Literal,
    personas: &Personas,
    allowed: Option<&[String]>,
) -> Vec<Problem> {
    let name = quoted(&agent.text);
    let problem = |message: String| Problem::new(file, Some(agent.line), message);
    match personas
        .matching(persona_meant(&agent.text, personas).trim())
        .as_slice()
    {
        [Ok(persona)] if allowed.is_none_or(|allowed| allowed.contains(&persona.name)) => {
            Vec::new()
        }
        [Ok(_)] => vec![problem(format!(
            "allowedAgents does not allow the agent {name}"
        ))],
        [Err(broken)] => broken.problems.clone(),
        [] => {
            let guess = did_you_mean(&agent.text, personas.0.keys().map(String::as_str));
            let mut unknown = problem(format!("unknown agent {name}"));
            unknown.hint(format!("{guess}`herdr-subagents agents` lists them all"));
            vec![unknown]
        }
        _ => vec![problem(format!("{name} is an alias of several agents"))],
    }
}

fn key_problems(file: &str, sites: &Sites) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut complain = |key: &Literal, complaint: &str| {
        let message = format!("the key {} {complaint}", quoted(&key.text));
        problems.push(Problem::new(file, Some(key.line), message));
    };
    let mut first_uses = HashMap::new();
    for task in &sites.tasks {
        let Some(key) = &task.key else {
            continue;
        };
        if key.text.is_empty() || key.text != key.text.trim() {
            complain(key, "must be text with no space around it");
        } else if task.is_certain {
            let (line, fields) = *first_uses
                .entry(&key.text)
                .or_insert((key.line, &task.fields));
            if *fields != task.fields {
                complain(key, &format!("is used with other fields on line {line}"));
            }
        }
    }
    let keys: Vec<_> = sites
        .tasks
        .iter()
        .filter_map(|task| task.key.as_ref())
        .collect();
    for mention in &sites.mentions {
        if !sites.has_computed_keys && keys.iter().all(|key| key.text != mention.text) {
            complain(mention, "is that of no task");
        }
    }
    problems
}

fn find_sites(source: &str) -> Sites {
    let mut parser = Parser::new();
    let language = parser.set_language(&tree_sitter_javascript::LANGUAGE.into());
    let Some(tree) = language.ok().and_then(|()| parser.parse(source, None)) else {
        return Sites::default();
    };
    let mut finder = SiteFinder {
        source,
        is_certain: true,
        sites: Sites::default(),
    };
    let mut pending = vec![(tree.root_node(), true)];
    while let Some((node, is_certain)) = pending.pop() {
        finder.is_certain = is_certain;
        finder.read_call(node);
        let holds_certain = is_certain && !BRANCHING.contains(&node.kind());
        pending.extend(
            parts(node)
                .into_iter()
                .rev()
                .map(|part| (part, holds_certain)),
        );
    }
    finder.sites
}

fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    let mut cursor = node.walk();
    node.named_children(&mut cursor)
        .filter(|part| !part.is_extra())
        .collect()
}

struct SiteFinder<'a> {
    source: &'a str,
    /// Whether the present node runs whenever the script gets that far.
    is_certain: bool,
    sites: Sites,
}

impl SiteFinder<'_> {
    fn read_call(&mut self, node: Node<'_>) -> Option<()> {
        let function = node.child_by_field_name("function")?;
        let arguments = parts(node.child_by_field_name("arguments")?);
        let first = *arguments.first()?;
        match self.text(function) {
            "runs.run" | "runs.host" => {
                self.add_task(self.literal(first), arguments.get(1).copied())
            }
            "runs.all" => {
                for task in self.items(first) {
                    self.add_task(self.literal_member(task, "key"), Some(task));
                }
            }
            "runs.lanes" => {
                for lane in self.items(first) {
                    self.add_lane(lane);
                }
            }
            "runs.ask" => self.sites.has_computed_keys = true,
            "runs.steer" | "runs.status" => self.sites.mentions.push(self.literal(first)?),
            _ => {}
        }
        Some(())
    }

    fn add_lane(&mut self, lane: Node<'_>) {
        let lane_key = self.literal_member(lane, "key");
        for stage in self.items(self.member(lane, "stages").unwrap_or(lane)) {
            let keys = lane_key.as_ref().zip(self.literal_member(stage, "key"));
            let key = keys.map(|(lane, stage)| Literal {
                text: format!("{}.{}", lane.text, stage.text),
                ..stage
            });
            self.add_task(key, Some(stage));
        }
    }

    fn add_task(&mut self, key: Option<Literal>, object: Option<Node<'_>>) {
        let members = object.map(parts).unwrap_or_default();
        let others = members
            .into_iter()
            .filter(|pair| self.name_of(*pair) != Some("key"));
        let mut fields: Vec<String> = others
            .map(|pair| self.text(pair).split_whitespace().collect())
            .collect();
        fields.sort();
        self.sites.has_computed_keys |= key.is_none();
        self.sites.tasks.push(TaskSite {
            key,
            agent: object.and_then(|object| self.literal_member(object, "agent")),
            fields,
            is_certain: self.is_certain,
        });
    }

    /// The items of an array. For anything else, such as a call of `map`, the objects with a `key` that it is made of.
    fn items<'tree>(&mut self, list: Node<'tree>) -> Vec<Node<'tree>> {
        if list.kind() == "array" {
            return parts(list);
        }
        self.sites.has_computed_keys = true;
        self.is_certain = false;
        let mut objects = Vec::new();
        let mut pending = parts(list);
        while let Some(node) = pending.pop() {
            match self.member(node, "key") {
                Some(_) => objects.push(node),
                None => pending.extend(parts(node)),
            }
        }
        objects
    }

    fn member<'tree>(&self, object: Node<'tree>, name: &str) -> Option<Node<'tree>> {
        let pair = parts(object)
            .into_iter()
            .rfind(|pair| self.name_of(*pair) == Some(name))?;
        pair.child_by_field_name("value")
    }

    fn literal_member(&self, object: Node<'_>, name: &str) -> Option<Literal> {
        self.literal(self.member(object, name)?)
    }

    fn name_of(&self, pair: Node<'_>) -> Option<&str> {
        let key = pair.child_by_field_name("key")?;
        Some(self.text(key).trim_matches(['"', '\'']))
    }

    /// `None` unless it is a string with no escape or substitution in it.
    fn literal(&self, node: Node<'_>) -> Option<Literal> {
        let fragments = parts(node);
        let is_string = matches!(node.kind(), "string" | "template_string");
        let is_plain = fragments
            .iter()
            .all(|part| part.kind() == "string_fragment");
        (is_string && is_plain).then(|| Literal {
            text: fragments.iter().map(|part| self.text(*part)).collect(),
            line: node.start_position().row + 1,
        })
    }

    fn text(&self, node: Node<'_>) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_faults(source: &str) -> Vec<String> {
        key_problems("a.js", &find_sites(source))
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn agents_are_found_in_calls_and_nowhere_else() {
        let source = r#"
            // runs.run("x", { agent: "comment" })
            const note = { agent: "data" };
            await runs.run("a", { "agent": 'one', outputSchema: { agent: "schema" } });
            await runs.all(files.map((file) => ({ key: file, agent: `two` })));
            await runs.run("b", { agent: `th${ree}` });
            return runs.lanes([{ key: "l", stages: [{ key: "s", agent: "four" }] }]);"#;
        let agents = find_sites(source)
            .tasks
            .into_iter()
            .filter_map(|task| task.agent);
        let found: Vec<_> = agents.map(|agent| (agent.text, agent.line)).collect();
        assert_eq!(
            found,
            [("one".into(), 4), ("two".into(), 5), ("four".into(), 7)]
        );
    }

    #[test]
    fn a_key_clashes_only_where_both_uses_must_run_and_differ() {
        let clash = "await runs.run('a', {task: 'x'});\nawait runs.all([{key: 'a', task: 'y'}]);";
        assert_eq!(
            key_faults(clash),
            [r#"a.js:2: the key "a" is used with other fields on line 1"#]
        );
        assert!(key_faults(&clash.replace("'y'", "'x'")).is_empty());
        let either =
            "if (args.x) await runs.run('a', {task: 'x'}); else await runs.run('a', {task: 'y'});";
        assert!(key_faults(either).is_empty());
    }

    #[test]
    fn a_steered_key_must_exist_unless_keys_are_computed() {
        let source = "runs.run('writer', {}); await runs.steer('writr', 'x');";
        assert_eq!(
            key_faults(source),
            [r#"a.js:1: the key "writr" is that of no task"#]
        );
        assert!(key_faults(&format!("{source} runs.run(name, {{}});")).is_empty());
    }
}
