//! Takes known secrets out of text, in each form in which an engine prints them.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::text::each_text;

const MASK: &str = "(sensitive value)";

/// Masking a shorter secret wherever it occurs would garble other words, and give it away by where the gaps are. So
/// a short one is masked only where it stands as a whole quoted string.
const SHORTEST_BARE: usize = 6;
const SHORTEST_UNMISTAKABLE: usize = 12;
const SECRET_FIELDS: [&str; 6] = ["key", "secret", "token", "pass", "auth", "credential"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    forms: BTreeSet<String>,
    /// The other fields of a secret that is JSON, such as the name of the project in a Google key.
    #[serde(skip)]
    bystanders: BTreeSet<String>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        let quoted = Value::from(secret).to_string();
        if secret.len() < SHORTEST_BARE {
            self.forms.insert(Unwrapped::of(&quoted).text);
            return;
        }
        // An engine shows the lines of a long string one by one, and JSON text as a structure.
        let forms =
            secret.lines().chain([secret, &quoted[1..quoted.len() - 1]]).map(|form| Unwrapped::of(form.trim()).text);
        self.forms.extend(forms.filter(|form| form.len() >= SHORTEST_BARE));
        if let Ok(structure @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(secret) {
            self.add_value(&structure);
            let is_plain = |name: &str| !SECRET_FIELDS.iter().any(|word| name.to_ascii_lowercase().contains(word));
            let fields = structure.as_object().into_iter().flatten().filter(|(name, _)| is_plain(name));
            self.bystanders.extend(fields.filter_map(|(_, value)| Some(value.as_str()?.to_owned())));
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
        self.bystanders.extend(other.bystanders.iter().cloned());
    }

    pub fn without(&self, other: &Secrets) -> Self {
        Self { forms: &self.forms - &other.forms, ..Self::default() }
    }

    /// For masking in all text, where a short one could as well be the name of a project or a person.
    pub fn unmistakable(&self) -> Self {
        let forms = self.forms.difference(&self.bystanders).filter(|form| form.len() >= SHORTEST_UNMISTAKABLE);
        Self { forms: forms.cloned().collect(), ..Self::default() }
    }

    pub fn redactor(&self) -> Redactor {
        Redactor(AhoCorasick::new(&self.forms).ok())
    }
}

/// `None` if the secrets were too large to search for, in which case everything is masked.
pub struct Redactor(Option<AhoCorasick>);

impl Redactor {
    pub fn finds_secret_in(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|matcher| matcher.is_match(&Unwrapped::of(text).text))
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_unless(text, |_| false)
    }

    pub fn redact_json(&self, value: &mut Value) {
        each_text(value, &|text| {
            if text.len() >= SHORTEST_BARE {
                *text = self.redact(text);
            }
        });
    }

    /// Only an instance key can hold a value. Masking a name from the code that happens to equal a secret would hide
    /// which resource is meant, and give the secret away.
    pub fn redact_address(&self, address: &str) -> String {
        self.redact_unless(address, |before| !before.contains('['))
    }

    /// The same goes for the two lines that open each resource in a plan. Values are indented further.
    pub fn redact_diff(&self, diff: &str) -> String {
        self.redact_unless(diff, |before| {
            let line = before.rsplit_once('\n').map_or(before, |(_, line)| line);
            let opens_resource = line.get(4..).is_some_and(|rest| rest.starts_with("resource "));
            opens_resource || (line.starts_with("  # ") && !line.contains(['[', '"']))
        })
    }

    /// `is_name` is given the text before each match.
    fn redact_unless(&self, text: &str, is_name: impl Fn(&str) -> bool) -> String {
        let Some(matcher) = &self.0 else { return MASK.to_owned() };
        // Overlapping matches are joined, so that masking one secret cannot leave the tail of another.
        let unwrapped = Unwrapped::of(text);
        let matches = matcher.find_overlapping_iter(&unwrapped.text);
        let mut found: Vec<_> =
            matches.map(|found| unwrapped.original(found.start())..unwrapped.original(found.end())).collect();
        found.retain(|range| !is_name(&text[..range.start]));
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

/// Text with each run of white space made one space. An engine wraps its errors, and any secret in them.
struct Unwrapped {
    text: String,
    /// Where each run ends in `text`, and where in the original.
    run_ends: Vec<(usize, usize)>,
}

impl Unwrapped {
    fn of(original: &str) -> Self {
        let (mut text, mut run_ends) = (String::with_capacity(original.len()), Vec::new());
        let mut rest = original;
        while let Some((word, after)) = rest.split_once(char::is_whitespace) {
            text.extend([word, " "]);
            rest = after.trim_start();
            run_ends.push((text.len(), original.len() - rest.len()));
        }
        Self { text: text + rest, run_ends }
    }

    fn original(&self, offset: usize) -> usize {
        let runs_before = &self.run_ends[..self.run_ends.partition_point(|(end, _)| *end <= offset)];
        runs_before.last().map_or(offset, |(end, original_end)| original_end + (offset - end))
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
        assert_eq!(redact(&["first line\nsecond line"], "  first line\n- second line\n"), "  #\n- #\n");
        assert_eq!(redact(&["correct horse  battery"], "é \u{a0} 'correct\n  horse battery'\n x"), "é \u{a0} '#'\n x");
        assert_eq!(redact(&[r#"{"key":"in-json"}"#], "key = \"in-json\""), "key = \"#\"");
        assert_eq!(redact(&["postgres://u:in-a-url@db/x"], "password in-a-url refused"), "password # refused");
    }

    #[test]
    fn names_from_the_code_stay_readable() {
        let mut secrets = Secrets::default();
        secrets.add("postgres");
        let diff =
            "  # db.postgres[\"postgres\"] will be created\n  + resource \"db\" \"postgres\" {\n      # postgres";
        let masked = "  # db.postgres[\"*\"] will be created\n  + resource \"db\" \"postgres\" {\n      # *";
        assert_eq!(secrets.redactor().redact_diff(diff).replace(MASK, "*"), masked);
        assert_eq!(
            secrets.redactor().redact_address("db.postgres[\"postgres\"]").replace(MASK, "*"),
            "db.postgres[\"*\"]"
        );
    }

    #[test]
    fn the_names_in_a_key_file_are_not_masked_in_all_text() {
        let mut secrets = Secrets::default();
        secrets
            .add(r#"{"type": "service_account", "project_id": "acme-production", "private_key": "long-enough-key"}"#);
        let masked = secrets.unmistakable().redactor().redact("google_service_account acme-production long-enough-key");
        assert_eq!(masked.replace(MASK, "#"), "google_service_account acme-production #");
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
