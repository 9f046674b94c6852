//! Reads YAML within limits, and words its mistakes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::util::text;

/// Parses YAML, within the parser's limits on depth and on what aliases expand to. Its check for
/// many aliases of one anchor is turned off: it takes those for an attack, but that is how hundreds
/// of projects share their settings.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { budget: budget })
}

/// Decodes and parses a YAML file, and returns `None` if it is empty. The error is a line number,
/// and what is wrong there.
pub fn read_yaml<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<T>, (u64, String)> {
    let text = text::decode(bytes).map_err(|not_text| (1, not_text.to_string()))?;
    parse(&text).map_err(|yaml| {
        let line = yaml.location().map_or(1, |location| location.line());
        (
            line,
            text::look_alike_in(&text, line as usize).map_or_else(|| explain(&yaml), str::to_owned),
        )
    })
}

/// Deserializes null as the default. So a key with nothing under it, as when its items are
/// commented out, counts as absent.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn explain(error: &serde_saphyr::Error) -> String {
    let message = error.without_snippet().to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(message, _)| message);
    if ["budget breached", "recursion limit", "alias replay"]
        .iter()
        .any(|words| message.contains(words))
    {
        "the file is nested over 64 deep, or has over 250,000 values once its aliases are written out".to_owned()
    } else if message.contains("expected sequence") {
        "a list is expected here; write it as [a, b], or with one `- item` a line".to_owned()
    } else if message.contains("expected mapping") {
        "keys and values are expected here; a project is written as `- dir: path`".to_owned()
    } else if message.contains("null into string") {
        "a value is missing here; write one, or take the key out".to_owned()
    } else if message == "invalid boolean" {
        "write true or false, without quotes".to_owned()
    } else if ["invalid u", "invalid i"]
        .iter()
        .filter_map(|start| message.strip_prefix(start))
        .any(is_width)
    {
        "a whole number is expected here, without quotes".to_owned()
    } else {
        text::explain_serde(message)
    }
}

/// Whether `rest` can follow the `u` or `i` in the name of one of Rust's integer types.
fn is_width(rest: &str) -> bool {
    rest == "size" || rest.parse::<u8>().is_ok()
}
