//! Takes known secrets out of text, in each form in which an engine prints them.

mod credentials;
pub mod names;
mod spelling;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_URL_SAFE, Engine};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::spelling::{Normalized, in_base64, without_quoting};
use super::text::each_text;

pub const MASK: &str = "(sensitive value)";

/// How the header of each of Planwire's own OIDC tokens starts. Those are renewed while a run goes
/// on, so they are found by this, and not by their values.
pub const OWN_TOKEN_HEADER: &str = r#"{"kid":"planwire-"#;

/// Matches a token with that header. Fifteen bytes of it are the same twenty characters in any.
static OWN_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let start = BASE64_URL_SAFE.encode(&OWN_TOKEN_HEADER[..15]);
    Regex::new(&format!("{start}[A-Za-z0-9_.-]*")).expect("the pattern is valid")
});

/// The length from which a secret is masked wherever it occurs. Doing that to a shorter one would
/// garble other words, and give it away by where the gaps are. So a short one is masked only where
/// it stands as a whole quoted string.
const SHORTEST_BARE: usize = 6;
/// The length from which a secret is unlikely to be an ordinary word or name too.
const SHORTEST_UNMISTAKABLE: usize = 12;

/// A set of secrets, each kept in all the forms that are searched for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// The forms to search for in `Normalized::unwrapped` text.
    forms: BTreeSet<String>,
    /// The forms to search for in `Normalized::unescaped` text.
    #[serde(default)]
    unescaped: BTreeSet<String>,
    /// The values of those fields of a JSON secret whose names do not suggest a secret.
    #[serde(skip)]
    non_secret_fields: BTreeSet<String>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        let quoted = Value::from(secret).to_string();
        if secret.len() < SHORTEST_BARE {
            self.forms.insert(Normalized::unwrapped(&quoted).text);
            return;
        }
        let structure = serde_json::from_str(secret)
            .ok()
            .filter(|it: &Value| it.is_object() || it.is_array());
        // An engine shows the lines of a long string one by one.
        let lines = secret.lines().filter(|_| structure.is_none());
        let forms = lines
            .chain([secret, &quoted[1..quoted.len() - 1]])
            .map(|form| Normalized::unwrapped(form.trim()).text);
        self.forms
            .extend(forms.filter(|form| form.len() >= SHORTEST_BARE));

        // A secret of only letters and digits has one spelling. It is not searched for in unescaped
        // text, which has no spaces, as it could be found there across two words.
        let has_spellings = !secret.chars().all(|c| c.is_ascii_alphanumeric());
        let spellings = [without_quoting(secret), Normalized::unescaped(secret).text]
            .into_iter()
            .filter(|_| has_spellings);
        let encoded = in_base64(secret).map(|form| without_quoting(&form));
        self.unescaped.extend(
            spellings
                .chain(encoded)
                .filter(|form| form.len() >= SHORTEST_BARE),
        );

        if let Some(structure) = structure {
            self.add_fields(&structure);
        }
        if let Some(password) = url::Url::parse(secret)
            .ok()
            .as_ref()
            .and_then(url::Url::password)
        {
            self.add(password);
        }
    }

    /// Adds every string and number in `value`, however deep.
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
        self.unescaped.extend(other.unescaped.iter().cloned());
        self.non_secret_fields
            .extend(other.non_secret_fields.iter().cloned());
    }

    pub fn without(&self, other: &Secrets) -> Self {
        Self {
            forms: &self.forms - &other.forms,
            unescaped: &self.unescaped - &other.unescaped,
            ..Self::default()
        }
    }

    /// Returns the secrets that can be masked in any text. It leaves out short ones, which could as
    /// well be the name of a project or a person, and the `non_secret_fields`.
    pub fn long_only(&self) -> Self {
        let non_secret_fields = self
            .non_secret_fields
            .iter()
            .flat_map(|text| [text.clone(), without_quoting(text)])
            .collect();
        let those_of = |all: &BTreeSet<String>| {
            all.difference(&non_secret_fields)
                .filter(|form| form.len() >= SHORTEST_UNMISTAKABLE)
                .cloned()
                .collect()
        };
        Self {
            forms: those_of(&self.forms),
            unescaped: those_of(&self.unescaped),
            ..Self::default()
        }
    }

    pub fn redactor(&self) -> Redactor {
        Redactor(
            AhoCorasick::new(&self.forms)
                .ok()
                .zip(AhoCorasick::new(&self.unescaped).ok()),
        )
    }
}

/// Finds and masks a fixed set of secrets. It holds `None` if they were too large to search for, in
/// which case everything is masked.
pub struct Redactor(Option<(AhoCorasick, AhoCorasick)>);

impl Redactor {
    pub fn finds_secret_in(&self, text: &str) -> bool {
        self.find(text).is_none_or(|found| !found.is_empty())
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

    /// Redacts a resource address from its first `[` on, as only an instance key can hold a value.
    /// Masking a name from the code that happens to equal a secret would hide which resource is
    /// meant, and give the secret away.
    pub fn redact_address(&self, address: &str) -> String {
        self.redact_unless(address, |found| !address[..found.start].contains('['))
    }

    /// Redacts the text of a plan. As in `redact_address`, names from the code stay readable: those
    /// in the two lines that open each resource. Values are indented further than these lines.
    ///
    /// `literals` are the ranges, in order, that only repeat what the code says there. They are not
    /// masked either.
    pub fn redact_diff(&self, diff: &str, literals: &[Range<usize>]) -> String {
        self.redact_unless(diff, |found| {
            let around =
                literals[..literals.partition_point(|literal| literal.start <= found.start)].last();
            let before = &diff[..found.start];
            let line = before.rsplit_once('\n').map_or(before, |(_, line)| line);
            let opens_resource = line
                .get(4..)
                .is_some_and(|rest| rest.starts_with("resource "));
            opens_resource
                || (line.starts_with("  # ") && !line.contains(['[', '"']))
                || around.is_some_and(|literal| found.end <= literal.end)
        })
    }

    fn redact_unless(&self, text: &str, is_exempt: impl Fn(&Range<usize>) -> bool) -> String {
        let Some(mut found) = self.find(text) else {
            return MASK.to_owned();
        };
        found.retain(|range| !is_exempt(range));
        // Overlapping matches are joined, so that masking one secret cannot leave the tail of
        // another.
        found.sort_by_key(|range| range.start);
        let mut redacted = String::with_capacity(text.len());
        let mut copied = 0;
        for range in found {
            if range.start >= copied {
                redacted.push_str(&text[copied..range.start]);
                redacted.push_str(MASK);
            }
            copied = copied.max(range.end);
        }
        redacted + &text[copied..]
    }

    fn find(&self, text: &str) -> Option<Vec<Range<usize>>> {
        let (forms, unescaped) = self.0.as_ref()?;
        let search = |matcher: &AhoCorasick, normalize: fn(&str) -> Normalized| {
            if matcher.patterns_len() == 0 {
                return Vec::new();
            }
            let normalized = normalize(text);
            matcher
                .find_overlapping_iter(&normalized.text)
                .map(|found| normalized.original(found.range()))
                .collect()
        };
        Some(
            [
                search(forms, Normalized::unwrapped),
                search(unescaped, Normalized::unescaped),
                OWN_TOKEN.find_iter(text).map(|it| it.range()).collect(),
            ]
            .concat(),
        )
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
        assert_eq!(
            redact(&["hunter2"], "url = \"x:hunter2@y\""),
            "url = \"x:#@y\""
        );
        assert_eq!(
            redact(&["pass\"word"], r#"a = "pass\"word""#),
            r##"a = "#""##
        );
        assert_eq!(
            redact(
                &["first line\nsecond line"],
                "  first line\n- second line\n"
            ),
            "  #\n- #\n"
        );
        assert_eq!(
            redact(
                &["correct horse  battery"],
                "é \u{a0} 'correct\n  horse battery'\n x"
            ),
            "é \u{a0} '#'\n x"
        );
        assert_eq!(
            redact(&[r#"{"key":"in-json"}"#], "key = \"in-json\""),
            "key = \"#\""
        );
        assert_eq!(
            redact(&["postgres://u:in-a-url@db/x"], "password in-a-url refused"),
            "password # refused"
        );
    }

    #[test]
    fn names_from_the_code_stay_readable() {
        let mut secrets = Secrets::default();
        secrets.add("postgres");
        let diff = "  # db.postgres[\"postgres\"] will be created\n  + resource \"db\" \"postgres\" {\n      # postgres";
        let masked =
            "  # db.postgres[\"*\"] will be created\n  + resource \"db\" \"postgres\" {\n      # *";
        assert_eq!(
            secrets.redactor().redact_diff(diff, &[]).replace(MASK, "*"),
            masked
        );
        assert_eq!(
            secrets
                .redactor()
                .redact_address("db.postgres[\"postgres\"]")
                .replace(MASK, "*"),
            "db.postgres[\"*\"]"
        );
    }

    #[test]
    fn a_secret_is_found_in_the_spellings_of_json_urls_and_shells() {
        let spellings = [
            r#"a\u0026b\u003cit's \"é😀\" 1+1/%41\\n$x"#,
            r#"a&b<it's \"\u00e9\ud83d\ude00\" 1+1\/%41\\n$x"#,
            r#"a\\u0026b\\u003cit's \\\"é😀\\\" 1+1/%41\\\\n$x"#,
            "a%26b%3Cit%27s+%22%C3%A9%F0%9F%98%80%22+1%2B1%2F%2541%5Cn%24x",
            "a&b%3cit's%20%22%c3%a9%f0%9f%98%80%22%201+1%2f%2541%5cn$x",
            r#"a&b<it'\''s "é😀" 1+1/%41\n$x"#,
            r#"a&b<it'"'"'s "é😀" 1+1/%41\n$x"#,
            r#"a\&b\<it\'s\ \"é😀\"\ 1+1/%41\\n\$x"#,
        ];
        for spelling in spellings {
            assert_eq!(
                redact(
                    &[r#"a&b<it's "é😀" 1+1/%41\n$x"#],
                    &format!("é = '{spelling}' é")
                ),
                "é = '#' é"
            );
        }
    }

    #[test]
    fn a_secret_is_found_in_base64_wherever_it_stands_in_the_text() {
        use base64::Engine;
        use base64::engine::general_purpose::{STANDARD, URL_SAFE};

        let secret = "correct>>>horse???battery";
        for (alphabet, before) in [STANDARD, URL_SAFE]
            .iter()
            .flat_map(|it| [0, 1, 2].map(|before| (it, before)))
        {
            let mut encoded = alphabet.encode(format!("{}{secret}\n", "u".repeat(before)));
            encoded.insert(20, '\n');
            assert!(redact(&[secret], &encoded).len() <= 8, "{encoded}");
        }
    }

    #[test]
    fn the_fields_of_credentials_that_are_no_secret_stay_readable() {
        let key = r#"{
            "type": "service_account",
            "project_id": "acme-prod",
            "private_key": "long-enough-key",
            "webhook_url": "https://example.com/T0"
        }"#;
        let text = "type = \"service_account\" acme-prod long-enough-key https://example.com/T0";
        assert_eq!(
            redact(&[key], text),
            "type = \"service_account\" acme-prod # #"
        );
        assert_eq!(
            redact(&[r#"{"project_id": "acme-prod"}"#], "acme-prod"),
            "#",
            "these are no credentials"
        );
    }

    #[test]
    fn only_the_secrets_of_a_file_are_masked() {
        let files = [
            "db.example.com:5432:orders:deployer:the-hidden-one\r\n",
            "machine db.example.com login deployer password the-hidden-one",
            "[default]\nregion = db.example.com\naws_secret_access_key = the-hidden-one\n",
            "users:\n- name: deployer\n  user:\n    token: 'the-hidden-one'\n",
            r#"{"client_email":"deployer","private_key":"the-hidden-one\nsecond line"}"#,
            "-----BEGIN PRIVATE KEY-----\nthe-hidden-one\n-----END PRIVATE KEY-----\n",
            "https://deployer:the-hidden-one@db.example.com\n",
            "the-hidden-one\n",
        ];
        for file in files {
            let mut secrets = Secrets::default();
            secrets.add_file(file);
            let masked = secrets
                .redactor()
                .redact("deployer the-hidden-one db.example.com")
                .replace(MASK, "#");
            assert_eq!(masked, "deployer # db.example.com", "{file}");
        }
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
