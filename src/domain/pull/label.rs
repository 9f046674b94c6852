//! The label that says what a pull's head does.

use serde::{Deserialize, Serialize};

use super::run::{ProjectPlan, RunResults};
use crate::domain::plan::{Class, Totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    NoChanges,
    StateOnly,
    Changes,
    Destroys,
}

impl Label {
    pub const ALL: [Self; 4] = [
        Self::NoChanges,
        Self::StateOnly,
        Self::Changes,
        Self::Destroys,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoChanges => "planwire:no-changes",
            Self::StateOnly => "planwire:state-only",
            Self::Changes => "planwire:changes",
            Self::Destroys => "planwire:destroys",
        }
    }

    /// Returns the label's colour in hex, which is the same as that of a plan's icon.
    pub fn color(self) -> &'static str {
        match self {
            Self::NoChanges => "2da44e",
            Self::StateOnly => "0969da",
            Self::Changes => "d4a72c",
            Self::Destroys => "cf222e",
        }
    }

    /// Whether the label warns of changes. Such a label cannot make a pull look safe, so it can
    /// stay on while the next plan is made.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::Changes | Self::Destroys)
    }

    /// Whether a label of this name is one of Planwire's that should not be on the pull.
    pub fn is_outdated(name: &str, wanted: Option<Self>) -> bool {
        Self::ALL
            .into_iter()
            .any(|label| label.name().eq_ignore_ascii_case(name) && Some(label) != wanted)
    }

    /// Returns the label for a run, or `None` unless all of what the run does is known and up to
    /// date.
    pub fn of(results: &RunResults) -> Option<Self> {
        let RunResults { run, plans } = results;
        if !run.is_settled()
            || results.has_failed()
            || results.concerns_nothing()
            || run.skipped.include_projects()
        {
            return None;
        }
        let totals: Totals = plans
            .iter()
            .flat_map(|plan| &plan.report)
            .map(|report| report.totals())
            .sum();
        let may_change =
            |plan: &ProjectPlan| plan.class() == Some(Class::Changes) || plan.is_provisional();
        Some(match () {
            () if totals.destructive() > 0 => Self::Destroys,
            () if plans.iter().any(may_change) => Self::Changes,
            () if !run.removed.is_empty() || plans.iter().any(ProjectPlan::has_effect) => {
                Self::StateOnly
            }
            () => Self::NoChanges,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::Report;
    use crate::domain::plan::testing::{change, report_of};

    #[test]
    fn the_most_harmful_plan_names_the_label() {
        let doing = |verbs: &[&str]| report_of(&[change("a.x", verbs, json!(1), json!(2))]);
        let label = |reports: &[Report]| Label::of(&RunResults::sample(reports));
        let clean = report_of(&[]);
        let failed = Report::failed(String::new());
        let table = [
            (clean.clone(), Some(Label::NoChanges)),
            (doing(&["forget"]), Some(Label::StateOnly)),
            (doing(&["update"]), Some(Label::Changes)),
            (
                Report {
                    used_mocks: true,
                    ..clean.clone()
                },
                Some(Label::Changes),
            ),
            (doing(&["create", "delete"]), Some(Label::Destroys)),
            (failed, None),
        ];
        for (report, expected) in table {
            assert_eq!(
                label(&[clean.clone(), report.clone()]),
                expected,
                "{report:?}"
            );
        }
        let mut results = RunResults::sample(&[]);
        assert_eq!(Label::of(&results), None);
        results.run.removed.push("gone".into());
        assert_eq!(Label::of(&results), Some(Label::StateOnly));
        results.run.stale = true;
        assert_eq!(Label::of(&results), None);
    }
}
