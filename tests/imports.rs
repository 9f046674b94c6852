//! Holds the direction of imports that `ARCHITECTURE.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit::{self, Visit};

/// From the bottom up. A module may import only those of earlier layers.
const LAYERS: &[&[&str]] = &[
    &["util"],
    &["domain"],
    &["grammar", "projects", "data_dir"],
    &["config"],
    &[
        "endpoints",
        "engine",
        "forge",
        "git",
        "launcher",
        "render",
        "slack",
        "store",
    ],
    &["runner"],
    &["app"],
    &["queries"],
    &["notify"],
    &["transaction"],
    &["services"],
    &["commands"],
    &["jobs"],
    &["doctor", "server"],
    &["cli"],
    &["fuzz"],
];

/// A path from the root of the crate, such as `["domain", "plan", "Report"]`.
type ItemPath = Vec<String>;

/// What one file names of the rest of the crate. Its tests are left out.
#[derive(Default)]
struct Module {
    path: ItemPath,
    imports: Vec<ItemPath>,
    reexports: Vec<ItemPath>,
    /// The modules that it declares, other than for tests.
    children: Vec<String>,
}

impl Module {
    /// Returns `None` for a path into another crate.
    fn absolute(&self, path: &[String]) -> Option<ItemPath> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => Some(rest.to_vec()),
            "self" => Some([&self.path, rest].concat()),
            "super" => {
                let levels = path.iter().take_while(|name| *name == "super").count();
                Some([&self.path[..self.path.len() - levels], &path[levels..]].concat())
            }
            _ if self.children.contains(first) => Some([&self.path, path].concat()),
            _ => None,
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let is_for_tests = item.attrs.iter().any(|attr| {
            attr.path().is_ident("cfg")
                && attr
                    .parse_args::<syn::Path>()
                    .is_ok_and(|condition| condition.is_ident("test"))
        });
        if item.content.is_none() && !is_for_tests {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        for path in paths_in(&item.tree) {
            let path = self.absolute(&path);
            if !matches!(item.vis, syn::Visibility::Inherited) {
                self.reexports.extend(path.clone());
            }
            self.imports.extend(path);
        }
    }

    fn visit_vis_restricted(&mut self, _: &syn::VisRestricted) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names: ItemPath = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string())
            .collect();
        if names.len() > 1 {
            self.imports.extend(self.absolute(&names));
        }
        visit::visit_path(self, path);
    }
}

fn paths_in(tree: &syn::UseTree) -> Vec<ItemPath> {
    match tree {
        syn::UseTree::Path(path) => paths_in(&path.tree)
            .into_iter()
            .map(|rest| [vec![path.ident.to_string()], rest].concat())
            .collect(),
        syn::UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        syn::UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        syn::UseTree::Glob(_) => vec![Vec::new()],
        syn::UseTree::Group(group) => group.items.iter().flat_map(paths_in).collect(),
    }
}

/// Reads a module and all that it declares.
fn read_modules(path: ItemPath, modules: &mut BTreeMap<ItemPath, Module>) {
    let stem = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(path.join("/"));
    let file = match (path.is_empty(), stem.is_dir()) {
        (true, _) => stem.join("lib.rs"),
        (false, true) => stem.join("mod.rs"),
        (false, false) => stem.with_extension("rs"),
    };
    let mut module = Module {
        path: path.clone(),
        ..Module::default()
    };
    module.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
    for child in &module.children {
        read_modules([&path[..], std::slice::from_ref(child)].concat(), modules);
    }
    modules.insert(path, module);
}

/// Returns the module that defines an item, however it is re-exported.
fn definer(item: &[String], modules: &BTreeMap<ItemPath, Module>) -> ItemPath {
    let length = (0..=item.len())
        .rfind(|&length| modules.contains_key(&item[..length]))
        .unwrap();
    let module = &modules[&item[..length]];
    match module
        .reexports
        .iter()
        .find(|path| path.last() == item.get(length))
    {
        Some(path) => definer(path, modules),
        None => module.path.clone(),
    }
}

/// Returns each import as the two modules at which the paths of its ends part, such as
/// `domain::pull` and `domain::plan`. A module and its own children are parts of one whole, so
/// imports between them do not count.
fn imports_between_siblings() -> BTreeSet<(String, String)> {
    let mut modules = BTreeMap::new();
    read_modules(Vec::new(), &mut modules);
    let mut pairs = BTreeSet::new();
    for (from, module) in &modules {
        for import in &module.imports {
            let to = definer(import, &modules);
            if let Some(depth) = from.iter().zip(&to).position(|(a, b)| a != b) {
                pairs.insert((from[..=depth].join("::"), to[..=depth].join("::")));
            }
        }
    }
    assert!(
        pairs.contains(&("jobs".to_owned(), "runner".to_owned())),
        "the imports were not read"
    );
    pairs
}

#[test]
fn imports_point_down_the_layers() {
    let layer = |module: &str| {
        let found = LAYERS.iter().position(|layer| layer.contains(&module));
        found.unwrap_or_else(|| {
            panic!("`{module}` is in no layer; add it here and to ARCHITECTURE.md")
        })
    };
    let mut upward = imports_between_siblings();
    upward.retain(|(from, to)| !from.contains("::") && layer(from) <= layer(to));
    assert!(
        upward.is_empty(),
        "these import their own layer or a higher one: {upward:#?}"
    );
}

#[test]
fn the_modules_of_a_folder_form_no_cycle() {
    let pairs = imports_between_siblings();
    let graph: DiGraphMap<&str, ()> = pairs
        .iter()
        .map(|(from, to)| (from.as_str(), to.as_str()))
        .collect();
    let mut cycles = tarjan_scc(&graph);
    cycles.retain(|modules| modules.len() > 1);
    assert!(cycles.is_empty(), "these import each other: {cycles:#?}");
}
