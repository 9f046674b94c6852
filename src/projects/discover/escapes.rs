//! Finds the symbolic links that lead out of the repository, and the projects that would follow them.

use crate::projects::change::Layout;
use crate::projects::discovered::DiscoveredProject;
use crate::projects::path;
use crate::projects::tree::{MAX_LINKS, Tree};

/// Returns each link that leaves the repository or never ends, with its target as written.
pub fn find(tree: &Tree) -> Vec<(&str, &str)> {
    tree.links()
        .filter(|(link, _)| tree.resolve(".", link).path.is_none())
        .collect()
}

/// Returns the problem of a project that uses any of the `escapes`.
pub fn problem(
    escapes: &[(&str, &str)],
    found: &DiscoveredProject,
    layout: &Layout,
    tree: &Tree,
) -> Option<String> {
    let (link, target) = escapes
        .iter()
        .find(|(link, _)| uses_link(found, layout, tree, link))?;
    let why = if tree.resolve(".", link).links.len() > MAX_LINKS {
        "leads round in a loop"
    } else {
        "is outside the repository"
    };
    Some(format!(
        "{link} is a link to {target}, which {why}; commit the file itself, or remove the link"
    ))
}

/// Whether the engine could follow `link` while it runs this project. A link in a hidden folder
/// beside the code does not count by itself, as such folders belong to other tools.
fn uses_link(found: &DiscoveredProject, layout: &Layout, tree: &Tree, link: &str) -> bool {
    let inputs = &found.inputs;
    let is_beside_code = path::ancestors(link)
        .find(|dir| layout.owners.contains_key(*dir))
        .is_some_and(|dir| {
            let is_hidden = path::relative(dir, path::parent(link))
                .split('/')
                .any(|name| name.len() > 1 && name.starts_with('.'));
            inputs.modules.contains(dir) && !is_hidden
        });
    let is_behind_a_link = layout.links.iter().any(|(outer, target)| {
        path::is_within(link, target)
            && layout
                .owner(outer)
                .is_some_and(|owner| inputs.modules.contains(owner))
    });
    let is_read = inputs
        .reads
        .keys()
        .any(|place| !place.is_above(&found.project.key.dir) && place.covers(link));
    let mut named = found
        .settings_files()
        .chain(inputs.exact_reads().map(str::to_owned));
    let is_on_the_way = |path: String| {
        tree.resolve(".", &path)
            .links
            .iter()
            .any(|other| other == link)
    };
    is_beside_code
        || is_behind_a_link
        || inputs.links.contains(link)
        || is_read
        || named.any(is_on_the_way)
}
