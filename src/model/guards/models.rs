//! Which models may be used.

use serde::{Deserialize, Serialize};

/// The `allowedModels` and `deniedModels` of one or more sources. The default allows every model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelLimits {
    /// A model must match a glob of every list. Globs cannot be intersected, so each source's list is kept.
    pub allowed: Vec<Vec<String>>,
    /// A model must match none of these globs.
    pub denied: Vec<String>,
}

impl ModelLimits {
    /// The limits of one source.
    pub fn new(allowed: Option<Vec<String>>, denied: Option<Vec<String>>) -> Self {
        Self {
            allowed: allowed.into_iter().collect(),
            denied: denied.unwrap_or_default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.denied.is_empty()
    }

    /// Allows only what both allow.
    pub fn narrowed_by(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for list in &other.allowed {
            if !both.allowed.contains(list) {
                both.allowed.push(list.clone());
            }
        }
        for glob in &other.denied {
            if !both.denied.contains(glob) {
                both.denied.push(glob.clone());
            }
        }
        both
    }
}
