//! Checks each of the user's other machines, by running `doctor` there.

use serde_json::Value;

use super::{Check, Health};
use crate::config::settings::Settings;
use crate::executor::remote::home;
use crate::model::machine::Machine;
use crate::model::runners::BuiltInRunner;
use crate::model::text::count;
use crate::model::words::Word;
use crate::process::in_parallel;

const SUBJECT: &str = "machine";

pub fn all(settings: &Settings) -> Vec<Check> {
    let machines: Vec<_> = settings.machines.values().collect();
    let checks = in_parallel(&machines, |machine| one(machine));
    checks.into_iter().flatten().collect()
}

fn one(machine: &Machine) -> Vec<Check> {
    let report = match home::examine(machine) {
        Ok(report) => report,
        Err(error) => return vec![Check::of_error(SUBJECT, Health::Error, &error)],
    };
    let name = &machine.name;
    let slots = count(machine.slots, "slot");
    let mut checks = vec![Check::passed(
        SUBJECT,
        format!("{name}: it answers, and has {slots}"),
    )];
    let found = report["checks"].as_array().into_iter().flatten();
    checks.extend(found.filter_map(|check| from_machine(name, check)));
    checks
}

/// Keeps the checks that matter to a task there. Its multiplexer, settings and personas are never used.
fn from_machine(name: &str, check: &Value) -> Option<Check> {
    let subject = check["subject"].as_str()?;
    let is_agent = BuiltInRunner::named(subject).is_some();
    let status = match (subject, Health::from_word(check["status"].as_str()?)?) {
        ("git", Health::Ok) => Health::Ok,
        ("git", _) => Health::Error,
        ("sandbox", status) => status,
        (_, Health::Absent) => return None,
        // A machine with no agent can still run commands.
        (_, status) if is_agent => status.min(Health::Warning),
        _ => return None,
    };
    Some(Check {
        subject: SUBJECT,
        status,
        message: format!("{name}: {subject}: {}", check["message"].as_str()?),
        fix: check["fix"].as_str().map(|fix| format!("on {name}, {fix}")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machine_needs_git_and_can_do_without_an_agent() {
        let graded = |subject, status| {
            let check = json!({ "subject": subject, "status": status, "message": "…" });
            from_machine("box", &check).map(|check| check.status)
        };
        assert_eq!(graded("git", "warning"), Some(Health::Error));
        assert_eq!(graded("pi", "error"), Some(Health::Warning));
        assert_eq!(graded("pi", "ok"), Some(Health::Ok));
        assert_eq!(graded("codex", "absent"), None);
        assert_eq!(graded("multiplexer", "warning"), None);
    }
}
