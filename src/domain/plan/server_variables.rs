//! What the server gives a plan and its apply, which may differ between them on purpose, as a role to assume does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// A shorter value could be part of a setting by chance.
const SHORTEST_TELLING: usize = 8;

#[derive(Clone, Default)]
pub struct ServerVariables {
    /// The input variables that it sets, for plans or for applies.
    pub inputs: BTreeSet<String>,
    /// Each value of a variable that has one for plans and another for applies, with its name. The longest come first.
    two_sided: Vec<(String, String)>,
    /// The values of those that only applies get.
    apply_only: Vec<String>,
}

impl ServerVariables {
    pub fn new<'a>(
        for_plans: impl Iterator<Item = (&'a str, &'a str)>,
        for_applies: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let for_plans: BTreeMap<&str, &str> = for_plans.collect();
        let mut variables = Self::default();
        for (name, value) in for_applies {
            variables.inputs.extend(name.strip_prefix("TF_VAR_").map(str::to_owned));
            match for_plans.get(name) {
                Some(other) if *other == value => {}
                Some(other) => variables.two_sided.extend([*other, value].map(|it| (it.to_owned(), name.to_owned()))),
                None if value.len() >= SHORTEST_TELLING => variables.apply_only.push(value.to_owned()),
                None => {}
            }
        }
        variables.two_sided.retain(|(value, _)| !value.is_empty());
        variables.two_sided.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        variables
    }

    /// A setting with each such value replaced by its variable's name, as Terragrunt's `get_env` can put one anywhere.
    ///
    /// `None` if it has a value that only applies get, as there is no telling what a plan has in its place.
    pub(super) fn replace_in(&self, setting: &Value) -> Option<Value> {
        Some(match setting {
            Value::String(text) if self.apply_only.iter().any(|value| text.contains(value)) => return None,
            Value::String(text) => {
                let replace = |text: String, (value, name): &(String, String)| replace_word(&text, value, name);
                self.two_sided.iter().fold(text.clone(), replace).into()
            }
            Value::Array(items) => items.iter().map(|item| self.replace_in(item)).collect::<Option<_>>()?,
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| Some((key.clone(), self.replace_in(field)?))).collect::<Option<_>>()?
            }
            other => other.clone(),
        })
    }
}

/// Only where `word` is not a part of a longer one.
fn replace_word(text: &str, word: &str, name: &str) -> String {
    let mut replaced = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            replaced.extend([&text[done..start], "\0", name, "\0"]);
            done = end;
        }
    }
    replaced + &text[done..]
}
