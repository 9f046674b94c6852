//! The configuration files of each directory, parsed, with the parts that discovery looks at picked out.

use std::collections::{BTreeMap, BTreeSet};

use hcl::{Block, Body, Expression};

use super::path;
use super::syntax::{self, attribute, blocks, label};
use super::tree::Tree;

pub type Modules = BTreeMap<String, Module>;

#[derive(Debug, Default)]
pub struct Module {
    /// A `backend` or a `cloud` block.
    pub backend: Option<Block>,
    /// A file that does not parse seems to have one.
    pub may_have_backend: bool,
    pub configures_provider: bool,
    /// With their defaults.
    pub variables: BTreeMap<String, Option<Expression>>,
    pub locals: BTreeMap<String, Expression>,
    pub calls: Vec<Located<Block>>,
    /// The blocks that call a function which reads files, and those that read another state.
    pub readers: Vec<Located<Block>>,
    /// The paths in quotes in a file that does not parse, any of which may be a module's.
    pub guessed_calls: BTreeSet<String>,
    /// Paths that its code spells out, which a provider or a provisioner may read.
    pub spelled: BTreeSet<Spelled>,
    /// Its code names a Markdown file, so one may be more than documentation.
    pub names_markdown: bool,
    pub uses_workspace: bool,
}

#[derive(Debug)]
pub struct Located<T> {
    pub file: String,
    pub item: T,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spelled {
    /// A file, or the directory of those that an expression chooses from.
    pub path: String,
    /// Otherwise it starts from the root module, where the engine runs.
    pub is_from_module: bool,
    pub file: String,
}

pub fn is_configuration(path: &str) -> bool {
    let name = path::file_name(path);
    // Engines skip hidden files.
    !name.starts_with('.') && [".tf", ".tofu", ".tf.json", ".tofu.json"].iter().any(|ending| name.ends_with(ending))
}

pub fn is_remote_state(block: &Block) -> bool {
    block.identifier() == "data" && label(block) == "terraform_remote_state"
}

pub fn is_local(source: &str) -> bool {
    source.starts_with("./") || source.starts_with("../")
}

pub fn read_all(tree: &Tree) -> Modules {
    let mut files: Vec<&str> = tree.paths().filter(|file| is_configuration(file)).collect();
    // What is read later has the last word: `.tofu` after `.tf`, and an override file after both.
    files.sort_by_key(|file| (file.contains("override."), file.contains(".tofu")));
    let mut modules = Modules::new();
    for file in files {
        let text = tree.text(file).unwrap_or_default();
        modules.entry(path::parent(file).to_owned()).or_default().read_file(file, &text);
    }
    modules
}

impl Module {
    pub fn has_backend(&self) -> bool {
        self.backend.is_some() || self.may_have_backend
    }

    /// The sources that are written out in full.
    pub fn literal_sources(&self) -> impl Iterator<Item = &str> {
        let written = self.calls.iter().filter_map(|call| match attribute(&call.item.body, "source")? {
            Expression::String(source) => Some(source),
            _ => None,
        });
        written.chain(&self.guessed_calls).map(String::as_str).filter(|source| is_local(source))
    }

    fn read_file(&mut self, file: &str, text: &str) {
        match syntax::parse(file, text) {
            Some(body) => self.read_body(file, body, text.contains("file")),
            None => {
                self.may_have_backend |= text.lines().any(|line| line.trim_start().starts_with("backend \""));
                self.guessed_calls.extend(syntax::quoted(text).filter(|text| is_local(text)).map(str::to_owned));
            }
        }
        let spelled: Vec<Spelled> = paths_in(file, text).collect();
        let sources: BTreeSet<String> = self.literal_sources().map(str::to_owned).collect();
        self.spelled.extend(spelled.into_iter().filter(|spelled| !sources.contains(&spelled.path)));
        self.names_markdown |= text.contains(".md\"");
        self.uses_workspace |= text.contains("terraform.workspace") || text.contains("tofu.workspace");
    }

    fn read_body(&mut self, file: &str, body: Body, may_read_files: bool) {
        let located = |item: Block| Located { file: file.to_owned(), item };
        for block in body.into_blocks() {
            if is_remote_state(&block) || (may_read_files && calls_file_function(&block)) {
                self.readers.push(located(block.clone()));
            }
            match block.identifier() {
                "terraform" => {
                    let backend = blocks(&block.body, "backend").chain(blocks(&block.body, "cloud")).last();
                    self.backend = backend.cloned().or(self.backend.take());
                }
                "provider" => self.configures_provider = true,
                "variable" => {
                    let default = self.variables.entry(label(&block).to_owned()).or_default();
                    *default = attribute(&block.body, "default").cloned().or(default.take());
                }
                "locals" => self.locals.extend(block.body.into_attributes().map(|it| (it.key.to_string(), it.expr))),
                "module" => self.calls.push(located(block)),
                _ => {}
            }
        }
    }
}

/// It may say yes of a block that only has such words in it, which costs a little time and no more.
fn calls_file_function(block: &Block) -> bool {
    hcl::format::to_string(block).map_or(true, |text| {
        text.split("file").skip(1).any(|rest| rest.trim_start_matches(char::is_alphanumeric).starts_with('('))
    })
}

/// Any path counts, not only one inside `file()`: it may be read by a provider or by a script.
fn paths_in(file: &str, text: &str) -> impl Iterator<Item = Spelled> {
    let starts = [("${path.module}/", "", true), ("${path.root}/", "", false), ("\"../", "../", false)];
    starts.into_iter().flat_map(move |(marker, prefix, is_from_module)| {
        text.split(marker).skip(1).map(move |rest| {
            let literal = rest.split(['"', '\n', ' ', '\\', '$', '%', '*']).next().unwrap_or_default();
            let is_whole = rest[literal.len()..].starts_with('"');
            let known = if is_whole { literal } else { literal.rsplit_once('/').map_or("", |(dir, _)| dir) };
            Spelled { path: format!("{prefix}{known}"), is_from_module, file: file.to_owned() }
        })
    })
}
