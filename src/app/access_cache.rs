//! Remembers for a short time what the forges have said of who may read what.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::domain::pull::RepoName;
use crate::domain::signed_url::Detail;

/// A repository, a login, and how much of the repository that account wants to see.
pub type Question = (RepoName, String, Detail);

#[derive(Default)]
pub struct AccessCache {
    /// Each answer, with when the forge was asked.
    answers: Mutex<HashMap<Question, (bool, Instant)>>,
    /// By forge, the most calls that it has been seen to have left.
    fullest_quota: Mutex<HashMap<String, u64>>,
}

impl AccessCache {
    pub fn get(&self, question: &Question, max_age: Duration) -> Option<bool> {
        let (answer, asked_at) = *self.answers.lock().get(question)?;
        (asked_at.elapsed() < max_age).then_some(answer)
    }

    pub fn insert(&self, question: Question, answer: bool, asked_at: Instant, max_age: Duration) {
        let mut answers = self.answers.lock();
        if answers.len() == answers.capacity() {
            answers.retain(|_, (_, asked_at)| asked_at.elapsed() < max_age);
        }
        answers.insert(question, (answer, asked_at));
    }

    /// Whether a forge's rate limit has room for a question. The last quarter of it is kept for plans
    /// and applies, as anyone with an account there can sign in and have it asked.
    pub fn has_room(&self, forge: &str, calls_left: Option<u64>) -> bool {
        let Some(left) = calls_left else { return true };
        let mut quotas = self.fullest_quota.lock();
        let fullest = quotas.entry(forge.to_owned()).or_default();
        *fullest = left.max(*fullest);
        left >= *fullest / 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_leave_a_quarter_of_the_rate_limit() {
        let cache = AccessCache::default();
        let left = [Some(5_000), Some(1_250), Some(1_249), None];
        assert_eq!(
            left.map(|it| cache.has_room("github", it)),
            [true, true, false, true]
        );
        assert!(cache.has_room("gitlab", Some(100)));
    }
}
