//! Slack's limits on a message.

use std::collections::HashSet;

use serde_json::Value;

/// Slack does not document this one. It has been seen to refuse from about 11,300 characters.
const ALL_BLOCKS: usize = 11_000;

/// Returns the text of the blocks, or Slack's error code.
pub fn check(request: &Value) -> Result<String, &'static str> {
    let length = |value: &Value| value.as_str().map_or(0, |text| text.chars().count());
    let blocks = request["blocks"].as_array().filter(|blocks| !blocks.is_empty()).ok_or("no_text")?;
    if length(&request["text"]) > 4_000 {
        return Err("msg_too_long");
    }
    let mut ids = HashSet::new();
    let is_valid = |block: &Value| {
        block["type"] == "section"
            && block["text"]["type"] == "mrkdwn"
            && (1..=3_000).contains(&length(&block["text"]["text"]))
            && length(&block["block_id"]) <= 255
            && block["block_id"].as_str().is_none_or(|id| ids.insert(id.to_owned()))
    };
    if blocks.len() > 50 || !blocks.iter().all(is_valid) {
        return Err("invalid_blocks");
    }
    let text = blocks.iter().filter_map(|block| block["text"]["text"].as_str()).collect::<Vec<_>>().join("\n");
    if text.chars().count() > ALL_BLOCKS { Err("msg_blocks_too_long") } else { Ok(text) }
}

/// What Slack would accept, and then show wrongly or act upon.
pub fn hazard(request: &Value, is_new: bool) -> Option<&'static str> {
    let mut texts = request["blocks"].as_array().into_iter().flatten().map(|block| &block["text"]);
    if texts.clone().any(|text| text["verbatim"] != true) {
        Some("without `verbatim`, a bare @channel becomes a mention")
    } else if texts.any(|text| text["text"].as_str().unwrap_or_default().matches("```").count() % 2 == 1) {
        Some("a code block is not closed within its section")
    } else if is_new && (request["unfurl_links"] != false || request["unfurl_media"] != false) {
        Some("links would unfurl")
    } else {
        request["text"].as_str().is_none_or(str::is_empty).then_some("the notification would be empty")
    }
}
