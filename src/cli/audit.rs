//! `planwire audit`, which prints the audit trail.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::{ConfigFile, process_variables, terminal};
use crate::app::database::existing_store;
use crate::config::load_database;
use crate::domain::command::request::Sender;
use crate::domain::rollout::applied::Applied;
use crate::domain::{Timestamp, earlier};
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
                .map(|row| (row.started_at, row.id.0.clone(), apply_line(row)))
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

fn time(at: Timestamp) -> Option<String> {
    DateTime::from_timestamp_millis(at).map(|at| at.to_rfc3339_opts(SecondsFormat::Millis, true))
}

/// Turns an apply into its line of JSON. These keys are public, and the stored form is not.
fn apply_line(row: &Applied) -> Value {
    let details = &row.details;
    let pull = details.pull.as_ref();
    let changes = details
        .changes
        .iter()
        .map(|it| json!({"address": it.address, "action": it.action, "moved_from": it.moved_from}));
    json!({
        "id": row.id,
        "started_at": time(row.started_at),
        "finished_at": row.finished_at.and_then(time),
        "forge": row.repo.forge,
        "repo": row.repo.path,
        "project": details.project,
        "dir": row.key.dir,
        "workspace": row.key.workspace,
        "cause": details.cause,
        "operation": details.operation,
        "commit": details.commit,
        "pull": pull.map(|it| it.number),
        "author": pull.map(|it| &it.author),
        "approvers": pull.map_or(json!([]), |it| json!(it.approvers)),
        "merged_by": pull.map(|it| &it.merged_by),
        "asker": details.asker,
        "confirmer": details.confirmer,
        "verdict": details.verdict,
        "result": row.result(),
        "planned": Value::from_iter(changes),
        "changed": row.changed(),
        "run": details.rollout,
    })
}

/// Turns a command into its line of JSON.
fn command_line(row: Audited) -> Value {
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
