//! Keeps under the limits that Slack and GitHub publish. Work that has to wait is put off, and
//! holds no worker.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::repo_context::RepoContext;
use crate::domain::remote::rate_limit::Window;

const HOUR: Duration = Duration::from_secs(3600);

/// The things whose rate is limited.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Limit {
    SlackPosts {
        channel: String,
    },
    SlackEdits,
    PlanComments {
        forge: String,
    },
    /// Answers, results and mirrored replies, which a burst of new pulls must not hold up.
    OtherComments {
        forge: String,
    },
    /// First plans of the pulls that were open before Planwire came. They leave half of the
    /// comments to new pulls.
    OldPulls {
        forge: String,
    },
}

#[derive(Default)]
pub struct Pacer(Mutex<HashMap<Limit, Window>>);

impl Limit {
    /// Returns the window that keeps under this limit.
    ///
    /// Slack takes 60 posts a minute in a channel, and 50 edits a minute. GitHub takes 500 new
    /// contents an hour. What is left over is for alerts and approvals, which never wait.
    fn window(&self) -> Window {
        match self {
            Self::SlackPosts { .. } => Window::new(14, Duration::from_secs(16)),
            Self::SlackEdits => Window::new(16, Duration::from_secs(22)),
            Self::PlanComments { .. } => Window::new(300, HOUR),
            Self::OtherComments { .. } | Self::OldPulls { .. } => Window::new(150, HOUR),
        }
    }
}

impl RepoContext<'_> {
    /// Returns how long `asker` has to wait. Zero uses up its turn.
    pub fn wait_under(self, limit: Limit, asker: &str) -> Duration {
        if !self.is_on_github() && !matches!(limit, Limit::SlackPosts { .. } | Limit::SlackEdits) {
            return Duration::ZERO;
        }
        self.app
            .pacer
            .0
            .lock()
            .entry(limit)
            .or_insert_with_key(Limit::window)
            .wait(asker, Instant::now())
    }
}
