//! Evaluates a Terragrunt file as Terragrunt would for one unit, as far as that can be done without
//! running anything.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use hcl::{Block, Body};

use super::files::Files;
use crate::projects::eval::{Budget, Evaluator, HOLE, Memo, Scope, Value};
use crate::projects::file_kinds::VALUES_FILE;
use crate::projects::inputs::path_pattern::{PathPattern, absolute};
use crate::projects::inputs::{Bases, ProjectInputs};
use crate::projects::syntax::{attribute, blocks, label};
use crate::projects::tree::Tree;
use crate::projects::tree::module::outputs::OutputsByBlock;
use crate::projects::{eval, path, syntax};

/// Opening a file counts as this many steps, so that files which read each other come to an end.
const STEPS_OF_A_FILE: usize = 2_000;

/// What is gathered while the files of one unit are worked out.
pub struct Reading<'a> {
    tree: &'a Tree,
    files: &'a Files,
    unit_dir: &'a str,
    pub budget: Budget,
    /// Whether `get_env` gives its default, as if the variable were not set on the server.
    pub takes_env_defaults: bool,
    pub inputs: RefCell<ProjectInputs>,
    pub included: RefCell<BTreeSet<String>>,
    /// The settings that the unit has merged in, as they were before it overrode any.
    pub inherited: RefCell<Vec<Value>>,
    /// The `locals` of the files that the unit includes, from the last to the first.
    pub included_locals: RefCell<Vec<Value>>,
    pub outputs_read: RefCell<OutputsByBlock>,
    /// What `read_terragrunt_config` has read, by file. A hole stands for those whose paths are not
    /// known.
    pub read: RefCell<BTreeMap<String, Value>>,
    /// Whether some file could not be found or understood.
    pub is_incomplete: Cell<bool>,
}

/// One file that is being evaluated. Its path functions start from `dir`.
struct Config<'a> {
    reading: &'a Reading<'a>,
    file: &'a str,
    body: &'a Body,
    dir: &'a str,
    /// Whether it is evaluated on behalf of a file that includes it.
    is_included: bool,
    memo: Memo,
}

impl<'a> Reading<'a> {
    pub fn new(tree: &'a Tree, files: &'a Files, unit_dir: &'a str, budget: Budget) -> Self {
        Self {
            tree,
            files,
            unit_dir,
            budget,
            takes_env_defaults: false,
            inputs: RefCell::default(),
            included: RefCell::default(),
            inherited: RefCell::default(),
            included_locals: RefCell::default(),
            outputs_read: RefCell::default(),
            read: RefCell::default(),
            is_incomplete: Cell::default(),
        }
    }

    /// Returns the settings of `file`, with those of the files that it includes merged in.
    pub fn settings(&self, file: &str) -> Value {
        let settings = self.open(file, path::parent(file), false);
        if self.budget.has_given_up() {
            self.give_up(file);
        }
        settings
    }

    fn open(&self, file: &str, dir: &str, is_included: bool) -> Value {
        let real = self.tree.resolve(".", file).path;
        let Some(parsed) = real.and_then(|real| self.files.get(&real)) else {
            self.give_up(file);
            return Value::Unknown;
        };
        if let Some(error) = &parsed.error {
            self.give_up(file);
            self.inputs
                .borrow_mut()
                .unreadable
                .insert(file.to_owned(), error.clone());
        }
        self.outputs_read.borrow_mut().add(&parsed.outputs_read);
        self.budget.spend(STEPS_OF_A_FILE);
        let config = Config {
            reading: self,
            file,
            body: &parsed.body,
            dir,
            is_included,
            memo: Memo::default(),
        };
        self.budget
            .step(|| config.merged())
            .unwrap_or(Value::Unknown)
    }

    /// Records that `file` cannot be evaluated, and assumes the worst: it may read any quoted path
    /// in it that starts with `../`, read any `.hcl` file, and call any module.
    fn give_up(&self, file: &str) {
        self.is_incomplete.set(true);
        let mut inputs = self.inputs.borrow_mut();
        let text = self.tree.text(file).unwrap_or_default();
        for written in syntax::quoted(&text).filter(|written| written.starts_with("../")) {
            inputs.read(PathPattern::of(self.unit_dir, written), file);
        }
        inputs.read(PathPattern::of(".", &format!("{HOLE}.hcl")), file);
        inputs
            .unknown_sources
            .insert(PathPattern::anywhere(), file.to_owned());
    }
}

impl Config<'_> {
    fn merged(&self) -> Value {
        let own = Evaluator::new(self).body(self.body);
        self.note_paths_in(&own.get("terraform"));
        // Terragrunt allows one level of includes.
        let includes: Vec<&Block> = blocks(self.body, "include")
            .filter(|_| !self.is_included)
            .collect();
        includes.into_iter().rev().fold(own, |child, include| {
            let parent = self.included(include);
            if self.dir == self.reading.unit_dir {
                self.reading
                    .included_locals
                    .borrow_mut()
                    .push(parent.get("locals"));
            }
            let strategy = attribute(&include.body, "merge_strategy")
                .map(|value| Evaluator::new(self).value(value));
            match strategy.as_ref().and_then(Value::text) {
                Some("no_merge") => child,
                strategy => {
                    self.reading
                        .inherited
                        .borrow_mut()
                        .extend((self.dir == self.reading.unit_dir).then(|| parent.clone()));
                    merge(&parent, &child, strategy == Some("deep"))
                }
            }
        })
    }

    /// Records the scripts and variable files that hooks and extra arguments name.
    fn note_paths_in(&self, terraform: &Value) {
        for kind in ["extra_arguments", "before_hook", "after_hook", "error_hook"] {
            for (_, block) in terraform.get(kind).entries() {
                let working_dir = block
                    .get("working_dir")
                    .text()
                    .and_then(|written| PathPattern::of(self.dir, written));
                self.note_command(
                    &block,
                    working_dir
                        .as_ref()
                        .and_then(PathPattern::exact)
                        .unwrap_or(self.dir),
                );
            }
        }
    }

    fn note_command(&self, words: &Value, working_dir: &str) {
        self.reading
            .inputs
            .borrow_mut()
            .note_paths(words, self.dir, self.file, Bases::Skipped);
        for word in words
            .texts()
            .into_iter()
            .flat_map(|text| text.split(' '))
            .filter(|_| working_dir != self.dir)
        {
            self.note(PathPattern::of(working_dir, word).filter(|it| {
                it.exact()
                    .is_some_and(|file| self.reading.tree.is_file(file))
            }));
        }
    }

    fn note(&self, place: Option<PathPattern>) {
        self.reading.inputs.borrow_mut().read(place, self.file);
    }

    fn include_path(&self, include: &Block) -> Value {
        let path = || {
            attribute(&include.body, "path")
                .map_or(Value::Absent, |path| Evaluator::new(self).value(path))
        };
        self.memo.get(&format!("path of {}", label(include)), path)
    }

    fn included(&self, include: &Block) -> Value {
        let open = |written: &String| {
            let place = PathPattern::of(self.dir, written);
            self.note(place.clone());
            let Some(file) = place.as_ref().and_then(PathPattern::exact) else {
                self.reading.give_up(self.file);
                return Value::Unknown;
            };
            self.reading.included.borrow_mut().insert(file.to_owned());
            self.reading.open(file, self.dir, true)
        };
        let work = || match self.include_path(include).patterns() {
            written if written.is_empty() => open(&HOLE.to_string()),
            written => Value::either(written.iter().map(open)),
        };
        self.memo.get(&format!("include {}", label(include)), work)
    }

    /// Returns the `values` from `terragrunt.values.hcl`. Without that file they are unknown, as in
    /// a template that a stack has yet to fill in.
    fn values(&self) -> Value {
        let file = path::child(self.dir, VALUES_FILE);
        if self.file == file || !self.reading.tree.is_file(&file) {
            return Value::Unknown;
        }
        self.note(Some(PathPattern::exactly(&file)));
        self.memo
            .get(VALUES_FILE, || self.reading.open(&file, self.dir, true))
    }

    /// Returns a feature flag's default in this file, or else in the last included file that has
    /// it.
    fn feature(&self, name: &str) -> Value {
        let own = blocks(self.body, "feature").filter(|feature| label(feature) == name);
        if let Some(default) = own
            .filter_map(|feature| attribute(&feature.body, "default"))
            .next()
        {
            return Evaluator::new(self).value(default);
        }
        let includes = blocks(self.body, "include").filter(|_| !self.is_included);
        let defaults = includes.map(|include| {
            self.included(include)
                .get("feature")
                .get(name)
                .get("default")
        });
        defaults
            .filter(Value::is_set)
            .last()
            .unwrap_or(Value::Unknown)
    }

    /// Returns the directory of this file if it is included, or else of the one that it includes
    /// under `name`.
    fn parent_dir(&self, name: Option<&Value>) -> Option<String> {
        if self.is_included {
            return Some(path::parent(self.file).to_owned());
        }
        let mut includes = blocks(self.body, "include");
        match includes.find(|include| name.is_none_or(|name| name.text() == Some(label(include)))) {
            Some(include) => Some(
                path::parent(
                    PathPattern::of(self.dir, self.include_path(include).text()?)?.exact()?,
                )
                .into(),
            ),
            None => Some(self.dir.to_owned()),
        }
    }

    /// Evaluates `find_in_parent_folders`. Every place that is tried counts as read, because adding
    /// a nearer file, or removing one, changes what is found.
    fn find_in_parent_folders(&self, args: &[Value]) -> Value {
        let Some(name) = args.first().map_or(Some("terragrunt.hcl"), Value::text) else {
            return Value::joined(&[Value::Unknown, args[0].clone()], "/");
        };
        for found in path::ancestors(self.dir)
            .filter(|_| self.dir != ".")
            .filter_map(|dir| path::join(dir, name))
        {
            if self.reading.tree.is_dir(&found) {
                return absolute(&found);
            }
            self.note(
                Some(PathPattern::exactly(&found)).filter(|_| path::file_name(name).contains('.')),
            );
            if self.reading.tree.is_file(&found) {
                return absolute(&found);
            }
        }
        args.get(1).cloned().unwrap_or(Value::Absent)
    }

    fn read_config(&self, args: &[Value]) -> Option<Value> {
        let default = args.get(1).cloned().unwrap_or(Value::Absent);
        let Some(place) = args
            .first()?
            .pattern()
            .and_then(|written| PathPattern::of(self.dir, &written))
        else {
            return Some(default);
        };
        self.note(Some(place.clone()));
        let (tree, Some(file)) = (self.reading.tree, place.exact()) else {
            self.reading
                .read
                .borrow_mut()
                .insert(HOLE.to_string(), Value::Absent);
            return Some(Value::Unknown);
        };
        let file = if tree.is_dir(file) {
            path::child(file, "terragrunt.hcl")
        } else {
            file.to_owned()
        };
        if !tree.is_file(&file) {
            return Some(default);
        }
        if let Some(known) = self.reading.read.borrow().get(&file) {
            return Some(known.clone());
        }
        self.reading
            .read
            .borrow_mut()
            .insert(file.clone(), Value::Unknown);
        let settings = self.reading.open(&file, path::parent(&file), false);
        self.reading
            .read
            .borrow_mut()
            .insert(file, settings.clone());
        Some(settings)
    }

    /// Notes a file that a function reads, and returns its path if that is known.
    fn read_named(&self, args: &[Value]) -> Option<String> {
        let place = PathPattern::of(self.dir, &args.first()?.pattern()?)?;
        self.note(Some(place.clone()));
        place.exact().map(str::to_owned)
    }

    /// Evaluates `read_tfvars_file`, which gives the variables as JSON. Returns `None`, for
    /// unknown, unless all of them are text.
    fn read_tfvars(&self, args: &[Value]) -> Option<Value> {
        let file = self.read_named(args)?;
        let parsed = syntax::parse_leniently(&file, &self.reading.tree.text(&file)?);
        let values = eval::constants(parsed.error.is_none().then_some(&parsed.body)?).entries();
        let as_text = |(name, value): &(Value, Value)| {
            Some((name.text()?.to_owned(), value.text()?.to_owned()))
        };
        let texts: BTreeMap<String, String> = values.iter().map(as_text).collect::<Option<_>>()?;
        serde_json::to_string(&texts).ok().map(Value::Text)
    }
}

impl Scope for Config<'_> {
    fn lookup(&self, root: &str, field: &str) -> Value {
        let local = || {
            let written =
                blocks(self.body, "locals").find_map(|locals| attribute(&locals.body, field));
            written.map_or(Value::Absent, |value| Evaluator::new(self).value(value))
        };
        let include =
            |name: &str| blocks(self.body, "include").find(|include| label(include) == name);
        match root {
            "local" => self.memo.get(field, local),
            "values" => self.values().get(field),
            "feature" => Value::map([(
                "value".to_owned(),
                self.memo
                    .get(&format!("feature {field}"), || self.feature(field)),
            )]),
            "include" if !self.is_included => match (include(field), include("")) {
                (Some(named), _) => self.included(named),
                (None, Some(bare)) => self.included(bare).get(field),
                (None, None) => Value::Absent,
            },
            _ => Value::Unknown,
        }
    }

    fn lookup_whole(&self, name: &str) -> Value {
        if name == "values" {
            self.values()
        } else {
            Value::Unknown
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Value> {
        let from_parent = |work: &dyn Fn(&str) -> Value| {
            self.parent_dir(args.first())
                .map_or(Value::Unknown, |dir| work(&dir))
        };
        Some(match name {
            "get_terragrunt_dir" => absolute(self.dir),
            "get_original_terragrunt_dir" => absolute(self.reading.unit_dir),
            "get_repo_root" => absolute("."),
            "get_path_from_repo_root" => self.dir.into(),
            "get_path_to_repo_root" => Value::Text(path::relative(self.dir, ".")),
            "get_parent_terragrunt_dir" => from_parent(&absolute),
            "path_relative_to_include" => {
                from_parent(&|parent| Value::Text(path::relative(parent, self.dir)))
            }
            "path_relative_from_include" => {
                from_parent(&|parent| Value::Text(path::relative(self.dir, parent)))
            }
            "find_in_parent_folders" => self.find_in_parent_folders(args),
            "read_terragrunt_config" => self.read_config(args)?,
            "read_tfvars_file" => self.read_tfvars(args).unwrap_or(Value::Unknown),
            "mark_as_read" => self
                .read_named(args)
                .and(args.first().cloned())
                .unwrap_or(Value::Unknown),
            "sops_decrypt_file" => {
                self.read_named(args);
                Value::Unknown
            }
            "get_env" if self.reading.takes_env_defaults => {
                args.get(1).cloned().unwrap_or(Value::Unknown)
            }
            // The variable may be set on the server, so the default is only one possibility.
            "get_env" => Value::either(args.get(1).cloned().into_iter().chain([Value::Unknown])),
            "run_cmd" => {
                args.iter().for_each(|arg| self.note_command(arg, self.dir));
                Value::Unknown
            }
            // Terraform's own functions start from the file that they are written in.
            _ => {
                let tree = self.reading.tree;
                let dir = path::parent(self.file);
                self.reading
                    .inputs
                    .borrow_mut()
                    .file_function(tree, dir, self.file, name, args)?
            }
        })
    }

    fn note_arguments(&self, args: &[Value]) {
        args.iter().for_each(|arg| self.note_command(arg, self.dir));
    }

    fn budget(&self) -> &Budget {
        &self.reading.budget
    }
}

fn merge(parent: &Value, child: &Value, is_deep: bool) -> Value {
    let combined = |key: &str| match (key, parent.get(key), child.get(key)) {
        ("locals", _, own) | (_, Value::Absent, own) => own,
        (_, inherited, Value::Absent) => inherited,
        ("dependencies", inherited, own) => deep_merge(&inherited, &own),
        (_, inherited, own) if is_deep && key != "remote_state" => deep_merge(&inherited, &own),
        ("dependency" | "feature" | "generate" | "inputs" | "terraform", inherited, own) => {
            inherited.merged(&own)
        }
        (_, _, own) => own,
    };
    let keys = parent
        .merged(child)
        .entries()
        .into_iter()
        .filter_map(|(key, _)| key.pattern());
    Value::map(keys.map(|key| (key.clone(), combined(&key))))
}

fn deep_merge(parent: &Value, child: &Value) -> Value {
    match (parent, child) {
        (Value::List(first), Value::List(more)) => Value::List([&first[..], more].concat()),
        (Value::Map(inherited), Value::Map(own)) => {
            let mut all = BTreeMap::clone(inherited);
            for (key, value) in own.iter() {
                all.insert(
                    key.clone(),
                    inherited
                        .get(key)
                        .map_or(value.clone(), |other| deep_merge(other, value)),
                );
            }
            Value::map(all)
        }
        _ => child.clone(),
    }
}
