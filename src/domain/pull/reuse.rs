//! Decides when a pull's earlier plan of a project can be reused in place of a new one. Every apply
//! still plans afresh, and is held if that plan does not match what was reviewed.

use std::time::Duration;

use super::run::ProjectPlan;
use crate::domain::plan::{Cause, Class};
use crate::domain::{Timestamp, later};

/// An earlier plan that might be reused. Nothing has been applied to its project, or to any project
/// upstream, since the plan was begun.
pub struct Candidate {
    pub plan: ProjectPlan,
    /// A digest of the plan's files, engine and environment.
    pub inputs: String,
    pub made_at: Timestamp,
}

impl Candidate {
    /// Whether the plan can be reused in place of a new one with these `inputs`. It has to be
    /// younger than `longest`, and have no failure, mocks, look-ahead, policy error or note about its state.
    pub fn stands_for(&self, inputs: &str, now: Timestamp, longest: Duration) -> bool {
        // A failure may be temporary, and a note about other pulls or projects may be out of date.
        let is_plain = self.plan.report.as_ref().is_some_and(|report| {
            let has_notes = report.backend_changed
                || report.live_pull.is_some()
                || report
                    .changes
                    .iter()
                    .any(|it| it.cause == Some(Cause::Pending))
                || report.shares_state_with.is_some();
            report.class != Class::Failed
                && !report.used_mocks
                && report.look_ahead.is_none()
                && !has_notes
                && report
                    .findings
                    .iter()
                    .all(|finding| finding.error.is_none())
        });
        is_plain && self.inputs == inputs && now < later(self.made_at, longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::plan::Report;
    use crate::domain::pull::run::RunResults;

    #[test]
    fn only_a_young_and_plain_plan_of_the_same_inputs_is_reused() {
        let clean = || Report {
            class: Class::Clean,
            ..Report::failed(String::new())
        };
        let stands = |report, inputs, now| {
            let plan = RunResults::sample(&[report]).plans.remove(0);
            Candidate {
                plan,
                inputs: "a".into(),
                made_at: 0,
            }
            .stands_for(inputs, now, Duration::from_secs(60))
        };
        assert!(stands(clean(), "a", 59_999));
        assert!(!stands(clean(), "a", 60_000) && !stands(clean(), "b", 0));
        let mocked = Report {
            used_mocks: true,
            ..clean()
        };
        let overlaid = Report {
            live_pull: Some(1),
            ..clean()
        };
        assert!(
            [Report::failed(String::new()), mocked, overlaid]
                .into_iter()
                .all(|report| !stands(report, "a", 0))
        );
    }
}
