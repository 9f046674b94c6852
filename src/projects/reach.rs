//! All that can bear on one project's plan.

use std::collections::{BTreeMap, BTreeSet};

use super::eval::{HOLE, Value};
use super::place::{self, Place};
use super::state::Location;
use super::tree::Tree;

#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// The directories of its root module, and of every local module that it calls, however indirectly.
    pub modules: BTreeSet<String>,
    /// What it may read, each with the first file that names it.
    pub reads: BTreeMap<Place, String>,
    /// The modules that a source which is only partly known may be, each with the file that has it.
    pub unknown_sources: BTreeMap<Place, String>,
    /// The links that lead to its modules.
    pub links: BTreeSet<String>,
    /// Where its own state is.
    pub state: Option<Location>,
    /// The states that it reads, each with the file that does so.
    pub remote_states: Vec<(Location, String)>,
}

impl Reach {
    pub fn read(&mut self, place: Option<Place>, by: &str) {
        if let Some(place) = place {
            self.reads.entry(place).or_insert_with(|| by.to_owned());
        }
    }

    /// Notes what a call of `file`, or of one of its kin, reads from `dir`. `None` for any other function.
    pub fn file_function(&mut self, tree: &Tree, dir: &str, by: &str, name: &str, args: &[Value]) -> Option<Value> {
        let written = || args.first().and_then(Value::pattern);
        match name {
            "abspath" => Some(written().map_or(Value::Absent, |written| place::made_absolute(dir, &written))),
            "fileset" => {
                let names = without_wildcards(&args.get(1)?.pattern()?);
                self.read(Place::of(dir, &format!("{}/{names}", written()?)), by);
                Some(Value::List(vec![Value::Text(names)]))
            }
            _ if name.starts_with("file") || name == "templatefile" => {
                let place = written().and_then(|written| Place::of(dir, &written));
                let known = place.as_ref().and_then(Place::exact).map(|file| match name {
                    "fileexists" => Value::Bool(tree.is_file(file)),
                    "file" => tree.text(file).map_or(Value::Unknown, Value::Text),
                    _ => Value::Unknown,
                });
                self.read(place, by);
                Some(known.unwrap_or(Value::Unknown))
            }
            _ => None,
        }
    }
}

/// A glob as a pattern that matches at least as much: what lies between its first wildcard and its last is a hole.
fn without_wildcards(glob: &str) -> String {
    let (start, end) = (glob.find(['*', '?', '[', '{']), glob.rfind(['*', '?', ']', '}']));
    match start.zip(end).filter(|(start, end)| start <= end) {
        Some((start, end)) => format!("{}{HOLE}{}", &glob[..start], glob[end + 1..].trim_start_matches('/')),
        None => glob.to_owned(),
    }
}
