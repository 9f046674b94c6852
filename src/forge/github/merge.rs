//! Merges a pull, or puts it in the merge queue where the branch takes merges in no other way.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::domain::commit::CommitId;
use crate::domain::pull::MergeMethod;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::Merging;
use crate::forge::api::{Api, Call, encoded};

const RESULT_CHECKS: u32 = 10;
const RESULT_PAUSE: Duration = Duration::from_secs(1);

pub async fn merge(api: &Api, pull_path: &str, head: &CommitId, method: MergeMethod) -> RemoteResult<Merging> {
    let call = Call::new(Method::PUT, format!("{pull_path}/merge")).json(&json!({"merge_method": method, "sha": head}));
    match api.call(call).await {
        Err(RemoteError::Declined(why)) if why.to_lowercase().contains("merge queue") => {
            enqueue(api, pull_path, head).await
        }
        merged => merged.map(|_| Merging::Done),
    }
}

/// Asking twice is safe: GitHub answers with the request that it has already.
async fn enqueue(api: &Api, pull_path: &str, head: &CommitId) -> RemoteResult<Merging> {
    let path = format!("{pull_path}/merge-async");
    let call = Call::new(Method::PUT, &path).json(&json!({"merge_action": "merge_queue", "sha": head}));
    let reply = api.exchange(&call).await?;
    let has_result = matches!(reply.status, StatusCode::BAD_REQUEST | StatusCode::CONFLICT);
    let mut result: Value = if has_result { reply } else { api.checked(reply, &call)? }.json()?;
    for _ in 0..RESULT_CHECKS {
        let Some(id) = result["details"]["uuid"].as_str().filter(|_| result["status"] == "pending") else { break };
        tokio::time::sleep(RESULT_PAUSE).await;
        result = api.get(&format!("{path}/{}", encoded(id))).await?;
    }
    match result["status"].as_str() {
        Some("merged") => Ok(Merging::Done),
        Some("enqueued") => Ok(Merging::Queued),
        _ => Err(RemoteError::Declined(format!(
            "the merge queue has not taken it: {}",
            result["details"]["message"].as_str().unwrap_or_default()
        ))),
    }
}
