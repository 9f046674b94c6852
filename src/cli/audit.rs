//! `planwire audit`, which prints the audit trail.

use std::process::ExitCode;

use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::{ConfigFile, Loaded, terminal};
use crate::app::database::existing_store;
use crate::domain::command::request::Sender;
use crate::domain::{Timestamp, earlier};
use crate::store::Audited;
use crate::util::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Only from then on: 2026-01-31, 2026-01-31T09:00:00Z, or a time ago such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only the commands about this repository
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Loaded {
        settings, redactor, ..
    } = args.config.load()?;
    let store = existing_store(&settings).await?;
    let store = store.context(
        "there is no database yet; run this with the server's settings, in its directory",
    )?;
    let is_wanted = |line: &Value| {
        args.repo.as_ref().is_none_or(|wanted| {
            line["repo"]
                .as_str()
                .is_some_and(|it| it.eq_ignore_ascii_case(wanted))
        })
    };
    let mut after = (args.since.unwrap_or(0), String::new().into());
    loop {
        let page = store.read().await?.audit_after(after.0, &after.1).await?;
        let Some(last) = page.last() else {
            return Ok(ExitCode::SUCCESS);
        };
        after = (last.received_at, last.id.clone());
        for mut line in page.into_iter().map(line).filter(is_wanted) {
            redactor.redact_json(&mut line);
            terminal::print(&line.to_string())?;
        }
    }
}

/// Turns a row into its line of JSON. These keys are public, and the stored form is not.
fn line(row: Audited) -> Value {
    let time = |at| {
        DateTime::from_timestamp_millis(at)
            .map(|at| at.to_rfc3339_opts(SecondsFormat::Millis, true))
    };
    let (slack_user, commenter) = match row.request.sender {
        Sender::Slack(sender) => (Some(sender.user), None),
        Sender::Forge { login, .. } => (None, Some(login)),
    };
    let (forge, repo) = row
        .repo
        .as_ref()
        .and_then(|repo| repo.split_once(':'))
        .unzip();
    json!({
        "id": row.id,
        "received_at": time(row.received_at),
        "finished_at": row.finished_at.and_then(time),
        "way": row.request.way,
        "slack_user": slack_user,
        "login": row.login.or(commenter),
        "text": row.request.text,
        "verb": row.verb,
        "forge": forge,
        "repo": repo,
        "pull": row.pull,
        "outcome": row.outcome,
        "detail": row.detail,
        "run": row.rollout,
    })
}

fn moment(given: &str) -> Result<Timestamp, &'static str> {
    let day = || {
        Some(
            given
                .parse::<NaiveDate>()
                .ok()?
                .and_time(NaiveTime::MIN)
                .and_utc(),
        )
    };
    let ago = || {
        Some(earlier(
            Utc::now().timestamp_millis(),
            text::duration(given)?,
        ))
    };
    let exact = given
        .parse::<DateTime<Utc>>()
        .ok()
        .or_else(day)
        .map(|time| time.timestamp_millis());
    exact
        .or_else(ago)
        .ok_or("write a date, a time with its zone, or a time ago of up to a year, such as 7d")
}
