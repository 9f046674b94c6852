//! Converts what a person wrote between a forge's Markdown and Slack's markup. Styles carry over,
//! but nothing that has an effect does: no mention, no link, and no command for any bot.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::escape::{BREAK, Markup};
use crate::util::text::shorten;

/// How much of a pull's comment is copied to Slack. This much fits one message, and the rest is
/// behind the link to the comment.
const MAX_REMARK: usize = 3_000;
/// How much of a Slack reply is copied to the pull. This much fits one comment, even when written
/// as entities.
const MAX_REPLY: usize = 6_000;
const FENCE: &str = "```";

/// Converts a pull's comment to Slack's markup. All but its code blocks is set as a quote, so that
/// it cannot pass for Planwire's own words.
pub fn markdown_to_slack(markdown: &str) -> String {
    let markdown = shorten(markdown, MAX_REMARK);
    let options =
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS | Options::ENABLE_TABLES;
    let mut writer = SlackWriter::default();
    TextMergeStream::new(Parser::new_ext(&markdown, options)).for_each(|event| writer.write(event));
    writer.end_line();
    writer.lines.join("\n")
}

#[derive(Default)]
struct SlackWriter {
    lines: Vec<String>,
    line: String,
    quotes: usize,
    /// How many bold spans are open. Slack cannot nest them, so only the outermost is marked.
    bold: usize,
    /// The open lists, each with its next number if it is numbered.
    lists: Vec<Option<u64>>,
    /// The target of each open link, and where in `line` its label starts.
    links: Vec<(String, usize)>,
    /// The text of an open block of code or HTML.
    block: Option<String>,
}

impl SlackWriter {
    fn write(&mut self, event: Event) {
        match event {
            Event::Text(text) | Event::Html(text) => match &mut self.block {
                Some(block) => block.push_str(&text),
                None => self.push_text(&text),
            },
            Event::Code(code) => self.line += &Markup::Slack.code(&code),
            Event::SoftBreak | Event::HardBreak | Event::Rule => self.end_line(),
            Event::TaskListMarker(is_done) => self.line += if is_done { "☑ " } else { "☐ " },
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Strong | Tag::Heading { .. } => {
                self.bold += 1;
                self.line.extend((self.bold == 1).then_some('*'));
            }
            Tag::Emphasis => self.line.push('_'),
            Tag::Strikethrough => self.line.push('~'),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.line.len()))
            }
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                self.end_line();
                self.block = Some(String::new());
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                self.line += &"    ".repeat(self.lists.len().saturating_sub(1).min(4));
                match self.lists.last_mut() {
                    Some(Some(number)) => {
                        self.line += &format!("{}. ", std::mem::replace(number, *number + 1))
                    }
                    _ => self.line += "• ",
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong => self.end_bold(),
            TagEnd::Emphasis => self.line.push('_'),
            TagEnd::Strikethrough => self.line.push('~'),
            TagEnd::TableCell => self.line += "  |  ",
            // A label can lie about where it leads, so the target is shown, and not linked.
            TagEnd::Link | TagEnd::Image => {
                let (url, start) = self.links.pop().unwrap_or_default();
                let target = Markup::Slack.code(&url);
                if self
                    .line
                    .get(start..)
                    .is_some_and(|label| !label.is_empty() && label != target)
                {
                    self.line += &format!(" ({target})");
                } else if !self.line.ends_with(&target) {
                    self.line += &target;
                }
            }
            TagEnd::CodeBlock => {
                let code = Markup::Slack.block(self.block.take().unwrap_or_default().trim_end());
                self.lines.push(format!("{FENCE}\n{code}\n{FENCE}"));
            }
            TagEnd::HtmlBlock => {
                for line in without_tags(&self.block.take().unwrap_or_default()).lines() {
                    self.push_text(line.trim());
                    self.end_line();
                }
            }
            TagEnd::Heading(_) => {
                self.end_bold();
                self.end_line();
            }
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => drop(self.lists.pop()),
            _ => self.end_line(),
        }
    }

    fn end_bold(&mut self) {
        self.bold -= 1;
        self.line.extend((self.bold == 0).then_some('*'));
    }

    fn push_text(&mut self, text: &str) {
        self.line += &with_urls_as_code(
            text,
            |url| Markup::Slack.code(url),
            |words| Markup::Slack.line(words),
        );
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.trim().is_empty() {
            self.lines.push(format!(
                "> {}{}",
                "▎".repeat(self.quotes.min(4)),
                line.trim_end_matches([' ', '|'])
            ));
        }
    }
}

/// Converts a Slack reply to Markdown for a pull's comment.
///
/// Bots read a comment's source. So every line is quoted, and spaces and punctuation are written as
/// entities. The source then holds no bot's command, while people see, and can copy, what was
/// typed.
pub fn slack_to_markdown(text: &str) -> String {
    let text = shorten(text, MAX_REPLY);
    let piece = |(piece, is_code): (&str, bool)| match is_code {
        true => vec![format!("<pre>{}</pre>", entities(piece.trim_matches('\n')))],
        false => piece
            .trim_matches('\n')
            .lines()
            .map(markdown_line)
            .collect(),
    };
    let lines = between_marks(&text, FENCE).flat_map(piece);
    lines
        .map(|line| format!("> {line}"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn markdown_line(line: &str) -> String {
    let code = |text: &str| format!("<code>{}</code>", entities(text));
    let prose = |text: &str| {
        Markup::Markdown
            .line(text)
            .replace(' ', "&#32;")
            .replace('.', "&#46;")
    };
    let span = |(span, is_code)| {
        if is_code {
            code(span)
        } else {
            with_urls_as_code(span, code, prose)
        }
    };
    // The first character keeps the line from being a list, or a block of HTML.
    format!(
        "{BREAK}{}",
        between_marks(line.trim(), "`")
            .map(span)
            .collect::<String>()
    )
}

/// Splits a text at `mark`, and returns each piece with whether it stands between a pair of marks.
fn between_marks<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = (&'a str, bool)> {
    let marks = text.matches(mark).count();
    text.split(mark)
        .enumerate()
        .map(move |(index, piece)| (piece, index % 2 == 1 && index < marks))
}

fn entities(text: &str) -> String {
    let tamed = Markup::Plain.block(text);
    tamed
        .chars()
        .map(|c| {
            if c.is_alphanumeric() || !c.is_ascii() {
                c.into()
            } else {
                format!("&#{};", u32::from(c))
            }
        })
        .collect()
}

/// Formats each URL in a text with `code`, and the rest with `prose`. As code, a URL is not a link,
/// but can still be copied.
fn with_urls_as_code(
    mut text: &str,
    code: impl Fn(&str) -> String,
    prose: impl Fn(&str) -> String,
) -> String {
    let mut written = String::new();
    while let Some(start) = ["https://", "http://"]
        .iter()
        .filter_map(|scheme| text.find(scheme))
        .min()
    {
        let end = text[start..]
            .find(char::is_whitespace)
            .map_or(text.len(), |length| start + length);
        written.extend([prose(&text[..start]), code(&text[start..end])]);
        text = &text[end..];
    }
    written + &prose(text)
}

/// Strips the tags and comments from HTML, which leaves roughly what a reader would see.
fn without_tags(html: &str) -> String {
    let mut text = String::new();
    let mut rest = html;
    while let Some((before, tag)) = rest.split_once('<') {
        text.extend([
            before,
            if before.is_empty() || before.ends_with(char::is_whitespace) {
                ""
            } else {
                " "
            },
        ]);
        rest = tag
            .split_once(if tag.starts_with("!--") { "-->" } else { ">" })
            .map_or("", |(_, after)| after);
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::grammar::read_comment;

    #[test]
    fn markdown_keeps_its_styles_in_slack() {
        let markdown = "## Two **notes**\r\n\r\nIt's *not* ~~big~~, `a<b`; see [the docs](https://d.example/x) or https://e.example\n\n\
                        1. one\n   - [x] done\n2. two\n\n> Earlier\n\n<!-- hidden > note -->\n<details><summary>More</summary>\n\n\
                        ```hcl\na = \"<!here>\"\n```";
        let expected = "> *Two notes*\n> It's _not_ ~big~, `a&lt;b`; see the docs (`https://d.example/x`) or `https://e.example`\n\
                        > 1. one\n>     • ☑ done\n> 2. two\n> ▎Earlier\n> More\n```\na = \"&lt;!here&gt;\"\n```";
        assert_eq!(markdown_to_slack(markdown), expected);
    }

    #[test]
    fn a_reply_reads_on_the_pull_as_it_was_typed() {
        let markdown = slack_to_markdown("See `a *b*` at https://d.example/x_y_\n- 1 < 2.");
        let text = |event| match event {
            Event::Text(text) | Event::InlineHtml(text) => Some(text.into_string()),
            _ => (event == Event::SoftBreak).then(|| "\n".to_owned()),
        };
        let shown: String = Parser::new(&markdown).filter_map(text).collect();
        assert_eq!(
            shown.replace(BREAK, ""),
            "See <code>a *b*</code> at <code>https://d.example/x_y_</code>\n- 1 < 2."
        );
    }

    const HOSTILE: &str = r"(@here|@channel|<!here>|<@U1>|@bors r\+|/lgtm|planwire apply|https://x\.example|```|[`*_~<>\[\]()&#!\\| \n\r-]|\PC){0,30}";

    proptest! {
            #[test]
            fn nothing_in_a_comment_acts_in_slack(text in HOSTILE) {
                let slack = markdown_to_slack(&text);
                prop_assert!(!slack.contains('<') && !slack.contains("@here") && !slack.contains("@channel"), "{}", slack);
    let fences = slack.matches(FENCE).count();
    let mut is_code = false;
                prop_assert_eq!(fences, slack.lines().filter(|line| *line == FENCE).count());
                for line in slack.lines() {
                    is_code ^= line == FENCE;
                    prop_assert!(is_code || line == FENCE || line.starts_with("> "), "{}", slack);
                }
            }

            #[test]
            fn nothing_in_a_reply_acts_on_the_pull(text in HOSTILE) {
                let markdown = slack_to_markdown(&text);
                prop_assert!(markdown.is_empty() || markdown.split(['\n', '\r']).all(|line| line.starts_with("> ")), "{}", markdown);
                prop_assert!(markdown.lines().all(|line| !line[2..].contains(' ') && !line.contains("@bors")), "{}", markdown);
                prop_assert_eq!(read_comment(&markdown, &["planwire"]), None);
                let without_own_tags = ["<pre>", "</pre>", "<code>", "</code>"].iter().fold(markdown.clone(), |text, tag| text.replace(tag, ""));
                let is_link = |event: Event| matches!(event, Event::Start(Tag::Link { .. } | Tag::Image { .. }));
                prop_assert!(!without_own_tags.contains('<') && !Parser::new(&markdown).any(is_link), "{}", markdown);
            }
        }
}
