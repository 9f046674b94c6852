//! Merges a pull, or puts it in the merge queue where the branch takes merges in no other way.

use http::Method;
use serde_json::json;

use super::graphql;
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::Merging;
use crate::forge::api::{Api, Call};

pub async fn merge(api: &Api, repo: &RepoName, pull: &Pull, method: MergeMethod) -> RemoteResult<Merging> {
    let call = Call::new(Method::PUT, format!("/repos/{}/pulls/{}/merge", repo.path, pull.number));
    match api.call(call.json(&json!({"merge_method": method, "sha": pull.head}))).await {
        Err(RemoteError::Declined(why)) if why.to_lowercase().contains("merge queue") => {
            graphql::enqueue(api, repo, pull).await.map(|()| Merging::Queued)
        }
        merged => merged.map(|_| Merging::Done),
    }
}
