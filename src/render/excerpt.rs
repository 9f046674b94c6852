//! Shortens an engine's errors.

use crate::util::text::shorten;

const ERROR_EXCERPT: usize = 700;

/// Returns the start of an engine's output from its first error on, past any warnings that come
/// before it.
pub fn excerpt(text: &str) -> String {
    let from_error = if text.starts_with("Error: ") {
        text
    } else {
        text.find("\nError: ").map_or(text, |at| &text[at + 1..])
    };
    shorten(&from_error.replace("\n\n", "\n"), ERROR_EXCERPT)
}
