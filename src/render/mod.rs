//! Turns views into text for Slack, a forge or a terminal. All wording lives in `templates/`.

mod escape;
mod excerpt;
mod flowchart;
mod helpers;
pub mod json;
mod prose;
mod samples;
mod split;
mod templates;
#[cfg(test)]
mod tests;
pub mod view;

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use self::escape::Markup;
pub use self::excerpt::excerpt;
pub use self::flowchart::flowchart;
pub use self::helpers::{BotName, ForgeTerms};
use self::split::split;
use self::templates::Templates;
pub use self::templates::{Overrides, TemplateError};
use crate::domain::command::button::{Action, Binding};
use crate::domain::commit_status::StatusState;
use crate::domain::outbox::message::Button;
use crate::domain::signed_url::{PageError, without_signatures};
use crate::util::redact::{Redactor, Secrets};
use crate::util::text::{each_text, shorten};

/// The size limit of a Slack section. Slack refuses a section over 3,000 characters, and messages
/// from about 11,000. Sizes here are in bytes, which are never fewer than characters.
const SLACK_SECTION: usize = 2_900;
const SLACK_MESSAGE: usize = 7_500;
/// The most sections on the Home tab. Slack takes 100 blocks in a view, and 250 kB.
const HOME_SECTIONS: usize = 60;
/// The size limit of a comment on a pull. GitHub refuses one over 65,536 characters.
const COMMENT: usize = 59_000;
const STATUS_DESCRIPTION: usize = 140;
const BUTTON_LABEL: usize = 30;
const BUTTON_QUESTION: usize = 300;
/// What a line starts with if it says what to do next.
const NEXT_STEP: &str = "👉";

/// Each message that has a template, with the view that it takes.
#[derive(Clone, Copy, Serialize, strum::IntoStaticStr)]
#[serde(untagged)]
#[strum(serialize_all = "snake_case")]
pub enum Template<'a> {
    Root(&'a view::Thread),
    Pointer(&'a view::CrossPost),
    Plan(&'a view::Thread),
    PlanFailed(&'a view::Thread),
    ApproveAgain(&'a view::Thread),
    Result(&'a view::Rollout),
    Alert(&'a view::Rollout),
    AlertClosed(&'a view::Rollout),
    /// A comment for the pull, with an alert that Slack would not take.
    Unheard {
        slack_error: &'a str,
        #[serde(flatten)]
        rollout: &'a view::Rollout,
    },
    Rewritten(&'a view::Branch),
    Stalled(&'a view::Branch),
    Drift(&'a view::Drift),
    Policy {
        state: StatusState,
        #[serde(flatten)]
        thread: &'a view::Thread,
    },
    Project(&'a view::Project),
    Comparison(&'a view::Comparison),
    HeadApply(&'a view::Thread),
    /// The root of the thread of a rollout that was asked of a repository, and not of a pull.
    Request(&'a view::Rollout),
    /// The root of the thread about projects that a direct push has deleted.
    Removal(&'a view::Rollout),
    Backlog(&'a view::Backlog),
    Digest(&'a view::Digest),
    Remark(&'a view::Remark),
    ThreadReply(&'a view::ThreadReply),
    Show(&'a view::Shown),
    State(&'a view::State),
    History(&'a view::History),
    /// The end of an answer that has more parts than Slack takes.
    TooLong {},
    /// The answer to a command that could not be stored in time.
    Busy {},
    /// The answer to a command in a thread that does not mention Planwire.
    Unaddressed {
        verb: &'a str,
    },
    LinkCode(&'a view::LinkCode),
    Button {
        action: Action,
    },
    Question {
        action: Action,
        #[serde(flatten)]
        view: &'a view::Question,
    },
    /// The label of a button that repairs a state, or decides what becomes of its resources.
    StateButton {
        action: Action,
    },
    StateQuestion {
        action: Action,
        #[serde(flatten)]
        view: &'a view::Question,
    },
    Notice(&'a view::Notice),
    Refusal(&'a view::Refused),
    Help(&'a view::Help),
    PullStatus(&'a view::Thread),
    Status(&'a view::Overview),
    Locks(&'a view::Overview),
    Home(&'a view::Home),
    Run(&'a view::RunPage),
    /// The page that is shown when the page of a run cannot be.
    Closed {
        reason: PageError,
        /// Where to sign in, and then come back.
        sign_in_url: Option<&'a str>,
    },
    Estate(&'a view::Console<view::Estate>),
    Attention(&'a view::Console<view::Attention>),
    Applies(&'a view::Console<view::Applies>),
    SignIn(&'a view::SignIn),
    /// The page that is shown when one of the console's cannot be.
    Unavailable {
        base: &'a str,
    },
    Stylesheet {},
    /// The summary of an incident, for a pager.
    Incident(&'a json::Incident),
}

impl<'a> Template<'a> {
    /// Returns the templates of a button's label, and of its question.
    fn of_button(action: Action, view: &'a view::Question) -> [Self; 2] {
        match action {
            Action::Destroy | Action::Keep | Action::ConfirmRepair | Action::FreeStateLock => [
                Self::StateButton { action },
                Self::StateQuestion { action, view },
            ],
            _ => [Self::Button { action }, Self::Question { action, view }],
        }
    }

    fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the template's path in `folder`. A reply reads the same in Slack and on a pull, so
    /// it has one template for both, in `reply/`.
    fn template(self, folder: &str) -> String {
        let is_reply = matches!(
            self,
            Self::Notice(_)
                | Self::Refusal(_)
                | Self::Help(_)
                | Self::PullStatus(_)
                | Self::Status(_)
                | Self::Locks(_)
                | Self::History(_)
        );
        format!(
            "{}/{}",
            if is_reply { "reply" } else { folder },
            self.name()
        )
    }
}

/// Renders views through the templates, with outside text escaped and secrets masked.
#[derive(Clone)]
pub struct Renderer {
    templates: Arc<Templates>,
    terms: ForgeTerms,
    redactor: Arc<Redactor>,
}

/// The sections of one Slack message.
pub type Sections = Vec<String>;

impl Renderer {
    /// Compiles the templates. If there are overrides, it tries every template on sample views, so
    /// that a mistake in one stops the server's start, and not a later message.
    pub fn new(overrides: &Overrides, bot_name: &BotName) -> Result<Self, TemplateError> {
        let templates = Templates::new(overrides, bot_name)?;
        if !overrides.is_empty() {
            samples::each(|folder, page| templates.check(&page.template(folder), &page))?;
            ["slack", "forge"].iter().try_for_each(|folder| {
                templates.check(&format!("{folder}/part"), &json!({"number": 1, "count": 2}))
            })?;
        }
        Ok(Self {
            templates: Arc::new(templates),
            terms: ForgeTerms::default(),
            redactor: Arc::new(Secrets::default().redactor()),
        })
    }

    pub fn built_in() -> Result<Self, TemplateError> {
        Self::new(&Overrides::new(), &BotName::default())
    }

    /// Sets the redactor that masks secrets in every view. Every message is rendered here, so none
    /// can hold one of those secrets.
    pub fn keeping_in(self, redactor: Arc<Redactor>) -> Self {
        Self { redactor, ..self }
    }

    /// Returns a renderer that uses one forge's words for a pull.
    pub fn with_terms(&self, terms: ForgeTerms) -> Self {
        Self {
            terms,
            ..self.clone()
        }
    }

    /// Renders a view as one Slack message or several, in reading order.
    pub fn slack(&self, page: Template) -> Vec<Sections> {
        let text = self.render(Markup::Slack, &page.template("slack"), &page);
        let messages = self.numbered(Markup::Slack, "slack", &text, SLACK_MESSAGE);
        messages
            .iter()
            .map(|message| pieces(message, SLACK_SECTION))
            .collect()
    }

    /// Renders a view as a single Slack message, and drops whatever does not fit. Its template must
    /// put what matters first.
    pub fn slack_single(&self, page: Template) -> Sections {
        let text = self.render(Markup::Slack, &page.template("slack"), &page);
        pieces(
            pieces(&text, SLACK_MESSAGE)
                .first()
                .map_or("", String::as_str),
            SLACK_SECTION,
        )
    }

    /// Renders a member's Home tab in Slack.
    pub fn home(&self, view: &view::Home) -> Sections {
        let text = self.render(Markup::Slack, &Template::Home(view).template("slack"), view);
        text.split("\n\n")
            .flat_map(|list| pieces(list, SLACK_SECTION))
            .take(HOME_SECTIONS)
            .collect()
    }

    pub fn html(&self, page: Template) -> String {
        self.render(Markup::Html, &page.template("page"), &page)
    }

    /// Renders a view as one comment for a pull, or several in reading order.
    pub fn comments(&self, page: Template) -> Vec<String> {
        self.numbered(
            Markup::Markdown,
            "forge",
            &self.render(Markup::Markdown, &page.template("forge"), &page),
            COMMENT,
        )
    }

    /// Renders a view as the one-line description of a commit status.
    pub fn status(&self, page: Template) -> String {
        let text = self.render(Markup::Plain, &page.template("status"), &page);
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        // GitHub refuses a description with a character beyond the Basic Multilingual Plane.
        shorten(
            &line.replace(|c: char| c.len_utf16() > 1, "?"),
            STATUS_DESCRIPTION,
        )
    }

    /// Renders a button's label, and the question that Slack asks before it acts. A button whose
    /// question is empty acts at once.
    pub fn button(&self, action: Action, binding: Binding, view: &view::Question) -> Button {
        let [label, question] = Template::of_button(action, view).map(|page| self.terminal(page));
        Button {
            action,
            binding,
            label: shorten(&label, BUTTON_LABEL),
            question: (!question.is_empty()).then(|| shorten(&question, BUTTON_QUESTION)),
        }
    }

    /// Renders a view's Slack template as plain text, without Slack's escapes.
    pub fn terminal(&self, page: Template) -> String {
        self.render(Markup::Plain, &page.template("slack"), &page)
    }

    /// Renders a view as plain text for an endpoint of `[[notify]]`.
    pub fn plain(&self, page: Template) -> String {
        self.render(Markup::Plain, &page.template("notify"), &page)
    }

    /// Returns a view as JSON, with secrets masked.
    pub fn json(&self, view: &impl Serialize) -> serde_json::Value {
        let mut data = json!(view);
        self.redactor.redact_json(&mut data);
        data
    }

    fn render(&self, dialect: Markup, name: &str, view: &impl Serialize) -> String {
        // Secrets are masked before escaping, which would change how they are spelt.
        let mut data = self.terms.beside(view);
        self.redactor.redact_json(&mut data);
        if matches!(dialect, Markup::Markdown) {
            // A signed link to a run must not reach a pull. An override could show one, and a
            // mirrored reply could hold one.
            each_text(&mut data, &|text| *text = without_signatures(text));
        }
        self.templates.render(dialect, name, data)
    }

    fn numbered(&self, dialect: Markup, folder: &str, text: &str, limit: usize) -> Vec<String> {
        let parts = pieces(text, limit);
        let count = parts.len();
        let label = |number: usize| {
            self.render(
                dialect,
                &format!("{folder}/part"),
                &json!({"number": number, "count": count}),
            )
        };
        let labelled = |(index, part)| {
            if count > 1 {
                format!("{}\n\n{part}", label(index + 1))
            } else {
                part
            }
        };
        parts.into_iter().enumerate().map(labelled).collect()
    }
}

/// Returns a message without the lines that say what to do next, for when that has been done.
pub fn without_next_step(sections: &Sections) -> Sections {
    let rest = sections.iter().map(|section| {
        let lines = section
            .lines()
            .filter(|line| !line.trim_start().starts_with(NEXT_STEP));
        Vec::from_iter(lines).join("\n").trim_end().to_owned()
    });
    let rest = Vec::from_iter(rest.filter(|section| !section.is_empty()));
    if rest.is_empty() {
        sections.clone()
    } else {
        rest
    }
}

/// Escapes a URL for use as the target of a Slack link.
pub fn slack_url(url: &str) -> String {
    Markup::Slack.url(url)
}

fn pieces(text: &str, limit: usize) -> Vec<String> {
    let parts = split(text, limit)
        .into_iter()
        .filter(|part| !part.text.trim().is_empty());
    parts
        .map(|part| part.to_string().trim_matches('\n').to_owned())
        .collect()
}
