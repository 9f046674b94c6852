//! Decides whether a fresh plan does only what a reviewed plan showed.

mod effect;
#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use self::effect::{Finding, Pair, describe};
use super::effects::{Effect, Effects};

/// How a fresh plan compares with a reviewed one.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// The fresh plan does less, or knows values that the reviewed plan showed as unknown.
    Covered,
    Differs(Vec<Difference>),
}

/// One way in which a fresh plan goes beyond what was reviewed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Difference {
    /// The reviewed plan was stored under another key, or by a later version of Planwire.
    Unreadable,
    /// The fresh plan failed, or does something that its JSON does not describe.
    Opaque,
    /// The two plans were made against different states.
    Backend,
    NotReviewed {
        address: String,
        action: String,
    },
    Action {
        address: String,
        reviewed: String,
        action: String,
    },
    /// The object is moved or imported from somewhere other than was reviewed.
    Origin {
        address: String,
    },
    /// The address of an object that is to be destroyed holds a different object than at review.
    Object {
        address: String,
        attributes: Vec<String>,
    },
    /// The attributes that guard an object which is to be destroyed have changed.
    Safeguards {
        address: String,
        attributes: Vec<String>,
    },
    /// Values that would be overwritten or destroyed are not those that the reviewers saw.
    Before {
        address: String,
        #[serde(default)]
        attributes: Vec<String>,
    },
    /// The new values are not those that the reviewers saw.
    After {
        address: String,
        attributes: Vec<String>,
    },
    Provisioners {
        address: String,
    },
    Provider {
        address: String,
        #[serde(default)]
        attributes: Vec<String>,
    },
}

impl Difference {
    /// Returns the address that it is about. `None` if it is about the plan as a whole.
    pub fn address(&self) -> Option<&str> {
        match self {
            Self::Unreadable | Self::Opaque | Self::Backend => None,
            Self::NotReviewed { address, .. }
            | Self::Action { address, .. }
            | Self::Origin { address }
            | Self::Object { address, .. }
            | Self::Safeguards { address, .. }
            | Self::Before { address, .. }
            | Self::After { address, .. }
            | Self::Provisioners { address }
            | Self::Provider { address, .. } => Some(address),
        }
    }
}

/// A plan that people agreed to.
pub struct Reviewed {
    pub effects: Effects,
    /// Whether an apply of this plan has failed, and so may have left its changes half made.
    pub has_failed: bool,
}

pub fn compare(reviewed: &Effects, fresh: &Effects) -> Verdict {
    match differences(&[(reviewed, false)], fresh) {
        found if !found.is_empty() => Verdict::Differs(found),
        _ if differences(&[(fresh, false)], reviewed).is_empty() => Verdict::Same,
        _ => Verdict::Covered,
    }
}

/// Returns what the fresh plan does that none of the reviewed plans showed. Each difference is
/// described against the first of them.
pub fn uncovered(reviewed: &[Reviewed], fresh: &Effects) -> Vec<Difference> {
    differences(
        &reviewed
            .iter()
            .map(|plan| (&plan.effects, plan.has_failed))
            .collect::<Vec<_>>(),
        fresh,
    )
}

fn differences(reviewed: &[(&Effects, bool)], fresh: &Effects) -> Vec<Difference> {
    if fresh.opaque {
        return vec![Difference::Opaque];
    }
    let mut found = BTreeSet::new();
    for (key, effect) in &fresh.effects {
        let against = |&(plan, has_failed)| findings(plan, has_failed, fresh, key, effect);
        let all: Vec<Vec<Finding>> = reviewed.iter().map(against).collect();
        found.extend(describe(unanswered(all, effect), effect));
    }
    found.into_iter().collect()
}

fn findings<'a>(
    plan: &'a Effects,
    has_failed: bool,
    fresh: &'a Effects,
    key: &str,
    effect: &'a Effect,
) -> Vec<Finding<'a>> {
    if !plan.is_comparable_with(fresh) {
        return vec![Finding::Whole(Difference::Unreadable)];
    }
    if !plan.has_backend_of(fresh) {
        return vec![Finding::Whole(Difference::Backend)];
    }
    let pair = |key: &str| {
        Some(Pair {
            reviewed: plan.counterpart(key, effect)?,
            fresh: effect,
            null: &fresh.null,
        })
    };
    if has_failed && pair(effect.deposed_from.as_deref().unwrap_or(key)).is_some_and(Pair::finishes)
    {
        return Vec::new();
    }
    match pair(key) {
        Some(pair) => pair.findings(),
        // Another merge has created the resource since the review, and it changes only because the
        // checkout is new.
        None if effect
            .details
            .as_ref()
            .is_some_and(|details| details.is_from_checkout) =>
        {
            Vec::new()
        }
        None => vec![Finding::not_reviewed(effect)],
    }
}

/// Returns the findings against the first reviewed plan that no other reviewed plan clears. `all`
/// has the findings against each plan. For an in-place update, each path may be cleared by a
/// different plan. Any other effect has to be covered whole by one.
fn unanswered<'a>(mut all: Vec<Vec<Finding<'a>>>, effect: &Effect) -> Vec<Finding<'a>> {
    if all.is_empty() {
        return vec![Finding::not_reviewed(effect)];
    }
    if all.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let mut first = all.remove(0);
    if effect.is_in_place() {
        first.retain(|finding| !all.iter().any(|others| finding.is_answered_despite(others)));
    }
    first
}
