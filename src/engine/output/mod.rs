//! Picks what matters out of an engine's text.

pub mod hints;
pub mod partial_apply;
pub mod transient;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// The most of an engine's output that is kept, which is about 35 comments' worth. Nobody reviews
/// more, and the list of changes is complete whatever is cut.
const MAX_OUTPUT: usize = 2 << 20;
pub(super) const CUT: &str =
    "… The rest of the engine's output is left out, as it is over 2 MiB.\n";

const REFRESHING: &str = ": Refreshing state...";
const PROGRESS: &[&str] = &[
    REFRESHING,
    ": Reading...",
    ": Still reading...",
    ": Read complete after ",
    ": Preparing import...",
    ": Opening...",
    ": Opening complete after ",
    ": Open complete after ",
    ": Closing...",
    ": Closing complete after ",
    ": Close complete after ",
];

/// Reads a file of output, up to `MAX_OUTPUT`. It leaves out progress lines, and control
/// characters, which terminals obey and PostgreSQL refuses.
///
/// An unreadable file reads as empty, as it is the exit status that decides the outcome.
pub fn read(file: &Path) -> String {
    super::files::open_record(file)
        .map(|file| without_noise(BufReader::new(file)))
        .unwrap_or_default()
}

/// Counts the resources that a plan has refreshed, by the start of its output.
pub(super) fn count_refreshed(file: &Path) -> usize {
    let count = |file: std::fs::File| {
        let lines = BufReader::new(file.take(MAX_OUTPUT as u64)).lines();
        let lines = lines.map_while(Result::ok);
        lines.filter(|line| line.contains(REFRESHING)).count()
    };
    super::files::open_record(file).map_or(0, count)
}

fn without_noise(mut output: impl BufRead) -> String {
    let mut text = String::new();
    loop {
        let mut bytes = Vec::new();
        let mut limited = output.by_ref().take(MAX_OUTPUT as u64 + 1);
        if limited.read_until(b'\n', &mut bytes).unwrap_or(0) == 0 {
            return text;
        }
        let line = String::from_utf8_lossy(&bytes);
        if is_progress(&line) && bytes.len() <= MAX_OUTPUT {
            continue;
        }
        // Cut between lines, so that no secret is cut in two and left unrecognised.
        if text.len() + line.len() > MAX_OUTPUT {
            return text + CUT;
        }
        // A hook's programs do not know that there is no terminal.
        text.extend(
            anstream::adapter::strip_str(&line)
                .flat_map(str::chars)
                .filter(|&c| c == '\t' || !c.is_control())
                .chain(['\n']),
        );
    }
}

fn is_progress(line: &str) -> bool {
    !line.starts_with(' ') && PROGRESS.iter().any(|words| line.contains(words))
}

/// Returns the text of `plan` without the legend of symbols, which is the same every time.
pub fn diff(plan_output: &str) -> String {
    let is_boilerplate = |paragraph: &&str| {
        paragraph.contains("used the selected providers to generate the following execution")
            || paragraph.ends_with("will perform the following actions:")
    };
    let paragraphs = plan_output
        .split("\n\n")
        .map(|paragraph| paragraph.trim_matches('\n'));
    let kept: Vec<&str> = paragraphs
        .filter(|paragraph| !paragraph.is_empty() && !is_boilerplate(paragraph))
        .collect();
    kept.join("\n\n")
}

/// Returns an apply's errors without the commands and output of failed provisioners, if the engine
/// suppressed any provisioner's output.
///
/// The engine hides a provisioner that has a sensitive value in it while it runs, but then prints
/// its command and output in the error.
pub fn without_sensitive_commands(errors: &str, apply_output: &str) -> String {
    if !apply_output.contains("(output suppressed due to ") {
        return errors.to_owned();
    }
    let mut pieces = errors.split("Error running command");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // The command's own output may look like anything, so only an error with a source location
        // ends it.
        let is_next_error = |&at: &usize| {
            piece[at + 2..]
                .split("\n\n")
                .nth(1)
                .is_some_and(|next| next.starts_with("  with "))
        };
        let end = piece
            .match_indices("\n\nError: ")
            .map(|(at, _)| at)
            .find(is_next_error)
            .unwrap_or(piece.len());
        kept.extend([
            "A command failed. It and its output are left out, as they may hold a sensitive value.",
            &piece[end..],
        ]);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_diff_is_found_after_any_amount_of_progress() {
        let progress = format!(
            "aws_s3_object.a: Refreshing state... [id={}]\n",
            "a".repeat(999)
        );
        let output = progress.repeat(10_000) + "Plan: 1 to add.\r\n";
        assert_eq!(without_noise(output.as_bytes()), "Plan: 1 to add.\n");
    }

    #[test]
    fn output_that_is_too_long_is_cut_between_lines_and_says_so() {
        let output = format!("first\n{}\nlast\n", "a".repeat(MAX_OUTPUT));
        assert_eq!(without_noise(output.as_bytes()), format!("first\n{CUT}"));
    }
}
