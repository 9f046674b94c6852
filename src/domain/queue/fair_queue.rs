//! Decides whose engine runs next, when more want to than may.

use serde::{Deserialize, Serialize};

/// How urgent a run is. The more urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RunPriority {
    /// An apply that someone is waiting for.
    High,
    Usual,
    /// A check for drift, or a pull that has lain untouched.
    Low,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiter {
    /// A pull or a rollout.
    pub owner: String,
    pub urgency: RunPriority,
}

/// Returns the index of the waiter that goes next. `waiting` has the oldest first.
///
/// An owner that has fewer running comes first, so a pull of one project waits for no more than one
/// project of a pull of hundreds.
pub fn next<'a>(waiting: impl Iterator<Item = &'a Waiter>, running: &[String]) -> Option<usize> {
    let share = |waiter: &Waiter| {
        running
            .iter()
            .filter(|owner| **owner == waiter.owner)
            .count()
    };
    waiting
        .enumerate()
        .min_by_key(|(_, waiter)| (waiter.urgency, share(waiter)))
        .map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_comes_first_and_then_whoever_has_least() {
        let turn = |owner: &str, urgency| Waiter {
            owner: owner.into(),
            urgency,
        };
        let waiting = [
            turn("large", RunPriority::Usual),
            turn("small", RunPriority::Usual),
            turn("merge", RunPriority::High),
        ];
        let running = ["large".to_owned(), "merge".to_owned()];
        assert_eq!(
            [3, 2, 1, 0].map(|count| next(waiting[..count].iter(), &running)),
            [Some(2), Some(1), Some(0), None]
        );
        assert_eq!(next(waiting[..2].iter(), &[]), Some(0));
    }
}
