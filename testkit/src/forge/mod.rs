//! What people do on a forge, through its API, and what they see there.

mod gitlab;

use std::sync::LazyLock;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Method, Response};
use serde_json::{Value, json};

use crate::until;

pub const WEBHOOK_SECRET: &str = "webhook-secret-for-tests";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    GitHub,
    GitLab,
    Gitea,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Bot,
    Author,
    Reviewer,
    /// May read the repository, and no more.
    Stranger,
}

/// One repository on a forge.
#[derive(Clone)]
pub struct Forge {
    pub kind: Kind,
    pub url: String,
    pub repo: String,
    pub api: String,
    /// The login that Planwire acts under.
    pub bot: &'static str,
    pub(crate) tokens: [String; Role::ALL.len()],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Status {
    pub state: String,
    pub description: String,
    pub url: String,
}

/// How long GitHub and GitLab wait for a webhook's answer. A stand-in answers no call meanwhile.
pub(crate) const WEBHOOK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// It keeps no connections, as each test has a runtime of its own that would take them with it.
pub fn http() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        reqwest::Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .user_agent("testkit")
            .build()
            .unwrap()
    });
    &CLIENT
}

pub fn sign(body: &[u8]) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(WEBHOOK_SECRET.as_bytes())
            .unwrap()
            .chain_update(body)
            .finalize()
            .into_bytes(),
    )
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
            Self::Gitea => "gitea",
        }
    }
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Bot, Self::Author, Self::Reviewer, Self::Stranger];

    pub fn login(self) -> &'static str {
        ["planwire", "author", "reviewer", "stranger"][self as usize]
    }
}

impl Forge {
    pub fn token(&self, role: Role) -> &str {
        &self.tokens[role as usize]
    }

    pub fn clone_url(&self, role: Role, repo: &str) -> String {
        format!(
            "{}/{repo}.git",
            self.url
                .replace("://", &format!("://{}:{}@", role.login(), self.token(role)))
        )
    }

    /// `path` is below the repository.
    pub async fn call(&self, role: Role, method: Method, path: &str, body: Value) -> Value {
        let response = self.send(role, method, path, body).await;
        let status = response.status();
        let text = response.text().await.unwrap();
        assert!(status.is_success(), "{path} got {status}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    async fn send(&self, role: Role, method: Method, path: &str, body: Value) -> Response {
        let url = match self.kind {
            Kind::GitLab => format!(
                "{}/projects/{}/{path}",
                self.api,
                self.repo.replace('/', "%2F")
            ),
            _ => format!("{}/repos/{}/{path}", self.api, self.repo),
        };
        let request = http()
            .request(method, url.trim_end_matches('/'))
            .bearer_auth(self.token(role));
        if body.is_null() {
            request
        } else {
            request.json(&body)
        }
        .send()
        .await
        .unwrap()
    }

    async fn get(&self, path: &str) -> Value {
        self.call(Role::Author, Method::GET, path, Value::Null)
            .await
    }

    /// How messages name a pull.
    pub fn label(&self, number: u64) -> String {
        format!(
            "{}{}{number}",
            self.repo,
            if self.kind == Kind::GitLab { '!' } else { '#' }
        )
    }

    /// What messages call one.
    pub fn pull_word(&self) -> &'static str {
        if self.kind == Kind::GitLab {
            "merge request"
        } else {
            "pull"
        }
    }

    /// On any forge, a title that starts with `WIP:` makes a draft.
    pub async fn open_pull(&self, role: Role, title: &str, head: &str, base: &str) -> u64 {
        if self.kind == Kind::GitLab {
            return gitlab::open(self, role, title, head, base).await;
        }
        let pull =
            json!({"title": title, "head": head, "base": base, "draft": title.starts_with("WIP:")});
        // Gitea learns of a pushed branch a moment after the push returns.
        let open = async || {
            self.send(role, Method::POST, "pulls", pull.clone())
                .await
                .error_for_status()
                .ok()
        };
        until("the pull to open", open)
            .await
            .json::<Value>()
            .await
            .unwrap()["number"]
            .as_u64()
            .unwrap()
    }

    /// `fields` are GitHub's.
    pub async fn edit_pull(&self, number: u64, fields: Value) {
        if self.kind == Kind::GitLab {
            return gitlab::edit(self, number, fields).await;
        }
        self.call(
            Role::Author,
            Method::PATCH,
            &format!("pulls/{number}"),
            fields,
        )
        .await;
    }

    pub async fn approve(&self, role: Role, number: u64) {
        self.review(
            role,
            number,
            if self.kind == Kind::Gitea {
                "APPROVED"
            } else {
                "APPROVE"
            },
        )
        .await;
    }

    pub async fn review(&self, role: Role, number: u64, event: &str) {
        if self.kind == Kind::GitLab {
            return gitlab::review(self, role, number, event).await;
        }
        self.call(
            role,
            Method::POST,
            &format!("pulls/{number}/reviews"),
            json!({"event": event, "body": "Seen"}),
        )
        .await;
    }

    /// Asks for changes, with a comment on the first line of a file.
    pub async fn object_to_code(&self, role: Role, number: u64, path: &str, body: &str) {
        if self.kind == Kind::GitLab {
            return gitlab::object_to_code(self, role, number, path, body).await;
        }
        let review = json!({
            "event": "REQUEST_CHANGES", "body": "Not yet",
            "comments": [{"path": path, "body": body, "new_position": 1}],
        });
        self.call(
            role,
            Method::POST,
            &format!("pulls/{number}/reviews"),
            review,
        )
        .await;
    }

    pub async fn labels(&self, number: u64) -> Vec<String> {
        let labels = match self.kind {
            Kind::GitLab => self.get(&format!("merge_requests/{number}")).await["labels"].take(),
            _ => self.get(&format!("issues/{number}/labels")).await,
        };
        let name = |label: &Value| {
            label
                .get("name")
                .unwrap_or(label)
                .as_str()
                .unwrap()
                .to_owned()
        };
        labels.as_array().unwrap().iter().map(name).collect()
    }

    pub async fn is_approved_by_bot(&self, number: u64) -> bool {
        let approvals = match self.kind {
            Kind::GitLab => self
                .get(&format!("merge_requests/{number}/approvals"))
                .await["approved_by"]
                .take(),
            _ => self.get(&format!("pulls/{number}/reviews")).await,
        };
        let stands = |review: &&Value| {
            review.get("state").is_none_or(|state| state == "APPROVED")
                && review["dismissed"] != true
        };
        let mut standing = approvals.as_array().unwrap().iter().filter(stands);
        standing.any(|review| {
            review["user"]["login"] == self.bot || review["user"]["username"] == self.bot
        })
    }

    pub async fn dismiss_first_review(&self, number: u64) {
        let id = self.get(&format!("pulls/{number}/reviews")).await[0]["id"].take();
        let path = format!("pulls/{number}/reviews/{id}/dismissals");
        self.call(
            Role::Reviewer,
            Method::PUT,
            &path,
            json!({"message": "Not this one"}),
        )
        .await;
    }

    pub async fn is_merged(&self, number: u64) -> bool {
        let list = if self.kind == Kind::GitLab {
            "merge_requests"
        } else {
            "pulls"
        };
        !self.get(&format!("{list}/{number}")).await["merged_at"].is_null()
    }

    /// `method` is `merge`, `squash` or `rebase`. Returns the commit that the base moved to.
    pub async fn merge(&self, number: u64, method: &str) -> String {
        let (verb, body) = match self.kind {
            Kind::GitHub => (Method::PUT, json!({"merge_method": method})),
            Kind::GitLab => return gitlab::merge(self, number, method).await,
            Kind::Gitea => (Method::POST, json!({"Do": method})),
        };
        // Gitea refuses while it is still checking for conflicts.
        let path = format!("pulls/{number}/merge");
        until("the merge", async || {
            self.send(Role::Reviewer, verb.clone(), &path, body.clone())
                .await
                .error_for_status()
                .ok()
        })
        .await;
        self.get(&format!("pulls/{number}")).await["merge_commit_sha"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub async fn comment(&self, role: Role, number: u64, body: &str) -> u64 {
        self.call(
            role,
            Method::POST,
            &self.comments_path(number),
            json!({"body": body}),
        )
        .await["id"]
            .as_u64()
            .unwrap()
    }

    /// Edits a comment, or with no body, deletes it.
    pub async fn amend_comment(&self, role: Role, number: u64, id: u64, body: Option<&str>) {
        let (edit, path) = match self.kind {
            Kind::GitLab => (Method::PUT, format!("{}/{id}", self.comments_path(number))),
            _ => (Method::PATCH, format!("issues/comments/{id}")),
        };
        let (method, fields) = body.map_or((Method::DELETE, Value::Null), |body| {
            (edit, json!({"body": body}))
        });
        self.call(role, method, &path, fields).await;
    }

    fn comments_path(&self, number: u64) -> String {
        if self.kind == Kind::GitLab {
            format!("merge_requests/{number}/notes")
        } else {
            format!("issues/{number}/comments")
        }
    }

    /// The bot's comments, from the top.
    pub async fn comments(&self, number: u64) -> Vec<String> {
        let mut all = Vec::new();
        for page in 1.. {
            let Value::Array(comments) = self
                .get(&format!(
                    "{}?sort=asc&per_page=100&page={page}",
                    self.comments_path(number)
                ))
                .await
            else {
                break;
            };
            // Gitea sends every comment at once.
            let is_last = self.kind == Kind::Gitea || comments.len() < 100;
            all.extend(comments);
            if is_last {
                break;
            }
        }
        all.retain(|comment| {
            comment["user"]["login"] == self.bot || comment["author"]["username"] == self.bot
        });
        all.iter()
            .map(|comment| comment["body"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Every status that a commit has had under one name, oldest first. GitLab keeps only those
    /// that have ended.
    pub async fn statuses(&self, commit: &str, context: &str) -> Vec<Status> {
        if self.kind == Kind::GitLab {
            return gitlab::statuses(self, commit, context).await;
        }
        let Value::Array(mut all) = self
            .get(&format!("commits/{commit}/statuses?per_page=100&limit=50"))
            .await
        else {
            return Vec::new();
        };
        all.reverse();
        all.sort_by_key(|status| status["id"].as_u64());
        let status = |status: &Value| Status {
            state: status
                .get("state")
                .unwrap_or(&status["status"])
                .as_str()
                .unwrap()
                .to_owned(),
            description: status["description"].as_str().unwrap().to_owned(),
            url: status["target_url"].as_str().unwrap_or_default().to_owned(),
        };
        all.iter()
            .filter(|status| status["context"] == context)
            .map(status)
            .collect()
    }
}
