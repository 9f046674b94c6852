//! Reads an early plan from the messages of `plan -json`. That saves `show`, which would start
//! every provider once more. Only `show` says what is secret, though, so nothing is kept that could hold
//! a value: not even the keys in an address.

use std::io::{BufRead, BufReader};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Planned;
use crate::domain::plan::{Action, Change, Class, Report, without_keys};
use crate::engine::files;
use crate::engine::process::record::Finished;
use crate::util::redact::Redactor;

pub(super) const FLAGS: [&str; 2] = ["-refresh=false", "-json"];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Message {
    PlannedChange { change: PlannedChange },
}

#[derive(Deserialize)]
struct PlannedChange {
    resource: Resource,
    action: String,
}

#[derive(Deserialize)]
struct Resource {
    addr: String,
}

pub(super) fn read(planning: &Finished, redactor: &Redactor) -> Result<Planned> {
    ensure!(planning.has_planned(), "the early plan has failed");
    let output = BufReader::new(files::open_record(&planning.stdout)?);
    let lines = output.lines().map_while(Result::ok);
    let mut changes = Vec::from_iter(lines.filter_map(|line| change_in(&line, redactor)));
    changes.sort_by(|a, b| (a.action, &a.address).cmp(&(b.action, &b.address)));
    let report = Report {
        class: match changes.is_empty() {
            true => Class::Clean,
            false => Class::Changes,
        },
        changes,
        ..Report::failed(String::new())
    };
    Ok(Planned::from_report(report))
}

/// `None` for a message of another type, and for what changes only the state.
fn change_in(line: &str, redactor: &Redactor) -> Option<Change> {
    let Message::PlannedChange { change } = serde_json::from_str(line).ok()?;
    let action = match change.action.as_str() {
        "create" => Action::Add,
        "update" => Action::Change,
        "replace" => Action::Replace,
        "delete" => Action::Destroy,
        _ => return None,
    };
    let address = redactor.redact(&without_keys(&change.resource.addr));
    Some(Change::new(address, action))
}
