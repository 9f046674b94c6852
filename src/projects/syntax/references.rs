//! Lists what code refers to, such as `var.size` or `terraform.workspace`, without working anything
//! out.

use hcl::expr::{Operation, TraversalOperator};
use hcl::template::{Directive, Element};
use hcl::{Body, Expression, ObjectKey, Template};

/// The names in a reference, from its root on. `None` stands for a computed key or a splat.
pub type Reference = Vec<Option<String>>;

#[derive(Default)]
pub struct References {
    pub all: Vec<Reference>,
    /// Whether there may be more references, because a template or an expression could not be read.
    pub is_incomplete: bool,
}

impl References {
    pub fn in_bodies<'a>(bodies: impl IntoIterator<Item = &'a Body>) -> Self {
        let mut references = Self::default();
        bodies.into_iter().for_each(|body| references.body(body));
        references
    }

    /// Returns what follows `start` in each reference that begins with it.
    pub fn after<'a>(&'a self, start: &'a [&str]) -> impl Iterator<Item = &'a [Option<String>]> {
        self.all.iter().filter_map(move |reference| {
            let (head, rest) = reference.split_at_checked(start.len())?;
            head.iter()
                .zip(start)
                .all(|(name, wanted)| name.as_deref() == Some(*wanted))
                .then_some(rest)
        })
    }

    pub fn includes(&self, start: &[&str]) -> bool {
        self.after(start).next().is_some()
    }

    fn body(&mut self, body: &Body) {
        body.attributes()
            .for_each(|attribute| self.expression(attribute.expr()));
        body.blocks().for_each(|block| self.body(&block.body));
    }

    fn expressions<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Expression>) {
        expressions
            .into_iter()
            .for_each(|expression| self.expression(expression));
    }

    fn expression(&mut self, expression: &Expression) {
        match expression {
            Expression::Null
            | Expression::Bool(_)
            | Expression::Number(_)
            | Expression::String(_) => {}
            Expression::Variable(name) => self.all.push(vec![Some(name.to_string())]),
            Expression::Traversal(traversal) => {
                self.traversal(&traversal.expr, &traversal.operators)
            }
            Expression::Array(items) => self.expressions(items),
            Expression::Object(fields) => {
                for (key, value) in fields {
                    if let ObjectKey::Expression(key) = key {
                        self.expression(key);
                    }
                    self.expression(value);
                }
            }
            Expression::TemplateExpr(template) => match Template::from_expr(template) {
                Ok(template) => self.template(&template),
                Err(_) => self.is_incomplete = true,
            },
            Expression::FuncCall(call) => self.expressions(&call.args),
            Expression::Parenthesis(inner) => self.expression(inner),
            Expression::Conditional(it) => {
                self.expressions([&it.cond_expr, &it.true_expr, &it.false_expr])
            }
            Expression::Operation(operation) => match &**operation {
                Operation::Unary(unary) => self.expression(&unary.expr),
                Operation::Binary(binary) => self.expressions([&binary.lhs_expr, &binary.rhs_expr]),
            },
            Expression::ForExpr(each) => {
                self.expressions([&each.collection_expr, &each.value_expr]);
                self.expressions(each.key_expr.iter().chain(&each.cond_expr));
            }
            _ => self.is_incomplete = true,
        }
    }

    fn traversal(&mut self, start: &Expression, operators: &[TraversalOperator]) {
        let mut names = Reference::new();
        for operator in operators {
            names.push(match operator {
                TraversalOperator::GetAttr(name) => Some(name.to_string()),
                TraversalOperator::Index(Expression::String(name)) => Some(name.clone()),
                TraversalOperator::Index(key) => {
                    self.expression(key);
                    None
                }
                TraversalOperator::LegacyIndex(_)
                | TraversalOperator::AttrSplat
                | TraversalOperator::FullSplat => None,
            });
        }
        match start {
            Expression::Variable(root) => {
                names.insert(0, Some(root.to_string()));
                self.all.push(names);
            }
            other => self.expression(other),
        }
    }

    fn template(&mut self, template: &Template) {
        for element in template.elements() {
            match element {
                Element::Literal(_) => {}
                Element::Interpolation(interpolation) => self.expression(&interpolation.expr),
                Element::Directive(directive) => self.directive(directive),
            }
        }
    }

    fn directive(&mut self, directive: &Directive) {
        match directive {
            Directive::If(choice) => {
                self.expression(&choice.cond_expr);
                self.template(&choice.true_template);
                choice
                    .false_template
                    .iter()
                    .for_each(|template| self.template(template));
            }
            Directive::For(each) => {
                self.expression(&each.collection_expr);
                self.template(&each.template);
            }
        }
    }
}
