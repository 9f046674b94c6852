//! Picks out the lines of an engine's progress that are safe to show while it still runs.
//!
//! What is secret in a run is known only once it has ended. So only what cannot hold a value is
//! kept: addresses, what is being done to them, and times. Ids and the output of provisioners are
//! left out.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use regex::Regex;

use super::files;
use super::wrapper::{PLAN, masked};
use crate::util::redact::Secrets;

const LINES_KEPT: usize = 300;
const BYTES_READ: u64 = 256 << 10;
const INTERVAL: Duration = Duration::from_millis(500);

static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let address = r#"(?:[[:word:].-]|\[[0-9]+\]|\["(?:[^"\\]|\\.)*"\])+"#;
    let action =
        r"(?:Still )?[A-Za-z]+(?: state| import)?\.\.\.|[A-Za-z]+ complete after [0-9hms]+";
    let provisioner = r"Provisioning with '[a-z-]+'\.\.\.";
    let of_init =
        r"Initializing [a-z ]+\.\.\.|- (?:Install(?:ing|ed)|Using) [[:word:]./-]+ v[0-9.]*[0-9]";
    let totals = r"(?:Plan|Apply complete! Resources): [a-z0-9, ]+\.|No changes\.";
    let line = format!(
        r"^((?:{address}): (?:{action}|{provisioner})|{of_init}|{totals})(?:.*[\[ ]([0-9hms]+ elapsed)\])?"
    );
    Regex::new(&line).expect("the pattern is valid")
});

/// The progress of a plan so far. The plan writes it from inside its sandbox, and the server reads
/// it.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<String>>);

impl Progress {
    pub fn text(&self) -> String {
        self.0.lock().clone()
    }

    /// Runs `work`, and meanwhile keeps the text up to date from the records in `folder`.
    pub(super) async fn follow<T>(
        &self,
        folder: &Path,
        redaction: Redaction,
        work: impl Future<Output = T>,
    ) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            let outcome = tokio::time::timeout(INTERVAL, &mut work).await;
            *self.0.lock() = redaction.progress_in(&records_of_plan(folder));
            if let Ok(outcome) = outcome {
                return outcome;
            }
        }
    }
}

/// What to mask in lines of progress. Even those need it, as an address can have a secret for its
/// key.
pub(super) struct Redaction {
    pub secrets: Secrets,
    pub masks: Vec<String>,
}

impl Redaction {
    /// Returns the last lines of progress in these files of output, with the secrets masked.
    pub fn progress_in(&self, records: &[PathBuf]) -> String {
        let output: String = records
            .iter()
            .filter_map(|record| tail(record).ok())
            .collect();
        masked(
            &self.secrets.redactor().redact(&harmless(&output)),
            &self.masks,
        )
    }
}

/// Returns the files in which a plan's progress may be. A wrapper's engine keeps its record one
/// folder down.
fn records_of_plan(folder: &Path) -> Vec<PathBuf> {
    let below = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let wrapped = below.map(|entry| entry.path().join(format!("{PLAN}.out")));
    ["init.out", "plan.out"]
        .iter()
        .map(|name| folder.join(name))
        .chain(wrapped)
        .collect()
}

/// Returns at most the last `BYTES_READ` of a file, from the start of a line.
fn tail(record: &Path) -> std::io::Result<String> {
    let mut file = files::open_record(record)?;
    let mut bytes = Vec::new();
    let start = file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(BYTES_READ),
    ))?;
    file.take(BYTES_READ).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes)
        .lines()
        .skip(usize::from(start > 0))
        .flat_map(|line| [line, "\n"])
        .collect())
}

fn harmless(output: &str) -> String {
    let shown = |line| {
        let found = HARMLESS.captures(line)?;
        let elapsed = found
            .get(2)
            .map(|time| format!(" [{}]", time.as_str()))
            .unwrap_or_default();
        Some(format!("{}{elapsed}", &found[1]).replace(char::is_control, " "))
    };
    let lines: Vec<String> = output.lines().filter_map(shown).collect();
    lines[lines.len().saturating_sub(LINES_KEPT)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_can_hold_a_value_is_kept() {
        let output = r#"Initializing the backend...
- Installing hashicorp/random v3.9.0...
random_id.a: Refreshing state... [id=hunter2]
module.m["a: b"].random_id.a[0]: Still modifying... [id=hunter2, 1m10s elapsed]
terraform_data.b: Provisioning with 'local-exec'...
terraform_data.b (local-exec): hunter2: Creating...
terraform_data.b: Still creating... [10s elapsed]
      + input = "hunter2: Creating..."
terraform_data.b: Creation complete after 11s [id=hunter2]
Apply complete! Resources: 1 added, 0 changed, 0 destroyed.
password = "hunter2"
"#;
        let expected = r#"Initializing the backend...
- Installing hashicorp/random v3.9.0
random_id.a: Refreshing state...
module.m["a: b"].random_id.a[0]: Still modifying... [1m10s elapsed]
terraform_data.b: Provisioning with 'local-exec'...
terraform_data.b: Still creating... [10s elapsed]
terraform_data.b: Creation complete after 11s
Apply complete! Resources: 1 added, 0 changed, 0 destroyed."#;
        assert_eq!(harmless(output), expected);
    }
}
