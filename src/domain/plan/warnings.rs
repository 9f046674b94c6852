//! Picks the failing `check` blocks and the deprecations out of what `plan` printed.

use serde::{Deserialize, Serialize};

use crate::util::text::shorten;

const MAX_WARNINGS: usize = 10;
const LONGEST_MESSAGE: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Warning {
    pub kind: WarningKind,
    /// The check's name, or else the resource or the line that is warned of.
    pub subject: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    Check,
    Deprecation,
}

/// Returns the warnings in an engine's text, which must have been redacted, with the checks first.
pub fn warnings_in(text: &str) -> Vec<Warning> {
    let text = format!("\n{text}");
    let mut warnings = Vec::from_iter(text.split("\nWarning: ").skip(1).filter_map(read));
    warnings.sort();
    warnings.dedup();
    warnings.truncate(MAX_WARNINGS);
    warnings
}

/// Reads one warning: a title, an indented place in the code if there is one, and a message.
fn read(warning: &str) -> Option<Warning> {
    let mut paragraphs = warning.split("\n\n").peekable();
    let title = paragraphs.next()?;
    let place = paragraphs.next_if(|it| it.starts_with(' ')).unwrap_or("");
    let message = paragraphs.next().filter(|it| !it.starts_with('─'));
    let line_after = |words: &str| {
        let rest = place.lines().find_map(|it| it.trim().strip_prefix(words))?;
        Some(rest.trim_end_matches([',', ':']))
    };
    let line = line_after("on ").unwrap_or("");
    let check = line.split_once(", in check \"").map(|(_, name)| name);
    let kind = match check {
        Some(_) if title.contains("known after apply") => return None,
        Some(_) => WarningKind::Check,
        None if title.to_lowercase().contains("deprecat") => WarningKind::Deprecation,
        None => return None,
    };
    let subject = match check {
        Some(name) => name.trim_end_matches('"'),
        None => line_after("with ").unwrap_or_else(|| line.split(',').next().unwrap_or(line)),
    };
    let words = Vec::from_iter(message.unwrap_or(title).split_whitespace());
    Some(Warning {
        kind,
        subject: subject.to_owned(),
        message: shorten(&words.join(" "), LONGEST_MESSAGE),
    })
}
