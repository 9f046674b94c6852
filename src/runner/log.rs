//! Passes an engine's output on to the server while it runs, so that any replica can show it.

use parking_lot::Mutex;

use super::host::Host;
use crate::domain::project::ProjectKey;
use crate::domain::signed_url::RunRef;

/// The log of one project in a run.
pub struct Log<'a> {
    server: &'a dyn Host,
    run: RunRef,
    project: ProjectKey,
    saved: Mutex<String>,
}

impl<'a> Log<'a> {
    pub(super) fn new(server: &'a dyn Host, run: RunRef, project: ProjectKey) -> Self {
        Self {
            server,
            run,
            project,
            saved: Mutex::default(),
        }
    }

    /// Saves the text if it is new. A log is a convenience, so a run goes on without one.
    pub async fn save(&self, text: String) {
        if text.is_empty() || text == *self.saved.lock() {
            return;
        }
        match self.server.save_log(&self.run, &self.project, &text).await {
            Ok(()) => *self.saved.lock() = text,
            Err(error) => tracing::debug!(
                error = self.server.describe(&error),
                "cannot store an engine's progress"
            ),
        }
    }
}
