//! A mock of AWS on loopback, which `scripts/install-moto` installs.
//!
//! Moto takes any key, and is not safe for threads. So it stands behind a server that lets one
//! request through at a time, and lets `READER` and `READER_ROLE` do nothing but read.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use tokio::process::{Child, Command};

use crate::forge::http;
use crate::headers::header;
use crate::server::{free_port, serve};
use crate::{tools, until};

/// The ids of two access keys.
pub const READER: &str = "AKIAREADONLYEXAMPLE0";
pub const WRITER: &str = "AKIAREADWRITEEXAMPLE";
pub const REGION: &str = "eu-west-1";
pub const READER_ROLE: &str = "arn:aws:iam::123456789012:role/planwire-plan";
pub const WRITER_ROLE: &str = "arn:aws:iam::123456789012:role/planwire-apply";

const READING: [&str; 4] = ["AssumeRole", "Describe", "Get", "List"];

pub struct Moto {
    pub url: String,
    front: Arc<Front>,
    _process: Child,
}

struct Front {
    moto_url: String,
    turn: tokio::sync::Mutex<()>,
    latency: Mutex<Duration>,
    denied: Mutex<Vec<String>>,
    /// The ids of the keys that can only read.
    readers: Mutex<Vec<String>>,
}

impl Moto {
    pub async fn start() -> Self {
        // A port is taken only once moto listens.
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = STARTING.lock().await;
        let port = free_port(28000);
        let mut command = Command::new(
            tools::installed()
                .with_file_name("moto")
                .join("bin/moto_server"),
        );
        command.args(["--host", "127.0.0.1", "--port", &port.to_string()]);
        command.envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("MOTO_EC2_LOAD_DEFAULT_AMIS", "false"),
        ]);
        let process = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        let process = process.expect("moto is installed");
        until("moto to listen", async || {
            tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .ok()
        })
        .await;

        let moto_url = format!("http://127.0.0.1:{port}");
        let front = Arc::new(Front {
            moto_url,
            turn: Default::default(),
            latency: Mutex::default(),
            denied: Mutex::default(),
            readers: Mutex::new(vec![READER.to_owned()]),
        });
        let url = serve(
            axum::Router::new()
                .fallback(pass_on)
                .with_state(front.clone()),
        )
        .await;
        Self {
            url,
            front,
            _process: process,
        }
    }

    /// Makes each call take this much longer, as one to a real cloud does.
    pub fn set_latency(&self, latency: Duration) {
        *self.front.latency.lock().unwrap() = latency;
    }

    /// The variables with which AWS's tools reach this mock, and look nothing up anywhere else.
    pub fn variables(&self) -> Vec<(String, String)> {
        let variables = [
            ("AWS_ENDPOINT_URL", self.url.as_str()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        variables
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }

    /// Does something by hand. A body that is not JSON is a form, as in
    /// `Action=DeleteRole&RoleName=a`.
    pub async fn call(&self, service: &str, method: Method, path: &str, body: &str) -> String {
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential={WRITER}/20260101/{REGION}/{service}/aws4_request"
        );
        let mut request = http()
            .request(method, format!("{}{path}", self.url))
            .header("authorization", scope);
        // Some services name the action in a header, which is written here before the body, as in
        // `Target {}`.
        let (target, body) = body.split_once(" {").map_or((None, body), |(target, _)| {
            (Some(target), &body[target.len()..])
        });
        let kind = match (target, body.chars().next()) {
            (Some(_), _) => "application/x-amz-json-1.1",
            (None, Some('{')) => "application/json",
            (None, Some('<')) => "application/xml",
            (None, _) => "application/x-www-form-urlencoded",
        };
        if let Some(target) = target {
            request = request.header("x-amz-target", target);
        }
        let response = request
            .header("content-type", kind)
            .body(body.to_owned())
            .send()
            .await
            .unwrap();
        let status = response.status();
        let text = response.text().await.unwrap();
        assert!(
            status.is_success(),
            "{service} {path} {body}: {status} {text}"
        );
        text
    }

    pub async fn create_bucket(&self, name: &str) {
        let location = format!("<LocationConstraint>{REGION}</LocationConstraint>");
        let settings = format!("<CreateBucketConfiguration>{location}</CreateBucketConfiguration>");
        self.call("s3", Method::PUT, &format!("/{name}"), &settings)
            .await;
    }

    /// What `READER` and `READER_ROLE` have tried to write.
    pub fn denied(&self) -> Vec<String> {
        self.front.denied.lock().unwrap().clone()
    }

    /// A provider block that reaches this mock, and looks nothing up anywhere else.
    pub fn provider(&self) -> String {
        let url = &self.url;
        format!(
            r#"terraform {{
  required_providers {{
    aws = {{ source = "registry.terraform.io/hashicorp/aws" }}
  }}
}}
provider "aws" {{
  region                      = "us-east-1"
  access_key                  = "mock"
  secret_key                  = "mock"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {{
    ssm = "{url}"
    sts = "{url}"
    iam = "{url}"
  }}
}}
"#
        )
    }
}

async fn pass_on(
    State(front): State<Arc<Front>>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    let in_form = url::form_urlencoded::parse(&body)
        .find(|(name, _)| name == "Action")
        .map(|(_, it)| it.into_owned());
    let action = in_form.unwrap_or_else(|| {
        header(&headers, "x-amz-target")
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .to_owned()
    });
    let only_reads = method.is_safe() || READING.iter().any(|verb| action.starts_with(verb));
    let signature = header(&headers, "authorization");
    let is_reader = front
        .readers
        .lock()
        .unwrap()
        .iter()
        .any(|key| signature.contains(key));
    let asks_to_be_reader =
        url::form_urlencoded::parse(&body).any(|(_, value)| value == READER_ROLE);
    if is_reader && !only_reads {
        front
            .denied
            .lock()
            .unwrap()
            .push(format!("{method} {uri} {action}"));
        let error = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>";
        return (StatusCode::FORBIDDEN, error).into_response();
    }
    for name in ["expect", "transfer-encoding", "content-length"] {
        headers.remove(name);
    }
    let latency = *front.latency.lock().unwrap();
    tokio::time::sleep(latency).await;
    let _turn = front.turn.lock().await;
    let request = http()
        .request(method, format!("{}{uri}", front.moto_url))
        .headers(headers)
        .body(body);
    let reply = request.send().await.unwrap();
    let status = reply.status();
    let headers = reply.headers().clone();
    let body = reply.bytes().await.unwrap();
    if asks_to_be_reader
        && let Some((_, rest)) = String::from_utf8_lossy(&body).split_once("<AccessKeyId>")
    {
        let key = rest.split('<').next().unwrap();
        front.readers.lock().unwrap().push(key.to_owned());
    }
    (status, headers, body).into_response()
}
