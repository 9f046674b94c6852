//! Messages as Block Kit.

use serde_json::{Value, json};

use crate::domain::button::Action;
use crate::domain::message::{Button, SlackMessage};

pub fn block_id(key: &str, index: usize) -> String {
    format!("{key}/{index}")
}

pub fn content(key: &str, message: &SlackMessage) -> Value {
    let mut blocks: Vec<Value> = message.sections.iter().map(|text| section(text)).collect();
    if !message.buttons.is_empty() {
        blocks.push(
            json!({"type": "actions", "elements": message.buttons.iter().enumerate().map(button).collect::<Vec<_>>()}),
        );
    }
    for (index, block) in blocks.iter_mut().enumerate() {
        block["block_id"] = json!(block_id(key, index));
    }
    with_notification(&message.sections, blocks)
}

/// For a message that is never looked for or edited.
pub fn plain_content(sections: &[String]) -> Value {
    with_notification(sections, sections.iter().map(|text| section(text)).collect())
}

pub fn home_view(sections: &[String]) -> Value {
    json!({"type": "home", "blocks": sections.iter().map(|text| section(text)).collect::<Vec<_>>()})
}

fn with_notification(sections: &[String], blocks: Vec<Value>) -> Value {
    let notification = sections.first().and_then(|section| section.lines().next());
    json!({"text": notification, "blocks": blocks, "parse": "none", "link_names": false})
}

/// Without `verbatim`, Slack turns a bare `@channel` into a mention and a bare host name into a link.
fn section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}})
}

/// The first button stands out, if it is one that applies.
fn button((place, Button { action, binding, label, question }): (usize, &Button)) -> Value {
    let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let mut button =
        json!({"type": "button", "action_id": action, "text": plain(label), "value": json!(binding).to_string()});
    if place == 0 && matches!(action, Action::Apply | Action::Confirm | Action::Promote | Action::Retry) {
        button["style"] = json!("primary");
    }
    if let Some(question) = question {
        button["confirm"] =
            json!({"title": plain(label), "text": plain(question), "confirm": plain(label), "deny": plain("Back")});
    }
    button
}
