//! Parses every Terragrunt file of a repository, once for all the units that use it.

use std::collections::BTreeMap;

use hcl::Body;

use crate::projects::syntax;
use crate::projects::syntax::{Parsed, SyntaxError};
use crate::projects::tree::Tree;
use crate::projects::tree::module::outputs::OutputsByBlock;

pub type Files = BTreeMap<String, File>;

pub struct File {
    /// The file's contents. If there is an `error`, it is only the part that can be read.
    pub body: Body,
    pub error: Option<SyntaxError>,
    pub outputs_read: OutputsByBlock,
}

pub fn parse_all(tree: &Tree) -> Files {
    let is_read = |file: &&str| file.ends_with(".hcl") || file.ends_with(".hcl.json");
    let files = tree
        .paths()
        .filter(is_read)
        .filter(|file| !file.ends_with(".terraform.lock.hcl"));
    files
        .filter_map(|file| Some((file.to_owned(), File::parse(file, &tree.text(file)?))))
        .collect()
}

impl File {
    fn parse(file: &str, text: &str) -> Self {
        let Parsed { body, error } = syntax::parse_leniently(file, text);
        let outputs_read = match text.contains("dependency") {
            true => OutputsByBlock::of_dependencies(&body),
            false => OutputsByBlock::default(),
        };
        Self {
            body,
            error,
            outputs_read,
        }
    }
}
