//! Reads text that people wrote, and words helpful errors when it is slightly wrong.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use regex::Regex;
use serde_json::Value;

/// Matches a string as HCL and JSON write it, with its quotes.
pub static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("the pattern is valid"));

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not valid UTF-8; save the file as UTF-8")]
pub struct NotText {
    line: usize,
}

/// Decodes a file as UTF-8, or as its byte order mark says, and ends its lines in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(NotText {
            line: line_at(text.as_bytes(), offset),
        });
    }
    Ok(with_line_feeds(&text))
}

/// Decodes a file as `decode` does, but puts `\u{fffd}` in place of the bytes that are not text.
pub fn decode_lossy(bytes: &[u8]) -> String {
    with_line_feeds(&encoding_rs::UTF_8.decode(bytes).0)
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Returns the number of the line, counted from 1, that holds a byte offset.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes
        .iter()
        .take(offset)
        .filter(|&&byte| byte == b'\n')
        .count()
        + 1
}

/// Returns the candidate that `word` is most likely a typo for, if any is close enough.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            (
                strsim::jaro_winkler(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Returns advice for an unknown `word`: `did you mean …?` if one choice is near it, and otherwise
/// the list of choices.
pub fn suggest(word: &str, choices: &[&str]) -> String {
    match nearest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.is_empty() => "there is none to choose from".to_owned(),
        None => format!(
            "the choices are {}",
            shorten(&format!("`{}`", choices.join("`, `")), 500)
        ),
    }
}

/// Returns advice if `line` has a curly quote or a non-breaking space. Those come with pasted text,
/// and are the likely cause of a syntax error on that line.
pub fn look_alike_in(text: &str, line: usize) -> Option<&'static str> {
    let line = text.lines().nth(line.checked_sub(1)?)?;
    if line.contains(['“', '”', '‘', '’']) {
        Some("this line has curly quotes; use straight ones (\")")
    } else {
        line.contains('\u{a0}')
            .then_some("this line has a non-breaking space; use a plain one")
    }
}

/// Rewords a deserializer's complaint for someone who edits a configuration file.
pub fn explain_serde(message: &str) -> String {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let Some((word, rest)) = quoted.split_first() else {
        return message.to_owned();
    };
    let listed = message
        .split_once("expected one of ")
        .map(|(_, list)| list.split(", ").collect());
    let choices: Vec<&str> = if rest.is_empty() {
        listed.unwrap_or_default()
    } else {
        rest.to_vec()
    };
    if message.starts_with("unknown field") {
        format!("unknown key `{word}`; {}", suggest(word, &choices))
    } else if message.starts_with("unknown variant") {
        format!("unknown value `{word}`; {}", suggest(word, &choices))
    } else if message.starts_with("missing field") {
        format!("the key `{word}` is required; add it")
    } else {
        message.to_owned()
    }
}

/// Parses a duration of up to a year, such as `90s` or `2 hours`.
pub fn duration(text: &str) -> Option<Duration> {
    const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
    // humantime panics on a sum that overflows.
    let is_small = text.chars().filter(char::is_ascii_digit).count() <= 11;
    is_small
        .then(|| humantime::parse_duration(text.trim()).ok())?
        .filter(|duration| *duration <= MAX_DURATION)
}

/// Reads a time with its zone, a date, or how long before `now`.
pub fn moment(text: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>, &'static str> {
    let day = || {
        Some(
            text.parse::<NaiveDate>()
                .ok()?
                .and_time(NaiveTime::MIN)
                .and_utc(),
        )
    };
    let ago = || Some(now - duration(text)?);
    let found = text.parse().ok().or_else(day).or_else(ago);
    found.ok_or("write a date, a time with its zone, or a time ago of up to a year, such as 7d")
}

/// Cuts `text` to at most `limit` characters. The last is an ellipsis if any were dropped.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(limit.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// Visits each string in a value, however deep.
pub fn each_text(value: &mut Value, visit: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| each_text(field, visit)),
        _ => {}
    }
}

/// Formats an error with all its causes.
pub fn in_full(error: &anyhow::Error) -> String {
    without_repeats(error.chain().map(ToString::to_string))
}

/// Formats an error with only the first line of each cause, for errors that append a backtrace.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = anyhow::Chain::new(error);
    without_repeats(causes.filter_map(|cause| cause.to_string().lines().next().map(str::to_owned)))
}

/// Joins the causes, and skips any that the one before it contains. Many errors quote their cause,
/// and name it as their source too.
fn without_repeats(causes: impl Iterator<Item = String>) -> String {
    let mut causes: Vec<String> = causes.collect();
    causes.dedup_by(|later, earlier| earlier.contains(later.as_str()));
    causes.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_a_file_reads_the_same() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            "\u{feff}é\r\nb\r\n"
                .encode_utf16()
                .flat_map(unit)
                .collect::<Vec<_>>()
        };
        let saved = [
            "é\nb\n".into(),
            "\u{feff}é\r\nb\r\n".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes).unwrap(), "é\nb\n");
        }
    }

    #[test]
    fn another_encoding_is_named_by_its_line() {
        assert_eq!(
            decode(b"a\n\xe9").unwrap_err().to_string(),
            "line 2 is not valid UTF-8; save the file as UTF-8"
        );
    }

    #[test]
    fn a_slip_gets_the_nearest_key_and_anything_else_the_list() {
        let explain = |key: &str| {
            explain_serde(&format!(
                "unknown field `{key}`, expected `channel` or `notify`"
            ))
        };
        assert_eq!(
            explain("chanel"),
            "unknown key `chanel`; did you mean `channel`?"
        );
        assert_eq!(
            explain("zzz"),
            "unknown key `zzz`; the choices are `channel`, `notify`"
        );
    }

    #[test]
    fn a_cause_is_said_once() {
        let error = anyhow::anyhow!("refused\nat line 1")
            .context("no link: refused\nat line 1")
            .context("cannot open");
        assert_eq!(in_full(&error), "cannot open: no link: refused\nat line 1");
        assert_eq!(causes(&*error), "cannot open: no link: refused");
    }

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shorten("ééé", 3), "ééé");
        assert_eq!(shorten("éééé", 3), "éé…");
    }
}
