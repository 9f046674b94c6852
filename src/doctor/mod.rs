//! Checks a set-up. It can run beside the server: it takes no lock, migrates nothing and posts
//! nothing.

mod forges;
mod machine;
mod oidc;
mod runners;
mod slack;
mod test_plan;
mod webhooks;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};

pub use self::test_plan::TestPlan;
use crate::app::App;
use crate::app::shared::Shared;
use crate::config::{Settings, Variables};
use crate::render::Renderer;
use crate::util::text::in_full;

pub struct Finding {
    pub level: Level,
    pub subject: String,
    /// How things stand, and unless that is well, what to do about it.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Ok,
    /// The server works, though less well than it could.
    Warning,
    Fault,
}

/// Takes each finding as soon as it is made, as some take a while.
type Report<'a> = &'a dyn Fn(Finding);

pub async fn examine(
    settings: Settings,
    variables: &Variables,
    renderer: Renderer,
    trial: Option<TestPlan>,
    report: Report<'_>,
) -> Result<()> {
    let store = machine::check(&settings, variables, report).await;
    slack::check(&settings, report).await;
    // Where the server's runs are, if it can be: a temporary folder may be small, or forbid
    // programs.
    let mut folder = tempfile::Builder::new();
    folder
        .prefix("doctor-")
        .permissions(Permissions::from_mode(0o700));
    let folder = folder
        .tempdir_in(&settings.data_dir)
        .or_else(|_| folder.tempdir());
    let folder = folder.context("cannot make a temporary folder")?;
    let usable = forges::check(&settings, store.as_ref(), folder.path(), report).await;
    let shared = Shared::beside_server(&settings, store).await;
    oidc::check(&settings, &shared, report).await;
    if trial.is_none() && settings.runners.is_empty() {
        return Ok(());
    }
    let absence = runners::absence_of_server(&settings, &shared).await;
    let app =
        match App::for_test_plan(settings, variables, renderer, folder.path(), shared.ok()).await {
            Ok(app) => app,
            Err(error) => {
                let subject = if trial.is_some() { "plan" } else { "runners" };
                report(Finding::fault(subject, in_full(&error)));
                return Ok(());
            }
        };
    runners::check(&app, absence, report).await;
    if let Some(trial) = trial {
        report(Finding::of(
            "plan",
            trial.run(app, variables, &usable, report).await,
        ));
    }
    Ok(())
}

impl Finding {
    pub fn ok(subject: &str, text: impl Into<String>) -> Self {
        Self {
            level: Level::Ok,
            subject: subject.to_owned(),
            text: text.into(),
        }
    }

    pub fn fault(subject: &str, text: impl Into<String>) -> Self {
        Self {
            level: Level::Fault,
            ..Self::ok(subject, text)
        }
    }

    fn warning(subject: &str, text: impl Into<String>) -> Self {
        Self {
            level: Level::Warning,
            ..Self::ok(subject, text)
        }
    }

    fn of(subject: &str, outcome: Result<impl Into<String>, impl Into<anyhow::Error>>) -> Self {
        match outcome {
            Ok(text) => Self::ok(subject, text),
            Err(error) => Self::fault(subject, in_full(&error.into())),
        }
    }
}

impl Level {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Fault => "FAULT",
        }
    }
}
