//! Undoes what Slack does to typed text.

use super::address::PULL_PAGES;

const QUOTE: &str = "&gt;";
const FENCE: &str = "```";

/// Returns what the person typed, with links unwrapped and entities decoded. `name_of` gives the
/// name for a user's id.
pub fn plain_text(text: &str, name_of: impl Fn(&str) -> Option<String>) -> String {
    let mut plain = String::new();
    let mut rest = text;
    while let Some((before, (inside, after))) = rest
        .split_once('<')
        .and_then(|(before, rest)| Some((before, rest.split_once('>')?)))
    {
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        let or_label = |other: &str| {
            if label.is_empty() {
                other.to_owned()
            } else {
                label.to_owned()
            }
        };
        let typed = match target.split_at_checked(1) {
            Some(("@", user)) => format!("@{}", name_of(user).unwrap_or_else(|| or_label(user))),
            Some(("#", channel)) => format!("#{}", or_label(channel)),
            Some(("!", crowd)) => format!("@{}", or_label(crowd).trim_start_matches('@')),
            _ if PULL_PAGES.iter().any(|page| target.contains(page)) => target.to_owned(),
            // Slack links whatever looks like a host, such as `aws_instance.app`, and keeps the
            // word as the label.
            _ if !label.is_empty()
                && target
                    .to_lowercase()
                    .trim_end_matches('/')
                    .ends_with(label.to_lowercase().trim_end_matches('/')) =>
            {
                label.to_owned()
            }
            // Any other label is a pasted link's title, or its shortened form.
            _ => target.to_owned(),
        };
        plain.extend([before, &typed]);
        rest = after;
    }
    (plain + rest)
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

/// Whether the message is addressed to `user`, as a command is.
pub fn mentions_first(text: &str, user: &str) -> bool {
    first_own_line(text)
        .is_some_and(|(first, _)| after_mention(super::unwrapped(first), user).is_some())
}

/// Returns the first line that is neither quoted nor code, and whether anything at all follows it.
pub fn first_own_line(text: &str) -> Option<(&str, bool)> {
    let mut rest = text.trim_start();
    while !rest.starts_with(&QUOTE.repeat(3)) {
        let (skipped, end) = match rest.strip_prefix(FENCE) {
            Some(code) => (code, FENCE),
            None if rest.starts_with(QUOTE) => (rest, "\n"),
            None => {
                let (line, after) = rest.split_at(
                    ["\n", "\r", FENCE]
                        .iter()
                        .filter_map(|end| rest.find(end))
                        .min()
                        .unwrap_or(rest.len()),
                );
                return Some((line, !after.trim().is_empty()));
            }
        };
        rest = skipped.split_once(end)?.1.trim_start();
    }
    None
}

/// Returns the rest of `line`, if it starts with a mention of `user`.
pub fn after_mention<'a>(line: &'a str, user: &str) -> Option<&'a str> {
    let (mention, rest) = line.strip_prefix("<@")?.split_once('>')?;
    (mention.split('|').next() == Some(user)).then(|| rest.trim_start_matches([':', ',']))
}
