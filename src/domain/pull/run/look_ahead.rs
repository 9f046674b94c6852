//! Decides what a run records for a project that has had a look-ahead.

use std::collections::BTreeSet;

use crate::domain::plan::look_ahead::{LookAhead, LookAheadResult};
use crate::domain::plan::{Class, Effects, PlanOutcome, Report, Verdict, compare};
use crate::domain::project::ProjectKey;

/// The errors that no unknown value can have caused.
const MISTAKES: [&str; 5] = [
    "Unsupported argument",
    "Unsupported block type",
    "Missing required argument",
    "Reference to undeclared",
    "This object does not have an attribute named",
];

/// The plan of a project against today's states.
pub struct Ordinary {
    pub report: Report,
    pub effects: Option<Effects>,
}

/// Returns the report and the effects to record for a project, once its look-ahead has ended.
///
/// `ordinary` is `None` for a dependent that the pull does not change. `is_complete` says whether
/// the look-ahead had the outputs of every upstream project that may change some.
pub fn conclude(
    ordinary: Option<Ordinary>,
    ahead: &PlanOutcome,
    upstream: BTreeSet<ProjectKey>,
    is_complete: bool,
) -> (Report, Option<Effects>) {
    let is_dependent = ordinary.is_none();
    let errors = &ahead.report.text;
    let own = || (ahead.report.clone(), ahead.effects().cloned());
    let earlier = ordinary.as_ref().and_then(|it| it.effects.as_ref());
    let is_same = earlier
        .zip(ahead.effects())
        .is_some_and(|(earlier, now)| compare(earlier, now) == Verdict::Same);
    let is_impossible = ahead.report.class == Class::Failed && !(is_complete && is_mistake(errors));

    let (result, (mut report, effects)) = match ordinary {
        Some(Ordinary { report, effects }) if is_impossible => (
            LookAheadResult::Impossible(errors.clone()),
            (report, effects),
        ),
        None if is_impossible => (LookAheadResult::Impossible(errors.clone()), own()),
        _ if is_same => (LookAheadResult::Same, own()),
        _ => (LookAheadResult::Made, own()),
    };
    report.look_ahead = Some(LookAhead {
        upstream,
        is_dependent,
        result,
    });
    (report, effects)
}

/// Whether the real plan is sure to fail as the look-ahead has.
fn is_mistake(errors: &str) -> bool {
    let errors = errors.split_whitespace().collect::<Vec<_>>().join(" ");
    errors
        .split("Error: ")
        .skip(1)
        .any(|error| MISTAKES.iter().any(|words| error.contains(words)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, outcome_of};

    const FOR_EACH: &str =
        "Error: Invalid for_each argument\n\nIt cannot be determined until apply";
    const NO_OUTPUT: &str =
        "Error: Unsupported attribute\n\nThis object does not have an\nattribute named \"id\".";

    fn creating(input: &str) -> PlanOutcome {
        outcome_of(&[change(
            "a.x",
            &["create"],
            json!(null),
            json!({"input": input}),
        )])
    }

    fn result(
        ordinary: Option<PlanOutcome>,
        ahead: &PlanOutcome,
        is_complete: bool,
    ) -> (Class, LookAheadResult) {
        let ordinary = ordinary.map(|outcome| Ordinary {
            effects: outcome.effects().cloned(),
            report: outcome.report,
        });
        let (report, _) = conclude(ordinary, ahead, BTreeSet::new(), is_complete);
        (report.class, report.look_ahead.unwrap().result)
    }

    #[test]
    fn a_look_ahead_takes_the_place_of_the_ordinary_plan_unless_it_cannot_be_made() {
        use LookAheadResult::{Impossible, Made, Same};
        let ordinary = || Some(creating("old"));
        let failed = |errors: &str| PlanOutcome::failed(errors.into());
        assert_eq!(
            result(ordinary(), &creating("new"), true),
            (Class::Changes, Made)
        );
        assert_eq!(
            result(ordinary(), &creating("old"), true),
            (Class::Changes, Same)
        );
        assert_eq!(
            result(ordinary(), &failed(FOR_EACH), true),
            (Class::Changes, Impossible(FOR_EACH.into()))
        );
        assert_eq!(
            result(ordinary(), &failed(NO_OUTPUT), true),
            (Class::Failed, Made)
        );
        assert_eq!(
            result(None, &failed(NO_OUTPUT), false),
            (Class::Failed, Impossible(NO_OUTPUT.into())),
            "another upstream may yet make that output"
        );
    }
}
