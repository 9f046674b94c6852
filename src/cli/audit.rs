//! `planwire audit`, which prints the audit trail.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use serde_json::{Value, json};

use super::{ConfigFile, process_variables, terminal};
use crate::app::database::existing_store;
use crate::config::load_database;
use crate::domain::Timestamp;
use crate::domain::command::request::Sender;
use crate::render::json::{Apply, Time};
use crate::store::Audited;
use crate::util::redact::Secrets;
use crate::util::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Only from then on: 2026-01-31, 2026-01-31T09:00:00Z, or a time ago such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Print the applies, those of merges included, in place of the commands
    #[arg(long)]
    applies: bool,
    /// Only those of this repository
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let settings = load_database(args.config.file.as_deref(), &process_variables())?;
    // Commands from before the server masked its own tokens in them may have one.
    let redactor = args
        .config
        .load()
        .map_or_else(|_| Secrets::default().redactor().into(), |it| it.redactor);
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
    ensure!(
        !args.applies || !store.read().await?.has_older_schema().await?,
        "the database has no record of applies yet; start this version of the server once"
    );
    let (mut time, mut id) = (args.since.unwrap_or(0), String::new());
    loop {
        let mut tx = store.read().await?;
        let page: Vec<(Timestamp, String, Value)> = if args.applies {
            let rows = tx.applies_after(time, &id.into()).await?;
            rows.iter()
                .map(|row| (row.started_at, row.id.0.clone(), json!(Apply::of(row))))
                .collect()
        } else {
            let rows = tx.audit_after(time, &id.into()).await?;
            rows.into_iter()
                .map(|row| (row.received_at, row.id.0.clone(), command_line(row)))
                .collect()
        };
        drop(tx);
        let Some((last_time, last_id, _)) = page.last() else {
            return Ok(ExitCode::SUCCESS);
        };
        (time, id) = (*last_time, last_id.clone());
        for mut line in page.into_iter().map(|(.., line)| line).filter(is_wanted) {
            redactor.redact_json(&mut line);
            terminal::print(&line.to_string())?;
        }
    }
}

/// Turns a command into its line of JSON.
fn command_line(row: Audited) -> Value {
    let (slack_user, commenter, api_token) = match row.request.sender {
        Sender::Slack(sender) => (Some(sender.user), None, None),
        Sender::Forge { login, .. } => (None, Some(login), None),
        Sender::Api { token } => (None, None, Some(token)),
    };
    let (forge, repo) = row
        .repo
        .as_ref()
        .and_then(|repo| repo.split_once(':'))
        .unzip();
    json!({
        "id": row.id,
        "received_at": Time(row.received_at),
        "finished_at": row.finished_at.map(Time),
        "way": row.request.way,
        "slack_user": slack_user,
        "api_token": api_token,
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
    text::moment(given, Utc::now()).map(|time| time.timestamp_millis())
}
