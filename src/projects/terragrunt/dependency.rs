//! Reads the `dependency` and `dependencies` blocks of a Terragrunt unit.

use crate::projects::eval::Value;
use crate::projects::file_kinds::is_unit_file;
use crate::projects::inputs::path_pattern::PathPattern;
use crate::projects::path;
use crate::projects::tree::module::outputs::{OutputsByBlock, OutputsRead};

#[derive(Debug)]
pub struct Dependency {
    /// The block, as in `dependency "vpc"`.
    pub block: String,
    /// The directories that it may mean. Empty if it is outside the repository.
    pub places: Vec<PathPattern>,
    /// Whether it may be disabled, or comes from a file that is written for many units. If so, it
    /// is no mistake for it to name this very unit, or none.
    pub is_tentative: bool,
    /// Whether Terragrunt reads its outputs. Otherwise it is only there for the order.
    pub reads_outputs: bool,
    pub outputs: OutputsRead,
}

/// Returns the dependencies that `settings` declare. `outputs_read` is given only for the unit's
/// own settings, and without it the dependencies are tentative.
pub fn dependencies_of(
    settings: &Value,
    dir: &str,
    outputs_read: Option<&OutputsByBlock>,
) -> Vec<Dependency> {
    let is_tentative = outputs_read.is_none();
    let dependency = |block: String, written: &Value| {
        let mut places: Vec<PathPattern> = written
            .patterns()
            .iter()
            .filter_map(|written| PathPattern::of(dir, written))
            .collect();
        // A known path wins over unknown ones, as with a default that the environment could
        // override.
        if places.iter().any(|place| place.exact().is_some()) {
            places.retain(|place| place.exact().is_some());
        }
        let as_dir = |place: PathPattern| match place
            .exact()
            .filter(|path| path.ends_with(".hcl") || is_unit_file(path))
        {
            Some(file) => PathPattern::exactly(path::parent(file)),
            None => place,
        };
        let mut places: Vec<PathPattern> = places.into_iter().map(as_dir).collect();
        if !written.is_set() {
            places.push(PathPattern::anywhere());
        }
        Dependency {
            block,
            places,
            is_tentative,
            reads_outputs: false,
            outputs: OutputsRead::All,
        }
    };
    let named = settings
        .get("dependency")
        .entries()
        .into_iter()
        .filter(|(name, block)| name.is_known() && block.get("enabled") != Value::Bool(false));
    let named = named.map(|(name, block)| {
        let named = dependency(
            format!("dependency \"{}\"", name.text().unwrap_or_default()),
            &block.get("config_path"),
        );
        let may_be_off = block.get("enabled").is_set() && block.get("enabled") != Value::Bool(true);
        let outputs = outputs_read
            .zip(name.text())
            .map_or(OutputsRead::All, |(read, name)| read.through(name));
        Dependency {
            is_tentative: is_tentative || may_be_off,
            reads_outputs: block.get("skip_outputs") != Value::Bool(true),
            outputs,
            ..named
        }
    });
    let listed = Some(settings.get("dependencies")).filter(|block| *block != Value::Unknown);
    let listed = listed.iter().flat_map(|block| block.get("paths").entries());
    named
        .chain(listed.map(|(_, written)| dependency("dependencies".to_owned(), &written)))
        .collect()
}
