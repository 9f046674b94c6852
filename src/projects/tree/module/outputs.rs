//! Works out which outputs of another project a piece of code reads. In any doubt, it is all of
//! them.

use std::collections::{BTreeMap, BTreeSet};

use hcl::Body;

use super::{Located, is_remote_state};
use crate::projects::syntax::attribute;
use crate::projects::syntax::references::References;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputsRead {
    All,
    Only(BTreeSet<String>),
}

/// The outputs that code reads, by the name of the `dependency` or `terraform_remote_state` block
/// that they are read through.
#[derive(Clone, Debug, Default)]
pub struct OutputsByBlock {
    blocks: BTreeMap<String, OutputsRead>,
    /// Whether the code may read outputs in a way that is not followed here.
    pub is_in_doubt: bool,
}

impl OutputsRead {
    pub fn add(&mut self, more: &Self) {
        match (&mut *self, more) {
            (Self::Only(names), Self::Only(more)) => names.extend(more.iter().cloned()),
            _ => *self = Self::All,
        }
    }

    pub fn includes_any(&self, outputs: &[&str]) -> bool {
        match self {
            Self::All => !outputs.is_empty(),
            Self::Only(names) => outputs.iter().any(|output| names.contains(*output)),
        }
    }

    /// Returns the outputs that one reference reads. `path` is what follows the block's address in
    /// the reference.
    fn at(path: &[Option<String>]) -> Self {
        match path {
            [Some(outputs), Some(name), ..] if outputs == "outputs" => {
                Self::Only(BTreeSet::from([name.clone()]))
            }
            _ => Self::All,
        }
    }
}

impl OutputsByBlock {
    /// Finds the outputs read through `terraform_remote_state`, given all the blocks of one module.
    pub fn of_remote_states(blocks: &[Located]) -> Self {
        let states: Vec<_> = blocks
            .iter()
            .map(|located| &located.block)
            .filter(|it| is_remote_state(it))
            .collect();
        if states.is_empty() {
            return Self::default();
        }
        let has_instances = |body| {
            attribute(body, "count")
                .or(attribute(body, "for_each"))
                .is_some()
        };
        let with_instances = states.iter().filter(|state| has_instances(&state.body));
        let with_instances: BTreeSet<&str> = with_instances
            .filter_map(|it| Some(it.labels.get(1)?.as_str()))
            .collect();

        let references = References::in_bodies(blocks.iter().map(|located| &located.block.body));
        let mut read = Self {
            is_in_doubt: references.is_incomplete,
            ..Self::default()
        };
        for reference in references.after(&["data", "terraform_remote_state"]) {
            match reference {
                [Some(name), _instance, path @ ..] if with_instances.contains(name.as_str()) => {
                    read.note(name, &OutputsRead::at(path));
                }
                [Some(name), path @ ..] => read.note(name, &OutputsRead::at(path)),
                _ => read.is_in_doubt = true,
            }
        }
        read
    }

    /// Finds the outputs read through `dependency` blocks in one Terragrunt file.
    pub fn of_dependencies(body: &Body) -> Self {
        let references = References::in_bodies([body]);
        // As in `include.root.dependency.vpc`, or in a local that holds what
        // `read_terragrunt_config` gave.
        let is_indirect = references
            .all
            .iter()
            .flat_map(|it| it.iter().skip(1).flatten())
            .any(|it| it == "dependency");
        let mut read = Self {
            is_in_doubt: references.is_incomplete || is_indirect,
            ..Self::default()
        };
        for reference in references.after(&["dependency"]) {
            match reference {
                [Some(name), path @ ..] => read.note(name, &OutputsRead::at(path)),
                _ => read.is_in_doubt = true,
            }
        }
        read
    }

    pub fn add(&mut self, more: &Self) {
        self.is_in_doubt |= more.is_in_doubt;
        more.blocks
            .iter()
            .for_each(|(block, outputs)| self.note(block, outputs));
    }

    /// Returns the outputs that are read through `block`. One that nothing refers to is there for
    /// the order, as `depends_on` is, so every output counts.
    pub fn through(&self, block: &str) -> OutputsRead {
        self.blocks
            .get(block)
            .filter(|_| !self.is_in_doubt)
            .cloned()
            .unwrap_or(OutputsRead::All)
    }

    fn note(&mut self, block: &str, outputs: &OutputsRead) {
        self.blocks
            .entry(block.to_owned())
            .and_modify(|known| known.add(outputs))
            .or_insert_with(|| outputs.clone());
    }
}
