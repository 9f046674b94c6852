//! Slack's `mrkdwn` as HTML, near enough to judge a message by.

use super::{BOT, Member};

/// Slack's text has `&`, `<` and `>` as entities already, except in its own links and mentions.
pub fn to_html(mrkdwn: &str) -> String {
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        1 => format!(
            "<pre>{}</pre>",
            piece.trim_matches('\n').replace('<', "&lt;")
        ),
        _ => piece.trim_matches('\n').split('\n').map(line).collect(),
    };
    mrkdwn.split("```").enumerate().map(piece).collect()
}

fn line(text: &str) -> String {
    match text.strip_prefix("> ").or(text.strip_prefix("&gt; ")) {
        Some(quoted) => format!("<blockquote>{}</blockquote>", inline(quoted)),
        None => format!("<p>{}</p>", inline(text)),
    }
}

fn inline(mut rest: &str) -> String {
    let mut html = String::new();
    let mut previous = ' ';
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let style = [('*', "b"), ('_', "i"), ('~', "s")]
            .into_iter()
            .find(|(mark, _)| *mark == c && !previous.is_alphanumeric());
        let (inner, after) = rest
            .split_once(if c == '<' { '>' } else { c })
            .unwrap_or_default();
        let element = match (c, style) {
            _ if inner.is_empty() => None,
            ('<', _) => Some(reference(inner)),
            ('`', _) => Some(format!("<code>{}</code>", inner.replace('<', "&lt;"))),
            (_, style) => style.map(|(_, tag)| format!("<{tag}>{}</{tag}>", inline(inner))),
        };
        match element {
            Some(element) => (html, rest) = (html + &element, after),
            None if c == '<' => html += "&lt;",
            None => html.push(c),
        }
        previous = c;
    }
    html
}

fn reference(inside: &str) -> String {
    let (target, label) = inside.split_once('|').unwrap_or((inside, inside));
    let name = match target.strip_prefix('@') {
        Some(BOT) => Some("planwire".to_owned()),
        Some(user) => Some(Member::with_id(&user.into()).map_or(user.to_owned(), Member::name)),
        None => target.strip_prefix('!').map(|crowd| {
            if crowd.starts_with("subteam") {
                "on-call"
            } else {
                crowd
            }
            .to_owned()
        }),
    };
    match name {
        Some(name) => format!(r#"<span class="mention">@{name}</span>"#),
        None => format!(r#"<a href="{}">{label}</a>"#, target.replace('"', "%22")),
    }
}
