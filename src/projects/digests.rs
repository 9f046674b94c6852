//! Digests the files that each project may read, to tell whether two commits give it the same ones.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::catalog::Catalog;
use super::change::input_index::InputIndex;
use super::path;
use crate::domain::project::ProjectKey;

impl Catalog {
    /// Returns a digest for each chosen project, made from the version of each file whose change
    /// would affect it.
    pub(super) fn digests(
        &self,
        chosen: &BTreeSet<usize>,
        versions: &BTreeMap<String, String>,
    ) -> BTreeMap<ProjectKey, String> {
        if chosen.is_empty() {
            return BTreeMap::new();
        }
        let index = InputIndex::among(&self.found, chosen.iter().copied());
        let mut digests = BTreeMap::new();
        let mut add = |at: usize, file: &str, version: &str| {
            digests
                .entry(at)
                .or_insert_with(Sha256::new)
                .update([file, "\0", version, "\0"].concat());
        };
        for (file, version) in versions {
            for (at, _) in index.of(&self.layout, file) {
                add(at, file, version);
            }
        }
        for &at in chosen {
            let patterns = &self.found[at].patterns;
            for start in BTreeSet::from_iter(patterns.starts()) {
                let below = versions
                    .range(start.to_owned()..)
                    .take_while(|(file, _)| file.starts_with(start));
                for (file, version) in below.filter(|(file, _)| patterns.matches(file)) {
                    add(at, file, version);
                }
            }
        }
        // A unit finds the states of its dependencies by reading their files, so those count too.
        let is_unit = |at: &usize| self.found[*at].project.terragrunt.is_some();
        for at in chosen.iter().copied().filter(is_unit) {
            for upstream in self.order.graph.upstream(at) {
                let upstream = &self.found[upstream];
                let own = path::child(&upstream.project.key.dir, "terragrunt.hcl");
                for file in upstream.inputs.exact_reads().chain([own.as_str()]) {
                    if let Some(version) = versions.get(file) {
                        add(at, file, version);
                    }
                }
            }
        }
        let finished = |(at, digest): (usize, Sha256)| {
            let key = self.found[at].project.key.clone();
            (key, hex::encode(digest.finalize()))
        };
        digests.into_iter().map(finished).collect()
    }
}
