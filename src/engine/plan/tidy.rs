//! Makes the text of a report fit to show: the same in every run, with a workflow's masks applied,
//! and with a hint after an error.

use super::Planner;
use crate::domain::plan::look_ahead::PLACEHOLDER;
use crate::domain::plan::{Class, Report};
use crate::domain::project::Project;
use crate::domain::pull::run_context::Purpose;
use crate::engine::output::hints;
use crate::engine::wrapper::masked;
use crate::engine::{look_ahead, wrapper};

impl Planner {
    pub(super) fn tidy_report(&self, project: &Project, report: &mut Report) {
        report.text = self.tidied(project, &report.text);
        report.step_output = self.tidied(project, &report.step_output);
        for warning in &mut report.warnings {
            warning.message = self.tidied(project, &warning.message);
        }
        // A mask goes by the text around a value, which an attribute does not have.
        if !self.masks().is_empty() {
            for change in &mut report.changes {
                change.edits.hide_values();
            }
        }
        if report.class == Class::Failed {
            let is_pull = self.purpose == Purpose::Speculative;
            report.text = hints::explained(std::mem::take(&mut report.text), is_pull);
            if self.limits.sandbox.is_some() {
                hints::explain_denial(&mut report.text);
            }
        }
    }

    /// Returns `text` with placeholders for the run's paths, and with the workflow's masks applied.
    /// The paths differ from run to run, which would make identical plans look different.
    pub(super) fn tidied(&self, project: &Project, text: &str) -> String {
        let text = if self.is_wrapped(project) && !text.is_empty() {
            &wrapper::tidied(text, &self.scratch)
        } else {
            text
        };
        let text = text.replace(&*self.checkout.to_string_lossy(), "(checkout)");
        let text = match self.is_look_ahead() {
            true => look_ahead::with_original_references(&text)
                .replace(PLACEHOLDER, "(known after apply)"),
            false => text,
        };
        masked(&text, &self.masks())
    }
}
