//! One task as written that stands for several: the items of a `forEach`, or rival `variants`.
//!
//! The several are ordinary tasks, each with a [`Member`] that names its group. The group has a task of its own if
//! something needs it, or if its items are not known yet. That task has a [`FanOut`] and never runs: it settles once
//! its members have, and its result lists their outcomes. No member is among its `needs`, and no task that needs the
//! group lists them either, so the records of a large group stay small.

mod items;
pub mod winner;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::items::{UniqueNames, expand_late};
use super::spec::TaskSpec;
use super::words::words;

words! {
    /// What the members of a group are.
    GroupKind { Items = "items", Variants = "variants" }
}

impl GroupKind {
    /// What one member is called in messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Items => "item",
            Self::Variants => "variant",
        }
    }
}

/// Marks the task that stands for a group. The rest of its spec is what each of its late items is copied from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FanOut {
    pub kind: GroupKind,
    /// Where its items come from, if they are known only once another task has completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ItemSource>,
}

/// A list in the `data` of a task's report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ItemSource {
    pub task: String,
    /// Empty for the whole of the data.
    pub path: String,
}

impl std::fmt::Display for ItemSource {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "tasks.{}.data", self.task)?;
        if !self.path.is_empty() {
            write!(out, ".{}", self.path)?;
        }
        Ok(())
    }
}

/// A task's place in its group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// The group's name.
    pub name: String,
    pub kind: GroupKind,
    /// Counts from 0.
    pub index: usize,
    /// What `{{item}}` stands for. A variant has none.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub item: Value,
}

impl TaskSpec {
    /// Whether it stands for a group, and so never runs.
    pub fn is_group(&self) -> bool {
        self.fan_out.is_some()
    }

    /// Whether it stands for items that come from another task's data.
    pub fn expands_later(&self) -> bool {
        self.fan_out.as_ref().is_some_and(|it| it.source.is_some())
    }

    /// The name of the group that it is a member of.
    pub fn group(&self) -> Option<&str> {
        Some(&self.member.as_ref()?.name)
    }

    /// The name of its group, if it is one of several rivals.
    pub fn rivalry(&self) -> Option<&str> {
        let member = self.member.as_ref()?;
        (member.kind == GroupKind::Variants).then_some(&member.name)
    }

    /// The kind of the group that it stands for or is a member of.
    pub fn group_kind(&self) -> Option<GroupKind> {
        let as_member = self.member.as_ref().map(|member| member.kind);
        as_member.or(self.fan_out.as_ref().map(|fan_out| fan_out.kind))
    }

    /// Whether `{{item}}` and `{{index}}` are placeholders in its texts. In any other task they are plain text.
    pub fn has_item(&self) -> bool {
        self.group_kind() == Some(GroupKind::Items)
    }
}
