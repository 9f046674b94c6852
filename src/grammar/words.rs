//! Splits a command into words, much as a shell would, but as people type them in a chat.

use crate::domain::command::ParseError;

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// The hyphen, and the characters that editors and phones make of `-` and `--`.
const DASHES: [char; 7] = ['-', '‐', '‑', '‒', '–', '—', '−'];

#[derive(Debug)]
pub struct Word {
    pub text: String,
    /// Whether the word began with a quote. If so it is a value, even if it looks like an option.
    is_quoted: bool,
    /// Whether the word, or the value after its `=`, began with a quote.
    pub has_quotes: bool,
}

impl Word {
    /// Returns what follows the dashes if the word is an option, however many they are and of
    /// whichever kind. For `--` alone, that is empty.
    pub fn option(&self) -> Option<&str> {
        (!self.is_quoted && self.text.starts_with(DASHES)).then(|| self.without_dashes())
    }

    pub fn without_dashes(&self) -> &str {
        self.text.trim_start_matches(DASHES)
    }
}

/// Replaces typographic quotes and spaces with plain ones, and removes invisible characters.
pub fn folded(text: &str) -> String {
    let fold = |c| match c {
        '“' | '”' | '„' | '‟' | '«' | '»' => Some('"'),
        '‘' | '’' | '‚' | '‛' => Some('\''),
        '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{ad}' => None,
        '\n' | '\t' => Some(c),
        '\r' => Some('\n'),
        c if c.is_whitespace() || c.is_control() => Some(' '),
        c => Some(c),
    };
    text.replace("\r\n", "\n")
        .chars()
        .filter_map(fold)
        .collect()
}

/// Splits text into words. A quote opens only at the start of a word or after an `=`, and closes
/// only at the end of a word. So the quotes of `module.a["x"]` and the apostrophe of `don't` stay
/// as they are.
pub fn split(text: &str) -> Result<Vec<Word>, ParseError> {
    let mut words = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(&first) = characters.peek() {
        if first.is_whitespace() {
            characters.next();
            continue;
        }
        let mut word = String::new();
        let mut quote = None;
        let mut brackets = 0_usize;
        let mut has_quotes = false;
        while let Some(c) =
            characters.next_if(|c| quote.is_some() || brackets > 0 || !c.is_whitespace())
        {
            let ends_word = characters.peek().is_none_or(|next| next.is_whitespace());
            let opens = QUOTES.contains(&c) && quote.is_none() && brackets == 0;
            match c {
                '\\' if quote != Some('\'') => word.push(
                    characters
                        .next_if(|next| "\"'[]".contains(*next))
                        .unwrap_or(c),
                ),
                _ if quote == Some(c) && ends_word => (quote, brackets) = (None, 0),
                _ if opens && (word.is_empty() || word.ends_with('=')) => {
                    (quote, has_quotes) = (Some(c), true)
                }
                // An instance key or a list can have spaces in it.
                '[' | '{' if word.contains(['=', '.']) => {
                    brackets += 1;
                    word.push(c);
                }
                ']' | '}' => {
                    brackets = brackets.saturating_sub(1);
                    word.push(c);
                }
                _ => word.push(c),
            }
        }
        if quote.is_some() || brackets > 0 {
            return Err(ParseError::OpenQuote);
        }
        words.push(Word {
            text: word,
            is_quoted: QUOTES.contains(&first),
            has_quotes,
        });
    }
    Ok(words)
}
