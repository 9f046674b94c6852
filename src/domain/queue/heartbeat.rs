//! Whether another server is still there. All times are the database's.

use std::time::Duration;

use crate::domain::{Timestamp, later};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub name: String,
    pub seen_at: Timestamp,
    /// Since when it has reached the database without a break.
    pub steady_since: Timestamp,
}

impl Heartbeat {
    pub fn is_silent(&self, now: Timestamp, lease: Duration) -> bool {
        later(self.seen_at, lease) <= now
    }

    /// Returns whether it can take another's silence to mean anything. After an outage of the
    /// database, all have been silent.
    pub fn may_take_over(&self, now: Timestamp, lease: Duration) -> bool {
        later(self.steady_since, lease / 2) <= now && !self.is_silent(now, lease / 2)
    }

    /// Returns a server's heartbeat after it has reached the database again.
    pub fn renewed(last: Option<&Self>, name: &str, now: Timestamp, lease: Duration) -> Self {
        let unbroken = last.filter(|last| !last.is_silent(now, lease / 2));
        Self {
            name: name.to_owned(),
            seen_at: now,
            steady_since: unbroken.map_or(now, |last| last.steady_since),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_was_cut_off_itself_gives_the_others_time_to_return() {
        let lease = Duration::from_secs(60);
        let after = |seconds: &[i64]| {
            let renew = |last: Option<Heartbeat>, at: &i64| {
                Some(Heartbeat::renewed(last.as_ref(), "a", at * 1000, lease))
            };
            seconds.iter().fold(None, renew).unwrap()
        };
        assert!(after(&[0, 10, 20, 30]).may_take_over(30_000, lease));
        assert!(
            !after(&[0, 10, 20, 30]).may_take_over(90_000, lease),
            "it has just thawed"
        );
        assert!(!after(&[0, 10, 20, 30, 300, 310]).may_take_over(310_000, lease));
        assert!(after(&[0, 10, 20, 30, 300, 310, 320, 330]).may_take_over(330_000, lease));
    }
}
