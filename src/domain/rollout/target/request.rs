//! What a person has asked of a target, where it does not run on a merge's own authority.

use serde::{Deserialize, Serialize};

use crate::domain::actor::Actor;
use crate::domain::plan::engine_args::may_destroy;
use crate::domain::plan::operation::Operation;

/// What a person asked of a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplyRequest {
    pub intent: Intent,
    pub by: Actor,
    #[serde(rename = "args")]
    pub operation: Operation,
    /// It takes up an apply that was left half done, so it cannot be dropped as other requests can.
    pub is_owed: bool,
    /// Its stage has been given the word to go ahead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_promoted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining: Option<Remaining>,
    /// It was swept in with a whole stage or the remaining layers, so even its asker's own lock
    /// stops it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_indirect: bool,
    /// Who gave the arguments that can make it destroy something, if that is not `by`. They may be
    /// an upstream's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
}

/// Where a target stands in a request to apply the remaining layers, whose plans need no review if
/// they only create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remaining {
    /// They are the ones after it.
    Follow,
    /// It is among them.
    Includes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Plan, and hold whatever is found.
    Plan,
    /// Apply what the reviewed plan covers.
    Apply,
    /// Applies a plan that was held, whose reason for being held is thereby answered.
    Confirm,
}

impl ApplyRequest {
    pub fn new(intent: Intent, by: &Actor, operation: Operation) -> Self {
        Self {
            intent,
            by: by.clone(),
            operation,
            is_owed: false,
            is_promoted: false,
            remaining: None,
            is_indirect: false,
            caused_by: None,
        }
    }

    /// Returns who asked for a `-destroy`, a `-replace`, a `-var` or a repair.
    pub fn causer(&self) -> Option<String> {
        let may_cause_loss = may_destroy(self.operation.given_args())
            || matches!(self.operation, Operation::Repair(_));
        self.caused_by
            .clone()
            .or_else(|| may_cause_loss.then(|| self.by.login.clone()))
    }

    /// Returns what has been asked so far, if anything, now on the word of someone who did not name
    /// its project.
    pub fn indirect(so_far: Option<&Self>, by: &Actor) -> Self {
        let is_indirect = so_far.is_none_or(|order| order.is_indirect || !order.by.is(&by.login));
        Self {
            by: by.clone(),
            is_indirect,
            caused_by: so_far.and_then(Self::causer),
            ..so_far
                .cloned()
                .unwrap_or_else(|| Self::new(Intent::Apply, by, Operation::APPLY))
        }
    }
}
