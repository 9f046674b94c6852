//! The built-in templates and a user's overrides, compiled once for each way of escaping.

use std::collections::BTreeMap;

use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, JsonRender, Output, RenderContext, RenderErrorReason,
};
use include_dir::{Dir, include_dir};
use serde::Serialize;

use super::escape::{Dialect, diff_signs_first};
use crate::domain::text::suggest;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
const DIALECTS: [Dialect; 3] = [Dialect::Slack, Dialect::Markdown, Dialect::Plain];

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
    /// Empty unless there are overrides.
    overridden: Vec<Handlebars<'static>>,
}

impl Templates {
    pub fn new(overrides: &Overrides) -> Result<Self, TemplateError> {
        let files = BUILT_IN.dirs().flat_map(Dir::files);
        let mut sources: BTreeMap<&str, &str> =
            files.filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?))).collect();
        let compile_all =
            |sources: &_| DIALECTS.into_iter().map(|dialect| compile(dialect, sources)).collect::<Result<_, _>>();
        let built_in = compile_all(&sources)?;

        let known: Vec<&str> = sources.keys().copied().collect();
        for (file, source) in overrides {
            if sources.insert(file, source).is_none() {
                let message = format!("there is no such template to override; {}", suggest(file, &known));
                return Err(TemplateError { file: file.clone(), message });
            }
        }
        Ok(Self { built_in, overridden: if overrides.is_empty() { Vec::new() } else { compile_all(&sources)? } })
    }

    pub fn check(&self, folder: &str, name: &str, view: &impl Serialize) -> Result<(), TemplateError> {
        let name = format!("{folder}/{name}");
        let registry = self.overridden.first().unwrap_or(&self.built_in[0]);
        registry.render(&name, view).map(drop).map_err(|error| TemplateError {
            file: format!("{}.hbs", error.template_name.as_ref().unwrap_or(&name)),
            message: format!("line {}: {}", error.line_no.unwrap_or(1), error.reason()),
        })
    }

    /// An override that fails gives way to the built-in wording, as a lost alert is worse than a plain one.
    pub fn render(&self, dialect: Dialect, folder: &str, name: &str, view: &impl Serialize) -> String {
        let name = format!("{folder}/{name}");
        let registries = [&self.overridden, &self.built_in].into_iter().filter_map(|set| set.get(dialect as usize));
        let mut attempts = registries.map(|registry| registry.render(&name, view));
        let rendered =
            attempts.find_map(|text| text.inspect_err(|error| tracing::error!(%error, "a template failed")).ok());
        rendered.unwrap_or_else(|| format!("Planwire could not render {name}; its log says why.")).trim().to_owned()
    }
}

fn compile(dialect: Dialect, sources: &BTreeMap<&str, &str>) -> Result<Handlebars<'static>, TemplateError> {
    let mut registry = Handlebars::new();
    registry.set_strict_mode(true);
    registry.set_prevent_indent(true);
    registry.register_escape_fn(move |text| dialect.inline(text));
    let helpers: [(&str, Format); 5] = [
        ("code", |dialect, text, more| dialect.code(format!("{text} {more}").trim_end())),
        ("url", |dialect, text, _| dialect.url(text)),
        ("block", |dialect, text, _| dialect.block(text)),
        ("diff", |dialect, text, _| dialect.block(&diff_signs_first(text))),
        ("counted", |dialect, number, noun| {
            dialect.inline(&format!("{number} {noun}{}", if number == "1" { "" } else { "s" }))
        }),
    ];
    for (name, format) in helpers {
        registry.register_helper(name, Box::new(Escaping { dialect, format }));
    }
    for (file, source) in sources {
        // A partial in `common/` is a phrase, so the line break that ends its file is not part of it.
        let source = if file.starts_with("common/") { source.trim_end() } else { source };
        registry.register_template_string(file.trim_end_matches(".hbs"), source).map_err(|error| TemplateError {
            file: file.to_string(),
            message: format!("line {}: {}", error.pos().map_or(1, |(line, _)| line), error.reason()),
        })?;
    }
    Ok(registry)
}

/// Takes a helper's two arguments as text, and returns text that is already escaped.
type Format = fn(Dialect, &str, &str) -> String;

struct Escaping {
    dialect: Dialect,
    format: Format,
}

impl HelperDef for Escaping {
    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
        out: &mut dyn Output,
    ) -> HelperResult {
        let missing =
            || RenderErrorReason::MissingVariable(helper.param(0).and_then(|value| value.relative_path().cloned()));
        let first = helper.param(0).filter(|value| !value.is_value_missing()).ok_or_else(missing)?.value().render();
        let second = helper.param(1).map(|value| value.value().render()).unwrap_or_default();
        Ok(out.write(&(self.format)(self.dialect, &first, &second))?)
    }
}
