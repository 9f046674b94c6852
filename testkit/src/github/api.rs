//! The part of GitHub's REST API that Planwire and the scenarios use, with GitHub's limits.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::model::{Access, Account, Comment, Pull, Repo, Site, now, user};
use crate::forge::Role;

/// A status with a body, or with an error's message.
type Answer = Result<(u16, Value), (u16, &'static str)>;

const NOT_FOUND: (u16, &str) = (404, "Not Found");

struct Request<'a> {
    method: &'a str,
    query: &'a HashMap<String, String>,
    body: Value,
    account: Account,
    site_url: String,
}

pub async fn handle(
    State(site): State<Arc<Mutex<Site>>>,
    method: Method,
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut site = site.lock().await;
    let token = headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let account = token.and_then(|token| site.accounts.get(token)).cloned();
    let is_bot = account.as_ref().is_none_or(|account| account.login == Role::Bot.login());
    let answer = match account {
        _ if !headers.contains_key("user-agent") => Err((403, "Request forbidden by administrative rules")),
        _ if is_bot && site.outage.is_some_and(|part| path.contains(part)) => Err((503, "Service Unavailable")),
        None => Err((401, "Bad credentials")),
        Some(account) => {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let request = Request { method: method.as_str(), query: &query, body, account, site_url: site.url.clone() };
            site.answer(&request, &path.split('/').collect::<Vec<_>>()).await
        }
    };
    site.send_webhooks().await;
    let status = |code| StatusCode::from_u16(code).unwrap();
    match answer {
        Ok((_, Value::Array(items))) => page(items, &query, &format!("{}/api/v3/{path}", site.url)),
        Ok((204, _)) => StatusCode::NO_CONTENT.into_response(),
        Ok((code, body)) => (status(code), Json(body)).into_response(),
        Err((code, message)) => {
            if is_bot && matches!(code, 401 | 403 | 422) {
                site.complaints.push(format!("{method} {path}: {code} {message}"));
            }
            (status(code), Json(json!({"message": message}))).into_response()
        }
    }
}

fn page(items: Vec<Value>, query: &HashMap<String, String>, url: &str) -> Response {
    let number =
        |name: &str, default: usize| query.get(name).and_then(|text| text.parse().ok()).unwrap_or(default).max(1);
    let (page, size) = (number("page", 1), number("per_page", 30).min(100));
    let link = (page * size < items.len())
        .then(|| [("link", format!("<{url}?per_page={size}&page={}>; rel=\"next\"", page + 1))]);
    (link, Json(items.into_iter().skip((page - 1) * size).take(size).collect::<Vec<_>>())).into_response()
}

impl Site {
    async fn answer(&mut self, request: &Request<'_>, path: &[&str]) -> Answer {
        let (name, rest) = match path {
            ["user"] => return Ok((200, user(&request.account.login))),
            ["repos", owner, name, rest @ ..] => (format!("{owner}/{name}"), rest),
            _ => return Err(NOT_FOUND),
        };
        let access = *request.account.access.get(&name).ok_or(NOT_FOUND)?;
        if access == Access::Read && matches!(rest, ["statuses", ..] | ["pulls", _, "merge"] | ["collaborators", ..]) {
            return Err((403, "Resource not accessible by personal access token"));
        }
        if let ["collaborators", login, "permission"] = rest {
            let account = self.accounts.values().find(|account| account.login == *login).ok_or(NOT_FOUND)?;
            return Ok((
                200,
                json!({"permission": if account.access.get(&name) == Some(&Access::Write) { "write" } else { "read" }}),
            ));
        }
        let answer = self.repos.get_mut(&name).ok_or(NOT_FOUND)?.answer(request, rest).await?;
        let is_new_comment = request.method == "POST" && matches!(rest, ["issues", _, "comments"]);
        if is_new_comment && std::mem::take(&mut self.loses_next_comment_answer) {
            Err((502, "Server Error"))
        } else {
            Ok(answer)
        }
    }
}

impl Repo {
    async fn answer(&mut self, request: &Request<'_>, path: &[&str]) -> Answer {
        let listed = |repo: &Self, wanted: &dyn Fn(&Pull) -> bool| {
            let numbers = (1..=repo.pulls.len()).filter(|number| wanted(&repo.pulls[number - 1]));
            Ok((200, numbers.map(|number| repo.pull_json(&request.site_url, number, false)).collect()))
        };
        match (request.method, path) {
            ("GET", []) => Ok((200, json!({"id": 1, "full_name": self.name, "default_branch": "main"}))),
            ("GET", ["pulls"]) => listed(self, &|pull| {
                pull.is_closed == (request.query.get("state").is_some_and(|state| state == "closed"))
            }),
            ("POST", ["pulls"]) => self.open_pull(request).await,
            (_, ["issues", "comments", id]) => self.change_comment(request, id.parse().map_err(|_| NOT_FOUND)?),
            (_, ["pulls" | "issues", number, ..]) => {
                let number =
                    number.parse().ok().filter(|number| (1..=self.pulls.len()).contains(number)).ok_or(NOT_FOUND)?;
                self.answer_on_pull(request, number, path).await
            }
            ("GET", ["commits", commit, "pulls"]) => {
                self.git.resolve(commit).await.ok_or((422, "No commit found for SHA"))?;
                listed(self, &|pull| {
                    pull.head == *commit || pull.merge.as_ref().is_some_and(|merge| merge.commit == *commit)
                })
            }
            ("GET", ["commits", commit, "statuses"]) => Ok((
                200,
                self.statuses.iter().filter(|(of, _)| of == commit).map(|(_, status)| status.clone()).collect(),
            )),
            ("POST", ["statuses", commit]) => self.add_status(commit, &request.body).await,
            _ => Err(NOT_FOUND),
        }
    }

    async fn answer_on_pull(&mut self, request: &Request<'_>, number: usize, path: &[&str]) -> Answer {
        let (pull, login) = (&mut self.pulls[number - 1], &request.account.login);
        match (request.method, path) {
            ("GET", ["pulls", _]) => {}
            ("PATCH", ["pulls", _]) => {
                let text = |name: &str| request.body[name].as_str().map(str::to_owned);
                let action = match (text("state").as_deref(), request.body["draft"].as_bool()) {
                    (Some("closed"), _) => "closed",
                    (Some(_), _) => "reopened",
                    (None, Some(_)) => "ready_for_review",
                    (None, None) => "edited",
                };
                pull.title = text("title").unwrap_or(pull.title.clone());
                pull.base = text("base").unwrap_or(pull.base.clone());
                pull.is_closed = text("state").map_or(pull.is_closed, |state| state == "closed");
                // The real GitHub takes this through GraphQL only.
                pull.is_draft = request.body["draft"].as_bool().unwrap_or(pull.is_draft);
                self.announce("pull_request", action, number);
            }
            ("PUT", ["pulls", _, "merge"]) => {
                let method = request.body["merge_method"].as_str().unwrap_or_default();
                if pull.is_closed || pull.is_draft || !self.merge(number, method, login).await {
                    return Err((405, "Pull Request is not mergeable"));
                }
            }
            ("GET", ["pulls", _, "reviews"]) => return Ok((200, pull.reviews.clone().into())),
            ("POST", ["pulls", _, "reviews"]) => {
                let state = match request.body["event"].as_str() {
                    Some("APPROVE") if *login != pull.author => "APPROVED",
                    Some("COMMENT") => "COMMENTED",
                    _ => return Err((422, "Unprocessable Entity")),
                };
                pull.reviews
                    .push(json!({"user": user(login), "state": state, "commit_id": pull.head, "submitted_at": now()}));
                self.announce("pull_request_review", "submitted", number);
            }
            ("GET", ["pulls", _, "commits"]) => {
                let range = format!("{}..{}", pull.merge.as_ref().map_or(&pull.base, |merge| &merge.onto), pull.head);
                let log = self.git.run(&["log", "--reverse", "--format=%aI %s", &range]).await;
                let commit = |(date, message)| json!({"commit": {"message": message, "author": {"date": date}}});
                return Ok((200, log.lines().filter_map(|line| line.split_once(' ')).take(250).map(commit).collect()));
            }
            ("GET", ["issues", _, "comments"]) => {
                let ids = self.comments.iter().filter(|(_, comment)| comment.pull == number).map(|(id, _)| *id);
                return Ok((200, ids.map(|id| self.comment_json(id)).collect()));
            }
            ("POST", ["issues", _, "comments"]) => {
                let comment =
                    Comment { pull: number, author: login.clone(), body: comment_body(request)?, updated_at: now() };
                self.comments_made += 1;
                self.comments.insert(self.comments_made, comment);
                self.events.push(("issue_comment", json!({"action": "created", "issue": {"number": number}})));
                return Ok((201, self.comment_json(self.comments_made)));
            }
            _ => return Err(NOT_FOUND),
        }
        Ok((200, self.pull_json(&request.site_url, number, true)))
    }

    /// A head of `owner:branch` makes a pull from a fork. The fork's branch is kept in this repository.
    async fn open_pull(&mut self, request: &Request<'_>) -> Answer {
        let text = |name: &str| request.body[name].as_str().unwrap_or_default().to_owned();
        let branch = text("head").rsplit(':').next().unwrap_or_default().to_owned();
        for name in [&branch, &text("base")] {
            self.git.resolve(&format!("refs/heads/{name}")).await.ok_or((422, "Validation Failed"))?;
        }
        self.pulls.push(Pull {
            title: text("title"),
            author: request.account.login.clone(),
            base: text("base"),
            is_draft: request.body["draft"] == true,
            is_fork: branch != text("head"),
            branch,
            ..Pull::default()
        });
        self.notice_pushes().await;
        Ok((201, self.pull_json(&request.site_url, self.pulls.len(), true)))
    }

    fn change_comment(&mut self, request: &Request<'_>, id: u64) -> Answer {
        let comment = self.comments.get_mut(&id).ok_or(NOT_FOUND)?;
        match request.method {
            "DELETE" => self.comments.remove(&id).map(|_| (204, Value::Null)).ok_or(NOT_FOUND),
            "PATCH" => {
                let body = comment_body(request)?;
                if body != comment.body {
                    (comment.body, comment.updated_at) = (body, now());
                }
                Ok((200, self.comment_json(id)))
            }
            _ => Err(NOT_FOUND),
        }
    }

    async fn add_status(&mut self, commit: &str, status: &Value) -> Answer {
        self.git.resolve(commit).await.ok_or((422, "No commit found for SHA"))?;
        let description = status["description"].as_str().unwrap_or_default();
        let earlier = self.statuses.iter().filter(|(of, other)| of == commit && other["context"] == status["context"]);
        let is_valid = ["pending", "success", "failure", "error"].iter().any(|state| status["state"] == *state)
            && description.chars().count() <= 140
            && description.chars().all(|c| c.len_utf8() < 4)
            && earlier.count() < 1_000;
        if !is_valid {
            return Err((422, "Validation Failed"));
        }
        self.statuses.insert(0, (commit.to_owned(), status.clone()));
        Ok((201, status.clone()))
    }
}

fn comment_body(request: &Request) -> Result<String, (u16, &'static str)> {
    let body = request.body["body"].as_str().filter(|body| (1..=65_536).contains(&body.chars().count()));
    body.map(str::to_owned).ok_or((422, "Body is too long (maximum is 65536 characters)"))
}
