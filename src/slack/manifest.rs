//! Builds the manifest of the Slack app, with only the scopes and events that the settings need.

use serde_json::{Value, json};

use crate::config::SlackApp;

/// The placeholder for `public_url` where that is not set.
pub const UNKNOWN_URL: &str = "https://planwire.example";
/// Slack tries the URL for events as it makes the app, before the server can have the app's secret.
/// No call has it try again, or says whether it has.
pub const VERIFY_EVENTS_URL: &str = "once the server runs, press Retry under the app's Event Subscriptions, or mentions and the Home tab get no answer";

pub fn scopes(app: &SlackApp) -> Vec<&'static str> {
    wanted([
        ("app_mentions:read", app.listens),
        // A message whose answer was lost is looked for before it is posted again.
        ("channels:history", true),
        ("chat:write", true),
        ("commands", app.listens),
        ("groups:history", true),
        // To tell members from guests.
        ("users:read", app.listens),
        ("users:read.email", app.listens && app.reads_emails),
    ])
}

pub fn manifest(app: &SlackApp) -> Value {
    let mut manifest = json!({
        "display_information": {
            "name": "Planwire",
            "description": "Plans Terraform, OpenTofu and Terragrunt pull requests, and applies them on merge",
        },
        "features": {"bot_user": {"display_name": app.command_name}},
        "oauth_config": {"scopes": {"bot": scopes(app)}},
        "settings": {"socket_mode_enabled": app.uses_socket},
    });
    if !app.listens {
        return manifest;
    }
    let events = wanted([
        ("app_home_opened", true),
        ("app_mention", true),
        ("message.channels", app.hears_replies),
        ("message.groups", app.hears_replies),
    ]);
    let mut command = json!({
        "command": format!("/{}", app.command_name),
        "description": "Plan, apply, lock and more",
        "usage_hint": "plan owner/repo#12",
        "should_escape": false,
    });
    let mut interactivity = json!({"is_enabled": true});
    let mut subscriptions = json!({"bot_events": events});
    if !app.uses_socket {
        let base = app
            .public_url
            .as_ref()
            .map_or(UNKNOWN_URL, |url| url.as_str());
        command["url"] = json!(format!("{base}/slack/commands"));
        interactivity["request_url"] = json!(format!("{base}/slack/interactions"));
        subscriptions["request_url"] = json!(format!("{base}/slack/events"));
    }
    manifest["features"]["app_home"] =
        json!({"home_tab_enabled": true, "messages_tab_enabled": false});
    manifest["features"]["slash_commands"] = json!([command]);
    manifest["settings"]["interactivity"] = interactivity;
    manifest["settings"]["event_subscriptions"] = subscriptions;
    manifest
}

fn wanted<const N: usize>(choices: [(&'static str, bool); N]) -> Vec<&'static str> {
    choices
        .into_iter()
        .filter_map(|(name, is_wanted)| is_wanted.then_some(name))
        .collect()
}
