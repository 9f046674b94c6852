//! Finds the secrets in the code of a root module and of the modules that it calls, without the
//! engine.
//!
//! An error quotes lines of code. It can also show a value that has yet to reach the variable or
//! the `sensitive(…)` call that marks it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hcl::{Block, Body};
use regex::Regex;

use super::is_sensitive;
use crate::domain::plan::ModuleSource;
use crate::engine::source::{code_in, labels, text_of};
use crate::projects::syntax;
use crate::util::redact::Secrets;
use crate::util::text::QUOTED;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bvar\.([\w-]+)").expect("the pattern is valid"));
static SENSITIVE_CALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bsensitive\(").expect("the pattern is valid"));

/// A walk through a module and those that it calls, which collects the strings that end up in
/// something sensitive.
pub struct Search<'a> {
    /// The folders of the modules that `init` has installed, by the path of their calls, as in
    /// `db.user`.
    installed: &'a BTreeMap<String, PathBuf>,
    /// For each module folder that has been searched, the variables whose values are or become
    /// sensitive.
    seen: BTreeMap<PathBuf, BTreeSet<String>>,
    pub secrets: Secrets,
}

impl<'a> Search<'a> {
    pub fn new(installed: &'a BTreeMap<String, PathBuf>) -> Self {
        Self {
            installed,
            seen: BTreeMap::new(),
            secrets: Secrets::default(),
        }
    }

    /// Searches the module in `dir`, and returns its variables whose values are or become
    /// sensitive. `key` is the path of its call.
    pub fn module(&mut self, dir: &Path, key: &str) -> BTreeSet<String> {
        let Ok(dir) = dir.canonicalize() else {
            return BTreeSet::new();
        };
        if let Some(known) = self.seen.get(&dir) {
            return known.clone();
        }
        self.seen.insert(dir.clone(), BTreeSet::new());
        let bodies = code_in(&dir).map(|(name, text)| syntax::parse_leniently(&name, &text).body);
        let body = Body::from_iter(bodies.flatten());
        let locals = syntax::blocks(&body, "locals").flat_map(|block| block.body.attributes());
        let locals = BTreeMap::from_iter(
            locals.map(|local| (local.key().to_owned(), local.expr().to_string())),
        );

        let mut marked = marked_in(&body);
        for call in syntax::blocks(&body, "module") {
            let sensitive = self.call(&dir, key, call);
            let arguments = call
                .body
                .attributes()
                .filter(|argument| sensitive.contains(argument.key()));
            marked.extend(arguments.map(|argument| argument.expr().to_string()));
        }
        let code = ModuleSource::with_locals(marked.join("\n"), &locals);
        self.add_strings(&code);

        let mut names = BTreeSet::from_iter(
            VARIABLE
                .captures_iter(&code)
                .map(|found| found[1].to_owned()),
        );
        for variable in syntax::blocks(&body, "variable") {
            if is_sensitive(variable) || names.contains(&labels(variable)) {
                names.insert(labels(variable));
                if let Some(default) = syntax::attribute(&variable.body, "default") {
                    self.add_strings(&default.to_string());
                }
            }
        }
        self.seen.insert(dir, names.clone());
        names
    }

    fn call(&mut self, dir: &Path, key: &str, call: &Block) -> BTreeSet<String> {
        let key = format!("{key}.{}", labels(call))
            .trim_start_matches('.')
            .to_owned();
        let local = syntax::attribute(&call.body, "source")
            .and_then(text_of)
            .filter(|source| source.starts_with('.'));
        let called = local
            .map(|source| dir.join(source))
            .or_else(|| self.installed.get(&key).cloned());
        called
            .map(|called| self.module(&called, &key))
            .unwrap_or_default()
    }

    fn add_strings(&mut self, code: &str) {
        for string in QUOTED.find_iter(code) {
            let is_key = code[string.end()..].starts_with(" = ");
            if let (Ok::<String, _>(text), false) = (serde_json::from_str(string.as_str()), is_key)
            {
                self.secrets.add(&text);
            }
        }
        for heredoc in code.split("<<").skip(1) {
            let mut lines = heredoc.lines().map(str::trim);
            let end = lines.next().unwrap_or_default().trim_start_matches('-');
            lines
                .take_while(|line| *line != end)
                .for_each(|line| self.secrets.add(line));
        }
    }
}

/// Returns the code of the argument of each `sensitive(…)` in `body`.
fn marked_in(body: &Body) -> Vec<String> {
    let own = body.attributes().flat_map(|attribute| {
        let code = attribute.expr().to_string();
        Vec::from_iter(
            SENSITIVE_CALL
                .find_iter(&code)
                .map(|call| argument(&code[call.end()..]).to_owned()),
        )
    });
    own.chain(body.blocks().flat_map(|block| marked_in(&block.body)))
        .collect()
}

/// Returns the start of `code`, up to the bracket that closes the call that it is in.
fn argument(code: &str) -> &str {
    let blanked = QUOTED.replace_all(code, |found: &regex::Captures| " ".repeat(found[0].len()));
    let mut depth = 0;
    let end = blanked.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth < 0
    });
    &code[..end.unwrap_or(code.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_followed_back_from_where_it_is_marked() {
        let dir = tempfile::tempdir().unwrap();
        let root = r#"
            variable "given" { default = "root-default" }
            locals {
              passed = "by-a-local"
              both   = { open = "readable-1", shut = sensitive(trim("in (a) call", ")")), after = "readable-2" }
            }
            module "db" {
              source = "./db"
              name   = "readable-3"
              first  = "in-the-call"
              second = ["${var.given}", local.passed, "last-in-list"]
            }"#;
        let db = r#"
            variable "name" {}
            variable "first" { sensitive = true }
            variable "second" {}
            variable "third" {
              sensitive = true
              default   = "module-default"
            }
            locals { marked = sensitive(var.second) }"#;
        std::fs::create_dir(dir.path().join("db")).unwrap();
        std::fs::write(dir.path().join("main.tf"), root).unwrap();
        std::fs::write(dir.path().join("db/main.tf"), db).unwrap();

        let installed = BTreeMap::new();
        let mut search = Search::new(&installed);
        assert_eq!(search.module(dir.path(), ""), ["given".to_owned()].into());
        let redactor = search.secrets.redactor();
        for secret in [
            "root-default",
            "by-a-local",
            "in (a) call",
            "in-the-call",
            "last-in-list",
            "module-default",
        ] {
            assert!(redactor.finds_secret_in(secret), "{secret}");
        }
        assert!(!redactor.finds_secret_in("readable-1 readable-2 readable-3"));
    }
}
