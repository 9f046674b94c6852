//! Decides whether a run gets a new summary in its Slack thread, edits the last one, or has none.

use super::early_plan::EarlyPlan;
use super::{ProjectPlan, RunResults, RunState};

/// Where in the Slack thread a run is shown.
#[derive(Debug, PartialEq, Eq)]
pub enum SummarySlot {
    /// The run is not shown, or not yet.
    None,
    /// The run gets a new summary.
    New,
    /// The run is shown by editing the last summary.
    Last,
}

/// Decides where in the Slack thread a run is shown. To keep the thread quiet, a head gets at most
/// one summary, and a plan that is identical to the last one only edits that summary. Clean plans
/// get no first summary unless `show_clean` is set.
pub fn summary_slot(
    current: &RunResults,
    last_shown: Option<&RunResults>,
    show_clean: bool,
) -> SummarySlot {
    let finished = current.run.state == RunState::Planned;
    let started = finished || current.plans.iter().any(|plan| plan.report.is_some());
    match last_shown {
        _ if current.has_early_news(last_shown) => SummarySlot::New,
        _ if !started => SummarySlot::None,
        None if current.is_eventful() || (show_clean && !current.concerns_nothing()) => {
            SummarySlot::New
        }
        Some(last) if last.run.head != current.run.head && current.departs_from(last) => {
            SummarySlot::New
        }
        Some(_) if finished => SummarySlot::Last,
        _ => SummarySlot::None,
    }
}

impl RunResults {
    /// Whether an early plan has changes, and others than the last summary shows.
    fn has_early_news(&self, last_shown: Option<&RunResults>) -> bool {
        let is_news = |early: &EarlyPlan| {
            let shown = last_shown.and_then(|last| last.plan_of(&early.project)?.report.as_ref());
            !early.changes.is_empty() && shown.is_none_or(|it| !early.agrees_with(it))
        };
        let mut early_plans = self.plans.iter().filter_map(|it| self.early_plan_of(it));
        last_shown.is_none_or(|last| last.run.head != self.run.head) && early_plans.any(is_news)
    }

    /// Whether what this run has found so far differs from what `earlier` found.
    fn departs_from(&self, earlier: &RunResults) -> bool {
        let differs = |(plan, earlier): (&ProjectPlan, &ProjectPlan)| {
            plan.project != earlier.project
                || (plan.report.is_some() && plan.report != earlier.report)
        };
        self.run.problem != earlier.run.problem
            || self.run.removed != earlier.run.removed
            || (self.run.state == RunState::Planned && self.run.orphans != earlier.run.orphans)
            || self.run.skipped != earlier.run.skipped
            || self.plans.len() != earlier.plans.len()
            || self.plans.iter().zip(&earlier.plans).any(differs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::PlanId;
    use crate::domain::commit::CommitId;
    use crate::domain::plan::{Class, Report};
    use crate::domain::project::Project;
    use crate::domain::pull::run::Run;

    fn results(head: usize, state: RunState, classes: &[Option<Class>]) -> RunResults {
        let plan = |(index, class): (usize, &Option<Class>)| ProjectPlan {
            is_reused: false,
            id: PlanId(index.to_string()),
            project: Project::named(&index.to_string(), &[]),
            report: class.map(|class| Report {
                class,
                ..Report::failed(String::new())
            }),
        };
        RunResults {
            run: Run {
                head: CommitId::numbered(head),
                ..Run::numbered(1, state)
            },
            plans: classes.iter().enumerate().map(plan).collect(),
        }
    }

    #[test]
    fn the_thread_stays_quiet() {
        use RunState::{Planned, Planning};
        let clean = Some(Class::Clean);
        let changes = Some(Class::Changes);
        let last = results(1, Planned, &[changes, clean]);
        let cases = [
            (
                "all clean",
                results(1, Planned, &[clean]),
                None,
                SummarySlot::None,
            ),
            (
                "first change found",
                results(1, Planning, &[changes, None]),
                None,
                SummarySlot::New,
            ),
            (
                "identical so far",
                results(2, Planning, &[changes, None]),
                Some(&last),
                SummarySlot::None,
            ),
            (
                "identical",
                results(2, Planned, &[changes, clean]),
                Some(&last),
                SummarySlot::Last,
            ),
            (
                "known to differ",
                results(2, Planning, &[clean, None]),
                Some(&last),
                SummarySlot::New,
            ),
            (
                "the same head again",
                results(1, Planned, &[clean, clean]),
                Some(&last),
                SummarySlot::Last,
            ),
        ];
        for (case, current, last, slot) in cases {
            assert_eq!(summary_slot(&current, last, false), slot, "{case}");
        }
        assert_eq!(
            summary_slot(&results(1, Planned, &[clean]), None, true),
            SummarySlot::New
        );
        assert_eq!(
            summary_slot(&results(1, Planned, &[]), None, true),
            SummarySlot::None
        );
    }
}
