//! Works out as much of an HCL expression as the repository's files alone decide.
//!
//! hcl-rs has an evaluator, but it gives up at the first unknown, and takes one arm of a
//! conditional. This one goes on with what is known, and visits every part, so that no path that
//! may be read is missed.

mod functions;
#[cfg(test)]
mod tests;
mod value;

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use hcl::expr::{
    BinaryOperator, Conditional, ForExpr, FuncCall, Operation, TraversalOperator, UnaryOperator,
};
use hcl::template::{Directive, Element};
use hcl::{Body, Expression, ObjectKey, Template};

pub use self::value::{HOLE, Value};

const MAX_STEPS: usize = 5_000_000;
const MAX_DEPTH: usize = 96;
/// The name under which a template's variables are bound, all in one map.
const ALL_NAMES: &str = "*";

/// What the names in an expression mean.
pub trait Scope {
    /// Returns the value of `root.field`, as in `local.name`.
    fn lookup(&self, root: &str, field: &str) -> Value;
    /// Returns the value of a name that stands alone, as Terragrunt's `values` may.
    fn lookup_whole(&self, _: &str) -> Value {
        Value::Unknown
    }
    /// Calls a function whose result depends on where it is called. Returns `None` if `name` is not
    /// one of those.
    fn call(&self, name: &str, args: &[Value]) -> Option<Value>;
    /// Receives the arguments of a function whose result is not known, so that any paths in them
    /// can still be noted.
    fn note_arguments(&self, _: &[Value]) {}
    fn budget(&self) -> &Budget;
}

/// Limits the steps and depth of evaluation. One is shared by a whole walk through a root's
/// modules, or by a whole reading of a unit's files.
#[derive(Default)]
pub struct Budget {
    /// Whether a conditional gives both its arms, even if its condition is known.
    takes_both_arms: bool,
    has_chosen: Cell<bool>,
    steps: Cell<usize>,
    depth: Cell<usize>,
    has_given_up: Cell<bool>,
}

impl Budget {
    pub fn with_both_arms() -> Self {
        Self {
            takes_both_arms: true,
            ..Self::default()
        }
    }

    /// Whether an arm of a conditional has been left out.
    pub fn has_chosen(&self) -> bool {
        self.has_chosen.get()
    }

    pub fn has_given_up(&self) -> bool {
        self.has_given_up.get()
    }

    /// Runs `work`, unless too much has been done already or it lies too deep.
    pub fn step<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.spend(1);
        if self.steps.get() > MAX_STEPS || self.depth.get() >= MAX_DEPTH {
            self.has_given_up.set(true);
            return None;
        }
        self.depth.update(|depth| depth + 1);
        let done = work();
        self.depth.update(|depth| depth - 1);
        Some(done)
    }

    pub fn spend(&self, steps: usize) {
        self.steps.update(|so_far| so_far.saturating_add(steps));
    }
}

/// Named values, each worked out when it is first wanted. One that refers to itself is unknown.
#[derive(Default)]
pub struct Memo(RefCell<BTreeMap<String, Value>>);

impl Memo {
    pub fn get(&self, name: &str, work: impl FnOnce() -> Value) -> Value {
        if let Some(known) = self.0.borrow().get(name) {
            return known.clone();
        }
        self.0.borrow_mut().insert(name.to_owned(), Value::Unknown);
        let value = work();
        self.0.borrow_mut().insert(name.to_owned(), value.clone());
        value
    }
}

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    scope: &'a dyn Scope,
    bound: Option<&'a Binding<'a>>,
}

/// A name that a loop gives to its item.
struct Binding<'a> {
    name: &'a str,
    value: Value,
    outer: Option<&'a Binding<'a>>,
}

/// Evaluates a file of values, such as a `.tfvars`, in which every reference is unknown.
pub fn constants(body: &Body) -> Value {
    struct Empty(Budget);
    impl Scope for Empty {
        fn lookup(&self, _: &str, _: &str) -> Value {
            Value::Unknown
        }
        fn call(&self, _: &str, _: &[Value]) -> Option<Value> {
            None
        }
        fn budget(&self) -> &Budget {
            &self.0
        }
    }
    Evaluator::new(&Empty(Budget::default())).body(body)
}

/// Whether the text seems to call a function with `file` in its name, such as `templatefile`.
pub fn calls_file_function(code: &str) -> bool {
    code.split("file").skip(1).any(|rest| {
        rest.trim_start_matches(char::is_alphanumeric)
            .starts_with('(')
    })
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a dyn Scope) -> Self {
        Self { scope, bound: None }
    }

    /// Runs `work` with an evaluator in which `name` is bound to `value`.
    pub fn with<T>(self, name: &str, value: Value, work: impl FnOnce(Evaluator) -> T) -> T {
        work(Evaluator {
            scope: self.scope,
            bound: Some(&Binding {
                name,
                value,
                outer: self.bound,
            }),
        })
    }

    /// Evaluates a body into a map of its attributes and blocks, by name. A block with a label is
    /// one level further down, under its first label.
    pub fn body(self, body: &Body) -> Value {
        let mut fields: BTreeMap<String, Value> = body
            .attributes()
            .map(|attribute| (attribute.key().to_owned(), self.value(attribute.expr())))
            .collect();
        for block in body.blocks() {
            let inner = self.body(&block.body);
            let slot = fields.entry(block.identifier().to_owned());
            match (
                slot.or_insert_with(|| Value::map([])),
                block.labels().first(),
            ) {
                (Value::Map(labelled), Some(label)) => {
                    drop(Arc::make_mut(labelled).insert(label.as_str().to_owned(), inner))
                }
                (slot, _) => *slot = slot.merged(&inner),
            }
        }
        Value::map(fields)
    }

    /// Evaluates an expression. The result is unknown if the budget is spent, or if it is too
    /// large.
    pub fn value(self, expression: &Expression) -> Value {
        let budget = self.scope.budget();
        let value = budget
            .step(|| self.unweighed(expression))
            .unwrap_or(Value::Unknown);
        let weight = value.weight();
        budget.spend(weight.unwrap_or(MAX_STEPS / 10));
        if weight.is_some() {
            value
        } else {
            Value::Unknown
        }
    }

    /// Fills in what the `optional` attributes of a variable's type have defaults for.
    pub fn with_defaults(self, kind: &Expression, value: Value) -> Value {
        let Expression::FuncCall(call) = kind else {
            return value;
        };
        match (call.name.name.as_str(), &call.args[..], value) {
            (_, _, Value::Either(cases)) => {
                Value::either(cases.into_iter().map(|case| self.with_defaults(kind, case)))
            }
            ("optional", [inner, default], value) if !value.is_set() => {
                self.with_defaults(inner, self.value(default))
            }
            ("optional", [_], Value::Absent) => Value::Null,
            ("optional", [inner, ..], value) => self.with_defaults(inner, value),
            ("object", [Expression::Object(kinds)], Value::Map(fields)) => {
                let mut fields = Arc::unwrap_or_clone(fields);
                for (name, kind) in kinds.iter().map(|(name, kind)| (name.to_string(), kind)) {
                    let given = fields.remove(&name).unwrap_or(Value::Absent);
                    fields.insert(name, self.with_defaults(kind, given));
                }
                Value::map(fields)
            }
            ("map", [inner], Value::Map(fields)) => Value::map(
                fields
                    .iter()
                    .map(|(key, item)| (key.clone(), self.with_defaults(inner, item.clone()))),
            ),
            ("list" | "set", [inner], Value::List(items)) => Value::List(
                items
                    .into_iter()
                    .map(|item| self.with_defaults(inner, item))
                    .collect(),
            ),
            (_, _, value) => value,
        }
    }

    fn unweighed(self, expression: &Expression) -> Value {
        match expression {
            Expression::Null => Value::Null,
            Expression::Bool(flag) => Value::Bool(*flag),
            Expression::Number(number) => Value::Text(number.to_string()),
            Expression::String(text) => Value::Text(text.clone()),
            Expression::Array(items) => {
                Value::List(items.iter().map(|item| self.value(item)).collect())
            }
            Expression::Object(fields) => Value::map(
                fields
                    .iter()
                    .filter_map(|(key, value)| Some((self.key(key)?, self.value(value)))),
            ),
            Expression::TemplateExpr(template) => Template::from_expr(template)
                .map_or(Value::Unknown, |template| self.template(&template)),
            Expression::Variable(name) => self
                .bound(name)
                .unwrap_or_else(|| self.scope.lookup_whole(name)),
            Expression::Traversal(traversal) => {
                self.traverse(&traversal.expr, &traversal.operators)
            }
            Expression::FuncCall(call) => self.call(call),
            Expression::Parenthesis(inner) => self.value(inner),
            Expression::Conditional(conditional) => self.choose(conditional),
            Expression::Operation(operation) => self.operate(operation),
            Expression::ForExpr(each) => self.repeat(each),
            _ => Value::Unknown,
        }
    }

    fn key(self, key: &ObjectKey) -> Option<String> {
        match key {
            ObjectKey::Expression(expression) => self.value(expression).pattern(),
            key => Some(key.to_string()),
        }
    }

    fn bound(self, name: &str) -> Option<Value> {
        let mut bindings = std::iter::successors(self.bound, |binding| binding.outer);
        bindings.find_map(|binding| match binding.name {
            ALL_NAMES => Some(binding.value.get(name)),
            own => (own == name).then(|| binding.value.clone()),
        })
    }

    fn template(self, template: &Template) -> Value {
        let part = |element: &Element| match element {
            Element::Literal(text) => Value::Text(text.clone()),
            Element::Interpolation(interpolation) => self.value(&interpolation.expr),
            Element::Directive(directive) => self.directive(directive),
        };
        match template.elements() {
            [only] => part(only),
            all => Value::combine(&all.iter().map(part).collect::<Vec<_>>(), |parts| {
                Value::joined(parts, "")
            }),
        }
    }

    fn directive(self, directive: &Directive) -> Value {
        match directive {
            Directive::If(choice) => {
                let otherwise = choice
                    .false_template
                    .as_ref()
                    .map_or("".into(), |template| self.template(template));
                self.pick(
                    &choice.cond_expr,
                    self.template(&choice.true_template),
                    otherwise,
                )
            }
            Directive::For(each) => {
                let item = |inner: Evaluator| inner.template(&each.template);
                self.for_each(
                    &each.collection_expr,
                    each.key_var.as_deref(),
                    &each.value_var,
                    item,
                );
                Value::Unknown
            }
        }
    }

    fn traverse(self, start: &Expression, operators: &[TraversalOperator]) -> Value {
        let (start, rest) = match (start, operators) {
            (Expression::Variable(root), [TraversalOperator::GetAttr(field), rest @ ..]) => (
                self.bound(root)
                    .map_or_else(|| self.scope.lookup(root, field), |item| item.get(field)),
                rest,
            ),
            _ => (self.value(start), operators),
        };
        rest.iter().fold(start, |value, operator| match operator {
            TraversalOperator::GetAttr(field) => value.get(field),
            TraversalOperator::Index(key) => value.index(&self.value(key)),
            TraversalOperator::LegacyIndex(at) => value.get(&at.to_string()),
            TraversalOperator::AttrSplat | TraversalOperator::FullSplat => Value::Unknown,
        })
    }

    fn call(self, call: &FuncCall) -> Value {
        let mut args: Vec<Value> = call.args.iter().map(|arg| self.value(arg)).collect();
        if call.expand_final {
            let last = args.pop().unwrap_or(Value::Absent);
            args.extend(last.entries().into_iter().map(|(_, item)| item));
        }
        match call.name.name.as_str() {
            _ if !call.name.namespace.is_empty() => Value::Unknown,
            "try" => functions::first_of(args, |_| false),
            "templatefile" => Value::combine(&args, |args| self.follow_template(args)),
            name => Value::combine(&args, |args| {
                self.scope
                    .call(name, args)
                    .unwrap_or_else(|| self.call_plain(name, args))
            }),
        }
    }

    /// Evaluates the template of a `templatefile` call, only to see which further files it reads.
    /// The result is always unknown.
    fn follow_template(self, args: &[Value]) -> Value {
        let file = self.scope.call("file", args);
        let variables = args.get(1).cloned().unwrap_or(Value::Unknown);
        if let Some(text) = file
            .as_ref()
            .and_then(Value::text)
            .filter(|text| calls_file_function(text))
        {
            self.scope.budget().spend(text.len());
            self.with(ALL_NAMES, variables, |inner| {
                text.parse().map(|template| inner.template(&template))
            })
            .ok();
        }
        Value::Unknown
    }

    fn call_plain(self, name: &str, args: &[Value]) -> Value {
        let result = functions::call(name, args);
        if result == Value::Unknown {
            self.scope.note_arguments(args);
        }
        result
    }

    fn choose(
        self,
        Conditional {
            cond_expr,
            true_expr,
            false_expr,
        }: &Conditional,
    ) -> Value {
        self.pick(cond_expr, self.value(true_expr), self.value(false_expr))
    }

    fn pick(self, condition: &Expression, then: Value, otherwise: Value) -> Value {
        let budget = self.scope.budget();
        match self.value(condition) {
            Value::Bool(holds) if !budget.takes_both_arms => {
                budget.has_chosen.set(true);
                if holds { then } else { otherwise }
            }
            _ => Value::either([then, otherwise]),
        }
    }

    fn operate(self, operation: &Operation) -> Value {
        let binary = match operation {
            Operation::Binary(binary) => binary,
            Operation::Unary(unary) => {
                return match (unary.operator, self.value(&unary.expr)) {
                    (UnaryOperator::Not, Value::Bool(flag)) => Value::Bool(!flag),
                    (UnaryOperator::Neg, Value::Text(number)) => Value::Text(format!("-{number}")),
                    _ => Value::Unknown,
                };
            }
        };
        let left = self.value(&binary.lhs_expr);
        let right = self.value(&binary.rhs_expr);
        let number = |value: &Value| value.text()?.parse::<usize>().ok();
        let sum = |work: fn(usize, usize) -> Option<usize>| {
            work(number(&left)?, number(&right)?).map(Value::from)
        };
        let order = number(&left).zip(number(&right)).map(|(a, b)| a.cmp(&b));
        let compare = |holds: fn(Ordering) -> bool| {
            order.map_or(Value::Unknown, |order| Value::Bool(holds(order)))
        };
        match (binary.operator, &left, &right) {
            (BinaryOperator::And, Value::Bool(false), _)
            | (BinaryOperator::And, _, Value::Bool(false)) => Value::Bool(false),
            (BinaryOperator::Or, Value::Bool(true), _)
            | (BinaryOperator::Or, _, Value::Bool(true)) => Value::Bool(true),
            _ if !left.is_known() || !right.is_known() => Value::Unknown,
            (BinaryOperator::Eq, ..) => Value::Bool(left == right),
            (BinaryOperator::NotEq, ..) => Value::Bool(left != right),
            (BinaryOperator::And, Value::Bool(a), Value::Bool(b)) => Value::Bool(*a && *b),
            (BinaryOperator::Or, Value::Bool(a), Value::Bool(b)) => Value::Bool(*a || *b),
            (BinaryOperator::Greater, ..) => compare(Ordering::is_gt),
            (BinaryOperator::GreaterEq, ..) => compare(Ordering::is_ge),
            (BinaryOperator::Less, ..) => compare(Ordering::is_lt),
            (BinaryOperator::LessEq, ..) => compare(Ordering::is_le),
            (BinaryOperator::Plus, ..) => sum(usize::checked_add).unwrap_or(Value::Unknown),
            (BinaryOperator::Minus, ..) => sum(usize::checked_sub).unwrap_or(Value::Unknown),
            _ => Value::Unknown,
        }
    }

    /// Returns what `work` makes of each entry of a collection, with the entry's key and value
    /// bound to the given names.
    fn for_each<T>(
        self,
        of: &Expression,
        key: Option<&str>,
        value: &str,
        work: impl Fn(Evaluator) -> T,
    ) -> Vec<T> {
        let entry = |(at, item)| {
            self.with(key.unwrap_or_default(), at, |outer| {
                outer.with(value, item, &work)
            })
        };
        self.value(of).entries().into_iter().map(entry).collect()
    }

    /// Evaluates a `for` expression. An item is kept unless its condition is known to be false.
    fn repeat(self, each: &ForExpr) -> Value {
        let item = |inner: Evaluator| {
            let is_kept = each
                .cond_expr
                .as_ref()
                .is_none_or(|wanted| inner.value(wanted) != Value::Bool(false));
            let key = each
                .key_expr
                .as_ref()
                .and_then(|key| inner.value(key).pattern());
            is_kept.then(|| (key.unwrap_or_default(), inner.value(&each.value_expr)))
        };
        let items = self.for_each(
            &each.collection_expr,
            each.key_var.as_deref(),
            &each.value_var,
            item,
        );
        let items = items.into_iter().flatten();
        match &each.key_expr {
            _ if each.grouping => Value::Unknown,
            Some(_) => Value::map(items),
            None => Value::List(items.map(|(_, value)| value).collect()),
        }
    }
}
