//! When an open pull may be applied, going by its reviews and its forge's rules.

use super::Timestamp;
use super::glob::matches_across_slashes;
use super::message::StatusNames;
use super::pull::Pull;
use super::refusal::Refusal;
use super::review::{Review, last_words, standing_approvals};

/// The time since which enough writers have approved the head. `reviews` are those of writers alone.
///
/// Whatever was on the pull by then has been before all of them. With none required, that is everything.
pub fn approved_since(pull: &Pull, reviews: &[Review], required: usize) -> Result<Timestamp, Refusal> {
    let objectors = last_words(pull, reviews).filter(|review| review.objects);
    let logins: Vec<String> = objectors.map(|review| review.reviewer.clone()).collect();
    if !logins.is_empty() {
        return Err(Refusal::ChangesRequested { logins });
    }
    let approvals = standing_approvals(pull, reviews);
    let Some(last_needed) = required.checked_sub(1) else { return Ok(Timestamp::MAX) };
    let too_few = Refusal::NeedsApprovals { have: approvals.len(), need: required };
    approvals.get(last_needed).map(|approval| approval.at).ok_or(too_few)
}

/// The latest result of a status or check on a commit.
#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub has_passed: bool,
}

/// The required checks that are missing or have not passed, Planwire's own aside. Gitea requires them by pattern.
pub fn unmet_checks(required: &[String], checks: &[Check], own: &StatusNames) -> Vec<String> {
    let is_met = |pattern: &String| {
        let matches = |name: &str| name == pattern || matches_across_slashes(pattern, name);
        let mut others = checks.iter().filter(|check| matches(&check.name) && !own.include(&check.name)).peekable();
        let is_present = others.peek().is_some() || own.all().into_iter().any(matches);
        is_present && others.all(|check| check.has_passed)
    };
    required.iter().filter(|pattern| !is_met(pattern)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_enough_approvals_of_the_head_and_no_objection() {
        let review = Review::sample;
        let since = |reviews: &[Review], required| approved_since(&Pull::opened(1), reviews, required);
        let two = [review("a", true, 1, 10), review("author", true, 1, 15), review("b", true, 1, 20)];
        assert_eq!([0, 1, 2].map(|required| since(&two, required)), [Ok(Timestamp::MAX), Ok(20), Ok(10)]);
        assert_eq!(since(&two, 3), Err(Refusal::NeedsApprovals { have: 2, need: 3 }));

        let objection_to_an_old_head = review("c", false, 9, 5);
        let mut reviews = [&[objection_to_an_old_head], &two[..]].concat();
        assert_eq!(since(&reviews, 0), Err(Refusal::ChangesRequested { logins: vec!["c".into()] }));
        reviews.push(review("c", true, 1, 30));
        assert_eq!(since(&reviews, 1), Ok(30));
    }

    #[test]
    fn a_required_check_must_be_there_and_pass_unless_it_is_planwires() {
        let checks = [("ci/unit", true), ("ci/lint (a)", false), ("planwire/apply", false)]
            .map(|(name, has_passed)| Check { name: name.into(), has_passed });
        let required =
            ["ci/unit", "planwire/apply", "planwire/*", "ci/lint (a)", "ci*", "absent", "*"].map(String::from);
        assert_eq!(
            unmet_checks(&required, &checks, &StatusNames::with_prefix("planwire")),
            ["ci/lint (a)", "ci*", "absent", "*"]
        );
    }
}
