//! The part of GitLab's REST API that Planwire and the scenarios use, with GitLab's limits.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::model::{DEVELOPER, Site, user_id};
use super::{PREFIX, READ_ONLY_TOKEN, REPO};
use crate::headers::header;
use crate::hosting::GitRequest;
use crate::traffic::is_planwire;

/// A status with a body, or with an error's message.
pub type Answer = Result<(u16, Value), (u16, &'static str)>;

pub const NOT_FOUND: (u16, &str) = (404, "404 Not found");
pub const FORBIDDEN: (u16, &str) = (403, "403 Forbidden");
const REPEATED_STATUS: &str = "Cannot transition status";

pub struct Request<'a> {
    pub method: &'a str,
    /// From the query and the body alike.
    parameters: HashMap<String, String>,
    pub login: &'static str,
    /// In the project.
    pub level: u64,
}

impl Request<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// Whether the parameter is absent, or has this value.
    pub fn admits(&self, name: &str, value: &str) -> bool {
        self.get(name).is_none_or(|wanted| wanted == value)
    }
}

pub async fn handle(
    State(site): State<Arc<Mutex<Site>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut site = site.lock().await;
    let response = match uri
        .path()
        .strip_prefix(PREFIX)
        .map(|path| path.strip_prefix("/api/v4/"))
    {
        Some(Some(path)) => {
            site.call(&method, path, parameters(&uri, &headers, &body), &headers)
                .await
        }
        Some(None) => {
            site.serve_git(GitRequest {
                method,
                uri,
                headers,
                body,
            })
            .await
        }
        None => StatusCode::NOT_FOUND.into_response(),
    };
    site.send_webhooks().await;
    response
}

fn parameters(uri: &Uri, headers: &HeaderMap, body: &[u8]) -> HashMap<String, String> {
    let form = |bytes: &[u8]| {
        url::form_urlencoded::parse(bytes)
            .into_owned()
            .collect::<HashMap<_, _>>()
    };
    let mut all = form(uri.query().unwrap_or_default().as_bytes());
    match header(headers, "content-type") {
        "application/x-www-form-urlencoded" => all.extend(form(body)),
        "application/json" => {
            let fields: HashMap<String, Value> = serde_json::from_slice(body).unwrap();
            all.extend(fields.into_iter().map(|(name, value)| {
                (
                    name,
                    value.as_str().map_or(value.to_string(), str::to_owned),
                )
            }));
        }
        _ => {}
    }
    all
}

fn page(items: Vec<Value>, request: &Request) -> Response {
    let number = |name, default: usize| {
        request
            .get(name)
            .and_then(|text| text.parse().ok())
            .unwrap_or(default)
            .max(1)
    };
    let page = number("page", 1);
    let size = number("per_page", 20).min(100);
    let next = if page * size < items.len() {
        (page + 1).to_string()
    } else {
        String::new()
    };
    (
        [("x-next-page", next)],
        Json(Vec::from_iter(
            items.into_iter().skip((page - 1) * size).take(size),
        )),
    )
        .into_response()
}

impl Site {
    async fn serve_git(&mut self, request: GitRequest) -> Response {
        let Some(login) = request
            .token()
            .and_then(|token| self.logins.get(&token).copied())
        else {
            return GitRequest::challenge();
        };
        // A fork's branches are kept in the project itself, so any member may push.
        if request.repo() != format!("{}/{REPO}", &PREFIX[1..])
            || self.inherited_level(REPO, user_id(login)).is_none()
        {
            return StatusCode::NOT_FOUND.into_response();
        }
        let response = request.serve(&self.git, login).await;
        if request.is_push() && request.method == Method::POST {
            self.notice_pushes(login).await;
        }
        response
    }

    async fn call(
        &mut self,
        method: &Method,
        path: &str,
        parameters: HashMap<String, String>,
        headers: &HeaderMap,
    ) -> Response {
        let token = header(headers, "authorization")
            .strip_prefix("Bearer ")
            .unwrap_or(header(headers, "private-token"));
        let login = self.logins.get(token).copied().unwrap_or_default();
        let level = self
            .inherited_level(REPO, user_id(login))
            .unwrap_or_default();
        let request = Request {
            method: method.as_str(),
            parameters,
            login,
            level,
        };
        // A path with slashes in it is one segment, so it is split before it is decoded.
        let segments: Vec<String> = path
            .split('/')
            .map(|segment| segment.replace("%2F", "/"))
            .collect();
        let answer = match () {
            () if login.is_empty() => Err((401, "401 Unauthorized")),
            () if token == READ_ONLY_TOKEN && method != Method::GET => {
                Ok((403, json!({"error": "insufficient_scope", "scope": "api"})))
            }
            () if path == "personal_access_tokens/self" => Ok((
                200,
                json!({"scopes": [if token == READ_ONLY_TOKEN { "read_api" } else { "api" }]}),
            )),
            () => {
                self.answer(
                    &request,
                    &segments.iter().map(String::as_str).collect::<Vec<_>>(),
                )
                .await
            }
        };
        let (code, body) =
            answer.unwrap_or_else(|(code, message)| (code, json!({"message": message})));
        if is_planwire(headers)
            && matches!(code, 400 | 401 | 403)
            && !body.to_string().contains(REPEATED_STATUS)
        {
            self.traffic
                .complain(format!("{method} {path}: {code} {body}"));
        }
        match body {
            Value::Array(items) => page(items, &request),
            Value::Null => StatusCode::from_u16(code).unwrap().into_response(),
            body => (StatusCode::from_u16(code).unwrap(), Json(body)).into_response(),
        }
    }

    async fn answer(&mut self, request: &Request<'_>, path: &[&str]) -> Answer {
        let id = |text: &str| text.parse::<u64>().map_err(|_| (400, "user_id is invalid"));
        let member = |level: Option<u64>| {
            level
                .map(|level| (200, json!({"access_level": level})))
                .ok_or(NOT_FOUND)
        };
        let mut logins: Vec<&str> = self.logins.values().copied().collect();
        logins.sort_unstable();
        logins.dedup();
        match (request.method, path) {
            ("GET", ["user"]) => Ok((200, self.user(request.login))),
            // A search finds every name that has the words in it.
            ("GET", ["users"]) => {
                let sought = request
                    .get("search")
                    .and_then(|address| address.split('@').next())
                    .unwrap_or_default();
                let is_named = |login: &str| {
                    request
                        .get("username")
                        .is_none_or(|name| name.eq_ignore_ascii_case(login))
                };
                logins.retain(|login| is_named(login) && login.contains(sought));
                Ok((
                    200,
                    logins.into_iter().map(|login| self.user(login)).collect(),
                ))
            }
            ("GET", ["users", user]) => {
                let login = logins
                    .into_iter()
                    .find(|login| user_id(login).to_string() == *user)
                    .ok_or(NOT_FOUND)?;
                let mut fields = self.user(login);
                fields["public_email"] = json!(format!("{login}@example.com"));
                fields["bot"] = json!(
                    login.contains("_bot_") || self.settings.service_accounts.contains(&login)
                );
                Ok((200, fields))
            }
            ("GET", ["groups", group, "members", user]) => {
                member(self.members.get(&(group.to_string(), id(user)?)).copied())
            }
            // Only the groups above the project are open to its bot.
            ("GET", ["groups", group, "members"]) if REPO.starts_with(&format!("{group}/")) => {
                let members = self.members.iter().filter(|((place, _), _)| place == group);
                Ok((
                    200,
                    members
                        .map(|((_, id), level)| json!({"id": id, "access_level": level}))
                        .collect(),
                ))
            }
            ("GET", ["projects"]) => Ok((
                200,
                (request.level >= DEVELOPER)
                    .then(|| self.project())
                    .into_iter()
                    .collect(),
            )),
            (_, ["projects", project, ..])
                if !(*project == "1" || project.eq_ignore_ascii_case(REPO))
                    || request.level == 0 =>
            {
                Err((404, "404 Project Not Found"))
            }
            ("GET", ["projects", _]) => Ok((200, self.project())),
            ("PUT", ["projects", _]) => {
                self.settings.fast_forwards = request.get("merge_method") == Some("ff");
                Ok((200, self.project()))
            }
            ("GET", ["projects", _, "events"]) if request.get("action") == Some("pushed") => {
                Ok((200, self.pushes.clone().into()))
            }
            ("GET", ["projects", _, "pipelines"]) => Ok((
                200,
                (1..=self.pipelines.len() as u64)
                    .rev()
                    .map(|id| self.pipeline_json(id))
                    .collect(),
            )),
            ("GET", ["projects", _, "approval_rules"]) if self.settings.is_premium => Ok((
                200,
                json!([{"approvals_required": self.settings.approvals_required, "protected_branches": []}]),
            )),
            ("GET", ["projects", _, list @ ..])
                if matches!(list, ["users"] | ["members", "all"]) =>
            {
                logins.retain(|login| {
                    self.inherited_level(REPO, user_id(login)).is_some()
                        || (list == ["users"] && self.settings.hidden_members.contains(login))
                });
                Ok((
                    200,
                    logins.into_iter().map(|login| self.user(login)).collect(),
                ))
            }
            ("GET", ["projects", _, "members", "all", user]) => {
                member(self.inherited_level(REPO, id(user)?))
            }
            ("GET", ["projects", _, "members", user]) => {
                member(self.members.get(&(REPO.to_owned(), id(user)?)).copied())
            }
            (_, ["projects", _, "merge_requests", rest @ ..]) => {
                self.answer_on_requests(request, rest).await
            }
            ("GET", ["projects", _, "repository", "files", file]) => {
                let reference = request.get("ref").ok_or((400, "ref is missing"))?;
                let is_there = self
                    .git
                    .succeeds(&["cat-file", "-e", &format!("{reference}:{file}")])
                    .await;
                is_there
                    .then(|| (200, json!({"file_path": file, "ref": reference})))
                    .ok_or((404, "404 File Not Found"))
            }
            ("POST", ["projects", _, "merge_trains", "merge_requests", iid])
                if self.settings.has_merge_trains =>
            {
                let iid = id(iid)? as usize;
                if !request.admits("sha", self.requests.get(iid - 1).ok_or(NOT_FOUND)?.head()) {
                    return Err((409, "SHA does not match HEAD of source branch"));
                }
                self.start_pipeline(iid, "train").await;
                Ok((
                    201,
                    json!([{"merge_request": {"iid": iid}, "status": "idle"}]),
                ))
            }
            ("POST", ["projects", _, "statuses", commit]) => self.add_status(request, commit).await,
            ("GET", ["projects", _, "repository", "commits", commit, rest @ ..]) => {
                let commit = self
                    .git
                    .resolve(commit)
                    .await
                    .ok_or((404, "404 Commit Not Found"))?;
                match rest {
                    [] => Ok((
                        200,
                        self.commits_json(&format!("{commit}^!")).await[0].take(),
                    )),
                    ["statuses"] => Ok((200, self.list_statuses(request, &commit))),
                    ["merge_requests"] => Ok((200, self.requests_with(&commit).await)),
                    _ => Err(NOT_FOUND),
                }
            }
            _ => Err(NOT_FOUND),
        }
    }

    fn project(&self) -> Value {
        json!({
            "id": 1,
            "path_with_namespace": REPO,
            "default_branch": "main",
            "empty_repo": self.branches.is_empty(),
            "automatic_rebase_enabled": self.settings.rebases_at_merge,
            "visibility": if self.settings.is_public { "public" } else { "private" },
            "repository_access_level": "enabled",
            "merge_requests_access_level": "enabled",
            "only_allow_merge_if_pipeline_succeeds": self.settings.pipeline_must_succeed,
            "builds_access_level": "enabled",
            "ci_config_path": "",
            "merge_trains_enabled": self.settings.has_merge_trains,
            "squash_option": if self.settings.requires_squash { "always" } else { "default_off" },
            "merge_method": if self.settings.fast_forwards { "ff" } else { "merge" },
        })
    }

    /// Newest first.
    pub async fn commits_json(&self, range: &str) -> Value {
        let commits = self.git.commits(range).await.into_iter().rev();
        commits
            .map(|one| {
                json!({
                    "id": one.id, "parent_ids": one.parents, "message": one.subject, "authored_date": one.authored_at,
                })
            })
            .collect()
    }
}
