//! Builds the Block Kit JSON of messages.

use serde_json::{Value, json};

use crate::domain::command::button::Action;
use crate::domain::outbox::message::{Button, SlackMessage};

pub fn block_id(key: &str, index: usize) -> String {
    format!("{key}/{index}")
}

/// Builds the content of a message. Each block's id has `key` in it, so that the message can be
/// found again.
pub fn content(key: &str, message: &SlackMessage) -> Value {
    let mut blocks: Vec<Value> = message.sections.iter().map(|text| section(text)).collect();
    if !message.buttons.is_empty() {
        blocks
            .iter_mut()
            .for_each(|block| block["expand"] = json!(true));
        blocks.push(
            json!({"type": "actions", "elements": message.buttons.iter().enumerate().map(button).collect::<Vec<_>>()}),
        );
    }
    for (index, block) in blocks.iter_mut().enumerate() {
        block["block_id"] = json!(block_id(key, index));
    }
    with_notification(&message.sections, blocks)
}

/// Builds the content of a message that is never looked for or edited, and so needs no block ids.
pub fn plain_content(sections: &[String]) -> Value {
    with_notification(
        sections,
        sections.iter().map(|text| section(text)).collect(),
    )
}

pub fn home_view(sections: &[String]) -> Value {
    json!({"type": "home", "blocks": sections.iter().map(|text| section(text)).collect::<Vec<_>>()})
}

fn with_notification(sections: &[String], blocks: Vec<Value>) -> Value {
    // The notification skips a line in italics, such as "Part 1 of 2", which would tell nobody
    // anything.
    let lines = || sections.iter().flat_map(|section| section.lines());
    let has_news =
        |line: &&str| !(line.is_empty() || line.starts_with("```") || line.starts_with('_'));
    let notification = lines().find(has_news).or(lines().next());
    json!({"text": notification, "blocks": blocks, "parse": "none", "link_names": false})
}

/// Builds a section block. Without `verbatim`, Slack turns a bare `@channel` into a mention and a
/// bare host name into a link. Without `expand`, it may put the end behind "Show more", which suits
/// only a diff or an engine's output.
fn section(text: &str) -> Value {
    let expand = !text.contains("```");
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}, "expand": expand})
}

/// Builds a button. The first one is highlighted, if it is one that leads to an apply.
fn button(
    (
        place,
        Button {
            action,
            binding,
            label,
            question,
        },
    ): (usize, &Button),
) -> Value {
    let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let mut button = json!({"type": "button", "action_id": action, "text": plain(label), "value": json!(binding).to_string()});
    if place == 0
        && matches!(
            action,
            Action::Apply | Action::Confirm | Action::Promote | Action::Retry
        )
    {
        button["style"] = json!("primary");
    }
    if *action == Action::Destroy {
        button["style"] = json!("danger");
    }
    if let Some(question) = question {
        button["confirm"] = json!({"title": plain(label), "text": plain(question), "confirm": plain(label), "deny": plain("Back")});
    }
    button
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_in_parts_notifies_with_its_first_news() {
        let sections = ["_Part 1 of 2_\n\n*3 projects* change".to_owned()];
        assert_eq!(plain_content(&sections)["text"], "*3 projects* change");
    }
}
