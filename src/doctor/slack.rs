//! Checks the Slack app: its tokens, its scopes and its channels.

use super::{Finding, Report};
use crate::config::{Settings, SlackApp};
use crate::slack::{Slack, manifest};
use crate::util::text::in_full;

pub async fn check(settings: &Settings, report: Report<'_>) {
    let slack = match Slack::new(&settings.slack) {
        Ok(slack) => slack,
        Err(error) => return report(Finding::fault("slack", in_full(&error))),
    };
    match slack.installation().await {
        Ok(app) => {
            report(Finding::ok(
                "slack",
                format!("signed in to {} as {}", app.workspace, app.bot),
            ));
            report(scopes(
                app.scopes,
                manifest::scopes(&SlackApp::of(settings)),
            ));
            for channel in settings.channels() {
                let outcome = slack
                    .require_membership(&channel.0)
                    .await
                    .map(|()| "the bot is in it");
                report(Finding::of(&format!("channel {}", channel.0), outcome));
            }
        }
        Err(error) => report(Finding::fault("slack", error.to_string())),
    }
    const COMMANDS: &str = "slack commands";
    report(
        match (&settings.slack.app_token, &settings.slack.signing_secret) {
            (Some(token), _) => Finding::of(
                COMMANDS,
                slack
                    .require_app_token(token)
                    .await
                    .map(|()| "in Socket Mode"),
            ),
            (None, Some(_)) => Finding::ok(
                COMMANDS,
                format!(
                    "over HTTP; only a request from Slack can show that the secret is right; {}",
                    manifest::VERIFY_EVENTS_URL
                ),
            ),
            (None, None) => Finding::warning(
                COMMANDS,
                "none can arrive, and there are no buttons; set `slack.app_token`",
            ),
        },
    );
}

fn scopes(held: Option<Vec<String>>, mut needed: Vec<&str>) -> Finding {
    const SUBJECT: &str = "slack scopes";
    let Some(held) = held else {
        return Finding::warning(
            SUBJECT,
            format!(
                "Slack does not list them; see that the app has {}",
                needed.join(", ")
            ),
        );
    };
    needed.retain(|scope| !held.iter().any(|own| own == scope));
    match needed.join(", ").as_str() {
        "" => Finding::ok(SUBJECT, "the app has all that these settings need"),
        lacking => Finding::fault(
            SUBJECT,
            format!(
                "the app lacks {lacking}; give it what `planwire manifest` prints, and reinstall it"
            ),
        ),
    }
}
