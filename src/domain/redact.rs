//! Takes known secrets out of text, in each form in which an engine prints them.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MASK: &str = "(sensitive value)";

/// Masking a shorter secret wherever it occurs would garble other words, and give it away by where the gaps are. So
/// a short one is masked only where it stands as a whole quoted string.
const SHORTEST_BARE: usize = 6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    forms: BTreeSet<String>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        let quoted = Value::from(secret).to_string();
        if secret.len() < SHORTEST_BARE {
            self.forms.insert(quoted);
            return;
        }
        self.forms.insert(quoted[1..quoted.len() - 1].to_owned());
        // An engine indents each line of a long string, and prints JSON text as a structure.
        self.forms.extend(secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_BARE).map(str::to_owned));
        if let Ok(structure @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(secret) {
            self.add_value(&structure);
        }
        if let Some(password) = url::Url::parse(secret).ok().as_ref().and_then(url::Url::password) {
            self.add(password);
        }
    }

    pub fn add_value(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_value(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn extend(&mut self, other: &Secrets) {
        self.forms.extend(other.forms.iter().cloned());
    }

    pub fn redactor(&self) -> Redactor {
        Redactor(AhoCorasick::new(&self.forms).ok())
    }
}

/// `None` if the secrets were too large to search for, in which case everything is masked.
pub struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub fn finds_secret_in(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|matcher| matcher.is_match(text))
    }

    pub fn redact(&self, text: &str) -> String {
        let Some(matcher) = &self.0 else { return MASK.to_owned() };
        // Overlapping matches are joined, so that masking one secret cannot leave the tail of another.
        let mut found: Vec<_> = matcher.find_overlapping_iter(text).map(|found| found.range()).collect();
        found.sort_by_key(|range| range.start);
        let (mut redacted, mut copied) = (String::with_capacity(text.len()), 0);
        for range in found {
            if range.start >= copied {
                redacted.push_str(&text[copied..range.start]);
                redacted.push_str(MASK);
            }
            copied = copied.max(range.end);
        }
        redacted + &text[copied..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secrets: &[&str], text: &str) -> String {
        let mut known = Secrets::default();
        secrets.iter().for_each(|secret| known.add(secret));
        known.redactor().redact(text).replace(MASK, "#")
    }

    #[test]
    fn a_secret_is_found_in_each_form_that_an_engine_prints() {
        assert_eq!(redact(&["hunter2"], "url = \"x:hunter2@y\""), "url = \"x:#@y\"");
        assert_eq!(redact(&["pass\"word"], r#"a = "pass\"word""#), r##"a = "#""##);
        assert_eq!(redact(&["first line\nsecond line"], "  first line\n  second line\n"), "  #\n  #\n");
        assert_eq!(redact(&[r#"{"key":"in-json"}"#], "key = \"in-json\""), "key = \"#\"");
        assert_eq!(redact(&["postgres://u:in-a-url@db/x"], "password in-a-url refused"), "password # refused");
    }

    #[test]
    fn overlapping_secrets_leave_nothing_behind() {
        assert_eq!(redact(&["abcdefgh", "efghijkl"], "<abcdefghijkl>"), "<#>");
    }

    #[test]
    fn a_short_secret_does_not_garble_other_words() {
        assert_eq!(redact(&["one", ""], "none = \"one\""), "none = #");
    }
}
