//! What a project's earlier plans say about how to make its next one quickly. It never bears on
//! what a plan shows, or on what may be applied.

use std::time::Duration;

use super::PlanOutcome;
use crate::domain::{Timestamp, later};

/// From this many resources on, a refresh takes longer than starting the providers does.
const LARGE_STATE: usize = 200;
/// With fewer resources, a higher parallelism saves next to nothing.
const WORTH_RAISING: usize = 20;
const BACK_OFF: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LastPlan {
    /// How many resources it refreshed.
    pub resources: usize,
    /// When a plan last had to be tried again, which may have been for throttling.
    pub throttled_at: Option<Timestamp>,
}

impl LastPlan {
    /// Returns what is known after one more plan of the whole project.
    pub fn after(self, outcome: &PlanOutcome, now: Timestamp) -> Self {
        let refreshed = outcome.details.as_ref().map(|details| details.refreshed);
        Self {
            resources: refreshed.unwrap_or(self.resources),
            throttled_at: outcome
                .report
                .was_retried
                .then_some(now)
                .or(self.throttled_at),
        }
    }

    pub fn is_large(self) -> bool {
        self.resources >= LARGE_STATE
    }

    pub fn may_raise_parallelism(self, now: Timestamp) -> bool {
        let is_backing_off = self
            .throttled_at
            .is_some_and(|it| now < later(it, BACK_OFF));
        self.resources >= WORTH_RAISING && !is_backing_off
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::plan::testing::outcome_of;

    #[test]
    fn a_throttled_project_backs_off_for_a_week_and_keeps_its_size() {
        let mut throttled = PlanOutcome::failed("Rate exceeded".into());
        throttled.report.was_retried = true;
        let large = LastPlan {
            resources: 300,
            throttled_at: None,
        };
        let last = large.after(&throttled, 1_000);
        assert!(last.is_large());

        let mut planned = outcome_of(&[]);
        planned.details.as_mut().unwrap().refreshed = 30;
        let last = last.after(&planned, 2_000);
        let end = later(1_000, BACK_OFF);
        assert_eq!(
            [3_000, end - 1, end].map(|now| last.may_raise_parallelism(now)),
            [false, false, true]
        );
    }
}
