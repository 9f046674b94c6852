//! The helpers that templates can call. Each writes text that is escaped for its destination.

use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, JsonRender, Output, RenderContext,
    RenderErrorReason, Renderable, handlebars_helper,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::escape::Markup;
use super::prose;
use crate::domain::command::DEFAULT_NAME;

const TERMS: &str = "forge_terms";

/// How people address Planwire, for the hints that it gives them.
#[derive(Clone)]
pub struct BotName {
    pub name: String,
    pub listens_to_slack: bool,
}

impl Default for BotName {
    fn default() -> Self {
        Self {
            name: DEFAULT_NAME.to_owned(),
            listens_to_slack: true,
        }
    }
}

/// The words that a forge uses for a pull. They are given to templates through helpers, so that a
/// template can use them at any depth of its view.
#[derive(Clone, Copy, Serialize)]
pub struct ForgeTerms {
    pull_word: &'static str,
    pull_mark: &'static str,
}

impl ForgeTerms {
    pub const GITLAB: Self = Self {
        pull_word: "merge request",
        pull_mark: "!",
    };

    /// Returns the view as JSON, with these terms added where their helpers look for them.
    pub(super) fn beside(self, view: &impl Serialize) -> Value {
        let mut data = json!(view);
        if let Some(fields) = data.as_object_mut() {
            fields.insert(TERMS.to_owned(), json!(self));
        }
        data
    }
}

impl Default for ForgeTerms {
    fn default() -> Self {
        Self {
            pull_word: "pull",
            pull_mark: "#",
        }
    }
}

/// Registers all of Planwire's helpers, set up to escape for `dialect`.
pub fn register(registry: &mut Handlebars, dialect: Markup, bot_name: &BotName) {
    let helpers: [(&str, Format); 13] = [
        ("code", |dialect, text, more| {
            dialect.code(format!("{text} {more}").trim_end())
        }),
        ("url", |dialect, text, _| dialect.url(text)),
        ("block", |dialect, text, _| dialect.block(text)),
        ("diff", Markup::diff),
        ("in_query", |_, text, _| {
            url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
        }),
        ("to_minute", |dialect, text, _| {
            let time = chrono::DateTime::parse_from_rfc3339(text);
            dialect.inline(&time.map_or(text.to_owned(), |it| {
                super::view::time(it.timestamp_millis())
            }))
        }),
        ("short_commit", |dialect, text, _| {
            dialect.code(text.get(..7).unwrap_or(text))
        }),
        ("counted", |dialect, number, noun| {
            dialect.inline(&format!(
                "{number} {noun}{}",
                if number == "1" { "" } else { "s" }
            ))
        }),
        ("link", Markup::link),
        ("mention", Markup::mention),
        ("ping", |dialect, login, _| dialect.ping(login)),
        ("from_markdown", |_, text, _| prose::markdown_to_slack(text)),
        ("from_slack", |_, text, _| prose::slack_to_markdown(text)),
    ];
    for (name, format) in helpers {
        registry.register_helper(
            name,
            Box::new(Escaping(move |text: &str, more: &str| {
                format(dialect, text, more)
            })),
        );
    }
    registry.register_helper("bold", Box::new(Bold(dialect)));
    let is_slack = matches!(dialect, Markup::Slack);
    handlebars_helper!(always: | | true);
    handlebars_helper!(never: | | false);
    registry.register_helper(
        "is_slack",
        if is_slack {
            Box::new(always)
        } else {
            Box::new(never)
        },
    );
    for name in ["pull_word", "pull_mark"] {
        registry.register_helper(name, Box::new(Term(name)));
    }
    let in_thread = if bot_name.listens_to_slack && (is_slack || matches!(dialect, Markup::Html)) {
        "@"
    } else {
        ""
    };
    for (name, prefix) in [("command", in_thread), ("slash", "/"), ("comment", "")] {
        let start = format!("{prefix}{}", bot_name.name);
        let format =
            move |text: &str, more: &str| dialect.code(format!("{start} {text} {more}").trim_end());
        registry.register_helper(name, Box::new(Escaping(format)));
    }
}

/// The body of a helper. It takes the helper's first argument, and all its others joined by spaces,
/// and returns text that is already escaped.
type Format = fn(Markup, &str, &str) -> String;

struct Escaping<F>(F);

impl<F: Fn(&str, &str) -> String> HelperDef for Escaping<F> {
    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
        out: &mut dyn Output,
    ) -> HelperResult {
        let missing = || {
            RenderErrorReason::MissingVariable(
                helper
                    .param(0)
                    .and_then(|value| value.relative_path().cloned()),
            )
        };
        let first = helper
            .param(0)
            .filter(|value| !value.is_value_missing())
            .ok_or_else(missing)?
            .value()
            .render();
        let second = helper.params()[1..]
            .iter()
            .map(|value| value.value().render())
            .collect::<Vec<_>>()
            .join(" ");
        Ok(out.write(&(self.0)(&first, &second))?)
    }
}

struct Term(&'static str);

impl HelperDef for Term {
    fn call<'reg: 'rc, 'rc>(
        &self,
        _: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
        out: &mut dyn Output,
    ) -> HelperResult {
        let terms = context
            .data()
            .get(TERMS)
            .cloned()
            .unwrap_or_else(|| json!(ForgeTerms::default()));
        Ok(out.write(&terms[self.0].render())?)
    }
}

/// The helper for bold text: `{{bold value}}`, or `{{#bold}}…{{/bold}}`.
struct Bold(Markup);

impl HelperDef for Bold {
    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        registry: &'reg Handlebars<'reg>,
        context: &'rc Context,
        state: &mut RenderContext<'reg, 'rc>,
        out: &mut dyn Output,
    ) -> HelperResult {
        let [open, close] = self.0.bold_marks();
        out.write(open)?;
        match helper.template() {
            Some(block) => block.render(registry, context, state, out)?,
            None => Escaping(|text: &str, _: &str| self.0.inline(text))
                .call(helper, registry, context, state, out)?,
        }
        Ok(out.write(close)?)
    }
}
