//! Turns what people type into a `Command`. Slash commands, mentions and comments share one
//! grammar, and differ only in how they address Planwire.

mod address;
mod masking;
mod operands;
mod parser;
mod slack_text;
#[cfg(test)]
mod tests;
mod words;

use pulldown_cmark::{Event, Parser, Tag};

pub use self::masking::without_values;
pub use self::slack_text::{mentions_first, plain_text};
use crate::domain::command::{Command, ParseError, Verb};

/// The result of reading text that may be a command. It is `None` if the text is not meant as one.
pub type Reading = Option<Result<Command, ParseError>>;

/// Parses the text after a slash command, or that of a button. Such text is always meant as a
/// command.
pub fn read_slash(text: &str) -> Result<Command, ParseError> {
    read_plain(&plain_text(text, |_| None))
}

/// Parses text that has none of Slack's markup, and is always meant as a command.
pub fn read_plain(text: &str) -> Result<Command, ParseError> {
    parser::parse(unwrapped(&words::folded(text)))
}

/// Reads a Slack message that mentions the bot somewhere. It is a command only if it opens with the
/// mention, after any quotes and code blocks.
pub fn read_mention(text: &str, bot_user: &str) -> Reading {
    let (first, rest) = slack_text::first_own_line(text)?;
    let command = slack_text::after_mention(unwrapped(first), bot_user)?;
    Some(if rest {
        Err(ParseError::NotAlone)
    } else {
        read_slash(command)
    })
}

/// Reads a comment on a pull. It is a command only if it opens with one of the `names` that
/// Planwire answers to, after any quotes and code blocks.
pub fn read_comment(body: &str, names: &[&str]) -> Reading {
    let body = without_html_comments(&words::folded(body));
    let own = body[start_of_own_text(&body)?..].trim_end();
    let (line, after) = own.split_once('\n').unwrap_or((own, ""));
    let line = unwrapped(line);
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let name = first
        .trim_start_matches(['@', '/'])
        .trim_end_matches([':', ',']);
    if !names.iter().any(|own| own.eq_ignore_ascii_case(name)) {
        return None;
    }
    match parser::parse(unwrapped(rest)) {
        Err(mistake) if is_prose(rest, &mistake) => None,
        Ok(_) if !after.is_empty() => (!rest.is_empty()).then_some(Err(ParseError::NotAlone)),
        parsed => Some(parsed),
    }
}

/// Whether text that failed to parse is more likely a sentence about Planwire. Such a sentence
/// starts like a command, and an error in reply would be annoying.
fn is_prose(text: &str, mistake: &ParseError) -> bool {
    let bare_words = text
        .split_whitespace()
        .take_while(|word| !word.starts_with('-'))
        .count();
    match mistake {
        ParseError::UnknownVerb { word, nearest } => {
            let is_past = nearest.is_some() && word.to_lowercase().ends_with("ed");
            nearest.is_none() || bare_words > 2 || is_past
        }
        ParseError::ForeignVerb { .. } => bare_words > 1,
        ParseError::UnknownStateCommand => bare_words > 2,
        // Whoever forgets `--reason` must not be left believing that they hold a lock.
        ParseError::StrayWord { verb, .. } => {
            bare_words > 2 && !matches!(verb, Verb::Lock | Verb::Resolve)
        }
        _ => false,
    }
}

/// Removes HTML comments, which a reader of the page does not see. In code, `<!--` is plain text. A
/// comment that is left open hides all that follows.
fn without_html_comments(markdown: &str) -> String {
    let mut visible = String::new();
    let mut copied_to = 0;
    for (event, source) in Parser::new(markdown).into_offset_iter() {
        if !matches!(event, Event::Html(_) | Event::InlineHtml(_)) {
            continue;
        }
        loop {
            let from = source.start.max(copied_to);
            let Some(offset) = markdown
                .get(from..source.end)
                .and_then(|html| html.find("<!--"))
            else {
                break;
            };
            visible += &markdown[copied_to..from + offset];
            // The dashes that open a comment may also close it, as in `<!-->`.
            let dashes = from + offset + "<!".len();
            copied_to = markdown[dashes..]
                .find("-->")
                .map_or(markdown.len(), |end| dashes + end + "-->".len());
        }
    }
    visible + &markdown[copied_to..]
}

/// Returns the offset of the author's own text, past any quotes and code blocks that the comment
/// opens with.
fn start_of_own_text(markdown: &str) -> Option<usize> {
    let mut skipped_to = 0;
    for (event, source) in Parser::new(markdown).into_offset_iter() {
        match event {
            _ if source.start < skipped_to => {}
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_)) => skipped_to = source.end,
            _ => return Some(source.start),
        }
    }
    None
}

/// Strips the enclosing backticks, or marks for bold or italics, that come with pasted text.
fn unwrapped(mut text: &str) -> &str {
    loop {
        text = text.trim();
        let inner = ['`', '*', '_']
            .into_iter()
            .find_map(|mark| text.strip_prefix(mark)?.strip_suffix(mark));
        // In "`plan` -p `app`" the outer backticks are not a pair.
        match inner.filter(|inner| !inner.trim_matches('`').contains('`')) {
            Some(inner) => text = inner,
            None => return text,
        }
    }
}
