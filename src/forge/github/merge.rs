//! Merges a pull, or puts it in the merge queue where the branch takes merges in no other way.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::graphql;
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::Merging;
use crate::forge::api::{Api, Call, encoded};

const RESULT_CHECKS: usize = 30;
const RESULT_PAUSE: Duration = Duration::from_secs(1);

pub async fn merge(
    api: &Api,
    repo: &RepoName,
    pull: &Pull,
    method: MergeMethod,
) -> RemoteResult<Merging> {
    let path = format!("/repos/{}/pulls/{}", repo.path, pull.number);
    let fields = json!({"merge_method": method, "sha": pull.head});
    if pull.stack.is_some() {
        return merge_in_background(api, &format!("{path}/merge-async"), &fields).await;
    }
    match api
        .call(Call::new(Method::PUT, format!("{path}/merge")).json(&fields))
        .await
    {
        Err(RemoteError::Declined(why)) if why.to_lowercase().contains("merge queue") => {
            graphql::enqueue(api, repo, pull)
                .await
                .map(|()| Merging::Queued)
        }
        merged => merged.map(|_| Merging::Done),
    }
}

/// Asks for an asynchronous merge, and polls for its result. This is the only way to merge a pull
/// that is in a stack. Asking twice is safe.
async fn merge_in_background(api: &Api, path: &str, fields: &Value) -> RemoteResult<Merging> {
    let call = Call::new(Method::PUT, path).json(fields);
    let reply = api.exchange(&call).await?;
    // A 409 or a 400 carries a result too: that of an earlier request, or a failure.
    let has_result = matches!(reply.status, StatusCode::CONFLICT | StatusCode::BAD_REQUEST);
    let mut result: Value = if has_result {
        reply.json()?
    } else {
        api.checked(reply, &call)?.json()?
    };
    for _ in 0..RESULT_CHECKS {
        let Some(id) = result["details"]["uuid"]
            .as_str()
            .filter(|_| result["status"] == "pending")
        else {
            break;
        };
        tokio::time::sleep(RESULT_PAUSE).await;
        result = api.get(&format!("{path}/{}", encoded(id))).await?;
    }
    match result["status"].as_str() {
        Some("merged") => Ok(Merging::Done),
        Some("enqueued") => Ok(Merging::Queued),
        _ => Err(RemoteError::Declined(
            result["details"]["message"]
                .as_str()
                .unwrap_or("it has not merged")
                .to_owned(),
        )),
    }
}
