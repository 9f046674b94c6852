//! The methods of `Forge` for which GitLab's API differs from GitHub's and Gitea's.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Forge, Role, Status};

pub async fn open(forge: &Forge, role: Role, title: &str, head: &str, base: &str) -> u64 {
    let fields = json!({"title": title.replace("WIP:", "Draft:"), "source_branch": head, "target_branch": base});
    forge
        .call(role, Method::POST, "merge_requests", fields)
        .await["iid"]
        .as_u64()
        .unwrap()
}

pub async fn edit(forge: &Forge, number: u64, fields: Value) {
    let event = fields
        .get("state")
        .map(|state| json!(if state == "closed" { "close" } else { "reopen" }));
    let renamed = [
        ("title", fields.get("title").cloned()),
        ("target_branch", fields.get("base").cloned()),
        ("state_event", event),
    ];
    let fields = renamed
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect();
    forge
        .call(
            Role::Author,
            Method::PUT,
            &format!("merge_requests/{number}"),
            fields,
        )
        .await;
}

pub async fn review(forge: &Forge, role: Role, number: u64, event: &str) {
    let action = if event == "COMMENT" {
        "notes".to_owned()
    } else {
        event.to_lowercase()
    };
    forge
        .call(
            role,
            Method::POST,
            &format!("merge_requests/{number}/{action}"),
            json!({"body": "Seen"}),
        )
        .await;
}

pub async fn object_to_code(forge: &Forge, role: Role, number: u64, path: &str, body: &str) {
    let note = json!({"body": body, "position[new_path]": path});
    forge
        .call(
            role,
            Method::POST,
            &format!("merge_requests/{number}/discussions"),
            note,
        )
        .await;
    review(forge, role, number, "REQUEST_CHANGES").await;
}

/// To rebase, the project is set to fast-forward.
pub async fn merge(forge: &Forge, number: u64, method: &str) -> String {
    let setting = json!({"merge_method": if method.contains("rebase") { "ff" } else { "merge" }});
    forge.call(Role::Reviewer, Method::PUT, "", setting).await;
    let path = format!("merge_requests/{number}/merge");
    let how = json!({"squash": method.contains("squash")});
    let base = forge.call(Role::Reviewer, Method::PUT, &path, how).await["target_branch"]
        .as_str()
        .unwrap()
        .replace('/', "%2F");
    forge.get(&format!("repository/commits/{base}")).await["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub async fn statuses(forge: &Forge, commit: &str, context: &str) -> Vec<Status> {
    let jobs = forge
        .get(&format!(
            "repository/commits/{commit}/statuses?all=true&per_page=100&name={context}"
        ))
        .await;
    let status = |job: &Value| {
        let state = match job["status"].as_str().unwrap() {
            "running" => "pending",
            "failed" => "failure",
            "canceled" => "error",
            same => same,
        };
        let text = |field: &str| job[field].as_str().unwrap_or_default().to_owned();
        Status {
            state: state.to_owned(),
            description: text("description"),
            url: text("target_url"),
        }
    };
    jobs.as_array().unwrap().iter().map(status).collect()
}
