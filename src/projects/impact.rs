//! Works out which projects the difference between two commits affects or removes.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Catalog;
use super::discover::discover;
use super::manifest::{Manifest, ManifestError};
use super::terragrunt::stack::{Stack, Stacks};
use super::tree::Tree;
use super::{file_kinds, path};
use crate::domain::project::{Project, ProjectKey};

/// The files of two commits, and the paths that differ between them.
pub struct Trees {
    pub before: Tree,
    pub after: Tree,
    /// The paths that differ. A rename counts for both of its paths.
    pub changed: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Impact {
    pub affected: Vec<Project>,
    pub removed: Vec<Project>,
    pub changed_files: Vec<String>,
    /// For each affected project, a digest of the files that it may read. It takes the files'
    /// versions, which only a tree from git has.
    pub digests: BTreeMap<ProjectKey, String>,
    /// What discovery could not read, has left out or does not honour, as far as it bears on this
    /// change.
    pub unhonoured: Vec<String>,
    /// All the projects of the later commit.
    pub catalog: Option<Catalog>,
    /// The Terragrunt stacks that a checkout of the later commit needs generated.
    pub stacks: Vec<Stack>,
}

impl Trees {
    /// Returns the projects that the change affects or removes. Those in `more` count as affected
    /// too, or as removed if the later commit does not have them.
    pub fn impact(mut self, more: Vec<Project>) -> Result<Impact, ManifestError> {
        self.changed.extend(self.regenerated());
        let (before, after) = self.catalogs()?;
        let changed = &self.changed;
        let mut affected: BTreeSet<usize> = after.reasons(changed).into_keys().collect();
        // The earlier commit is asked too, as a file that a project read may be gone from the later
        // one.
        affected.extend(
            before
                .reasons(changed)
                .into_keys()
                .filter_map(|at| after.find(&before.found[at].project.key)),
        );
        let is_redefined = |at: &usize| {
            before
                .find(&after.found[*at].project.key)
                .is_none_or(|was| {
                    let old = &before.found[was].project;
                    let new = &after.found[*at].project;
                    (&old.var_files, &old.backend_files, &old.problem)
                        != (&new.var_files, &new.backend_files, &new.problem)
                        || (&old.config.tools, old.workspace())
                            != (&new.config.tools, new.workspace())
                })
        };
        affected.extend((0..after.found.len()).filter(is_redefined));
        let new_loops = after.order.loops.iter().filter(|new| {
            before
                .order
                .loops
                .iter()
                .all(|old| old.problem != new.problem)
        });
        affected.extend(new_loops.flat_map(|new| &new.members));
        let digests = after.digests(&affected, &self.after.versions);

        let is_gone = |project: &Project| after.find(&project.key).is_none();
        let mut removed = before
            .complete((0..before.found.len()).filter(|&at| is_gone(&before.found[at].project)));
        if !removed.is_empty() {
            let stacks = Stacks::read(&self.after);
            let manifest = Manifest::read(&self.after)?;
            // A root may have been moved to a directory that is ignored, or not declared.
            let mut unlisted = discover(&self.after, &Manifest::default())?.found;
            unlisted.retain(|it| after.in_dir(&it.project.key.dir).is_empty());
            for project in removed.iter_mut().filter(|it| !manifest.ignores(&it.key)) {
                let mut states = unlisted.iter().filter_map(|it| it.inputs.state.as_ref());
                let has_moved = before
                    .state_of(&project.key)
                    .is_some_and(|own| states.any(|it| it.is(own)));
                project.is_deleted = !has_moved && self.is_deleted(project, &after, &stacks);
            }
        }
        for project in more {
            affected.extend(after.find(&project.key));
            if is_gone(&project) && removed.iter().all(|known| known.key != project.key) {
                removed.push(Project {
                    is_deleted: false,
                    ..project
                });
            }
        }
        let unhonoured = after.notes_for_pull(&self.after, &affected, changed);
        let affected = after.complete(affected);
        Ok(Impact {
            affected,
            removed,
            digests,
            changed_files: self.changed,
            unhonoured,
            stacks: after.stacks.clone(),
            catalog: Some(after),
        })
    }

    /// Returns the files that the stacks of the two commits generate differently.
    fn regenerated(&self) -> BTreeSet<String> {
        let [before, after] = [&self.before, &self.after]
            .map(|tree| BTreeSet::from_iter(tree.generated.iter().flatten()));
        let differing = before.symmetric_difference(&after);
        differing.map(|(file, _)| (*file).clone()).collect()
    }

    /// Whether a project that the later commit lacks was deleted. One that still has its code is
    /// only left out, unless it was one workspace of a directory that has others.
    fn is_deleted(&self, project: &Project, after: &Catalog, stacks: &Stacks) -> bool {
        let dir = &project.key.dir;
        let is_code = |name: &str| match project.terragrunt {
            Some(_) => file_kinds::is_unit_file(name),
            None => file_kinds::is_configuration(name),
        };
        // The units of a stack that is ignored are not generated, and so have no code either.
        let is_left_out = |stack: &Stack| after.stacks.iter().all(|wanted| wanted.dir != stack.dir);
        if stacks.above(dir).next().is_some() && stacks.above(dir).all(is_left_out) {
            return false;
        }
        let mut settings = project
            .var_files
            .iter()
            .chain(&project.backend_files)
            .filter_map(|file| path::join(dir, file));
        !self.after.names_in(dir).any(is_code)
            || settings.any(|file| !self.after.is_file(&file))
            || !after.in_dir(dir).is_empty()
    }

    /// Returns an `Impact` with just the `chosen` projects of the later commit, whether the change
    /// affects them or not.
    pub fn only(self, chosen: &[ProjectKey]) -> Result<Impact, ManifestError> {
        let (_, after) = self.catalogs()?;
        Ok(Impact {
            affected: after.complete(chosen.iter().filter_map(|key| after.find(key))),
            stacks: after.stacks,
            ..Impact::default()
        })
    }

    /// Discovers the projects of both commits. The later projects' rules are made no looser than
    /// the earlier ones, and their `volatile` paths are the earlier ones.
    ///
    /// An earlier manifest with a mistake is treated as empty, or no pull could ever mend it.
    fn catalogs(&self) -> Result<(Catalog, Catalog), ManifestError> {
        let before = Catalog::discover(&self.before)
            .or_else(|_| discover(&self.before, &Manifest::default()))?;
        let mut after = Catalog::discover(&self.after)?;
        // A project with a new key is held to the rules of its directory, or renaming it would get
        // round them.
        let mut rules_in = BTreeMap::new();
        for Project { key, config, .. } in before.found.iter().map(|found| &found.project) {
            let rules = rules_in.entry(&key.dir).or_insert(config.rules);
            *rules = config.rules.no_looser_than(*rules);
        }
        for Project { key, config, .. } in after.found.iter_mut().map(|found| &mut found.project) {
            let earlier = before.find(key).map(|at| &before.found[at].project.config);
            config.volatile = earlier
                .map(|earlier| earlier.volatile.clone())
                .unwrap_or_default();
            let own = earlier.map(|earlier| earlier.rules);
            config.rules = config.rules.no_looser_than(
                own.or(rules_in.get(&key.dir).copied())
                    .unwrap_or(before.shared_rules),
            );
        }
        Ok((before, after))
    }
}
