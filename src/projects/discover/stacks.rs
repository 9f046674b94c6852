//! Decides which Terragrunt stacks are generated, and what stands in for one that is not.

use crate::domain::project::{Project, ProjectKey};
use crate::projects::discovered::DiscoveredProject;
use crate::projects::eval::HOLE;
use crate::projects::file_kinds::STACK_FILE;
use crate::projects::inputs::path_pattern::PathPattern;
use crate::projects::manifest::Manifest;
use crate::projects::path;
use crate::projects::terragrunt::stack::{Stack, Stacks};
use crate::projects::tree::Tree;

/// Returns the stacks that Terragrunt has to generate before the tree's projects can be found.
pub fn stacks_to_generate(tree: &Tree) -> Vec<Stack> {
    if !tree.paths().any(|file| path::file_name(file) == STACK_FILE) {
        return Vec::new();
    }
    // A mistake in the manifest is reported by discovery.
    let manifest = Manifest::read(tree).unwrap_or_default();
    wanted(&Stacks::read(tree), tree, &manifest)
}

pub(super) fn wanted(stacks: &Stacks, tree: &Tree, manifest: &Manifest) -> Vec<Stack> {
    let is_wanted = |stack: &&Stack| {
        let is_declared = manifest
            .declared_dirs()
            .iter()
            .any(|dir| stack.generates(dir));
        let is_left_out = manifest.is_complete
            || manifest.ignores(&ProjectKey::in_default_workspace(&stack.dir))
            || tree.is_in_submodule(&stack.dir);
        is_declared || !is_left_out
    };
    stacks.top_level().filter(is_wanted).cloned().collect()
}

/// Returns a project with a problem for a stack whose units are not all known. Without it, a change
/// to those would seem to affect nothing.
pub(super) fn stand_in(stack: &Stack, tree: &Tree) -> Option<DiscoveredProject> {
    let has_units = tree.generated.is_some() || stack.folders.iter().any(|it| tree.is_dir(it));
    let problem = if stack.has_unknown_folder {
        "write the `path` of a unit with `no_dot_terragrunt_stack` as plain text"
    } else if has_units {
        return None;
    } else {
        "its units are not generated here; `planwire projects` lists them after `terragrunt stack generate`"
    };
    let project = Project {
        problem: Some(format!("{}: {problem}", stack.file())),
        ..Project::new(
            stack.dir.clone(),
            ProjectKey::in_default_workspace(&stack.dir),
            Vec::new(),
        )
    };
    Some(DiscoveredProject::new(
        project,
        "it is a Terragrunt stack".into(),
    ))
}

/// Has a unit read the files that it is generated from. This is for a tree that Terragrunt was not
/// run for. In any other, the generated files themselves show what has changed.
pub(super) fn note_origins(found: &mut DiscoveredProject, stacks: &Stacks, tree: &Tree) {
    let dir = found.project.key.dir.clone();
    let own = stacks.top_level().filter(|stack| stack.dir == dir);
    for stack in stacks
        .above(&dir)
        .filter(|_| tree.generated.is_none())
        .chain(own)
    {
        let file = stack.file();
        found.inputs.read(Some(PathPattern::exactly(&file)), &file);
        for source in &stack.sources {
            found
                .inputs
                .read(PathPattern::of(source, &HOLE.to_string()), &file);
        }
    }
}
