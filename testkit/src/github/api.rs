//! The part of GitHub's REST API that Planwire and the scenarios use, with GitHub's limits.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::app::permission_for;
use super::model::{Access, Account, Site};
use super::shapes::{self, filled, linked, user};
use super::{CALLS_LEFT, openapi};
use crate::headers::header;
use crate::hosting::GitRequest;
use crate::traffic::is_planwire;

/// A status with a body, or with an error's message.
pub type Answer = Result<(u16, Value), (u16, &'static str)>;

pub const NOT_FOUND: (u16, &str) = (404, "Not Found");
const NOT_PERMITTED: (u16, &str) = (403, "Resource not accessible by integration");

pub struct Request<'a> {
    pub method: &'a str,
    pub query: &'a HashMap<String, String>,
    pub body: Value,
    pub account: Account,
    pub site_url: String,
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
    let token = header(&headers, "authorization")
        .strip_prefix("Bearer ")
        .unwrap_or_default();
    let account = site.account(token);
    let segments = path.split('/').collect::<Vec<_>>();
    let is_known = account.is_some();
    let is_app = site.app.as_ref().is_some_and(|app| app.has_signed(token));
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let site_url = site.url.clone();
    let request = Request {
        method: method.as_str(),
        query: &query,
        body,
        account: account.unwrap_or_default(),
        site_url,
    };
    let needed = match &segments[..] {
        ["v3", "repos", _, _, rest @ ..] => permission_for(request.method, rest),
        ["v3", "orgs", ..] => Some("members=read"),
        _ => None,
    };
    let answer = match &segments[..] {
        _ if !headers.contains_key("user-agent") => {
            Err((403, "Request forbidden by administrative rules"))
        }
        ["v3", rest @ ..] if is_app => site.answer_app(&request, rest),
        _ if !is_known => Err((401, "Bad credentials")),
        _ if needed.is_some_and(|needed| !request.account.is_permitted(needed)) => {
            Err(NOT_PERMITTED)
        }
        ["v3", rest @ ..] => site.answer(&request, rest).await,
        ["graphql"] => site.graphql(&request).await,
        _ => Err(NOT_FOUND),
    };
    site.send_webhooks().await;

    let (code, mut body) =
        answer.unwrap_or_else(|(code, message)| (code, json!({"message": message})));
    let link = page(&mut body, &query, &format!("{}/api/{path}", site.url));
    if is_planwire(&headers) {
        let refusal =
            matches!(code, 401 | 403 | 422).then(|| format!("{code} {}", body["message"]));
        let version = (header(&headers, "x-github-api-version") != "2022-11-28")
            .then(|| "no API version".to_owned());
        let fault = path
            .strip_prefix("v3")
            .and_then(|path| openapi::check(&request, path, code, &body).err());
        for complaint in [refusal, version, fault].into_iter().flatten() {
            site.traffic
                .complain(format!("{method} {path}: {complaint}"));
        }
    }
    // The same answer has another tag for another token.
    let status = StatusCode::from_u16(code).unwrap();
    let body = if code == 204 {
        String::new()
    } else {
        body.to_string()
    };
    let tag = (method == Method::GET && code == 200).then(|| {
        format!(
            "W/\"{}\"",
            hex::encode(Sha256::digest(format!("{token}{body}")))
        )
    });
    if tag.as_deref() == Some(header(&headers, "if-none-match")) {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    let tag = tag.map(|tag| [("etag", tag)]);
    let needed = needed.map(|needed| [("x-accepted-github-permissions", needed)]);
    let reset = (chrono::Utc::now().timestamp() + 3600).to_string();
    let limit = [
        ("x-ratelimit-remaining", CALLS_LEFT.to_string()),
        ("x-ratelimit-reset", reset),
    ];
    (
        status,
        tag,
        limit,
        link.map(|link| [("link", link)]),
        needed,
        [("content-type", "application/json")],
        body,
    )
        .into_response()
}

pub async fn handle_git(
    State(site): State<Arc<Mutex<Site>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut site = site.lock().await;
    let request = GitRequest {
        method,
        uri,
        headers,
        body,
    };
    let Some(account) = request.token().and_then(|token| site.account(&token)) else {
        return GitRequest::challenge();
    };
    let (least, needed) = if request.is_push() {
        (Access::Write, "contents=write")
    } else {
        (Access::Read, "contents=read")
    };
    match account.access.get(request.repo()) {
        None => return (StatusCode::NOT_FOUND, "Repository not found.").into_response(),
        Some(access) if *access < least || !account.is_permitted(needed) => {
            return StatusCode::FORBIDDEN.into_response();
        }
        Some(_) => {}
    }
    let repo = site.repos.get_mut(request.repo()).unwrap();
    let response = request.serve(&repo.git, &account.login).await;
    if request.is_push() && request.method == Method::POST {
        repo.notice_pushes(&account.login, "push").await;
        site.send_webhooks().await;
    }
    response
}

/// Cuts a list down to the page that was asked for. Returns the link to the next.
fn page(body: &mut Value, query: &HashMap<String, String>, url: &str) -> Option<String> {
    let items = body.as_array_mut()?;
    let number = |name: &str, default: usize| {
        query
            .get(name)
            .and_then(|text| text.parse().ok())
            .unwrap_or(default)
            .max(1)
    };
    let page = number("page", 1);
    let size = number("per_page", 30).min(100);
    let total = items.len();
    *items = items.drain(..).skip((page - 1) * size).take(size).collect();
    (page * size < total)
        .then(|| format!("<{url}?per_page={size}&page={}>; rel=\"next\"", page + 1))
}

impl Site {
    /// It finds every address that has the words in it.
    pub fn search_users<'a>(&'a self, query: &'a str) -> impl Iterator<Item = &'a str> {
        let local_part = query
            .trim_start_matches('"')
            .split('@')
            .next()
            .unwrap_or_default();
        self.accounts
            .values()
            .map(|account| account.login.as_str())
            .filter(move |login| login.contains(local_part))
    }

    async fn answer(&mut self, request: &Request<'_>, path: &[&str]) -> Answer {
        let is_installation = request.account.expires_at.is_some();
        let permissions_with = |access: Access| json!({"admin": false, "pull": !is_installation, "push": !is_installation && access == Access::Write});
        let repositories = || {
            let all = request.account.access.iter();
            all.map(|(name, access)| {
                filled(
                    shapes::repository(1, name),
                    &[("permissions", permissions_with(*access))],
                )
            })
        };
        let (name, rest) = match path {
            ["user", ..] if is_installation => return Err(NOT_PERMITTED),
            ["user"] => return Ok((200, shapes::profile(&request.account.login))),
            ["user", "repos"] => return Ok((200, repositories().collect())),
            ["installation", "repositories"] if is_installation => {
                let all: Vec<Value> = repositories().collect();
                return Ok((200, json!({"total_count": all.len(), "repositories": all})));
            }
            ["users", login] => return Ok((200, shapes::profile(login))),
            ["search", "users"] => {
                let found = self.search_users(request.query.get("q").ok_or(NOT_FOUND)?);
                let found = found.filter(|_| !self.has_managed_users);
                let items: Vec<Value> = found
                    .map(|login| filled(user(login), &[("score", json!(1))]))
                    .collect();
                return Ok((
                    200,
                    json!({"total_count": items.len(), "incomplete_results": false, "items": items}),
                ));
            }
            ["orgs", _, "teams"] => {
                let slugs = self
                    .teams
                    .keys()
                    .map(|team| team.split_once('/').unwrap().1);
                return Ok((
                    200,
                    slugs
                        .zip(1..)
                        .map(|(slug, id)| shapes::team(id, slug))
                        .collect(),
                ));
            }
            ["orgs", org, "teams", team, "members"] => {
                let members = self.teams.get(&format!("{org}/{team}")).ok_or(NOT_FOUND)?;
                return Ok((200, members.iter().map(|login| user(login)).collect()));
            }
            ["orgs", org, "teams", team, "memberships", login] => {
                let members = self.teams.get(&format!("{org}/{team}")).ok_or(NOT_FOUND)?;
                return members
                    .iter()
                    .any(|member| member == login)
                    .then(|| {
                        (
                            200,
                            linked(json!({"state": "active", "role": "member"}), "url"),
                        )
                    })
                    .ok_or(NOT_FOUND);
            }
            ["repos", owner, name, rest @ ..] => (format!("{owner}/{name}"), rest),
            _ => return Err(NOT_FOUND),
        };
        let access = *request.account.access.get(&name).ok_or(NOT_FOUND)?;
        if access == Access::Read
            && matches!(
                rest,
                ["statuses", ..] | ["pulls", _, "merge"] | ["collaborators", ..]
            )
        {
            return Err((403, "Resource not accessible by personal access token"));
        }
        if let ["collaborators", login, "permission"] = rest {
            let account = self
                .accounts
                .values()
                .find(|account| account.login == *login)
                .ok_or(NOT_FOUND)?;
            let permission = account
                .access
                .get(&name)
                .map_or("none", |access| access.name());
            return Ok((
                200,
                json!({"permission": permission, "role_name": permission, "user": null}),
            ));
        }
        let (code, mut body) = self
            .repos
            .get_mut(&name)
            .ok_or(NOT_FOUND)?
            .answer(request, rest)
            .await?;
        if rest.is_empty() {
            body["permissions"] = permissions_with(access);
            body["private"] = json!(!self.is_public);
        }
        Ok((code, body))
    }
}
