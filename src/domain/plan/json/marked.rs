//! A value of a plan, together with the marks that say which parts are unknown or sensitive.

use serde_json::Value;

use super::ValueChange;
use crate::domain::project::volatile::PathStep;

/// A value, with the trees that are `true` wherever it is unknown, and wherever it is sensitive.
#[derive(Clone, Copy)]
pub(in crate::domain::plan) struct Marked<'a> {
    pub value: &'a Value,
    pub unknown: &'a Value,
    pub sensitive: &'a Value,
}

impl<'a> Marked<'a> {
    pub fn plain(value: &'a Value) -> Self {
        Self {
            value,
            unknown: &Value::Null,
            sensitive: &Value::Null,
        }
    }

    /// Returns `old` with the marks of the change's old value, for which it stands.
    pub fn before(old: &'a Value, change: &'a ValueChange) -> Self {
        Self {
            sensitive: &change.before_sensitive,
            ..Self::plain(old)
        }
    }

    pub fn after(change: &'a ValueChange) -> Self {
        Self {
            value: &change.after,
            unknown: &change.after_unknown,
            sensitive: &change.after_sensitive,
        }
    }

    /// Returns one part of the value. Every part of a sensitive value is sensitive.
    pub fn at(self, step: PathStep) -> Self {
        let sensitive = if *self.sensitive == true {
            self.sensitive
        } else {
            step.within(self.sensitive)
        };
        Self {
            value: step.within(self.value),
            unknown: step.within(self.unknown),
            sensitive,
        }
    }

    /// Returns how many items it has, which is none unless it is a list.
    pub fn length(self) -> usize {
        self.value.as_array().map_or(0, Vec::len)
    }
}
