//! Recognises the changes that a plan has only because each run has its own checkout. A path into
//! the checkout is new in every plan, and a file that is written there is soon gone.

use regex::{Captures, Regex};
use serde_json::Value;

use super::configuration::Configuration;
use super::{PlanJson, ResourceChange, ValueChange};

/// The resource types that write a local file, each with the attribute that names the file. They
/// are those of the `local` provider, and the old form of `archive_file`.
const FILES: [(&str, &str); 3] = [
    ("local_file", "filename"),
    ("local_sensitive_file", "filename"),
    ("archive_file", "output_path"),
];

const CACHE_TOKEN: &str = "\0cache";
const CHECKOUT_TOKEN: &str = "\0checkout";

/// The folders in which a plan was made.
pub struct CheckoutPaths {
    pub root: String,
    /// The folder in the checkout where Terragrunt runs the engine. Its name is a hash of the
    /// checkout's path, so it differs in each run too.
    pub cache: Option<String>,
    /// The run's private home folder, and the real one that it stands for.
    pub homes: Option<(String, String)>,
    /// A pattern for the checkout or private home of any run. The group `cache` matches a
    /// Terragrunt folder after the checkout, and the group `home` matches a home.
    pub of_any_run: Regex,
}

impl CheckoutPaths {
    /// Returns `json` with this run's paths replaced by text that is the same in every run. The
    /// checkout and the cache become tokens, and the private home becomes the real one. The tokens
    /// start with a NUL, which JSON escapes, so no real value can equal one.
    pub fn replace_in(&self, json: String) -> String {
        let json = self
            .cache
            .as_ref()
            .map(|cache| json.replace(cache, CACHE_TOKEN))
            .unwrap_or(json);
        let json = self
            .homes
            .as_ref()
            .map(|(private, real)| json.replace(private, real))
            .unwrap_or(json);
        json.replace(&self.root, CHECKOUT_TOKEN)
    }

    /// Does as `replace_in` does, with tokens that people can read.
    pub fn shown_in(&self, text: &str) -> String {
        self.replace_in(text.to_owned())
            .replace(CACHE_TOKEN, "(cache)")
            .replace(CHECKOUT_TOKEN, "(checkout)")
    }

    /// Returns `before` with the paths of earlier runs replaced by this run's, as if the last apply
    /// had used this checkout. Any part that is the same in `after` stays as it is.
    pub fn rebase(&self, before: &Value, after: &Value) -> Value {
        match before {
            _ if before == after => before.clone(),
            Value::String(text) => {
                let own = |found: &Captures| {
                    let home = found
                        .name("home")
                        .and(self.homes.as_ref())
                        .map(|(private, _)| private);
                    home.or(found.name("cache").and(self.cache.as_ref()))
                        .unwrap_or(&self.root)
                        .clone()
                };
                self.of_any_run.replace_all(text, own).into_owned().into()
            }
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(at, item)| self.rebase(item, &after[at]))
                .collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(name, field)| (name.clone(), self.rebase(field, &after[name])))
                .collect(),
            _ => before.clone(),
        }
    }

    /// Whether the new checkout is the only cause of this change. The plan would not have the
    /// change if it were made in the checkout of the last apply.
    pub(in crate::domain::plan) fn is_the_cause_of(
        &self,
        resource: &ResourceChange,
        plan: &PlanJson,
    ) -> bool {
        let ResourceChange {
            address, change, ..
        } = resource;
        let has_other_cause = resource
            .action_reason
            .as_ref()
            .is_some_and(|it| it != "replace_because_cannot_update")
            || resource.previous_address.is_some()
            || change.importing.is_some();
        let code = Configuration::without_sources(plan);
        !has_other_cause
            && (self.only_checkout_differs(change) || self.only_rewrites(resource, plan))
            && !code
                .resource(address)
                .sets_an_unknown(&change.after_unknown)
    }

    /// Whether the path of the checkout is the only known thing that the change alters.
    pub(in crate::domain::plan) fn only_checkout_differs(&self, change: &ValueChange) -> bool {
        let before = self.rebase(&change.before, &change.after);
        !change.after.is_null() && before != change.before && change.keeps(&before)
    }

    /// Whether the change only writes a file into the checkout or the private home again, just as
    /// an earlier run did into its own.
    fn only_rewrites(&self, resource: &ResourceChange, plan: &PlanJson) -> bool {
        let change = &resource.change;
        let file = FILES
            .iter()
            .find(|(kind, _)| *kind == resource.kind)
            .and_then(|(_, it)| change.after[it].as_str());
        let mut own_folders = self
            .homes
            .iter()
            .map(|(private, _)| private)
            .chain([&self.root]);
        let is_gone_after_run = file.is_some_and(|file| {
            !file.starts_with('/') || own_folders.any(|it| file.starts_with(it))
        });
        let was_the_same = |drift: &ResourceChange| {
            drift.address == resource.address
                && drift.change.is(&["delete"])
                && change.keeps(&self.rebase(&drift.change.before, &change.after))
        };
        is_gone_after_run && change.is(&["create"]) && plan.resource_drift.iter().any(was_the_same)
    }
}
