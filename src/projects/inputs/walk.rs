//! Follows a root module through the modules that it calls, with the arguments that each is given.

use std::cell::RefCell;

use hcl::{Block, BlockLabel, Body};

use super::path_pattern::{PathPattern, absolute};
use super::state::Location;
use super::{Bases, ProjectInputs, RemoteState};
use crate::domain::project::reads::{Instances, StateBlock};
use crate::projects::eval::{Budget, Evaluator, HOLE, Memo, Scope, Value};
use crate::projects::syntax::{attribute, label};
use crate::projects::tree::Tree;
use crate::projects::tree::module::outputs::OutputsRead;
use crate::projects::tree::module::{
    Located, Module, Modules, is_local, is_remote_state, local_path,
};

/// Visiting a module counts as this many steps, so that calls which multiply at each level come to
/// an end.
const STEPS_OF_A_VISIT: usize = 200;

pub struct Root<'a> {
    pub dir: &'a str,
    pub workspace: &'a str,
    /// The values of its variables, from its variable files or from Terragrunt.
    pub variables: &'a Value,
    /// The settings from its files for `-backend-config`.
    pub backend_settings: &'a Value,
}

struct Walk<'a> {
    tree: &'a Tree,
    modules: &'a Modules,
    root: &'a Root<'a>,
    inputs: RefCell<ProjectInputs>,
    budget: Budget,
}

/// One module, as one call has set it up.
struct Visit<'a> {
    walk: &'a Walk<'a>,
    dir: &'a str,
    module: &'a Module,
    caller: Option<(&'a Visit<'a>, &'a Block)>,
    /// Whether it was handed a directory above its own, from which any of its blocks may build a
    /// path.
    has_base: bool,
    /// The file whose blocks are being looked at.
    file: RefCell<String>,
    memo: Memo,
}

/// Adds to `inputs` all that `root` and the modules that it calls may read. If the budget runs out,
/// the project is taken to read everything.
pub fn extend(inputs: ProjectInputs, tree: &Tree, modules: &Modules, root: &Root) -> ProjectInputs {
    let walk = Walk {
        tree,
        modules,
        root,
        inputs: RefCell::new(inputs),
        budget: Budget::default(),
    };
    let has_base =
        walk.inputs
            .borrow_mut()
            .note_paths(root.variables, root.dir, root.dir, Bases::Skipped);
    walk.visit(root.dir, None, has_base);
    let mut inputs = walk.inputs.into_inner();
    if walk.budget.has_given_up() {
        inputs.read(Some(PathPattern::anywhere()), root.dir);
        inputs
            .unknown_sources
            .insert(PathPattern::anywhere(), root.dir.to_owned());
        inputs
            .remote_states
            .iter_mut()
            .for_each(|state| state.outputs = OutputsRead::All);
    }
    inputs
}

impl Walk<'_> {
    fn visit(&self, dir: &str, caller: Option<(&Visit, &Block)>, has_base: bool) {
        let is_new = self.inputs.borrow_mut().modules.insert(dir.to_owned());
        let mut callers = std::iter::successors(caller.map(|(visit, _)| visit), |visit| {
            Some(visit.caller?.0)
        });
        let Some(module) = self
            .modules
            .get(dir)
            .filter(|_| !callers.any(|visit| visit.dir == dir))
        else {
            return;
        };
        self.budget.spend(STEPS_OF_A_VISIT);
        if is_new {
            self.inputs
                .borrow_mut()
                .unreadable
                .extend(module.unreadable.clone());
        }
        let file = RefCell::new(dir.to_owned());
        let memo = Memo::default();
        let visit = Visit {
            walk: self,
            dir,
            module,
            caller,
            has_base,
            file,
            memo,
        };
        self.budget.step(|| {
            if caller.is_none() {
                visit.find_own_state();
            }
            module.blocks.iter().for_each(|block| visit.look_at(block));
        });
        for (file, path) in module.guesses.iter().filter(|_| is_new) {
            self.inputs.borrow_mut().read(
                PathPattern::of(dir, path.split('$').next().unwrap_or(path)),
                file,
            );
            visit.enter(path, &Block::new("module"), false);
        }
    }
}

impl Visit<'_> {
    fn find_own_state(&self) {
        let root = self.walk.root;
        let block = self.module.backend.as_ref();
        let kind = block.map_or("local", |block| {
            if block.identifier() == "cloud" {
                "remote"
            } else {
                label(block)
            }
        });
        let own = block.map_or(Value::Absent, |block| {
            Evaluator::new(self).body(&block.body)
        });
        let state = Location::of(
            kind,
            &own.merged(root.backend_settings),
            &root.workspace.into(),
            root.dir,
        );
        let mut inputs = self.walk.inputs.borrow_mut();
        // A unit's modules are each walked as a root, and only one of them need have a backend.
        if inputs.state.is_none() && (block.is_some() || inputs.modules.len() == 1) {
            inputs.state = Some(state);
        }
    }

    fn look_at(
        &self,
        Located {
            file,
            block,
            has_references,
        }: &Located,
    ) {
        let source = attribute(&block.body, "source").filter(|_| block.identifier() == "module");
        let sources = source
            .map(|source| Evaluator::new(self).value(source).patterns())
            .unwrap_or_default();
        // These blocks only pass values on, so a base in one counts where it is used.
        let passes_on = ["locals", "variable", "output"].contains(&block.identifier())
            || sources.iter().any(|it| is_local(it));
        let bases = if passes_on {
            Bases::Skipped
        } else {
            Bases::Read
        };
        let mut has_base = false;
        if *has_references || self.has_base {
            self.file.replace(file.clone());
            if let Some(items) = attribute(&block.body, "for_each") {
                has_base |= self.note_paths(&Evaluator::new(self).value(items), bases);
            }
            self.for_each_instance(&block.body, |evaluator| {
                look_through(evaluator, &block.body, &mut |key, value| {
                    has_base |=
                        (key != "source" || source.is_none()) && self.note_paths(value, bases);
                });
                if is_remote_state(block) {
                    let setting = |key| {
                        attribute(&block.body, key)
                            .map_or(Value::Absent, |value| evaluator.value(value))
                    };
                    let states = Location::each_of(
                        &setting("backend"),
                        &setting("config"),
                        &setting("workspace"),
                        self.walk.root.dir,
                    );
                    let name = block.labels().get(1).map_or("", BlockLabel::as_str);
                    let outputs = self.module.outputs_read.through(name);
                    let read = |location| RemoteState {
                        location,
                        block: StateBlock {
                            file: file.clone(),
                            name: name.to_owned(),
                            instances: instances_of(&block.body, evaluator),
                        },
                        outputs: outputs.clone(),
                    };
                    self.walk
                        .inputs
                        .borrow_mut()
                        .remote_states
                        .extend(states.into_iter().map(read));
                }
            });
        }
        for source in sources {
            let source = local_path(&source).unwrap_or(source);
            if !source.contains(HOLE) && is_local(&source) {
                self.enter(&source, block, has_base);
            } else if let Some(place) = local_source(self.dir, &source) {
                self.walk
                    .inputs
                    .borrow_mut()
                    .unknown_sources
                    .insert(place, file.clone());
            }
        }
    }

    fn note_paths(&self, value: &Value, bases: Bases) -> bool {
        self.walk.inputs.borrow_mut().note_paths(
            value,
            self.walk.root.dir,
            &self.file.borrow(),
            bases,
        )
    }

    fn enter(&self, source: &str, call: &Block, has_base: bool) {
        let resolved = self.walk.tree.resolve(self.dir, source);
        self.walk.inputs.borrow_mut().links.extend(resolved.links);
        if let Some(dir) = resolved.path {
            self.walk.visit(&dir, Some((self, call)), has_base);
        }
    }

    /// Runs `work` with `each` set to each item of the block's `for_each`, and not at all if its
    /// `count` is zero.
    fn for_each_instance(&self, body: &Body, mut work: impl FnMut(Evaluator)) {
        let evaluator = Evaluator::new(self);
        let setting = |key| attribute(body, key).map(|value| evaluator.value(value));
        match (setting("for_each"), setting("count")) {
            (Some(items), _) => {
                instances(&items)
                    .into_iter()
                    .for_each(|each| evaluator.with("each", each, &mut work));
            }
            (None, Some(count)) if count.text() == Some("0") => {}
            (None, _) => work(evaluator),
        }
    }

    fn variable(&self, name: &str) -> Value {
        let evaluator = Evaluator::new(self);
        let declared = self.module.variables.get(name);
        let default = || {
            declared?
                .default
                .as_ref()
                .map(|value| evaluator.value(value))
        };
        let value = match self
            .caller
            .map(|(caller, call)| (caller, call, attribute(&call.body, name)))
        {
            // With no input and no default, the value comes from the server's environment.
            None => Some(self.walk.root.variables.get(name))
                .filter(|it| *it != Value::Absent)
                .or_else(default)
                .unwrap_or(Value::Unknown),
            Some((_, _, None)) => default().unwrap_or(Value::Unknown),
            Some((caller, call, Some(argument))) => {
                let mut values = Vec::new();
                caller.for_each_instance(&call.body, |evaluator| {
                    values.push(evaluator.value(argument))
                });
                Value::either(values)
            }
        };
        match declared.and_then(|declared| declared.kind.as_ref()) {
            Some(kind) => evaluator.with_defaults(kind, value),
            None => value,
        }
    }
}

impl Scope for Visit<'_> {
    fn lookup(&self, root: &str, field: &str) -> Value {
        let local = || {
            self.module
                .locals
                .get(field)
                .map_or(Value::Unknown, |value| Evaluator::new(self).value(value))
        };
        match (root, field) {
            ("var", _) => self
                .memo
                .get(&format!("var.{field}"), || self.variable(field)),
            ("local", _) => self.memo.get(field, local),
            ("path", "module") => absolute(self.dir),
            ("path", _) => absolute(self.walk.root.dir),
            ("terraform" | "tofu", "workspace") => self.walk.root.workspace.into(),
            _ => Value::Unknown,
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Value> {
        let Walk {
            tree, root, inputs, ..
        } = self.walk;
        inputs
            .borrow_mut()
            .file_function(tree, root.dir, &self.file.borrow(), name, args)
    }

    fn note_arguments(&self, args: &[Value]) {
        for arg in args {
            self.note_paths(arg, Bases::Skipped);
        }
    }

    fn budget(&self) -> &Budget {
        &self.walk.budget
    }
}

/// Returns the directories that a module source with holes in it may be. `None` if it is surely
/// fetched from elsewhere.
pub fn local_source(dir: &str, source: &str) -> Option<PathPattern> {
    let is_remote = source.contains("://") || source.contains("::") || source.contains('?');
    let may_be_local = source.starts_with(['.', '/', HOLE]) && !is_remote;
    PathPattern::of(dir, source).filter(|_| may_be_local)
}

/// Returns the values that `each` takes for a `for_each`. In a set, the key is the value.
fn instances(items: &Value) -> Vec<Value> {
    let of_case = |case: &Value| {
        let is_set = matches!(case, Value::List(_));
        let each = move |(key, value): (Value, Value)| {
            let key = if is_set && value.pattern().is_some() {
                value.clone()
            } else {
                key
            };
            Value::map([("key".to_owned(), key), ("value".to_owned(), value)])
        };
        case.entries().into_iter().map(each)
    };
    items.cases().iter().flat_map(of_case).collect()
}

/// Calls `see` with each attribute's name and value, however deep it is.
///
/// The body's own `for_each` is left to the caller, or it would be looked through once for each of
/// its items.
fn look_through(evaluator: Evaluator, body: &Body, see: &mut dyn FnMut(&str, &Value)) {
    for attribute in body
        .attributes()
        .filter(|attribute| attribute.key() != "for_each")
    {
        see(attribute.key(), &evaluator.value(attribute.expr()));
    }
    for block in body.blocks() {
        let items = attribute(&block.body, "for_each").map(|items| evaluator.value(items));
        items.iter().for_each(|items| see("for_each", items));
        match items.filter(|_| block.identifier() == "dynamic") {
            Some(items) => {
                for item in instances(&items) {
                    evaluator.with(label(block), item, |inner| {
                        look_through(inner, &block.body, see)
                    });
                }
            }
            None => look_through(evaluator, &block.body, see),
        }
    }
}

/// Returns which instances of a block `evaluator` stands for.
fn instances_of(body: &Body, evaluator: Evaluator) -> Instances {
    if attribute(body, "for_each").is_some() {
        let each = evaluator.value(&hcl::Variable::unchecked("each").into());
        let key = each.get("key").text().map(str::to_owned);
        key.map_or(Instances::Each, Instances::Keyed)
    } else if attribute(body, "count").is_some() {
        Instances::Counted
    } else {
        Instances::Single
    }
}
