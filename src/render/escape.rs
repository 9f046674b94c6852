//! Keeps outside text as text: never a mention, link, command or markup.

use std::fmt::Write;

use handlebars::html_escape;

use crate::util::text::shorten;

/// A zero-width space. It is invisible, and enough to stop a service from recognising the mention,
/// link or command that it interrupts.
pub(super) const BREAK: char = '\u{200b}';
/// What a backtick is shown as in Slack, which has no way to escape one.
const BACKTICK_LOOKALIKE: char = 'ˋ';
/// The longest value within a sentence. With this limit and the next two, no line of a built-in
/// template outgrows a Slack section or a comment, even once escaped.
const MAX_INLINE: usize = 260;
const MAX_SLACK_LINE: usize = 500;
const MAX_MARKDOWN_LINE: usize = 10_000;

/// The kind of text that is being written, which decides how outside text is escaped.
#[derive(Clone, Copy, Debug)]
pub enum Markup {
    Slack,
    Markdown,
    Plain,
    Html,
}

impl Markup {
    /// Escapes text for use within a sentence, and shortens it to `MAX_INLINE`.
    pub fn inline(self, text: &str) -> String {
        self.line(&shorten(text, MAX_INLINE))
    }

    /// Escapes text as one line, like `inline`, but does not shorten it.
    pub fn line(self, text: &str) -> String {
        let line: String = text.chars().map(tame).collect();
        match self {
            Self::Slack => slack_literal(&without_slack_styles(&without_links(&line))),
            Self::Markdown => markdown_inline(&without_links(&line)),
            Self::Plain => line,
            Self::Html => html_escape(&line),
        }
    }

    /// Returns the marks that open and close bold text.
    pub fn bold_marks(self) -> [&'static str; 2] {
        match self {
            Self::Slack => ["*"; 2],
            Self::Markdown => ["**"; 2],
            Self::Plain => [""; 2],
            Self::Html => ["<b>", "</b>"],
        }
    }

    pub fn link(self, url: &str, label: &str) -> String {
        match self {
            Self::Slack => format!("<{}|{}>", self.url(url), self.inline(label)),
            Self::Markdown => format!("[{}]({})", self.inline(label), self.url(url)),
            Self::Plain => self.inline(label),
            Self::Html => format!("<a href=\"{}\">{}</a>", self.url(url), self.inline(label)),
        }
    }

    /// Names a person. It notifies them only in Slack, and only if their account is linked.
    /// Otherwise it shows their login as text.
    pub fn mention(self, login: &str, slack_id: &str) -> String {
        match self {
            Self::Slack if !slack_id.is_empty() => format!("<@{}>", self.inline(slack_id)),
            _ => self.inline(login),
        }
    }

    /// Mentions a person on the forge, which notifies them. A bot's name, or anything else that is
    /// not a plain login, stays text.
    pub fn ping(self, login: &str) -> String {
        let is_plain = login
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        match self {
            Self::Markdown if is_plain && !["", "all"].contains(&login) => format!("@{login}"),
            _ => self.inline(login),
        }
    }

    /// Formats a name or an address as inline code.
    pub fn code(self, text: &str) -> String {
        let line = one_line(text);
        match self {
            Self::Slack => format!("`{}`", slack_literal(&line)),
            Self::Markdown => {
                let longest_run = line.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                let ticks = "`".repeat(longest_run + 1);
                let pad = if longest_run > 0 || line.is_empty() {
                    " "
                } else {
                    ""
                };
                format!("{ticks}{pad}{line}{pad}{ticks}")
            }
            Self::Plain => line,
            Self::Html => format!("<code>{}</code>", html_escape(&line)),
        }
    }

    /// Escapes the content of a code block. The fences around it are not included.
    pub fn block(self, text: &str) -> String {
        let text: String = text
            .chars()
            .filter(|&c| c != '\r')
            .map(|c| if matches!(c, '\n' | '\t') { c } else { tame(c) })
            .collect();
        let lines: Vec<String> = match self {
            Self::Slack => wrapped(&text, MAX_SLACK_LINE)
                .map(|line| slack_literal(&line))
                .collect(),
            Self::Markdown => wrapped(&text, MAX_MARKDOWN_LINE)
                .map(markdown_block_line)
                .collect(),
            Self::Plain => return text,
            Self::Html => return html_escape(&text),
        };
        lines.join("\n")
    }

    /// Escapes a plan's diff like `block`, in a form that gets coloured. On a page, the lines that have
    /// `search` in them are marked.
    pub fn diff(self, text: &str, search: &str) -> String {
        let signed = diff_signs_first(text);
        let Self::Html = self else {
            return self.block(&signed);
        };
        let search = search.to_lowercase();
        let line = |(line, signed): (&str, &str)| {
            let signs = [
                ("+/-", "replace"),
                ("-/+", "replace"),
                ("+", "add"),
                ("-", "destroy"),
                ("!", "change"),
            ];
            let mut html = self.block(line);
            if !search.is_empty() && line.to_lowercase().contains(&search) {
                html = format!("<mark>{html}</mark>");
            }
            match signs.into_iter().find(|(sign, _)| signed.starts_with(sign)) {
                Some((_, class)) => format!("<span class=\"{class}\">{html}</span>"),
                None => html,
            }
        };
        text.split('\n')
            .zip(signed.split('\n'))
            .map(line)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Escapes a URL for use as the target of a link.
    pub fn url(self, url: &str) -> String {
        let mut escaped = String::new();
        // A browser would run a `javascript:` URL.
        if matches!(self, Self::Html) && !url.starts_with("https://") && !url.starts_with("http://")
        {
            return escaped;
        }
        for byte in url.bytes() {
            match byte {
                b'&' if matches!(self, Self::Slack | Self::Html) => escaped.push_str("&amp;"),
                b'!'..=b'~' if !b"<>|()`\"\\".contains(&byte) => escaped.push(byte.into()),
                _ => drop(write!(escaped, "%{byte:02X}")),
            }
        }
        escaped
    }
}

/// Replaces a character that is unsafe to show. Control characters end lines and drive terminals,
/// and the bidirectional ones reorder what follows.
fn tame(c: char) -> char {
    match c {
        '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    }
}

fn one_line(text: &str) -> String {
    shorten(text, MAX_INLINE).chars().map(tame).collect()
}

fn wrapped(text: &str, width: usize) -> impl Iterator<Item = String> {
    text.split('\n').flat_map(move |line| {
        let characters: Vec<char> = line.chars().collect();
        let rows: Vec<String> = characters.chunks(width).map(String::from_iter).collect();
        if rows.is_empty() {
            vec![String::new()]
        } else {
            rows
        }
    })
}

fn without_links(text: &str) -> String {
    text.replace("://", &format!(":{BREAK}//"))
        .replace("www.", &format!("www{BREAK}."))
}

fn slack_literal(text: &str) -> String {
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let crowds = ["here", "channel", "everyone"];
    let escaped = crowds.iter().fold(escaped, |text, crowd| {
        text.replace(&format!("@{crowd}"), &format!("@{BREAK}{crowd}"))
    });
    escaped.replace('`', BACKTICK_LOOKALIKE.encode_utf8(&mut [0; 4]))
}

/// Replaces Slack's style marks with lookalikes, as Slack has no way to escape them. Only a mark
/// that would open a style is replaced, so `snake_case` is left alone.
fn without_slack_styles(text: &str) -> String {
    let replace = |(at, c): (usize, char)| {
        let Some((_, lookalike)) = [('*', '∗'), ('_', '＿'), ('~', '∼')]
            .into_iter()
            .find(|(mark, _)| *mark == c)
        else {
            return c;
        };
        let opens = !text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].contains(c);
        if opens { lookalike } else { c }
    };
    text.char_indices().map(replace).collect()
}

/// Escapes Markdown's special characters as numeric entities. Those mean the same in Markdown and
/// inside HTML, where a backslash would show.
fn markdown_inline(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let is_inside_word = text[..at].ends_with(char::is_alphanumeric)
            && text[at + c.len_utf8()..].starts_with(char::is_alphanumeric);
        match c {
            // Forges look for mentions and references after decoding entities.
            '@' => escaped.extend([c, BREAK]),
            '#' | '!' => drop(write!(escaped, "&#{};{BREAK}", u32::from(c))),
            '_' | '/' if is_inside_word => escaped.push(c),
            '&' | '<' | '>' | '`' | '*' | '_' | '~' | '[' | ']' | '\\' | '|' | '$' | '/' | '"' => {
                let _ = write!(escaped, "&#{};", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Escapes one line of a code block, so that it cannot close the fence or look like a GitLab quick
/// action.
fn markdown_block_line(line: String) -> String {
    if line.trim_start().starts_with("```") || line.starts_with('/') {
        format!("{BREAK}{line}")
    } else {
        line
    }
}

/// Moves the sign of each line of a plan to the first column, where a forge colours it.
fn diff_signs_first(diff: &str) -> String {
    let mut heredoc_indent = None;
    let shift = |line: &str| {
        let rest = line.trim_start_matches(' ');
        let indent = line.len() - rest.len();
        // Inside a long string, a dash deeper than the signs' own column belongs to the string, as
        // in a YAML list.
        let is_content = heredoc_indent.is_some_and(|content| indent >= content);
        let signed = ["+ ", "- ", "~ ", "+/- ", "-/+ "]
            .into_iter()
            .find_map(|sign| Some((sign, rest.strip_prefix(sign)?)));
        if heredoc_indent.is_none() && line.ends_with("<<-EOT") {
            heredoc_indent = Some(indent + signed.map_or(0, |_| 2) + 4);
        } else if rest.starts_with("EOT") && !is_content {
            heredoc_indent = None;
        }
        match signed {
            Some((sign, text)) if !is_content => {
                format!("{}{}{text}", sign.replace('~', "!"), &line[..indent])
            }
            _ => line.to_owned(),
        }
    };
    diff.split('\n').map(shift).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

    use super::*;

    fn hostile() -> impl Strategy<Value = String> {
        let pieces = [
            "<!channel>",
            "<@U1>",
            "@here",
            "@octocat",
            "#12",
            "<http://a.example|b>",
            "https://a.example",
            "www.a.example",
            "&amp;",
            "`",
            "```",
            "\n",
            "\r",
            "\n```\n",
            "\n/merge\n",
            "</details>",
            "<img src=x>",
            "[a](b)",
            "![a](b)",
            "*",
            "_",
            "~~",
            "\\",
            "|",
            "$",
            " ",
            "\u{1b}[2J",
            "\u{202e}",
            "é",
            "😀",
        ];
        let piece = prop_oneof![
            prop::sample::select(pieces.to_vec()).prop_map(String::from),
            "[a-z]{1,3}",
            ".{1,2}"
        ];
        prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
    }

    fn readable(text: &str) -> String {
        text.replace(BREAK, "").split_whitespace().collect()
    }

    /// Parses Markdown as a forge would. Returns its text, and every piece of structure that it
    /// has.
    fn parse(markdown: &str) -> (String, Vec<Event<'_>>) {
        let mut text = String::new();
        let mut structure = Vec::new();
        for event in Parser::new_ext(
            markdown,
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH,
        ) {
            match event {
                Event::Text(piece) => text.push_str(&piece),
                Event::Code(piece) => {
                    text.push_str(&piece);
                    structure.push(Event::Code("".into()));
                }
                Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                other => structure.push(other),
            }
        }
        (readable(&text), structure)
    }

    proptest! {
        #[test]
        fn slack_finds_nothing_to_act_on(text in hostile()) {
            let code = Markup::Slack.code(&text);
            for escaped in [&Markup::Slack.inline(&text), &code[1..code.len() - 1], &Markup::Slack.block(&text)] {
                prop_assert!(!escaped.contains(['<', '>', '`', '\r', '\u{1b}', '\u{202e}']), "{escaped}");
                prop_assert!(!escaped.contains("@here"));
                prop_assert!(escaped.split('&').skip(1).all(|rest| ["amp;", "lt;", "gt;"].iter().any(|entity| rest.starts_with(entity))));
            }
            prop_assert!(!Markup::Slack.inline(&text).contains("://"));
        }

        #[test]
        fn slack_shows_what_was_written(text in "[ -_a-~\n]{0,80}") {
            let shown = Markup::Slack.block(&text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
            prop_assert_eq!(shown.replace(BREAK, ""), text);
        }

        #[test]
        fn markdown_inline_is_read_back_as_bare_text(text in hostile()) {
            let markdown = format!("x {} x", Markup::Markdown.inline(&text));
            prop_assert_eq!(parse(&markdown), (format!("x{}x", readable(&one_line(&text))), vec![]));
            prop_assert!(!markdown.contains("://") && markdown.split('@').skip(1).all(|rest| rest.starts_with(BREAK)));
        }

        #[test]
        fn markdown_code_is_read_back_as_one_span(text in hostile()) {
            let markdown = format!("x {} x", Markup::Markdown.code(&text));
            prop_assert_eq!(parse(&markdown), (format!("x{}x", readable(&one_line(&text))), vec![Event::Code("".into())]));
        }

        #[test]
        fn a_markdown_block_cannot_close_its_fence(text in hostile()) {
            let markdown = format!("```\n{}\n```", Markup::Markdown.block(&text));
            let block = vec![Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced("".into()))), Event::End(TagEnd::CodeBlock)];
            prop_assert_eq!(parse(&markdown), (readable(&Markup::Plain.block(&text)), block));
            prop_assert!(!markdown.contains("\n/") && !markdown.contains('\r'));
        }
    }

    #[test]
    fn slack_styles_are_disarmed_and_names_are_not() {
        assert_eq!(
            Markup::Slack.inline("*now* for my_app_db, 2 * 3"),
            "∗now* for my_app_db, 2 * 3"
        );
    }

    #[test]
    fn signs_move_to_the_front_but_a_strings_own_dashes_stay() {
        let plan = "  ~ resource {\n      ~ a = <<-EOT\n            - item\n          - gone\n        EOT\n          - b = 1";
        let moved = "!   resource {\n!       a = <<-EOT\n            - item\n-           gone\n        EOT\n-           b = 1";
        assert_eq!(diff_signs_first(plan), moved);
    }
}
