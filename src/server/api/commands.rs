//! Takes a command, and says what came of it. It is stored like any other, and a job carries it out.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::caller::Caller;
use super::error::ApiError;
use crate::commands;
use crate::domain::actor::CommandSource;
use crate::domain::command::request::{Request, Sender};
use crate::render::json::{self, Time};
use crate::server::body;
use crate::store::{Audited, new_id};

const MAX_BODY: usize = 1 << 20;
/// The grammar refuses a far shorter one, but only once it is stored.
const MAX_COMMAND: usize = 20_000;
const MAX_KEY: usize = 255;
/// How long a request waits for its command's outcome, and how often it looks.
const WAIT: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCommand {
    /// As it would follow the slash command in Slack.
    #[schema(example = "apply acme/infra#12")]
    command: String,
    /// The same as the header `Idempotency-Key`.
    idempotency_key: Option<String>,
}

/// Gives a command.
///
/// A command that is refused has an outcome too, so look at `outcome` and not only at the status.
#[utoipa::path(
    post, path = "/api/v1/commands", tag = "commands", request_body = NewCommand,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat with the same key returns the first command, and does nothing")),
    responses(
        (status = 200, description = "It has an outcome", body = json::Command),
        (status = 202, description = "It is stored, and has no outcome yet", body = json::Command),
        (status = "default", description = "The request cannot be served", body = ApiError),
    ),
)]
pub async fn give_command(
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let body = body::receive(body, MAX_BODY)
        .await
        .map_err(|(status, why)| ApiError::new(status, why.trim()))?;
    let (text, key) =
        read(&body.bytes, &headers).map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why))?;
    let mut stored = store(&caller, text, key).await?;
    let deadline = Instant::now() + WAIT;
    while stored.finished_at.is_none() && Instant::now() < deadline {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let now = caller.app.store.read().await?.audited(&stored.id).await?;
        stored = now.unwrap_or(stored);
    }
    let status = stored
        .finished_at
        .map_or(StatusCode::ACCEPTED, |_| StatusCode::OK);
    // The command has been taken, so its id is returned even while the forge is silent.
    let may_read = may_read_answer(&caller, &stored).await.unwrap_or(false);
    Ok((status, answer(&caller, stored, may_read)).into_response())
}

/// Returns a command that was given with the same token.
#[utoipa::path(get, path = "/api/v1/commands/{id}", tag = "commands", params(("id" = String, Path)), responses(
    (status = 200, description = "The command, with its outcome if it has one", body = json::Command),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn get_command(caller: Caller, Path(id): Path<String>) -> Result<Response, ApiError> {
    let found = caller.app.store.read().await?.audited(&id.into()).await?;
    let own = found.filter(|it| it.request.sender == sender(&caller));
    let own =
        own.ok_or_else(|| ApiError::not_found("this token has given no command with this id"))?;
    let may_read = may_read_answer(&caller, &own).await?;
    Ok(answer(&caller, own, may_read))
}

/// Returns the command's text and its idempotency key.
fn read(body: &[u8], headers: &HeaderMap) -> Result<(String, Option<String>), String> {
    let given: NewCommand = serde_json::from_slice(body)
        .map_err(|error| format!(r#"send JSON such as {{"command": "status"}}: {error}"#))?;
    if given.command.len() > MAX_COMMAND {
        return Err(format!("the command is over {MAX_COMMAND} bytes"));
    }
    let in_header = headers
        .get("idempotency-key")
        .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    let key = in_header.or(given.idempotency_key);
    let is_usable =
        |key: &String| (1..=MAX_KEY).contains(&key.len()) && !key.contains(char::is_control);
    if !key.as_ref().is_none_or(is_usable) {
        return Err(format!(
            "an idempotency key is 1 to {MAX_KEY} bytes of plain text"
        ));
    }
    Ok((given.command, key))
}

/// Stores a command, or finds the one that has been given with its key.
async fn store(caller: &Caller, text: String, key: Option<String>) -> Result<Audited, ApiError> {
    let mut tx = caller.app.store.write().await?;
    let request = Request {
        way: CommandSource::Api,
        sender: sender(caller),
        text,
        sealed_text: None,
        sent_at: tx.now,
        binding: None,
        is_edited: false,
    };
    let request = commands::sealed(&caller.app, request);
    let delivery_id = format!("api/{}/{}", caller.name, key.unwrap_or_else(new_id));
    tx.add_request(&delivery_id, &request).await?;
    let stored = tx.audited_delivery(&delivery_id).await?;
    tx.commit().await?;
    if (&stored.request.text, &stored.request.sealed_text) != (&request.text, &request.sealed_text)
    {
        let error = "this idempotency key has been used for another command";
        return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, error));
    }
    Ok(stored)
}

/// An answer is kept, and the right to read it may not have been.
async fn may_read_answer(caller: &Caller, stored: &Audited) -> Result<bool, ApiError> {
    match stored.repo.as_ref().and_then(|repo| repo.split_once(':')) {
        Some((forge, path)) => caller.may_read(forge, path).await,
        None => Ok(true),
    }
}

fn answer(caller: &Caller, stored: Audited, may_read: bool) -> Response {
    let sealed = stored.api_answer.filter(|_| may_read);
    caller.answer(&json::Command {
        id: stored.id.0,
        command: stored.request.text,
        received_at: Time(stored.received_at),
        finished_at: stored.finished_at.map(Time),
        outcome: stored.outcome,
        kind: stored.detail["kind"].as_str().map(str::to_owned),
        answer: sealed.and_then(|sealed| caller.app.shared.open(&sealed).ok()),
        run: stored.rollout.map(|id| id.0),
    })
}

fn sender(caller: &Caller) -> Sender {
    Sender::Api {
        token: caller.name.clone(),
    }
}
