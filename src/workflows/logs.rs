//! Keeps a project's progress in the database while its engine runs, where any replica can show it.

use std::sync::Mutex;
use std::time::Instant;

use super::app::App;
use super::watch::watching;
use crate::domain::link::RunRef;
use crate::domain::locked;
use crate::domain::project::{Project, ProjectKey};
use crate::engine::{Planned, Planner, Progress};

pub struct Log<'a> {
    app: &'a App,
    run: RunRef,
    project: &'a ProjectKey,
    saved: Mutex<String>,
}

/// Plans a project of a run, and records how that went along and how long it took.
pub async fn plan(app: &App, run: RunRef, planner: &Planner, project: &Project) -> Planned {
    let (log, began) = (Log::of(app, run, &project.key), Instant::now());
    let keep_up = || log.keep(|| planner.progress.as_ref().map(Progress::text));
    let planned = watching(planner.plan(project), keep_up).await;
    if !planner.cancel.is_cancelled() {
        app.run_times.observe("plan", planned.saved.is_none(), began.elapsed());
    }
    keep_up().await;
    planned
}

impl<'a> Log<'a> {
    pub fn of(app: &'a App, run: RunRef, project: &'a ProjectKey) -> Self {
        Self { app, run, project, saved: Mutex::default() }
    }

    /// A log is a convenience, so a run goes on without one.
    pub async fn keep(&self, progress: impl FnOnce() -> Option<String>) {
        let progress = self.app.settings.public_url.as_ref().and_then(|_| progress());
        let Some(progress) = progress.filter(|text| !text.is_empty() && *text != *locked(&self.saved)) else { return };
        let saving = async {
            let mut tx = self.app.store.write().await?;
            tx.save_log(&self.run, self.project, &progress).await?;
            tx.commit().await
        };
        match saving.await {
            Ok(()) => *locked(&self.saved) = progress,
            Err(error) => tracing::debug!(error = self.app.describe(&error), "cannot store an engine's progress"),
        }
    }
}
