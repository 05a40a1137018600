//! Turns a change in an attempt's state into lines for the run's events.

use crate::model::attempt::AttemptState;
use crate::model::event::EventKind;

/// What is in `state` that was not in `seen`. `pane_id` is asked only if the attempt wants attention.
pub fn news(
    seen: &AttemptState,
    state: &AttemptState,
    pane_id: impl FnOnce() -> Option<String>,
) -> Vec<EventKind> {
    let changed = |old: &Option<String>, new: &Option<String>| new.clone().filter(|_| old != new);
    let mut news = Vec::new();
    if let Some(reason) = changed(&seen.waiting_for, &state.waiting_for) {
        news.push(EventKind::Waiting { reason });
    }
    if let Some(text) = changed(&seen.progress, &state.progress) {
        news.push(EventKind::Progress { text });
    }
    if let Some(reason) = changed(&seen.attention, &state.attention) {
        let pane_id = pane_id();
        news.push(EventKind::Attention { reason, pane_id });
    }
    if state.stalled && !seen.stalled {
        news.push(EventKind::Stalled);
    }
    for reason in state.refusals.iter().skip(seen.refusals.len()) {
        let reason = reason.clone();
        news.push(EventKind::Refused { reason });
    }
    for question in &state.questions {
        let known = seen.questions.iter().find(|known| known.id == question.id);
        if known.is_none() {
            let question = question.clone();
            news.push(EventKind::Asked { question });
        }
        if let Some(answer) = &question.answer
            && known.is_none_or(|known| known.answer.is_none())
        {
            let text = answer.text.clone();
            news.push(EventKind::Answered { text });
        }
    }
    news
}
