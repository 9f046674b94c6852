//! Reads the statuses of a commit. The forge lists every status that the commit ever had, and the
//! latest of each name counts.

use serde::Deserialize;

use super::wire::User;
use crate::domain::commit::CommitId;
use crate::domain::commit_status;
use crate::domain::pull::RepoName;
use crate::domain::pull::merge_blocker::Check;
use crate::domain::remote::RemoteResult;
use crate::forge::api::Api;

#[derive(Deserialize)]
pub struct Status {
    id: u64,
    context: String,
    /// The state, which Gitea takes as `state` and returns as `status`.
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    creator: Option<User>,
}

impl Status {
    pub fn is_by(&self, login: &str) -> bool {
        self.creator
            .as_ref()
            .is_some_and(|creator| creator.is(login))
    }

    /// Returns the state, or `None` for a state that Planwire never sets.
    pub fn state(&self) -> Option<commit_status::StatusState> {
        serde_json::from_value(self.state.as_str().into()).ok()
    }
}

pub fn path(repo: &RepoName, commit: &CommitId) -> String {
    format!("/repos/{}/commits/{commit}/statuses", repo.path)
}

pub async fn list(api: &Api, repo: &RepoName, commit: &CommitId) -> RemoteResult<Vec<Status>> {
    api.list(&path(repo, commit)).await
}

/// Returns the latest status of each name, as a check.
pub fn latest_checks(mut statuses: Vec<Status>) -> Vec<Check> {
    statuses.sort_by(|a, b| a.context.cmp(&b.context).then(b.id.cmp(&a.id)));
    statuses.dedup_by(|a, b| a.context == b.context);
    let check = |Status { context, state, .. }| Check {
        name: context,
        has_passed: matches!(&*state, "success" | "skipped"),
    };
    statuses.into_iter().map(check).collect()
}

pub fn latest<'a>(statuses: impl Iterator<Item = &'a Status>, context: &str) -> Option<&'a Status> {
    statuses
        .filter(|status| status.context == context)
        .max_by_key(|status| status.id)
}

/// Whether `wanted` is already set: the latest status of its name is by the account `own`, and has
/// the same state and description.
pub fn shows(statuses: &[Status], wanted: &commit_status::Status, own: &str) -> bool {
    latest(statuses.iter(), &wanted.context).is_some_and(|latest| {
        latest.is_by(own)
            && latest.state() == Some(wanted.state)
            && latest.description.as_ref() == Some(&wanted.description)
    })
}
