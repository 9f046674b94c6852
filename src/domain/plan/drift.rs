//! Decides whether a drift check has found anything new. Drift is when the apply branch has not
//! moved, yet its plan is not clean.

use super::{Class, Report};

/// How a project's drift has changed since it was last reported.
#[derive(Debug, PartialEq, Eq)]
pub enum DriftChange {
    /// The plan says nothing about the infrastructure, as it used mocks or a throwaway state.
    None,
    Gone,
    Same,
    New,
}

/// Compares the plan that a drift check `found` with the `known` one, which the project's open
/// incident shows. A failed plan counts like drift, as otherwise a project could go unchecked for
/// ever.
pub fn drift_change(known: Option<&Report>, found: &Report) -> DriftChange {
    // A value that goes on moving, such as a count of instances, is not news each time.
    let outline = |report: &Report| {
        let changes = report
            .changes
            .iter()
            .map(|it| (it.address.clone(), it.action));
        (report.class, Vec::from_iter(changes))
    };
    let is_same = |known: &Report| outline(known) == outline(found);
    match found.class {
        _ if found.used_mocks || found.throwaway_state => DriftChange::None,
        Class::Clean => DriftChange::Gone,
        _ if found.is_only_from_checkout() => DriftChange::Gone,
        _ if known.is_some_and(is_same) => DriftChange::Same,
        _ => DriftChange::New,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, report_of};

    #[test]
    fn drift_is_news_until_it_is_known() {
        let [one, other] =
            ["a.x", "a.y"].map(|it| report_of(&[change(it, &["create"], json!(null), json!({}))]));
        assert_eq!(drift_change(None, &one), DriftChange::New);
        assert_eq!(drift_change(Some(&one), &one), DriftChange::Same);
        assert_eq!(drift_change(Some(&one), &other), DriftChange::New);
        assert_eq!(drift_change(Some(&one), &report_of(&[])), DriftChange::Gone);
        assert_eq!(
            drift_change(
                Some(&one),
                &Report {
                    used_mocks: true,
                    ..other
                }
            ),
            DriftChange::None
        );
    }
}
