//! Replaces `${NAME}` and `${file:PATH}` in the strings of the settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::read;
use crate::config::check::ConfigError;
use crate::util::text;

/// The process's environment.
pub type Variables = BTreeMap<String, String>;

/// Expands the strings of the settings, and records which variables and files that took.
pub struct Expansion<'a> {
    variables: &'a Variables,
    /// Each value that has been put in, by what stood between the braces.
    values: Variables,
    /// The variables that an `apply_env` reads.
    pub for_applies: BTreeSet<String>,
    pub files: Vec<PathBuf>,
    unset: Vec<String>,
}

/// Returns `NAME_FILE`, the variable that names a file with the value of `name` in it. Containers
/// pass their secrets that way.
pub fn file_variable(name: &str) -> String {
    format!("{name}_FILE")
}

impl<'a> Expansion<'a> {
    pub fn of(variables: &'a Variables) -> Self {
        Self {
            variables,
            values: Variables::new(),
            for_applies: BTreeSet::new(),
            files: Vec::new(),
            unset: Vec::new(),
        }
    }

    /// Expands every string in the settings. The error is the first mistake, and also names every
    /// other variable that is not set, so that they can all be fixed before the next start.
    pub fn expand_all(&mut self, settings: &mut DeTable) -> Result<(), ConfigError> {
        let each = settings
            .iter_mut()
            .flat_map(|(key, value)| self.expand_below(value, &[key.get_ref().to_string()]));
        let Some(mut first) = each.collect::<Vec<_>>().into_iter().next() else {
            return Ok(());
        };
        let others: BTreeSet<&str> = self
            .unset
            .iter()
            .map(String::as_str)
            .filter(|name| !first.message.contains(&format!(" {name} ")))
            .collect();
        if !others.is_empty() {
            first.message += &format!(" (also not set: {})", Vec::from_iter(others).join(", "));
        }
        Err(first)
    }

    fn expand_below(&mut self, value: &mut Spanned<DeValue>, path: &[String]) -> Vec<ConfigError> {
        let below = |segment: String| [path, &[segment]].concat();
        match value.get_mut() {
            _ if is_for_a_shell(path) => Vec::new(),
            DeValue::String(text) => {
                let is_for_applies = path.get(2).is_some_and(|key| key == "apply_env");
                let expanded = self
                    .expand(text, is_for_applies)
                    .map(|expanded| *text = expanded.into());
                Vec::from_iter(expanded.err().map(|message| ConfigError {
                    path: path.to_vec(),
                    message,
                }))
            }
            DeValue::Array(items) => items
                .iter_mut()
                .enumerate()
                .flat_map(|(at, item)| self.expand_below(item, &below(at.to_string())))
                .collect(),
            DeValue::Table(table) => table
                .iter_mut()
                .flat_map(|(key, item)| self.expand_below(item, &below(key.get_ref().to_string())))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Replaces each expanded value in an error message with its `${NAME}`, as it may be a secret.
    /// Values of under 12 bytes are left as they are.
    pub fn without_values(&self, message: String) -> String {
        let values = self.values.iter().filter(|(_, value)| value.len() >= 12);
        values.fold(message, |message, (name, value)| {
            message.replace(value.trim(), &format!("${{{name}}}"))
        })
    }

    /// Expands one string, in which `$${` stands for a literal `${`. With `is_for_applies`, the
    /// names that it reads are added to `for_applies`.
    pub fn expand(&mut self, text: &str, is_for_applies: bool) -> Result<String, String> {
        if let Some(name) = text
            .strip_prefix('$')
            .filter(|name| self.variables.contains_key(*name))
        {
            return Err(format!(
                "to read the environment, write ${{{name}}}, with braces"
            ));
        }
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let name;
            (name, rest) = after
                .split_once('}')
                .ok_or("`${` is not closed; add `}`, or write `$${` for the text itself")?;
            let value = self.value_of(name)?;
            expanded.extend([before, &value]);
            self.values.insert(name.to_owned(), value);
            self.for_applies
                .extend(is_for_applies.then(|| name.to_owned()));
        }
        Ok(expanded + rest)
    }

    fn value_of(&mut self, name: &str) -> Result<String, String> {
        let variables = self.variables;
        if let Some(file) = name.strip_prefix("file:") {
            return self.contents_of(file);
        }
        let file = variables
            .get(&file_variable(name))
            .filter(|file| !file.is_empty());
        match (variables.get(name), file) {
            (Some(value), _) => Ok(value.clone()),
            // The error names the variable and not the path, in case the secret itself was put
            // there by mistake.
            (None, Some(file)) => self
                .contents_of(file)
                .map_err(|why| why.replace(file, &file_variable(name))),
            (None, None) => {
                self.unset.push(name.to_owned());
                Err(
                    match text::nearest(name, variables.keys().map(String::as_str)) {
                        Some(near) => {
                            format!(
                                "the environment variable {name} is not set; set it, or did you mean {near}?"
                            )
                        }
                        None => format!(
                            "the environment variable {name} is not set; set it before starting Planwire"
                        ),
                    },
                )
            }
        }
    }

    fn contents_of(&mut self, file: &str) -> Result<String, String> {
        let contents = read(file.as_ref()).map_err(|error| format!("{error:#}"))?;
        self.files.push(file.into());
        Ok(contents.trim_end_matches(['\r', '\n']).to_owned())
    }
}

/// Whether `path` is that of the workflows or of a hook. Those are not expanded, as `${NAME}` in
/// them is a variable of the run, for a shell to read.
fn is_for_a_shell(path: &[String]) -> bool {
    match path {
        [table] => table == "workflow",
        [table, _, key] => table == "repo" && (key == "before" || key == "after"),
        _ => false,
    }
}
