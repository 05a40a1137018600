//! Matches a report's answers with its task's acceptance criteria.

use itertools::Itertools;

use crate::model::guards::acceptance::{Criterion, CriterionAnswer};
use crate::model::limits;
use crate::model::text::one_line;

/// Gives each answer the id and the words of the criterion that it means. An answer may name that by its id, its
/// number or its words. One that names none is for the criterion in the same place.
pub fn identify(answers: &mut [CriterionAnswer], criteria: &[Criterion]) {
    for (place, answer) in answers.iter_mut().enumerate() {
        let name = answer.id.trim().trim_matches(['[', ']']);
        let by_id = criteria.iter().find(|criterion| criterion.id == name);
        let by_words = || {
            criteria
                .iter()
                .find(|criterion| criterion.text == answer.id.trim())
        };
        let by_place = || match name {
            "" => criteria.get(place),
            number => criteria.get(number.parse::<usize>().ok()?.checked_sub(1)?),
        };
        if let Some(criterion) = by_id.or_else(by_words).or_else(by_place) {
            answer.id.clone_from(&criterion.id);
            answer.text.clone_from(&criterion.text);
        }
    }
}

/// Checks the size of a report's answers, whatever its status.
pub fn check_size(answers: &[CriterionAnswer]) -> Result<(), String> {
    if answers.len() > limits::CRITERIA {
        let limit = limits::CRITERIA;
        return Err(format!("\"criteria\" is over the limit of {limit} entries"));
    }
    if answers
        .iter()
        .any(|answer| answer.evidence.len().max(answer.id.len()) > limits::SUMMARY)
    {
        let limit = limits::size(limits::SUMMARY);
        return Err(format!(
            "an entry of \"criteria\" is over the limit of {limit}; details belong in \"result\""
        ));
    }
    Ok(())
}

/// Checks that each required criterion has evidence. The error tells the child which lack it.
pub fn check_answered(answers: &[CriterionAnswer], criteria: &[Criterion]) -> Result<(), String> {
    let has_evidence = |criterion: &Criterion| {
        let mut own = answers.iter().filter(|answer| answer.id == criterion.id);
        own.any(|answer| !answer.evidence.trim().is_empty())
    };
    let missing = criteria
        .iter()
        .filter(|criterion| !criterion.optional && !has_evidence(criterion))
        .map(|criterion| one_line(&criterion.to_string(), 200))
        .join("; ");
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!(
        "\"criteria\" must answer each acceptance criterion, as in [{{\"id\": \"1\", \"met\": true, \"evidence\": \"…\"}}] \
         (or --evidence 1=…), and has no evidence for: {missing}"
    ))
}

/// The answers which say that a required criterion is not met.
pub fn unmet<'a>(
    answers: &'a [CriterionAnswer],
    criteria: &[Criterion],
) -> Vec<&'a CriterionAnswer> {
    let is_required = |id: &str| {
        criteria
            .iter()
            .any(|criterion| criterion.id == id && !criterion.optional)
    };
    answers
        .iter()
        .filter(|answer| !answer.met && is_required(&answer.id))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn criteria() -> Vec<Criterion> {
        let rows = [
            ("1", "It builds", false),
            ("docs", "It is documented", false),
            ("3", "It is fast", true),
        ];
        let criterion = |(id, text, optional): (&str, &str, bool)| Criterion {
            id: id.into(),
            text: text.into(),
            optional,
        };
        rows.map(criterion).into()
    }

    fn answers(rows: &[(&str, bool, &str)]) -> Vec<CriterionAnswer> {
        let answer = |(id, met, evidence): &(&str, bool, &str)| CriterionAnswer {
            id: id.to_string(),
            text: String::new(),
            met: *met,
            evidence: evidence.to_string(),
        };
        let mut answers: Vec<_> = rows.iter().map(answer).collect();
        identify(&mut answers, &criteria());
        answers
    }

    #[test]
    fn a_criterion_is_named_by_its_id_its_number_its_words_or_its_place() {
        for name in ["docs", "[docs]", "2", "It is documented", ""] {
            let answers = answers(&[("1", true, "a"), (name, true, "b")]);
            assert_eq!(answers[1].id, "docs", "{name}");
            assert_eq!(check_answered(&answers, &criteria()), Ok(()));
        }
    }

    #[test]
    fn blank_repeated_and_stray_answers_stand_in_for_no_other() {
        let answers = answers(&[
            ("1", true, "a"),
            ("1", true, "b"),
            ("docs", true, " "),
            ("9", true, "c"),
        ]);
        let refusal = check_answered(&answers, &criteria()).unwrap_err();
        assert!(
            refusal.ends_with("no evidence for: [docs] It is documented"),
            "{refusal}"
        );
    }

    #[test]
    fn only_a_required_criterion_counts_as_unmet() {
        let answers = answers(&[("1", true, "a"), ("docs", false, "b"), ("3", false, "c")]);
        assert_eq!(unmet(&answers, &criteria()), [&answers[1]]);
    }
}
