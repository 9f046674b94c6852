//! The last decision before infrastructure changes: may this fresh plan be applied?

use serde::{Deserialize, Serialize};

use super::plan::{Class, Difference, Effects, Report, Totals, Verdict, compare};

pub struct Case<'a> {
    pub report: &'a Report,
    pub fresh: &'a Effects,
    pub reviewed: Option<&'a Effects>,
    pub apply_on_merge: bool,
    pub confirm_destroys: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Apply,
    /// The plan is clean, and applying it is not allowed or would write nothing that lasts.
    NothingToDo,
    /// The state would be thrown away with the checkout.
    Refuse,
    Hold(Hold),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub reason: HoldReason,
    pub totals: Totals,
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldReason {
    ApplyOnMergeOff,
    BackendChanged,
    NotReviewed,
    Differs,
    Destroys,
}

pub fn decide(case: &Case) -> Decision {
    let Case { report, fresh, reviewed, apply_on_merge, confirm_destroys } = *case;
    let totals = report.totals();
    let hold = |reason, differences| Decision::Hold(Hold { reason, totals, differences });

    // A clean plan is applied because it can still write state. On a new backend it shows that the state was moved.
    if report.class == Class::Clean {
        return if apply_on_merge && !report.throwaway_state { Decision::Apply } else { Decision::NothingToDo };
    }
    if !apply_on_merge {
        return hold(HoldReason::ApplyOnMergeOff, Vec::new());
    }
    if report.throwaway_state {
        return Decision::Refuse;
    }
    if report.backend_changed {
        return hold(HoldReason::BackendChanged, Vec::new());
    }
    match reviewed.map(|reviewed| compare(reviewed, fresh)) {
        None => hold(HoldReason::NotReviewed, Vec::new()),
        Some(Verdict::Differs(differences)) => hold(HoldReason::Differs, differences),
        Some(_) if confirm_destroys && totals.destroy + totals.replace > 0 => hold(HoldReason::Destroys, Vec::new()),
        Some(Verdict::Same | Verdict::Covered) => Decision::Apply,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, effects_of, report_of};

    fn reason(case: Case) -> HoldReason {
        match decide(&case) {
            Decision::Hold(hold) => hold.reason,
            other => panic!("expected a hold, got {other:?}"),
        }
    }

    #[test]
    fn each_guard_stops_an_otherwise_reviewed_plan() {
        let changes = [change("a.x", &["delete"], json!({"id": 1}), json!(null))];
        let (report, effects, nothing) = (report_of(&changes), effects_of(&changes), effects_of(&[]));
        let allowed = Case {
            report: &report,
            fresh: &effects,
            reviewed: Some(&effects),
            apply_on_merge: true,
            confirm_destroys: false,
        };
        assert_eq!(decide(&allowed), Decision::Apply);

        let moved = Report { backend_changed: true, ..report.clone() };
        let throwaway = Report { throwaway_state: true, ..report.clone() };
        assert_eq!(reason(Case { reviewed: None, ..allowed }), HoldReason::NotReviewed);
        assert_eq!(reason(Case { reviewed: Some(&nothing), ..allowed }), HoldReason::Differs);
        assert_eq!(reason(Case { apply_on_merge: false, ..allowed }), HoldReason::ApplyOnMergeOff);
        assert_eq!(reason(Case { confirm_destroys: true, ..allowed }), HoldReason::Destroys);
        assert_eq!(reason(Case { report: &moved, ..allowed }), HoldReason::BackendChanged);
        assert_eq!(decide(&Case { report: &throwaway, ..allowed }), Decision::Refuse);
    }

    #[test]
    fn a_clean_plan_needs_no_review() {
        let (report, fresh) = (report_of(&[]), effects_of(&[]));
        let clean =
            Case { report: &report, fresh: &fresh, reviewed: None, apply_on_merge: true, confirm_destroys: true };
        assert_eq!(decide(&clean), Decision::Apply);
        assert_eq!(decide(&Case { apply_on_merge: false, ..clean }), Decision::NothingToDo);
    }
}
