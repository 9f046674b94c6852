//! Parses the configuration files of each directory, and picks out the parts that discovery looks
//! at.

pub mod outputs;

use std::collections::{BTreeMap, BTreeSet};

use hcl::expr::Conditional;
use hcl::{Block, Expression};

use self::outputs::OutputsByBlock;
use super::Tree;
use crate::projects::eval::calls_file_function;
use crate::projects::file_kinds::is_configuration;
use crate::projects::syntax::references::References;
use crate::projects::syntax::{Parsed, Unreadable, attribute, blocks, label};
use crate::projects::{path, syntax};

pub type Modules = BTreeMap<String, Module>;

#[derive(Debug, Default)]
pub struct Module {
    /// A `backend` or a `cloud` block.
    pub backend: Option<Block>,
    /// Whether the part of a file that does not parse seems to have a `backend` block.
    pub may_have_backend: bool,
    pub configures_provider: bool,
    pub variables: BTreeMap<String, Variable>,
    pub locals: BTreeMap<String, Expression>,
    pub blocks: Vec<Located>,
    pub unreadable: Unreadable,
    pub outputs_read: OutputsByBlock,
    /// The local paths in quotes in the parts of files that do not parse, each as (file, path).
    pub guesses: BTreeSet<(String, String)>,
    /// Whether its code names a Markdown file, in which case one may be more than documentation.
    pub names_markdown: bool,
    /// Whether its text has `terraform.workspace`, if only in a comment.
    pub mentions_workspace: bool,
    /// Whether its code really refers to `terraform.workspace`.
    pub reads_workspace: bool,
}

#[derive(Debug, Default)]
pub struct Variable {
    pub default: Option<Expression>,
    pub kind: Option<Expression>,
}

/// A top-level block, with the file that it is in.
#[derive(Debug)]
pub struct Located {
    pub file: String,
    pub block: Block,
    /// Whether it reads a file or another state, or may hold a path. Most blocks do not, and need
    /// not be evaluated.
    pub has_references: bool,
}

pub fn is_remote_state(block: &Block) -> bool {
    block.identifier() == "data" && label(block) == "terraform_remote_state"
}

pub fn is_local(source: &str) -> bool {
    ["./", "../", ".\\", "..\\"]
        .iter()
        .any(|start| source.starts_with(start))
}

/// Returns the path that `source` means, if it is local. The engines take a backslash in it for a
/// slash, on every system.
pub fn local_path(source: &str) -> Option<String> {
    is_local(source).then(|| source.replace('\\', "/"))
}

fn mentions_workspace(text: &str) -> bool {
    text.contains("terraform.workspace") || text.contains("tofu.workspace")
}

/// Returns an expression that may be either of two definitions. OpenTofu reads `x.tofu` in place of
/// `x.tf`, and Terraform only `x.tf`. The server may run either, so both count.
fn either(first: Expression, second: Expression) -> Expression {
    let unknown = hcl::expr::Variable::unchecked("engine");
    if first == second {
        first
    } else {
        Conditional::new(unknown, first, second).into()
    }
}

pub fn read_all(tree: &Tree) -> Modules {
    let mut files: Vec<&str> = tree.paths().filter(|file| is_configuration(file)).collect();
    // `.tofu` after `.tf`, and an override file, which has the last word, after both.
    files.sort_by_key(|file| (file.contains("override."), file.contains(".tofu")));
    let mut by_dir: BTreeMap<&str, Vec<(&str, String)>> = BTreeMap::new();
    for file in files {
        by_dir
            .entry(path::parent(file))
            .or_default()
            .push((file, tree.text(file).unwrap_or_default()));
    }
    by_dir
        .into_iter()
        .map(|(dir, files)| (dir.to_owned(), Module::read(&files)))
        .collect()
}

impl Module {
    pub fn has_backend(&self) -> bool {
        self.backend.is_some() || self.may_have_backend
    }

    pub fn calls(&self) -> impl Iterator<Item = &Located> {
        self.blocks
            .iter()
            .filter(|located| located.block.identifier() == "module")
    }

    /// Returns the local module sources that are written out in full. In the part of a file that
    /// does not parse, any local path counts as one.
    pub fn literal_sources(&self) -> impl Iterator<Item = String> {
        let written =
            self.calls()
                .filter_map(|call| match attribute(&call.block.body, "source")? {
                    Expression::String(source) => Some(source),
                    _ => None,
                });
        written
            .chain(self.guesses.iter().map(|(_, text)| text))
            .filter_map(|source| local_path(source))
    }

    fn read(files: &[(&str, String)]) -> Self {
        let mut module = Self::default();
        files
            .iter()
            .for_each(|(file, text)| module.read_file(file, text));
        module.outputs_read = OutputsByBlock::of_remote_states(&module.blocks);
        module.outputs_read.is_in_doubt |= !module.unreadable.is_empty();
        let signs = module.signs_of_paths();
        let has_sign =
            |text: &str| signs.iter().any(|sign| text.contains(sign)) || calls_file_function(text);
        let with_signs: BTreeSet<&str> = files
            .iter()
            .filter(|(_, text)| has_sign(text))
            .map(|(file, _)| *file)
            .collect();
        for Located {
            file,
            block,
            has_references,
        } in &mut module.blocks
        {
            let is_written_with_sign =
                || hcl::format::to_string(&*block).map_or(true, |text| has_sign(&text));
            *has_references = is_remote_state(block)
                || (with_signs.contains(file.as_str()) && is_written_with_sign());
        }
        module
    }

    /// Returns the substrings which show that an expression may give a path. They include the names
    /// of the locals and variables that may hold one.
    fn signs_of_paths(&self) -> Vec<String> {
        let mut signs = Vec::from(["path.", "..\"", "../"].map(String::from));
        let locals = self
            .locals
            .iter()
            .map(|(name, value)| (format!("local.{name}"), value.to_string()));
        let defaults = self.variables.iter().filter_map(|(name, it)| {
            Some((format!("var.{name}"), it.default.as_ref()?.to_string()))
        });
        let mut others: Vec<(String, String)> = locals.chain(defaults).collect();
        let mut checked = 0;
        while let Some(sign) = signs.get(checked).cloned() {
            signs.extend(
                others
                    .extract_if(.., |(_, text)| text.contains(&sign))
                    .map(|(name, _)| name),
            );
            checked += 1;
        }
        signs
    }

    fn read_file(&mut self, file: &str, text: &str) {
        self.names_markdown |= text.contains(".md\"");
        self.mentions_workspace |= mentions_workspace(text);
        let Parsed { body, error } = syntax::parse_leniently(file, text);
        if let Some(error) = error {
            self.guess_at(file, &error.lost);
            self.unreadable.insert(file.to_owned(), error);
        }
        if mentions_workspace(text) {
            let references = References::in_bodies([&body]);
            self.reads_workspace |= ["terraform", "tofu"]
                .iter()
                .any(|root| references.includes(&[root, "workspace"]));
        }
        for block in body.into_blocks() {
            self.note(file, &block);
            self.blocks.push(Located {
                file: file.to_owned(),
                block,
                has_references: false,
            });
        }
    }

    fn guess_at(&mut self, file: &str, lost: &str) {
        self.reads_workspace |= mentions_workspace(lost);
        self.may_have_backend |= lost
            .lines()
            .any(|line| line.trim_start().starts_with("backend \""));
        let paths = syntax::quoted(lost).map(|quoted| quoted.replace("${path.module}", "."));
        self.guesses
            .extend(paths.filter_map(|path| Some((file.to_owned(), local_path(&path)?))));
    }

    fn note(&mut self, file: &str, block: &Block) {
        let is_alternative = file.contains(".tofu") && !file.contains("override.");
        let combined = |earlier: Option<Expression>, own: &Expression| match earlier
            .filter(|_| is_alternative)
        {
            Some(earlier) => either(earlier, own.clone()),
            None => own.clone(),
        };
        match block.identifier() {
            "terraform" => {
                let backend = blocks(&block.body, "backend")
                    .chain(blocks(&block.body, "cloud"))
                    .last();
                self.backend = backend.cloned().or(self.backend.take());
            }
            "provider" => self.configures_provider = true,
            "variable" => {
                let Variable { default, kind } =
                    self.variables.entry(label(block).to_owned()).or_default();
                if let Some(own) = attribute(&block.body, "default") {
                    *default = Some(combined(default.take(), own));
                }
                *kind = attribute(&block.body, "type").cloned().or(kind.take());
            }
            "locals" => {
                for local in block.body.attributes() {
                    let value = combined(self.locals.remove(local.key()), local.expr());
                    self.locals.insert(local.key().to_owned(), value);
                }
            }
            _ => {}
        }
    }
}
