//! What each field of a persona means, whichever program it was written for.

use std::path::Path;

use super::discovery::{BUILT_IN_SOURCE, FoundPersona};
use super::overrides::{PiOverrides, WrittenField};
use super::tool_names::{self, WRITING};
use super::{Dialect, Persona, frontmatter, paths};
use crate::config::document::{Member, Node, Value};
use crate::config::fields::{At, FromNode, Names, Reader, parse_flag, same_key};
use crate::config::guards::GuardFields;
use crate::config::guards::tools::PermissionRules;
use crate::model::error::{Error, Problem, Result};
use crate::model::guards::tools::{RuleAction, ToolBudget};
use crate::model::runners;
use crate::model::spec::{Access, Thinking};
use crate::model::text::quoted;
use crate::model::time::Millis;
use crate::policy;

/// What a key stands for.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Meaning {
    Name,
    Package,
    Aliases,
    Description,
    Prompt,
    Access,
    ReadOnly,
    AcceptanceRole,
    PermissionMode,
    Permission,
    Runner,
    Model,
    Thinking,
    FallbackModels,
    Tools,
    ExcludeTools,
    Skills,
    SkillPath,
    Extensions,
    ChildExtensions,
    InheritExtensions,
    InheritSkills,
    InheritProjectContext,
    InheritGlobalContext,
    PromptMode,
    Timeout,
    TimeoutMs,
    ToolTimeoutMs,
    ToolBudget,
    Context,
    Reads,
    Isolation,
    Machine,
    OutputSchema,
    Output,
    OutputMode,
    Memory,
    NestingLimit,
    Disabled,
    Enabled,
    /// It restricts or moves the agent in a way that we cannot. The text says what it does.
    Unsupported(&'static str),
}

/// Each meaning with its keys. Case, `_` and `-` make no difference.
const KEYS: &[(Meaning, &[&str])] = {
    use Meaning::*;
    &[
        (Name, &["name"]),
        (Package, &["package"]),
        (Aliases, &["aliases", "alias"]),
        (Description, &["description"]),
        (Prompt, &["systemPrompt"]),
        (Access, &["access"]),
        (ReadOnly, &["readonly"]),
        (AcceptanceRole, &["acceptanceRole"]),
        (PermissionMode, &["permissionMode"]),
        (Permission, &["permission", "permissions"]),
        (Runner, &["runner"]),
        (Model, &["model"]),
        (Thinking, &["thinking", "effort", "reasoningEffort"]),
        (FallbackModels, &["fallbackModels"]),
        (Tools, &["tools", "allowedTools"]),
        (
            ExcludeTools,
            &["excludeTools", "disallowedTools", "denyTools"],
        ),
        (Skills, &["skills", "skill"]),
        (SkillPath, &["skillPath"]),
        (Extensions, &["extensions"]),
        (ChildExtensions, &["subagentOnlyExtensions"]),
        (InheritExtensions, &["inheritExtensions"]),
        (InheritSkills, &["inheritSkills"]),
        (InheritProjectContext, &["inheritProjectContext"]),
        (InheritGlobalContext, &["inheritGlobalContext"]),
        (PromptMode, &["systemPromptMode", "promptMode"]),
        (Timeout, &["timeout"]),
        (TimeoutMs, &["timeoutMs", "maxRuntimeMs"]),
        (ToolTimeoutMs, &["toolTimeoutMs"]),
        (ToolBudget, &["toolBudget"]),
        (Context, &["defaultContext"]),
        (Reads, &["defaultReads", "reads"]),
        (Isolation, &["isolation"]),
        (OutputSchema, &["outputSchema"]),
        (Output, &["output"]),
        (OutputMode, &["outputMode"]),
        (Memory, &["memory"]),
        (NestingLimit, &["allowedAgents", "maxSubagentDepth"]),
        (Disabled, &["disabled", "disable"]),
        (Enabled, &["enabled"]),
        (Machine, &["machine"]),
        (Unsupported("moves it to another folder"), &["cwd"]),
        (
            Unsupported("confines it"),
            &["launcher", "sandboxMode", "isolated"],
        ),
        (Unsupported("limits its turns"), &["maxTurns", "maxSteps"]),
        (Unsupported("can block its tool calls"), &["hooks"]),
    ]
};

/// The keys that are offered to someone who misspelt one.
const DOCUMENTED_KEYS: [&str; 16] = [
    "name",
    "description",
    "access",
    "runner",
    "model",
    "thinking",
    "tools",
    "excludeTools",
    "skills",
    "extensions",
    "inheritExtensions",
    "timeout",
    "fallbackModels",
    "output",
    "outputMode",
    "memory",
];

impl Meaning {
    fn of(key: &str) -> Option<Self> {
        let is_among = |keys: &[&str]| keys.iter().any(|known| same_key(key, known));
        let row = KEYS.iter().find(|(_, keys)| is_among(keys))?;
        Some(row.0)
    }

    /// True if the agent may run without it, should its value make no sense.
    fn is_dispensable(self) -> bool {
        use Meaning::*;
        matches!(
            self,
            Aliases
                | Description
                | Thinking
                | FallbackModels
                | Reads
                | Context
                | PromptMode
                | Output
                | OutputMode
        )
    }

    /// True if two keys of this meaning add up. Otherwise the second one is a mistake.
    fn adds_up(self) -> bool {
        use Meaning::*;
        matches!(self, ExcludeTools | NestingLimit | Unsupported(_))
    }
}

/// Reads a persona's file. `stem` is its name unless the frontmatter gives one, and `source` is its path.
pub(super) fn parse(
    stem: &str,
    source: &str,
    text: &str,
    dialect: Dialect,
    overrides: &PiOverrides,
) -> FoundPersona {
    let is_key = |key: &str| {
        Meaning::of(key).is_some() || key == "color" || GuardFields::keys().contains(&key)
    };
    let (members, body) = match frontmatter::split(source, text, is_key) {
        Ok(parts) => parts,
        Err(problem) => {
            return FoundPersona {
                name: stem.into(),
                dialect,
                persona: Err(problem.into()),
            };
        }
    };
    let mut own = Vec::new();
    for member in members {
        own.push(WrittenField {
            file: source.into(),
            member,
        });
    }
    let name = name_of(&own, stem);
    let mut persona = Persona::blank(&name, source, dialect);
    persona.prompt = body;
    if source != BUILT_IN_SOURCE {
        persona.tuning.folder = Path::new(source).parent().map(Path::to_owned);
    }
    if dialect == Dialect::ClaudeCode {
        persona.runner = Some(runners::CLAUDE.name.into());
    }

    let fields = with_overrides(own, &persona, overrides);
    let mut builder = PersonaBuilder::new(persona);
    for field in &fields {
        builder.read(field);
    }
    FoundPersona {
        name,
        dialect,
        persona: builder.finish(),
    }
}

fn name_of(fields: &[WrittenField], stem: &str) -> String {
    let text_of = |meaning| {
        let field = fields
            .iter()
            .find(|field| Meaning::of(&field.member.key) == Some(meaning))?;
        let text = field.member.node.scalar()?.trim();
        (!text.is_empty()).then_some(text)
    };
    let name = text_of(Meaning::Name).unwrap_or(stem);
    match text_of(Meaning::Package) {
        Some(package) => format!("{package}.{name}"),
        None => name.into(),
    }
}

/// A file's own fields, with those that Pi's settings replace or add.
fn with_overrides(
    own: Vec<WrittenField>,
    persona: &Persona,
    overrides: &PiOverrides,
) -> Vec<WrittenField> {
    let is_built_in = persona.source == BUILT_IN_SOURCE;
    if persona.dialect != Dialect::PiSubagents && !is_built_in {
        return own;
    }
    let has_meaning_of = |fields: &[WrittenField], key: &str| {
        let meaning = Meaning::of(key);
        fields.iter().any(|field| match meaning {
            Some(_) => Meaning::of(&field.member.key) == meaning,
            None => same_key(&field.member.key, key),
        })
    };
    let mut stronger = Vec::new();
    for field in overrides.of(&persona.name) {
        // Whoever disables `worker` there means that package's own.
        let disables_ours = is_built_in && field.member.key == "disabled";
        if !disables_ours && !has_meaning_of(&stronger, &field.member.key) {
            stronger.push(field);
        }
    }
    let mut fields = own;
    fields.retain(|field| !has_meaning_of(&stronger, &field.member.key));
    fields.extend(stronger);
    // The defaults name Pi's models, which mean nothing to another runner.
    if !is_built_in && !has_meaning_of(&fields, "runner") {
        for field in overrides.defaults() {
            if !has_meaning_of(&fields, &field.member.key) {
                fields.push(field);
            }
        }
    }
    fields
}

/// Gathers a persona field by field.
struct PersonaBuilder {
    persona: Persona,
    problems: Vec<Problem>,
    /// The meanings so far, each with its line.
    seen: Vec<(Meaning, usize)>,
    declared_access: Option<Access>,
    forbids_writing: bool,
    has_reader_role: bool,
    /// The only tools that `permission` or a runner's adapter allows.
    permitted_tools: Option<Vec<String>>,
    child_extensions: Vec<String>,
}

impl PersonaBuilder {
    fn new(persona: Persona) -> Self {
        Self {
            persona,
            problems: Vec::new(),
            seen: Vec::new(),
            declared_access: None,
            forbids_writing: false,
            has_reader_role: false,
            permitted_tools: None,
            child_extensions: Vec::new(),
        }
    }

    fn read(&mut self, field: &WrittenField) {
        let member = &field.member;
        let is_ours = self.persona.dialect == Dialect::Ours && field.file == self.persona.source;
        let mut reader = Reader::strict(&field.file);
        let Some(meaning) = Meaning::of(&member.key) else {
            if self.persona.extras.guards.read_member(member, &mut reader) {
                self.problems.extend(reader.problems);
                return;
            }
            self.ignore(&member.key);
            if is_ours {
                reader.unknown_key(member, &DOCUMENTED_KEYS);
                self.persona.warnings.extend(reader.problems);
            }
            return;
        };
        // Only pi-subagents takes a list that is left blank for an empty one.
        let is_empty_list = self.persona.dialect == Dialect::PiSubagents
            && matches!(
                meaning,
                Meaning::Tools | Meaning::Extensions | Meaning::NestingLimit
            );
        if member.node.value == Value::Null && !is_empty_list {
            return;
        }
        let first = self.seen.iter().find(|(seen, _)| *seen == meaning);
        if let Some((_, line)) = first
            && !meaning.adds_up()
        {
            let message = format!("{} repeats the field of line {line}", quoted(&member.key));
            reader
                .problem(member.line, message)
                .hint("keep one of them");
        } else {
            self.seen.push((meaning, member.line));
            self.apply(meaning, &member.key, &member.node, &mut reader);
        }
        if !reader.problems.is_empty() && !is_ours && meaning.is_dispensable() {
            self.ignore(&member.key);
        } else {
            self.problems.extend(reader.problems);
        }
    }

    fn ignore(&mut self, key: &str) {
        if !self.persona.ignored_fields.iter().any(|known| known == key) {
            self.persona.ignored_fields.push(key.into());
        }
    }

    /// Returns `None` after telling `reader` what is wrong with the value.
    fn apply(
        &mut self,
        meaning: Meaning,
        key: &str,
        node: &Node,
        reader: &mut Reader,
    ) -> Option<()> {
        let word = node.scalar().unwrap_or_default().trim().to_lowercase();
        let flag = parse_flag(&word);
        let is_unset = word == "false" || word == "inherit";
        let persona = &mut self.persona;
        let options = &mut persona.extras.prompt_options;
        match meaning {
            // These two were read for the persona's name, so only their type is left to check.
            Meaning::Name | Meaning::Package => {
                String::read(node, key, reader)?;
            }
            Meaning::Aliases => persona.aliases = names(node, key, reader)?,
            Meaning::Description => {
                persona.description = String::read(node, key, reader)?.trim().into();
            }
            Meaning::Prompt => persona.prompt = String::read(node, key, reader)?,
            Meaning::Access => self.declared_access = Some(Access::read(node, key, reader)?),
            Meaning::ReadOnly => self.forbids_writing |= bool::read(node, key, reader)?,
            Meaning::AcceptanceRole => self.has_reader_role = word == "read-only",
            Meaning::PermissionMode => match word.as_str() {
                "plan" => self.forbids_writing = true,
                "default" | "manual" | "acceptedits" | "auto" | "bypasspermissions" => {
                    self.ignore(key);
                }
                _ => refuse(node, key, "limits what it may do", reader),
            },
            Meaning::Permission => self.read_permission(key, node, reader)?,
            Meaning::Runner => self.read_runner(key, node, reader)?,

            Meaning::Model
            | Meaning::Thinking
            | Meaning::FallbackModels
            | Meaning::Context
            | Meaning::Reads
            | Meaning::Isolation
            | Meaning::Machine
            | Meaning::OutputSchema
            | Meaning::Output
            | Meaning::Memory
                if is_unset => {}
            Meaning::Model => persona.tuning.model = Some(String::read(node, key, reader)?),
            Meaning::Thinking => persona.tuning.thinking = Some(Thinking::read(node, key, reader)?),
            Meaning::FallbackModels => persona.fallback_models = names(node, key, reader)?,
            Meaning::Context => {
                persona.extras.prefers_fork = choose(node, key, "fork", "fresh", reader)?;
            }
            Meaning::Reads => persona.extras.reads = names(node, key, reader)?,
            Meaning::Isolation => {
                persona.extras.wants_worktree = choose(node, key, "worktree", "none", reader)?;
            }
            Meaning::Machine => persona.extras.machines = names(node, key, reader)?,
            Meaning::OutputSchema if matches!(node.value, Value::Map(_)) => {
                persona.extras.output_schema = Some(node.to_json());
            }
            Meaning::OutputSchema => return reader.wrong_type(node, key, "a JSON Schema"),

            // For pi-subagents, such a path lies among the run's records, where every result is kept anyway.
            Meaning::Output if persona.dialect == Dialect::PiSubagents => {
                paths::read_inner_path(node, key, reader)?;
            }
            Meaning::Output => {
                persona.extras.output = Some(paths::read_inner_path(node, key, reader)?)
            }
            Meaning::OutputMode => {
                persona.extras.output_mode = Some(FromNode::read(node, key, reader)?)
            }
            // One word is Claude Code's form, which names a folder of its own.
            Meaning::Memory if persona.dialect != Dialect::Ours && node.scalar().is_some() => {
                self.ignore(key)
            }
            Meaning::Memory => persona.extras.memory = Some(paths::read_memory(node, key, reader)?),

            Meaning::Tools => self.read_tools(key, node, reader)?,
            Meaning::ExcludeTools if is_unset => {}
            Meaning::ExcludeTools => persona.exclude_tools.extend(tool_list(node, key, reader)?),
            Meaning::Skills if flag.is_some() => options.without_skills = flag == Some(false),
            Meaning::Skills => persona.tuning.skills = Some(names(node, key, reader)?),
            Meaning::SkillPath => persona.extras.skill_folders = names(node, key, reader)?,
            Meaning::Extensions if flag.is_some() => persona.tuning.inherit_extensions = flag,
            Meaning::Extensions => {
                persona.tuning.extensions = Some(names(node, key, reader)?);
                // For pi-subagents, the list is all that the child loads.
                if persona.dialect == Dialect::PiSubagents {
                    persona.tuning.inherit_extensions.get_or_insert(false);
                }
            }
            Meaning::ChildExtensions => self.child_extensions.extend(names(node, key, reader)?),
            Meaning::InheritExtensions => {
                persona.tuning.inherit_extensions = Some(bool::read(node, key, reader)?);
            }
            Meaning::InheritSkills => options.without_skills = !bool::read(node, key, reader)?,
            Meaning::InheritProjectContext => {
                options.without_context_files = !bool::read(node, key, reader)?;
            }
            Meaning::InheritGlobalContext => {
                options.without_user_context = !bool::read(node, key, reader)?;
            }
            Meaning::PromptMode => {
                options.replaces_base = choose(node, key, "replace", "append", reader)?;
            }

            Meaning::Timeout => persona.timeout = Some(Millis::read(node, key, reader)?),
            Meaning::TimeoutMs => persona.timeout = Some(milliseconds(node, key, reader)?),
            Meaning::ToolTimeoutMs | Meaning::ToolBudget if is_unset => {}
            Meaning::ToolBudget if node.value == Value::Map(Vec::new()) => {}
            Meaning::ToolBudget => {
                let value = ToolBudget::read(node, key, reader)?;
                let line = node.line;
                persona.extras.guards.tool_budget = Some(At { value, line });
            }
            Meaning::ToolTimeoutMs => {
                let value = milliseconds(node, key, reader)?;
                let line = node.line;
                persona.extras.guards.tool_timeout = Some(At { value, line });
            }
            Meaning::NestingLimit => persona.extras.nesting_limit = Some(key.into()),
            Meaning::Disabled | Meaning::Enabled => {
                let is_disabled = bool::read(node, key, reader)? == (meaning == Meaning::Disabled);
                if is_disabled {
                    let message = format!("the persona {} is disabled", quoted(&persona.name));
                    reader
                        .problem(node.line, message)
                        .hint(format!("remove {} to use it", quoted(key)));
                }
            }
            Meaning::Unsupported(effect) => {
                let is_empty = matches!(&node.value, Value::Map(members) if members.is_empty());
                if flag != Some(false) && !is_empty {
                    refuse(node, key, effect, reader);
                }
            }
        }
        Some(())
    }

    fn read_tools(&mut self, key: &str, node: &Node, reader: &mut Reader) -> Option<()> {
        if let Value::Map(members) = &node.value {
            let mut rules = Vec::new();
            for member in members {
                let is_allowed = bool::read(&member.node, &member.key, reader)?;
                rules.push((member.key.clone(), is_allowed));
            }
            self.apply_tool_rules(rules);
            return Some(());
        }
        let mut tools = tool_list(node, key, reader)?;
        if let [only] = tools.as_slice() {
            match only.to_lowercase().as_str() {
                "*" | "all" | "inherit" | "true" => return Some(()),
                "none" | "false" => tools.clear(),
                _ => {}
            }
        }
        // pi-subagents takes a path in this list for the extension that provides some of the others.
        let is_path = |name: &mut String| name.ends_with(".ts") || name.ends_with(".js");
        self.child_extensions.extend(tools.extract_if(.., is_path));
        if let Some(scoped) = tools.iter().find(|name| tool_names::is_scoped(name)) {
            refuse(node, scoped, "allows only some uses of a tool", reader);
        }
        self.persona.tools = Some(tools);
        Some(())
    }

    fn read_permission(&mut self, key: &str, node: &Node, reader: &mut Reader) -> Option<()> {
        let mut node = node.clone();
        if let Value::Map(members) = &mut node.value {
            // With no rule for `*`, an entry that only allows is no exception to anything.
            let has_wildcard = members.iter().any(|member| member.key.contains('*'));
            members.retain(|member| has_wildcard || !allows_only_paths(member));
            for member in members.extract_if(.., |member| is_beyond_rules(member)) {
                self.read_entry_beyond_rules(key, &member, reader);
            }
        }
        let rules = PermissionRules::read(&node, key, reader)?;
        if self.persona.dialect != Dialect::Ours {
            // For other programs, a tool that is denied outright is not offered, which can make the persona a reader.
            self.apply_tool_rules(offered_tools(&rules));
            if only_forbids_writing(&rules) {
                // Being a reader says it all, and holds even for a runner that takes no rules.
                return Some(());
            }
        }
        let line = node.line;
        self.persona.extras.guards.permission = Some(At { value: rules, line });
        Some(())
    }

    fn read_entry_beyond_rules(&mut self, key: &str, member: &Member, reader: &mut Reader) {
        let is_our_tool = policy::tool_names::is_ours(&member.key);
        if says_only(&member.node, "allow") {
            // It restricts nothing.
        } else if is_our_tool && says_only(&member.node, "deny") {
            self.persona.exclude_tools.push(member.key.clone());
        } else {
            let field = format!("{key}.{}", member.key);
            refuse(
                &member.node,
                &field,
                "allows only some uses of a tool",
                reader,
            );
        }
    }

    /// Each rule says whether one tool is allowed. A rule for `*` covers those that have none.
    fn apply_tool_rules(&mut self, rules: Vec<(String, bool)>) {
        let mut allowed = Vec::new();
        let mut denies_the_rest = false;
        for (tool, is_allowed) in rules {
            if tool == "*" {
                denies_the_rest = !is_allowed;
            } else if is_allowed {
                allowed.push(tool);
            } else {
                self.persona.exclude_tools.push(tool);
            }
        }
        if denies_the_rest {
            self.permitted_tools = Some(allowed);
        }
    }

    /// A runner's name, or pi-subagents' description of an external program.
    fn read_runner(&mut self, key: &str, node: &Node, reader: &mut Reader) -> Option<()> {
        if !matches!(node.value, Value::Map(_)) {
            self.persona.runner = Some(String::read(node, key, reader)?);
            return Some(());
        }
        let text = |name: &str| node.member(name).and_then(Node::scalar);
        match (text("type"), text("adapter"), text("command")) {
            (Some("pi"), None, None) => {}
            (Some("external-cli"), Some(adapter), command) => {
                self.use_adapter(adapter);
                let runner = self.persona.runner.as_deref().unwrap_or_default();
                let is_built_in = runners::BuiltInRunner::named(runner).is_some();
                if is_built_in && command.is_some_and(|command| command != runner) {
                    refuse(
                        node,
                        "runner.command",
                        "starts it by another program",
                        reader,
                    );
                }
            }
            (Some("external-cli"), None, Some(program)) => {
                let mut command = vec![program.to_owned()];
                if let Some(args) = node.member("args") {
                    command.extend(Vec::<String>::read(args, "runner.args", reader)?);
                }
                self.persona.runner = Some(program.into());
                self.persona.extras.command = Some(command);
            }
            _ => refuse(node, key, "hands its work to another service", reader),
        }
        Some(())
    }

    /// Each adapter comes as a reader, and as a writer whose name ends in `-writer`.
    fn use_adapter(&mut self, adapter: &str) {
        let program = adapter.trim_end_matches("-writer");
        let is_writer = program != adapter;
        self.forbids_writing |= !is_writer;
        let runner = match program {
            "codex-exec" => runners::CODEX.name,
            "claude-code" => {
                let tools: &[&str] = if is_writer {
                    &["read", "write", "edit", "find", "grep"]
                } else {
                    &[]
                };
                self.permitted_tools = Some(tools.iter().map(ToString::to_string).collect());
                runners::CLAUDE.name
            }
            // The user may define a runner of this name, with the flags that make it a reader or a writer.
            _ => adapter,
        };
        self.persona.runner = Some(runner.into());
    }

    fn finish(self) -> Result<Persona> {
        if !self.problems.is_empty() {
            return Err(Error::invalid(self.problems));
        }
        let mut persona = self.persona;
        if let Some(permitted) = self.permitted_tools {
            let common = |name: &String| tool_names::common_name(name).unwrap_or(name).to_owned();
            let tools = persona.tools.get_or_insert_with(|| permitted.clone());
            tools.retain(|tool| permitted.iter().any(|other| common(other) == common(tool)));
        }
        if self.forbids_writing {
            // They stay out even if a task asks for write access.
            persona.exclude_tools.extend(WRITING.map(str::to_owned));
        }
        if !self.child_extensions.is_empty() {
            let extensions = persona.tuning.extensions.get_or_insert_default();
            extensions.extend(self.child_extensions);
        }
        // Other programs have no `access`. There, a persona with no tool to write with is a reader.
        let listed = persona.tools.as_deref();
        let is_borrowed = persona.dialect != Dialect::Ours;
        let is_reader = self.forbids_writing
            || (is_borrowed && !tool_names::can_write(listed, &persona.exclude_tools))
            || (self.has_reader_role && listed.is_none());
        let implied = if is_reader {
            Access::Read
        } else {
            Access::Write
        };
        persona.access = self.declared_access.unwrap_or(implied);
        Ok(persona)
    }
}

/// True for an entry of `permission` that no rule can stand for, but that a persona may have.
fn is_beyond_rules(member: &Member) -> bool {
    same_key(&member.key, "external_directory") || policy::tool_names::is_ours(&member.key)
}

/// True for an entry such as `edit: {"*.md": allow}`. Only the shell's rules can have a pattern here.
fn allows_only_paths(member: &Member) -> bool {
    let is_shell = policy::tool_names::rule_name(&member.key) == policy::tool_names::SHELL;
    !is_shell && !member.node.members().is_empty() && says_only(&member.node, "allow")
}

/// True if the rules deny both tools that change files, and restrict no other.
fn only_forbids_writing(rules: &PermissionRules) -> bool {
    let mut restricting = rules
        .0
        .iter()
        .filter(|rule| rule.action != RuleAction::Allow);
    let is_denied = |tool| policy::permission::denies_outright(&rules.0, tool);
    WRITING.into_iter().all(is_denied)
        && restricting.all(|rule| WRITING.contains(&&*policy::tool_names::rule_name(&rule.tool)))
}

/// True if an entry of `permission` is `word`, or has only patterns that are.
fn says_only(entry: &Node, word: &str) -> bool {
    let says = |node: &Node| {
        node.scalar()
            .is_some_and(|it| it.eq_ignore_ascii_case(word))
    };
    let patterns = entry.members();
    says(entry) || (!patterns.is_empty() && patterns.iter().all(|it| says(&it.node)))
}

/// Each tool that the rules name, with whether any call to it may run.
fn offered_tools(rules: &PermissionRules) -> Vec<(String, bool)> {
    let mut tools = Vec::new();
    for rule in &rules.0 {
        let name = policy::tool_names::rule_name(&rule.tool);
        let mut same_tool = rules
            .0
            .iter()
            .filter(|it| policy::tool_names::rule_name(&it.tool) == name);
        let may_run = same_tool.any(|it| it.action != RuleAction::Deny);
        if may_run || rule.pattern.is_none() {
            tools.push((rule.tool.clone(), may_run));
        }
    }
    tools
}

fn milliseconds(node: &Node, key: &str, reader: &mut Reader) -> Option<Millis> {
    let millis = std::num::NonZeroUsize::read(node, key, reader)?;
    let time = format!("{millis}ms").parse().ok();
    time.or_else(|| reader.wrong_type(node, key, "a shorter time"))
}

fn refuse(node: &Node, field: &str, effect: &str, reader: &mut Reader) {
    let message = format!(
        "the persona is refused: {} {effect}, which cannot be done here",
        quoted(field)
    );
    reader
        .problem(node.line, message)
        .hint("to run it without that, put a copy without it in .pi/herdr-subagents/agents");
}

/// Reads a field that takes one of two words. It is true for `yes`.
fn choose(node: &Node, key: &str, yes: &str, no: &str, reader: &mut Reader) -> Option<bool> {
    match node.scalar().map(str::trim) {
        Some(word) if word.eq_ignore_ascii_case(yes) => Some(true),
        Some(word) if word.eq_ignore_ascii_case(no) => Some(false),
        _ => reader.wrong_type(node, key, &format!("{yes} or {no}")),
    }
}

fn names(node: &Node, key: &str, reader: &mut Reader) -> Option<Vec<String>> {
    if node.value == Value::Null {
        return Some(Vec::new());
    }
    Some(Names::read(node, key, reader)?.0)
}

fn tool_list(node: &Node, key: &str, reader: &mut Reader) -> Option<Vec<String>> {
    match node.scalar() {
        Some(text) => Some(tool_names::split_list(text)),
        None => names(node, key, reader),
    }
}
