//! Whether an open pull has the approvals that `apply` takes.

use super::refusal::Refusal;
use crate::domain::Timestamp;
use crate::domain::pull::Pull;
use crate::domain::pull::review::{Review, latest_reviews, valid_approvals};

/// Returns the time since which enough writers have approved the head. `reviews` are those of
/// writers alone.
///
/// Whatever was on the pull by then has been before all of them. With none required, that is
/// everything.
pub fn approved_since(
    pull: &Pull,
    reviews: &[Review],
    required: usize,
) -> Result<Timestamp, Refusal> {
    let objectors = latest_reviews(pull, reviews).filter(|review| review.objects);
    let logins: Vec<String> = objectors.map(|review| review.reviewer.clone()).collect();
    if !logins.is_empty() {
        return Err(Refusal::ChangesRequested { logins });
    }
    let approvals = valid_approvals(pull, reviews);
    let Some(last_needed) = required.checked_sub(1) else {
        return Ok(Timestamp::MAX);
    };
    let too_few = Refusal::NeedsApprovals {
        have: approvals.len(),
        need: required,
    };
    approvals
        .get(last_needed)
        .map(|approval| approval.at)
        .ok_or(too_few)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_enough_approvals_of_the_head_and_no_objection() {
        let review = Review::sample;
        let since =
            |reviews: &[Review], required| approved_since(&Pull::opened(1), reviews, required);
        let two = [
            review("a", true, 1, 10),
            review("author", true, 1, 15),
            review("b", true, 1, 20),
        ];
        assert_eq!(
            [0, 1, 2].map(|required| since(&two, required)),
            [Ok(Timestamp::MAX), Ok(20), Ok(10)]
        );
        assert_eq!(
            since(&two, 3),
            Err(Refusal::NeedsApprovals { have: 2, need: 3 })
        );

        let objection_to_an_old_head = review("c", false, 9, 5);
        let mut reviews = [&[objection_to_an_old_head], &two[..]].concat();
        assert_eq!(
            since(&reviews, 0),
            Err(Refusal::ChangesRequested {
                logins: vec!["c".into()]
            })
        );
        reviews.push(review("c", true, 1, 30));
        assert_eq!(since(&reviews, 1), Ok(30));
    }
}
