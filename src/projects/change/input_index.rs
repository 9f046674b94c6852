//! An index from paths to projects. It finds the projects that a file affects without testing
//! thousands of files against thousands of projects.

use std::collections::{BTreeSet, HashMap};

use super::{Layout, Reason};
use crate::projects::discovered::DiscoveredProject;
use crate::projects::file_kinds::is_version_file;
use crate::projects::path;

pub struct InputIndex<'a> {
    found: &'a [DiscoveredProject],
    all: Vec<usize>,
    /// The projects, under each file or directory that they name in full.
    by_path: HashMap<String, Vec<usize>>,
    /// The projects with a path that is only partly known, which any file could therefore affect.
    vague: Vec<usize>,
}

impl<'a> InputIndex<'a> {
    /// Indexes the `chosen` projects of `found`.
    pub fn among(found: &'a [DiscoveredProject], chosen: impl Iterator<Item = usize>) -> Self {
        let mut index = Self {
            found,
            all: chosen.collect(),
            by_path: HashMap::new(),
            vague: Vec::new(),
        };
        for &at in &index.all {
            let inputs = &found[at].inputs;
            let read = inputs.exact_reads().map(str::to_owned);
            let named = inputs
                .modules
                .iter()
                .chain(&inputs.links)
                .cloned()
                .chain(found[at].settings_files());
            named
                .chain(read)
                .for_each(|path| index.by_path.entry(path).or_default().push(at));
            if !inputs.unknown_sources.is_empty()
                || inputs.reads.keys().any(|place| place.exact().is_none())
            {
                index.vague.push(at);
            }
        }
        index
    }

    /// Returns the projects that `file` affects, each with the reason. The index only narrows down
    /// the candidates, and `Layout::reason` decides.
    pub fn of(&self, layout: &Layout, file: &str) -> Vec<(usize, Reason)> {
        let changes = layout.changes(file);
        let mut asked = BTreeSet::<usize>::new();
        for name in changes.iter().map(|change| change.name.as_str()) {
            asked.extend(if is_version_file(name) {
                &self.all
            } else {
                &self.vague
            });
            asked.extend(
                path::ancestors(name)
                    .chain([name])
                    .filter_map(|path| self.by_path.get(path))
                    .flatten(),
            );
        }
        let reason = |at: usize| {
            Some((
                at,
                changes
                    .iter()
                    .find_map(|change| layout.reason(&self.found[at], change))?,
            ))
        };
        asked.into_iter().filter_map(reason).collect()
    }
}
