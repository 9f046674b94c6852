//! Follows a root module through the modules that it calls, with the arguments that each is given.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hcl::{Block, Body};

use super::eval::{Effort, Evaluator, HOLE, Memo, Scope, Value};
use super::module::{Located, Module, Modules, is_local, is_remote_state};
use super::place::{Place, absolute};
use super::reach::Reach;
use super::state::Location;
use super::syntax::{attribute, label};
use super::tree::Tree;

/// Visiting a module counts as this many steps, so that calls which multiply at each level come to an end.
const STEPS_OF_A_VISIT: usize = 200;

pub struct Root<'a> {
    pub dir: &'a str,
    pub workspace: &'a str,
    /// From its variable files, or from Terragrunt.
    pub inputs: &'a Value,
    /// From its files for `-backend-config`.
    pub backend_settings: &'a Value,
}

struct Walk<'a> {
    tree: &'a Tree,
    modules: &'a Modules,
    root: &'a Root<'a>,
    reach: RefCell<Reach>,
    effort: Effort,
}

/// One module, as one call has set it up.
struct Visit<'a> {
    walk: &'a Walk<'a>,
    dir: &'a str,
    module: &'a Module,
    caller: Option<(&'a Visit<'a>, &'a Block)>,
    /// The file whose blocks are being looked at.
    file: RefCell<String>,
    memo: Memo,
}

pub fn extend(reach: Reach, tree: &Tree, modules: &Modules, root: &Root) -> Reach {
    let walk = Walk { tree, modules, root, reach: RefCell::new(reach), effort: Effort::default() };
    walk.visit(root.dir, None);
    let mut reach = walk.reach.into_inner();
    if walk.effort.has_given_up() {
        reach.read(Some(Place::anywhere()), root.dir);
        reach.unknown_sources.insert(Place::anywhere(), root.dir.to_owned());
    }
    reach
}

impl Walk<'_> {
    fn visit(&self, dir: &str, caller: Option<(&Visit, &Block)>) {
        let is_new = self.reach.borrow_mut().modules.insert(dir.to_owned());
        let mut callers = std::iter::successors(caller.map(|(visit, _)| visit), |visit| Some(visit.caller?.0));
        let Some(module) = self.modules.get(dir).filter(|_| !callers.any(|visit| visit.dir == dir)) else { return };
        self.effort.spend(STEPS_OF_A_VISIT);
        let visit =
            Visit { walk: self, dir, module, caller, file: RefCell::new(dir.to_owned()), memo: Memo::default() };
        self.effort.step(|| {
            if caller.is_none() {
                visit.find_own_state();
            }
            module.readers.iter().for_each(|reader| visit.look_at(reader));
            module.calls.iter().for_each(|call| visit.follow(call));
        });
        if is_new {
            for spelled in &module.spelled {
                let from = if spelled.is_from_module { dir } else { self.root.dir };
                self.reach.borrow_mut().read(Place::of(from, &format!("./{}", spelled.path)), &spelled.file);
            }
            let no_arguments = Block::new("module");
            module.guessed_calls.iter().for_each(|source| visit.enter(source, &no_arguments));
        }
    }
}

impl Visit<'_> {
    fn find_own_state(&self) {
        let (Some(block), root) = (&self.module.backend, self.walk.root) else { return };
        let kind = if block.identifier() == "cloud" { "remote" } else { label(block) };
        let settings = Evaluator::new(self).body(&block.body).merged(root.backend_settings);
        let state = Location::of(kind, &settings, &root.workspace.into(), root.dir);
        self.walk.reach.borrow_mut().state.get_or_insert(state);
    }

    fn look_at(&self, Located { file, item: block }: &Located<Block>) {
        self.file.replace(file.clone());
        self.for_each_instance(&block.body, |evaluator| {
            look_through(evaluator, &block.body);
            if is_remote_state(block) {
                let [kind, config, workspace] = ["backend", "config", "workspace"]
                    .map(|key| attribute(&block.body, key).map_or(Value::Absent, |value| evaluator.value(value)));
                for (config, workspace) in
                    config.cases().iter().flat_map(|a| workspace.cases().iter().map(move |b| (a, b)))
                {
                    let location = Location::of(kind.text().unwrap_or_default(), config, workspace, self.walk.root.dir);
                    self.walk.reach.borrow_mut().remote_states.push((location, file.clone()));
                }
            }
        });
    }

    fn follow(&self, Located { file, item: call }: &Located<Block>) {
        let Some(source) = attribute(&call.body, "source") else { return };
        for source in Evaluator::new(self).value(source).patterns() {
            if !source.contains(HOLE) && is_local(&source) {
                self.enter(&source, call);
            } else if let Some(place) = local_source(self.dir, &source) {
                self.walk.reach.borrow_mut().unknown_sources.insert(place, file.clone());
            }
        }
    }

    fn enter(&self, source: &str, call: &Block) {
        let resolved = self.walk.tree.resolve(self.dir, source);
        self.walk.reach.borrow_mut().links.extend(resolved.links);
        if let Some(dir) = resolved.path {
            self.walk.visit(&dir, Some((self, call)));
        }
    }

    /// Runs `work` with `each` set to each item of the block's `for_each`, and not at all if its `count` is zero.
    fn for_each_instance(&self, body: &Body, mut work: impl FnMut(Evaluator)) {
        let evaluator = Evaluator::new(self);
        let setting = |key| attribute(body, key).map(|value| evaluator.value(value));
        match (setting("for_each"), setting("count")) {
            (Some(items), _) => {
                instances(&items).into_iter().for_each(|each| evaluator.with("each", each, &mut work));
            }
            (None, Some(count)) if count.text() == Some("0") => {}
            (None, _) => work(evaluator),
        }
    }

    fn variable(&self, name: &str) -> Value {
        let default = || self.module.variables.get(name)?.as_ref().map(|value| Evaluator::new(self).value(value));
        let Some((caller, call)) = self.caller else {
            let given = Some(self.walk.root.inputs.get(name)).filter(|given| *given != Value::Absent);
            // With neither, it comes from the server's environment.
            return given.or_else(default).unwrap_or(Value::Unknown);
        };
        let Some(argument) = attribute(&call.body, name) else { return default().unwrap_or(Value::Absent) };
        let mut values = Vec::new();
        caller.for_each_instance(&call.body, |evaluator| values.push(evaluator.value(argument)));
        Value::either(values)
    }
}

impl Scope for Visit<'_> {
    fn lookup(&self, root: &str, field: &str) -> Value {
        let local = || self.module.locals.get(field).map_or(Value::Unknown, |value| Evaluator::new(self).value(value));
        match (root, field) {
            ("var", _) => self.memo.get(&format!("var.{field}"), || self.variable(field)),
            ("local", _) => self.memo.get(field, local),
            ("path", "module") => absolute(self.dir),
            ("path", _) => absolute(self.walk.root.dir),
            ("terraform" | "tofu", "workspace") => self.walk.root.workspace.into(),
            _ => Value::Unknown,
        }
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Value> {
        let Walk { tree, root, reach, .. } = self.walk;
        reach.borrow_mut().file_function(tree, root.dir, &self.file.borrow(), name, args)
    }

    fn effort(&self) -> &Effort {
        &self.walk.effort
    }
}

/// The directories that a source with holes in it may be. `None` if it is surely fetched from elsewhere.
pub fn local_source(dir: &str, source: &str) -> Option<Place> {
    let is_remote = source.contains("://") || source.contains("::") || source.contains('?');
    let may_be_local = source.starts_with(['.', '/', HOLE]) && !is_remote;
    Place::of(dir, source).filter(|_| may_be_local)
}

/// The values that `each` takes. In a set, the key is the value.
fn instances(items: &Value) -> Vec<Value> {
    let of_case = |case: &Value| {
        let is_set = matches!(case, Value::List(_));
        let each = move |(key, value): (Value, Value)| {
            let key = if is_set && value.pattern().is_some() { value.clone() } else { key };
            Value::Map(BTreeMap::from([("key".to_owned(), key), ("value".to_owned(), value)]))
        };
        case.entries().into_iter().map(each)
    };
    items.cases().iter().flat_map(of_case).collect()
}

/// Evaluates every expression, for the files that it reads.
fn look_through(evaluator: Evaluator, body: &Body) {
    for attribute in body.attributes() {
        evaluator.value(attribute.expr());
    }
    for block in body.blocks() {
        match attribute(&block.body, "for_each").filter(|_| block.identifier() == "dynamic") {
            Some(items) => {
                for item in instances(&evaluator.value(items)) {
                    evaluator.with(label(block), item, |inner| look_through(inner, &block.body));
                }
            }
            None => look_through(evaluator, &block.body),
        }
    }
}
