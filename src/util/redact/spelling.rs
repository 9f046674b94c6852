//! Normalizes white space, escapes and quoting, so that a secret is found however it is spelled.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use regex::Regex;

static WHITE_SPACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s\s+|[\s&&[^ ]]").expect("the pattern is valid"));
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\\+u[[:xdigit:]]{4})+|(?:%[[:xdigit:]]{2})+|\\+[nrt]|[\s+'"]+|\\+"#)
        .expect("the pattern is valid")
});

/// A text with some of its parts replaced, which can map a range back to the original text.
pub struct Normalized {
    pub text: String,
    /// Each replacement: where it is in `text`, and what it stands for in the original.
    replaced: Vec<(Range<usize>, Range<usize>)>,
}

impl Normalized {
    /// Replaces each run of white space with one space. An engine wraps the lines of its errors,
    /// and so any secret in them.
    pub fn unwrapped(original: &str) -> Self {
        Self::replacing(original, &WHITE_SPACE, |_| " ".to_owned())
    }

    /// Decodes the escapes of JSON and of URLs. It also drops the characters that JSON, URLs and
    /// shells add or spell in several ways, as `without_quoting` does.
    pub fn unescaped(original: &str) -> Self {
        Self::replacing(original, &ESCAPES, |escapes| {
            without_quoting(&unescape(escapes))
        })
    }

    fn replacing(original: &str, pattern: &Regex, replace: impl Fn(&str) -> String) -> Self {
        let mut text = String::with_capacity(original.len());
        let mut replaced = Vec::new();
        let mut copied = 0;
        for found in pattern.find_iter(original) {
            text += &original[copied..found.start()];
            let start = text.len();
            text += &replace(found.as_str());
            replaced.push((start..text.len(), found.range()));
            copied = found.end();
        }
        Self {
            text: text + &original[copied..],
            replaced,
        }
    }

    /// Maps a range of `text` back to the original. A range that reaches into a replacement is
    /// widened to all that was replaced there.
    pub fn original(&self, part: Range<usize>) -> Range<usize> {
        let last_where = |holds: &dyn Fn(usize) -> bool| {
            self.replaced[..self.replaced.partition_point(|(new, _)| holds(new.start))].last()
        };
        let start = match last_where(&|start| start <= part.start) {
            Some((new, old)) if part.start < new.end => old.start,
            Some((new, old)) => old.end + (part.start - new.end),
            None => part.start,
        };
        let end = match last_where(&|start| start < part.end) {
            Some((new, old)) => old.end + part.end.saturating_sub(new.end),
            None => part.end,
        };
        start..end
    }
}

/// Removes white space, `+`, quotes and backslashes.
pub fn without_quoting(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || r#"+'"\"#.contains(c), "")
}

fn unescape(escapes: &str) -> String {
    if escapes.starts_with('%') {
        return String::from_utf8_lossy(&hex::decode(escapes.replace('%', "")).unwrap_or_default())
            .into_owned();
    }
    let units = escapes
        .split(['\\', 'u'])
        .filter(|digits| digits.len() == 4);
    String::from_utf16_lossy(&Vec::from_iter(
        units.filter_map(|digits| u16::from_str_radix(digits, 16).ok()),
    ))
}

/// Returns the forms that the secret can have in base64: encoded alone, and at each of the three
/// alignments that it can have in a longer text. It covers both alphabets.
pub fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
        .into_iter()
        .flat_map(move |alphabet| {
            let within = (0..3).map(|before| {
                let bytes = [&[0; 2][..before], secret.as_bytes()].concat();
                // A base64 character has six bits. Those at the ends are cut off, as they may have
                // bits from the neighbouring bytes.
                alphabet.encode(&bytes)[(before * 8).div_ceil(6)..bytes.len() * 8 / 6].to_owned()
            });
            Vec::from_iter(within.chain([alphabet.encode(secret)]))
        })
}
