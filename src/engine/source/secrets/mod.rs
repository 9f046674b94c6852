//! Finds the values of a root module's sensitive variables, without the engine.

pub mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hcl::Block;
use serde_json::Value;

use self::modules::Search;
use super::{attributes, code_in, labels, names_in, read};
use crate::projects::syntax;
use crate::util::redact::Secrets;

/// Returns the values that a root module's files and the environment give to its sensitive
/// variables.
///
/// A plan that fails early has no JSON to take these from, and its errors quote source lines.
pub fn declared_secrets(
    dir: &Path,
    var_files: &[String],
    from_environment: impl Fn(&str) -> Option<String>,
) -> Secrets {
    let mut secrets = Secrets::default();
    let mut sensitive = BTreeSet::new();
    for (name, text) in
        code_in(dir).filter(|(_, text)| text.contains("sensitive") || text.contains("ephemeral"))
    {
        let Some(body) = syntax::parse(&name, &text) else {
            add_assigned(
                text.lines()
                    .filter(|line| line.contains("default") || line.contains("sensitive(")),
                &mut secrets,
            );
            continue;
        };
        for variable in syntax::blocks(&body, "variable").filter(|variable| is_sensitive(variable))
        {
            secrets.add_value(&attributes(&variable.body)["default"]);
            sensitive.insert(labels(variable));
        }
    }
    secrets.extend(&values_of(&sensitive, dir, var_files, from_environment));
    secrets
}

/// Returns the values that an error could show, of all that is marked sensitive in a root module or
/// in a module that it calls.
pub fn secrets_in_code(
    dir: &Path,
    installed: &BTreeMap<String, PathBuf>,
    var_files: &[String],
    from_environment: impl Fn(&str) -> Option<String>,
) -> Secrets {
    let mut search = Search::new(installed);
    let sensitive = search.module(dir, "");
    search
        .secrets
        .extend(&values_of(&sensitive, dir, var_files, from_environment));
    search.secrets
}

pub(super) fn is_sensitive(variable: &Block) -> bool {
    let settings = attributes(&variable.body);
    ["sensitive", "ephemeral"]
        .iter()
        .any(|mark| settings[mark] == true)
}

fn values_of(
    sensitive: &BTreeSet<String>,
    dir: &Path,
    var_files: &[String],
    from_environment: impl Fn(&str) -> Option<String>,
) -> Secrets {
    let mut secrets = Secrets::default();
    let nearby = names_in(dir)
        .into_iter()
        .filter(|name| name.ends_with(".tfvars") || name.ends_with(".tfvars.json"));
    let names = nearby
        .chain(var_files.iter().cloned())
        .filter(|_| !sensitive.is_empty());
    for text in names.filter_map(|name| read(dir, &name)) {
        match serde_json::from_str(&text)
            .ok()
            .or_else(|| Some(attributes(&syntax::parse(".tfvars", &text)?)))
        {
            Some::<Value>(values) => sensitive
                .iter()
                .for_each(|name| secrets.add_value(&values[name])),
            None => add_assigned(text.lines(), &mut secrets),
        }
    }
    sensitive
        .iter()
        .filter_map(|name| from_environment(name))
        .for_each(|value| secrets.add(&value));
    secrets
}

/// Adds the value on each line to `secrets`. It is for a file that does not parse, where there is
/// no telling which values are the sensitive ones.
fn add_assigned<'a>(lines: impl Iterator<Item = &'a str>, secrets: &mut Secrets) {
    for line in lines {
        let value = line.split_once(['=', ':']).map_or(line, |(_, value)| value);
        secrets.add(value.trim().trim_matches(['"', ',']));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::source::tests::module_with;

    #[test]
    fn a_sensitive_variable_declared_in_json_is_a_secret() {
        let dir = module_with(
            json!({"variable": {"password": {"sensitive": true, "default": "correct-horse"}}}),
        );
        assert!(
            declared_secrets(dir.path(), &[], |_| None)
                .redactor()
                .finds_secret_in("is correct-horse")
        );
    }
}
