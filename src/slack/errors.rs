//! Turns the ways in which a call to Slack can fail into `RemoteError`s.

use serde_json::Value;
use slack_morphism::errors::{SlackClientError, SlackClientHttpProtocolError};

use super::{DEFAULT_PAUSE, OPEN_SOCKET, TIMEOUT};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::causes;

/// Waits for a call of `method`, and returns its answer if that is a success.
pub async fn answer(
    method: &str,
    call: impl Future<Output = Result<Value, SlackClientError>>,
) -> RemoteResult<Value> {
    let unavailable = |why: &dyn std::fmt::Display| {
        RemoteError::Unavailable(format!("Slack's {method} failed: {why}"))
    };
    match tokio::time::timeout(TIMEOUT, call).await {
        Ok(Ok(answer)) if answer["ok"] == true => Ok(answer),
        Ok(Ok(_)) => Err(unavailable(
            &"the answer is not one of Slack's; is `slack.api_url` right?",
        )),
        Ok(Err(SlackClientError::ApiError(error))) => Err(refusal(
            method,
            &error.code,
            error.http_response_body.as_deref(),
        )),
        Ok(Err(SlackClientError::RateLimitError(limit))) => Err(RemoteError::RateLimited(
            limit.retry_after.unwrap_or(DEFAULT_PAUSE),
        )),
        Ok(Err(SlackClientError::HttpError(error))) => Err(unavailable(&error.status_code)),
        Ok(Err(SlackClientError::HttpProtocolError(SlackClientHttpProtocolError {
            cause: Some(cause),
        }))) => Err(unavailable(&causes(&*cause))),
        Ok(Err(error)) => Err(unavailable(&error)),
        Err(_) => Err(unavailable(&"no answer in time")),
    }
}

/// Returns the error for one of Slack's error codes, with what to do about it.
pub fn refusal(method: &str, code: &str, body: Option<&str>) -> RemoteError {
    let answer = format!("Slack's {method} answered {code}");
    match code {
        "ratelimited" | "rate_limited" => RemoteError::RateLimited(DEFAULT_PAUSE),
        "message_not_found"
        | "thread_not_found"
        | "cannot_reply_to_message"
        | "user_not_found"
        | "user_not_visible" => RemoteError::NotFound(answer),
        "invalid_auth"
        | "not_authed"
        | "token_revoked"
        | "not_allowed_token_type"
        | "missing_scope"
            if method == OPEN_SOCKET =>
        {
            RemoteError::Denied(format!(
                "{answer}; `slack.app_token` must be an app-level token (xapp-…) with the scope connections:write"
            ))
        }
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" => {
            RemoteError::Denied(format!("{answer}; check `slack.bot_token`"))
        }
        "not_allowed_token_type" => RemoteError::Denied(format!(
            "{answer}; `slack.bot_token` must be the Bot User OAuth Token (xoxb-…)"
        )),
        "is_archived" | "is_inactive" => RemoteError::Declined(format!(
            "{answer}; bring the channel back, or configure another"
        )),
        _ if code.starts_with("restricted_action") => RemoteError::Denied(format!(
            "{answer}; let the bot post in the channel, and in its threads"
        )),
        "not_in_channel" | "channel_not_found" => RemoteError::Denied(format!(
            "{answer}; check the channel's id, and invite the bot to it"
        )),
        "no_permission"
        | "access_denied"
        | "accesslimited"
        | "ekm_access_denied"
        | "org_login_required"
        | "team_access_not_granted" => {
            RemoteError::Denied(format!("{answer}; ask an administrator of the workspace"))
        }
        "messages_tab_disabled" => {
            RemoteError::Denied(format!("{answer}; use a channel, and not a direct message"))
        }
        "not_enabled" => RemoteError::Denied(format!(
            "{answer}; turn on the Home tab in the Slack app's settings"
        )),
        "missing_scope" => {
            let body: Value = serde_json::from_str(body.unwrap_or_default()).unwrap_or_default();
            let needed = body["needed"].as_str().unwrap_or("that it needs");
            RemoteError::Denied(format!(
                "{answer}; add the scope {needed} to the Slack app and reinstall it"
            ))
        }
        "invalid_blocks"
        | "invalid_blocks_format"
        | "invalid_arguments"
        | "msg_too_long"
        | "msg_blocks_too_long"
        | "no_text"
        | "user_not_in_channel"
        | "cant_update_message"
        | "cant_delete_message"
        | "edit_window_closed" => RemoteError::Invalid(answer),
        _ => RemoteError::Unavailable(answer),
    }
}
