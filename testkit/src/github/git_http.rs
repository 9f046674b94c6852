//! Git's smart HTTP protocol, served by `git http-backend` behind GitHub's access rules.

use std::process::Stdio;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::model::{Access, Site};

pub async fn handle(
    State(site): State<Arc<Mutex<Site>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut site = site.lock().await;
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if headers.get_all("authorization").iter().count() > 1 {
        return (StatusCode::BAD_REQUEST, "Duplicate header: \"Authorization\"").into_response();
    }
    let Some(account) = password(header("authorization")).and_then(|token| site.accounts.get(&token)) else {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"GitHub\"")]).into_response();
    };
    let (name, rest) = uri.path()[1..].split_once(".git").unwrap_or_default();
    let is_push = uri.to_string().contains("git-receive-pack");
    match account.access.get(name) {
        None => return (StatusCode::NOT_FOUND, "Repository not found.").into_response(),
        Some(Access::Read) if is_push => return StatusCode::FORBIDDEN.into_response(),
        Some(_) if account.login == "planwire" && site.outage.is_some_and(|part| uri.path().contains(part)) => {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        Some(_) => {}
    }

    let git = &site.repos[name].git;
    let mut backend = git.command(&["http-backend"]);
    backend.env("GIT_PROJECT_ROOT", &git.0).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", &account.login),
        ("PATH_INFO", rest),
        ("REQUEST_METHOD", method.as_str()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = tokio::join!(async move { stdin.write_all(&body).await }, child.wait_with_output()).1.unwrap().stdout;
    if is_push && method == Method::POST {
        site.repos.get_mut(name).unwrap().notice_pushes().await;
        site.send_webhooks().await;
    }
    cgi_response(&output)
}

fn password(authorization: &str) -> Option<String> {
    let decoded = base64::engine::general_purpose::STANDARD.decode(authorization.strip_prefix("Basic ")?).ok()?;
    Some(String::from_utf8(decoded).ok()?.split_once(':')?.1.to_owned())
}

fn cgi_response(output: &[u8]) -> Response {
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").expect("CGI headers");
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": ")) {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
    }
    response.body(output[end + 4..].to_vec().into()).unwrap()
}
