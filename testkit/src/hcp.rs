//! A stand-in for HCP Terraform and Terraform Enterprise, after their API's documentation:
//! workspaces, their locks and their state versions. It runs nothing, and notes each request to do
//! so.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::proxy::own_authority;
use crate::server::{bind, serve};

pub const ORGANIZATION: &str = "acme";
pub const TOKEN: &str = "stand-in.atlasv1.token";

#[derive(Clone)]
pub struct Hcp {
    /// With its port. The engines speak only HTTPS to it.
    pub hostname: String,
    /// The certificate of the authority that vouches for it, as PEM.
    pub authority: String,
    model: Arc<Mutex<Model>>,
}

#[derive(Default)]
struct Model {
    /// By name, which serves as the id too.
    workspaces: BTreeMap<String, Workspace>,
    runs_asked_for: usize,
}

#[derive(Default)]
struct Workspace {
    tag: String,
    execution_mode: String,
    is_locked: bool,
    state: Option<Vec<u8>>,
}

impl Hcp {
    pub async fn start() -> Self {
        let (tls, authority) = own_authority();
        let listener = bind().await;
        let hcp = Self {
            hostname: listener.local_addr().unwrap().to_string(),
            authority,
            model: Arc::default(),
        };
        let plain = serve(Router::new().fallback(answer).with_state(hcp.clone())).await;
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(plain.trim_start_matches("http://"))
                    .await
                    .unwrap();
                let handshake = tls.accept(client);
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut server).await
                });
            }
        });
        hcp
    }

    /// `execution_mode` is `local`, `remote` or `agent`.
    pub fn add_workspace(&self, name: &str, tag: &str, execution_mode: &str) {
        let workspace = Workspace {
            tag: tag.into(),
            execution_mode: execution_mode.into(),
            ..Workspace::default()
        };
        self.model().workspaces.insert(name.to_owned(), workspace);
    }

    /// Empty until one has been written.
    pub fn state_of(&self, name: &str) -> String {
        String::from_utf8(
            self.model().workspaces[name]
                .state
                .clone()
                .unwrap_or_default(),
        )
        .unwrap()
    }

    pub fn runs_asked_for(&self) -> usize {
        self.model().runs_asked_for
    }

    fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap()
    }
}

async fn answer(
    State(hcp): State<Hcp>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if uri.path() == "/.well-known/terraform.json" {
        return axum::Json(
            json!({"tfe.v2": "/api/v2/", "tfe.v2.1": "/api/v2/", "tfe.v2.2": "/api/v2/"}),
        )
        .into_response();
    }
    if headers
        .get("authorization")
        .is_none_or(|value| *value != format!("Bearer {TOKEN}"))
    {
        return error(StatusCode::UNAUTHORIZED, "unauthorized");
    }
    let mut model = hcp.model();
    let path: Vec<&str> = uri
        .path()
        .trim_start_matches("/api/v2/")
        .split('/')
        .collect();
    match (method.as_str(), &path[..]) {
        ("GET", ["ping"]) => (StatusCode::NO_CONTENT, [("tfp-api-version", "2.6")]).into_response(),
        ("GET", ["organizations", ORGANIZATION, "entitlement-set"]) => {
            let attributes = json!({"operations": true, "state-storage": true});
            document(
                json!({"data": {"id": ORGANIZATION, "type": "entitlement-sets", "attributes": attributes}}),
            )
        }
        ("GET", ["organizations", ORGANIZATION, "workspaces"]) => {
            let is_found = |(name, workspace): &(&String, &Workspace)| {
                query
                    .get("search[name]")
                    .is_none_or(|part| name.contains(part))
                    && query
                        .get("search[tags]")
                        .is_none_or(|tag| *tag == workspace.tag)
            };
            let found: Vec<Value> = model
                .workspaces
                .iter()
                .filter(is_found)
                .map(|(name, it)| it.shown(name))
                .collect();
            let pagination =
                json!({"current-page": 1, "total-pages": 1, "total-count": found.len()});
            document(json!({"data": found, "meta": {"pagination": pagination}}))
        }
        ("POST", ["runs"] | ["workspaces", _, "configuration-versions"]) => {
            model.runs_asked_for += 1;
            error(
                StatusCode::UNPROCESSABLE_ENTITY,
                "this stand-in runs nothing",
            )
        }
        (
            method,
            ["organizations", ORGANIZATION, "workspaces", name, rest @ ..]
            | ["workspaces", name, rest @ ..],
        ) => match model.workspaces.get_mut(*name) {
            Some(workspace) => workspace.answer(&hcp.hostname, name, method, rest, &body),
            None => error(StatusCode::NOT_FOUND, "not found"),
        },
        _ => error(StatusCode::NOT_FOUND, "not found"),
    }
}

impl Workspace {
    fn answer(
        &mut self,
        hostname: &str,
        name: &str,
        method: &str,
        path: &[&str],
        body: &[u8],
    ) -> Response {
        let download = format!("https://{hostname}/api/v2/workspaces/{name}/state");
        let attributes =
            json!({"hosted-state-download-url": download, "resources-processed": true});
        let version =
            json!({"data": {"id": name, "type": "state-versions", "attributes": attributes}});
        match (method, path, &self.state) {
            ("GET" | "PATCH", [], _) => document(json!({"data": self.shown(name)})),
            ("POST", ["actions", action @ ("lock" | "unlock")], _)
                if self.is_locked == (*action == "lock") =>
            {
                error(StatusCode::CONFLICT, "conflict")
            }
            ("POST", ["actions", "lock" | "unlock"], _) => {
                self.is_locked = !self.is_locked;
                document(json!({"data": self.shown(name)}))
            }
            ("GET", ["current-state-version"], Some(_)) => document(version),
            ("GET", ["state"], Some(state)) => state.clone().into_response(),
            ("POST", ["state-versions"], _) if !self.is_locked => {
                error(StatusCode::CONFLICT, "it is not locked")
            }
            ("POST", ["state-versions"], _) => {
                let request: Value = serde_json::from_slice(body).unwrap();
                // As in releases of Terraform Enterprise that have no separate upload.
                let Some(state) = request["data"]["attributes"]["state"].as_str() else {
                    return error(
                        StatusCode::UNPROCESSABLE_ENTITY,
                        "param is missing or the value is empty: state",
                    );
                };
                self.state = Some(
                    base64::engine::general_purpose::STANDARD
                        .decode(state)
                        .unwrap(),
                );
                document(version)
            }
            _ => error(StatusCode::NOT_FOUND, "not found"),
        }
    }

    fn shown(&self, name: &str) -> Value {
        let attributes = json!({
            "name": name,
            "execution-mode": self.execution_mode,
            "operations": self.execution_mode != "local",
            "locked": self.is_locked,
            "tag-names": [self.tag],
            "terraform-version": "latest",
            "permissions": {"can-queue-run": true, "can-queue-apply": true, "can-update": true, "can-lock": true},
        });
        json!({"id": name, "type": "workspaces", "attributes": attributes})
    }
}

fn document(body: Value) -> Response {
    (
        [("content-type", "application/vnd.api+json")],
        body.to_string(),
    )
        .into_response()
}

fn error(status: StatusCode, title: &str) -> Response {
    (
        status,
        document(json!({"errors": [{"status": status.as_str(), "title": title}]})),
    )
        .into_response()
}
