//! Describes what keeps a forge from merging a pull, such as required checks that have not passed.

use serde::Serialize;

use crate::domain::commit_status::StatusNames;
use crate::domain::project::glob::matches_across_slashes;

/// The latest result of a status or check on a commit.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub has_passed: bool,
}

/// Returns the required checks that are missing or have not passed, leaving out Planwire's own. An
/// entry of `required` may be a pattern, as Gitea requires checks by pattern.
pub fn unmet_checks(required: &[String], checks: &[Check], own: &StatusNames) -> Vec<String> {
    let is_met = |pattern: &String| {
        let matches = |name: &str| name == pattern || matches_across_slashes(pattern, name);
        let mut others = checks
            .iter()
            .filter(|check| matches(&check.name) && !own.include(&check.name))
            .peekable();
        let is_present = others.peek().is_some() || own.all().into_iter().any(matches);
        is_present && others.all(|check| check.has_passed)
    };
    required
        .iter()
        .filter(|pattern| !is_met(pattern))
        .cloned()
        .collect()
}

/// Why a forge will not merge a pull.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum MergeBlocker {
    Draft,
    Conflict,
    Behind,
    Reviews,
    Checks {
        names: Vec<String>,
    },
    /// A ruleset requires the approval of these teams.
    Teams {
        names: Vec<String>,
    },
    Conversations,
    /// Planwire's own status blocks the merge, and there is no telling whether these rules do too.
    Unjudged {
        names: Vec<String>,
    },
    /// A rule that the forge does not name.
    Rule,
    /// The forge has not finished working out whether the pull can be merged.
    Undecided,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_required_check_must_be_there_and_pass_unless_it_is_planwires() {
        let checks = [
            ("ci/unit", true),
            ("ci/lint (a)", false),
            ("planwire/apply", false),
        ]
        .map(|(name, has_passed)| Check {
            name: name.into(),
            has_passed,
        });
        let required = [
            "ci/unit",
            "planwire/apply",
            "planwire/*",
            "ci/lint (a)",
            "ci*",
            "absent",
            "*",
        ]
        .map(String::from);
        assert_eq!(
            unmet_checks(&required, &checks, &StatusNames::with_prefix("planwire")),
            ["ci/lint (a)", "ci*", "absent", "*"]
        );
    }
}
