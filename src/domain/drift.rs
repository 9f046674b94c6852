//! Drift: the apply branch has not moved, and its plan is no longer clean.

use super::plan::{Class, Report};

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    /// The plan says nothing about the infrastructure.
    None,
    Gone,
    Same,
    New,
}

/// `known` is the plan that the project's open incident shows. A plan that fails is news too, or a project could go
/// unchecked for ever.
pub fn news(known: Option<&Report>, found: &Report) -> News {
    let is_same = |known: &Report| (known.class, &known.changes) == (found.class, &found.changes);
    match found.class {
        _ if found.used_mocks || found.throwaway_state => News::None,
        Class::Clean => News::Gone,
        _ if found.is_only_from_checkout() => News::Gone,
        _ if known.is_some_and(is_same) => News::Same,
        _ => News::New,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, report_of};

    #[test]
    fn drift_is_news_until_it_is_known() {
        let [one, other] = ["a.x", "a.y"].map(|it| report_of(&[change(it, &["create"], json!(null), json!({}))]));
        assert_eq!(news(None, &one), News::New);
        assert_eq!(news(Some(&one), &one), News::Same);
        assert_eq!(news(Some(&one), &other), News::New);
        assert_eq!(news(Some(&one), &report_of(&[])), News::Gone);
        assert_eq!(news(Some(&one), &Report { used_mocks: true, ..other }), News::None);
    }
}
