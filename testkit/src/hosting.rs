//! What the GitHub and GitLab stand-ins do alike with real git: serve a repository over HTTP, and
//! merge in it.

use std::collections::BTreeMap;
use std::process::Stdio;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use tokio::io::AsyncWriteExt;

use crate::git::Git;
use crate::headers::{basic_credentials, header};

/// A request in git's smart HTTP protocol.
pub struct GitRequest {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl GitRequest {
    /// The path up to `.git`, without its first slash.
    pub fn repo(&self) -> &str {
        self.uri.path()[1..]
            .split_once(".git")
            .unwrap_or_default()
            .0
    }

    pub fn is_push(&self) -> bool {
        self.uri.to_string().contains("git-receive-pack")
    }

    pub fn token(&self) -> Option<String> {
        let is_single = self.headers.get_all("authorization").iter().count() == 1;
        basic_credentials(&self.headers)
            .filter(|_| is_single)
            .map(|(_, token)| token)
    }

    pub fn challenge() -> Response {
        (
            StatusCode::UNAUTHORIZED,
            [("www-authenticate", "Basic realm=\"git\"")],
        )
            .into_response()
    }

    pub async fn serve(&self, git: &Git, login: &str) -> Response {
        let header = |name| header(&self.headers, name);
        let mut backend = git.command(&["http-backend"]);
        backend.env("GIT_PROJECT_ROOT", &git.0).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", login),
            (
                "PATH_INFO",
                self.uri.path().split_once(".git").unwrap_or_default().1,
            ),
            ("REQUEST_METHOD", self.method.as_str()),
            ("QUERY_STRING", self.uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ]);
        let mut child = backend
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let feed = async move { stdin.write_all(&self.body).await };
        cgi_response(
            &tokio::join!(feed, child.wait_with_output())
                .1
                .unwrap()
                .stdout,
        )
    }
}

fn cgi_response(output: &[u8]) -> Response {
    let end = output
        .windows(4)
        .position(|window| window == b"\r\n\r\n")
        .expect("CGI headers");
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..end])
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(": "))
    {
        response = if name == "Status" {
            response.status(&value[..3])
        } else {
            response.header(name, value)
        };
    }
    response.body(output[end + 4..].to_vec().into()).unwrap()
}

pub struct ListedCommit {
    pub id: String,
    pub parents: Vec<String>,
    pub authored_at: String,
    pub subject: String,
}

impl Git {
    /// Each branch with its tip.
    pub(crate) async fn branches(&self) -> BTreeMap<String, String> {
        let listing = self
            .run(&[
                "for-each-ref",
                "--format=%(refname:lstrip=2) %(objectname)",
                "refs/heads",
            ])
            .await;
        listing
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, tip)| (name.into(), tip.into()))
            .collect()
    }

    /// Oldest first.
    pub(crate) async fn commits(&self, range: &str) -> Vec<ListedCommit> {
        let log = self
            .run(&["log", "--reverse", "--format=%H|%P|%aI|%s", range])
            .await;
        let commit = |line: &str| {
            let [id, parents, authored_at, subject] = line.splitn(4, '|').collect::<Vec<_>>()[..]
            else {
                panic!("{line}")
            };
            let parents = parents.split_whitespace().map(str::to_owned).collect();
            ListedCommit {
                id: id.into(),
                parents,
                authored_at: authored_at.into(),
                subject: subject.into(),
            }
        };
        log.lines().map(commit).collect()
    }

    pub(crate) async fn merges_cleanly(&self, base: &str, head: &str) -> bool {
        self.succeeds(&["merge-tree", "--write-tree", base, head])
            .await
    }

    /// Runs `steps` on top of `onto`, and points `reference` at the result. Returns that, or `None`
    /// on a conflict.
    pub(crate) async fn build(
        &self,
        onto: &str,
        steps: &[&[&str]],
        reference: &str,
    ) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let work = Self(folder.path().to_owned());
        work.run(&[
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            self.0.to_str().unwrap(),
            ".",
        ])
        .await;
        work.run(&["checkout", "--quiet", "--detach", onto]).await;
        for step in steps {
            work.succeeds(step).await.then_some(())?;
        }
        work.run(&[
            "push",
            "--quiet",
            "--force",
            "origin",
            &format!("HEAD:{reference}"),
        ])
        .await;
        Some(work.run(&["rev-parse", "HEAD"]).await)
    }
}
