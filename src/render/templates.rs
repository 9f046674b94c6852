//! The built-in templates and a user's overrides, compiled once for each way of escaping.

use std::collections::BTreeMap;

use handlebars::{Context, Handlebars, Template};
use include_dir::{Dir, include_dir};
use serde::Serialize;
use serde_json::Value;

use super::escape::Markup;
use super::helpers;
use super::helpers::BotName;
use crate::util::text::suggest;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
const DIALECTS: [Markup; 4] = [Markup::Slack, Markup::Markdown, Markup::Plain, Markup::Html];

/// Template sources by file name, such as `slack/root.hbs`.
pub type Overrides = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("template {file}: {message}")]
pub struct TemplateError {
    file: String,
    message: String,
}

pub struct Templates {
    built_in: Vec<Handlebars<'static>>,
    /// One registry for each markup, with the overrides in place. Empty unless there are overrides.
    overridden: Vec<Handlebars<'static>>,
}

impl Templates {
    pub fn new(overrides: &Overrides, bot_name: &BotName) -> Result<Self, TemplateError> {
        let files = BUILT_IN.dirs().flat_map(Dir::files);
        let mut templates =
            parse(files.filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?))))?;
        let built_in = registries(&templates, bot_name);
        let known: Vec<&str> = templates.keys().copied().collect();
        if let Some(file) = overrides
            .keys()
            .find(|file| !known.contains(&file.as_str()))
        {
            let message = format!(
                "there is no such template to override; {}",
                suggest(file, &known)
            );
            return Err(TemplateError {
                file: file.clone(),
                message,
            });
        }
        templates.extend(parse(
            overrides
                .iter()
                .map(|(file, source)| (file.as_str(), source.as_str())),
        )?);
        Ok(Self {
            built_in,
            overridden: if overrides.is_empty() {
                Vec::new()
            } else {
                registries(&templates, bot_name)
            },
        })
    }

    /// Renders a template on a sample view, and returns any error with its file and line.
    pub fn check(&self, name: &str, view: &impl Serialize) -> Result<(), TemplateError> {
        let dialect = if name.starts_with("page/") {
            Markup::Html
        } else {
            Markup::Slack
        } as usize;
        let registry = self
            .overridden
            .get(dialect)
            .unwrap_or(&self.built_in[dialect]);
        registry
            .render(name, view)
            .map(drop)
            .map_err(|error| TemplateError {
                file: format!("{}.hbs", error.template_name.as_deref().unwrap_or(name)),
                message: format!("line {}: {}", error.line_no.unwrap_or(1), error.reason()),
            })
    }

    /// Renders a template. An override that fails gives way to the built-in wording, as a lost
    /// alert is worse than a plain one.
    pub fn render(&self, dialect: Markup, name: &str, view: Value) -> String {
        let context = Context::from(view);
        let registries = [&self.overridden, &self.built_in]
            .into_iter()
            .filter_map(|set| set.get(dialect as usize));
        let mut attempts = registries.map(|registry| registry.render_with_context(name, &context));
        let rendered = attempts.find_map(|text| {
            text.inspect_err(|error| tracing::error!(%error, "a template failed"))
                .ok()
        });
        rendered
            .unwrap_or_else(|| format!("Planwire could not render {name}; its log says why."))
            .trim()
            .to_owned()
    }
}

/// Parses template sources, by file name. Parsing is most of the time that the server takes to
/// start, so each file is parsed once and shared between the registries.
fn parse<'a>(
    sources: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<BTreeMap<&'a str, Template>, TemplateError> {
    let parse = |(file, source): (&'a str, &'a str)| {
        // A partial in `common/` is a phrase, so the line break that ends its file is not part of
        // it.
        let source = if file.starts_with("common/") {
            source.trim_end()
        } else {
            source
        };
        let mut parser = Handlebars::new();
        parser.set_prevent_indent(true);
        let name = file.trim_end_matches(".hbs");
        parser
            .register_template_string(name, source)
            .map_err(|error| TemplateError {
                file: file.to_owned(),
                message: format!(
                    "line {}: {}",
                    error.pos().map_or(1, |(line, _)| line),
                    error.reason()
                ),
            })?;
        Ok((file, parser.get_template(name).cloned().unwrap_or_default()))
    };
    sources.map(parse).collect()
}

fn registries(
    templates: &BTreeMap<&str, Template>,
    bot_name: &BotName,
) -> Vec<Handlebars<'static>> {
    let registry = |dialect: Markup| {
        let mut registry = Handlebars::new();
        registry.set_strict_mode(true);
        registry.register_escape_fn(move |text| dialect.inline(text));
        helpers::register(&mut registry, dialect, bot_name);
        let is_used = |file: &str| {
            file.starts_with("common/")
                || file.starts_with("page/") == matches!(dialect, Markup::Html)
        };
        for (file, template) in templates.iter().filter(|(file, _)| is_used(file)) {
            registry.register_template(file.trim_end_matches(".hbs"), template.clone());
        }
        registry
    };
    DIALECTS.map(registry).into()
}
