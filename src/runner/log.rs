//! Passes an engine's output on to the server while it runs, so that any replica can show it.

use parking_lot::Mutex;

use super::context::{RepoRunner, Server};
use crate::domain::link::RunRef;
use crate::domain::project::ProjectKey;

/// The log of one project in a run.
pub struct Log<'a> {
    server: &'a dyn Server,
    run: RunRef,
    project: ProjectKey,
    saved: Mutex<String>,
}

impl<'a> RepoRunner<'a> {
    /// Returns a project's log. `None` if the server has no pages that would show it.
    pub fn log(self, run: RunRef, project: &ProjectKey) -> Option<Log<'a>> {
        self.runner.settings.public_url.as_ref()?;
        Some(Log { server: self.server, run, project: project.clone(), saved: Mutex::default() })
    }
}

impl Log<'_> {
    /// Saves the text if it is new. A log is a convenience, so a run goes on without one.
    pub async fn save(&self, text: String) {
        if text.is_empty() || text == *self.saved.lock() {
            return;
        }
        match self.server.save_log(&self.run, &self.project, &text).await {
            Ok(()) => *self.saved.lock() = text,
            Err(error) => tracing::debug!(error = self.server.describe(&error), "cannot store an engine's progress"),
        }
    }
}
