//! Slack's limits on a message.

use std::collections::HashSet;

use serde_json::Value;

/// Slack does not document this one. It has been seen to refuse from about 11,300 characters.
const ALL_BLOCKS: usize = 11_000;

/// Returns the text of the blocks, or Slack's error code.
pub fn check(request: &Value) -> Result<String, &'static str> {
    let blocks = request["blocks"]
        .as_array()
        .filter(|blocks| !blocks.is_empty())
        .ok_or("no_text")?;
    if length(&request["text"]) > 4_000 {
        return Err("msg_too_long");
    }
    let mut ids = HashSet::new();
    let is_valid = |block: &Value| {
        (is_section(block) || is_actions(block))
            && length(&block["block_id"]) <= 255
            && block["block_id"]
                .as_str()
                .is_none_or(|id| ids.insert(id.to_owned()))
    };
    if blocks.len() > 50 || !blocks.iter().all(is_valid) {
        return Err("invalid_blocks");
    }
    let text = text_of(blocks);
    if text.chars().count() > ALL_BLOCKS {
        Err("msg_blocks_too_long")
    } else {
        Ok(text)
    }
}

/// The same for a Home tab.
pub fn check_home(view: &Value) -> Result<String, &'static str> {
    let is_valid = |blocks: &&Vec<Value>| {
        view["type"] == "home" && blocks.len() <= 100 && blocks.iter().all(is_section)
    };
    let blocks = view["blocks"]
        .as_array()
        .filter(is_valid)
        .ok_or("invalid_arguments")?;
    let text = text_of(blocks);
    if view.to_string().len() > 250_000 {
        Err("view_too_large")
    } else {
        Ok(text)
    }
}

fn text_of(blocks: &[Value]) -> String {
    let texts = blocks
        .iter()
        .filter_map(|block| block["text"]["text"].as_str());
    texts.collect::<Vec<_>>().join("\n")
}

fn length(value: &Value) -> usize {
    value.as_str().map_or(0, |text| text.chars().count())
}

fn is_text(text: &Value, kind: &str, longest: usize) -> bool {
    text["type"] == kind && (1..=longest).contains(&length(&text["text"]))
}

fn is_section(block: &Value) -> bool {
    block["type"] == "section" && is_text(&block["text"], "mrkdwn", 3_000)
}

fn is_actions(block: &Value) -> bool {
    let mut ids = HashSet::new();
    let is_button = |button: &Value| {
        let mut confirm =
            [("title", 100), ("text", 300), ("confirm", 30), ("deny", 30)].into_iter();
        button["type"] == "button"
            && is_text(&button["text"], "plain_text", 75)
            && length(&button["value"]) <= 2_000
            && (1..=255).contains(&length(&button["action_id"]))
            && ids.insert(button["action_id"].to_string())
            && matches!(button["style"].as_str(), None | Some("primary" | "danger"))
            && (button["confirm"].is_null()
                || confirm.all(|(part, longest)| {
                    is_text(&button["confirm"][part], "plain_text", longest)
                }))
    };
    let buttons = block["elements"]
        .as_array()
        .filter(|buttons| (1..=25).contains(&buttons.len()));
    block["type"] == "actions" && buttons.is_some_and(|buttons| buttons.iter().all(is_button))
}

/// What Slack would accept, and then show wrongly or act upon.
pub fn hazard(request: &Value, is_new: bool) -> Option<&'static str> {
    hazard_in_blocks(request).or(
        if is_new && (request["unfurl_links"] != false || request["unfurl_media"] != false) {
            Some("links would unfurl")
        } else {
            request["text"]
                .as_str()
                .is_none_or(str::is_empty)
                .then_some("the notification would be empty")
        },
    )
}

pub fn hazard_in_blocks(holder: &Value) -> Option<&'static str> {
    let blocks = || holder["blocks"].as_array().into_iter().flatten();
    let mut texts = blocks().filter_map(|block| block.get("text"));
    if texts.clone().any(|text| text["verbatim"] != true) {
        return Some("without `verbatim`, a bare @channel becomes a mention");
    }
    if blocks().any(is_actions)
        && blocks().any(|block| is_section(block) && block["expand"] != true)
    {
        return Some("without `expand`, what a button is about can be behind \"Show more\"");
    }
    let is_unclosed = |text: &Value| {
        text["text"]
            .as_str()
            .unwrap_or_default()
            .matches("```")
            .count()
            % 2
            == 1
    };
    texts
        .any(is_unclosed)
        .then_some("a code block is not closed within its section")
}
