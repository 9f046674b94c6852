//! The OAuth web flow of the GitHub and GitLab stand-ins, for one application that everyone has
//! authorised. The person at the browser is whoever its cookie `user` names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::Engine;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::forge::{Kind, Role};
use crate::headers::header;

pub const CLIENT_ID: &str = "console-client";
pub const CLIENT_SECRET: &str = "console-client-secret";

type Fields = HashMap<String, String>;

struct Application {
    kind: Kind,
    token_of: fn(Role) -> String,
    /// By each code that has not been used, whose it is and what it was asked for with.
    grants: Mutex<HashMap<String, (Role, Fields)>>,
}

pub(crate) fn routes(kind: Kind, prefix: &str, token_of: fn(Role) -> String) -> Router {
    let (authorize_path, token_path) = match kind {
        Kind::GitLab => ("oauth/authorize", "oauth/token"),
        _ => ("login/oauth/authorize", "login/oauth/access_token"),
    };
    let grants = Mutex::default();
    Router::new()
        .route(&format!("{prefix}/{authorize_path}"), get(authorize))
        .route(&format!("{prefix}/{token_path}"), post(redeem))
        .with_state(Arc::new(Application {
            kind,
            token_of,
            grants,
        }))
}

async fn authorize(
    State(app): State<Arc<Application>>,
    Query(asked): Query<Fields>,
    headers: HeaderMap,
) -> Response {
    let is = |name: &str, value: &str| asked.get(name).is_some_and(|it| it == value);
    let is_fit_for_gitlab = is("response_type", "code") && is("scope", "read_user");
    if !is("client_id", CLIENT_ID)
        || !is("code_challenge_method", "S256")
        || (app.kind == Kind::GitLab && !is_fit_for_gitlab)
    {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let mut back = url::Url::parse(&asked["redirect_uri"]).unwrap();
    back.query_pairs_mut().append_pair("state", &asked["state"]);
    let user = header(&headers, "cookie").strip_prefix("user=");
    match Role::ALL
        .into_iter()
        .find(|role| Some(role.login()) == user)
    {
        Some(role) => {
            let code = hex::encode(Sha256::digest(&asked["state"]));
            back.query_pairs_mut().append_pair("code", &code);
            app.grants.lock().unwrap().insert(code, (role, asked));
        }
        None => drop(back.query_pairs_mut().append_pair("error", "access_denied")),
    }
    Redirect::to(back.as_str()).into_response()
}

async fn redeem(
    State(app): State<Arc<Application>>,
    headers: HeaderMap,
    Form(given): Form<Fields>,
) -> Response {
    let field = |name: &str| given.get(name).map_or("", String::as_str);
    let challenge = base64::engine::general_purpose::URL_SAFE_NO_PAD
        .encode(Sha256::digest(field("code_verifier")));
    let grant = app
        .grants
        .lock()
        .unwrap()
        .remove(field("code"))
        .filter(|(_, asked)| {
            [
                field("client_id"),
                field("client_secret"),
                field("grant_type"),
            ] == [CLIENT_ID, CLIENT_SECRET, "authorization_code"]
                && asked["redirect_uri"] == field("redirect_uri")
                && asked["code_challenge"] == challenge
        });
    let answer = match (grant, app.kind) {
        (Some((role, _)), _) => {
            json!({"access_token": (app.token_of)(role), "token_type": "bearer", "scope": ""})
        }
        (None, Kind::GitLab) => {
            return (
                StatusCode::BAD_REQUEST,
                Json(json!({"error": "invalid_grant"})),
            )
                .into_response();
        }
        // GitHub answers 200 to this too.
        (None, _) => json!({"error": "bad_verification_code"}),
    };
    match app.kind == Kind::GitLab || header(&headers, "accept") == "application/json" {
        true => Json(answer).into_response(),
        false => Form(answer).into_response(),
    }
}
