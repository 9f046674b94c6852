//! What is asked of the runner. A request holds no handle and no credential: the runner looks those
//! up by project.

use serde::{Deserialize, Serialize};

use crate::domain::PullId;
use crate::domain::commit::CommitId;
use crate::domain::project::Project;
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::fair_queue::Waiter;
use crate::domain::signed_url::RunRef;

/// The code to check out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub base: CommitId,
    /// The head of a pull, which is merged into `base`.
    pub head: Option<CommitId>,
}

/// A request to plan one project. The answer is a `PlanOutcome`.
#[derive(Serialize, Deserialize)]
pub struct PlanRequest {
    pub project: Project,
    pub run_context: RunContext,
    /// The request's place in the queue for an engine. `None` if the caller has a slot already, or
    /// limits its own parallelism.
    pub turn: Option<Waiter>,
    /// The run that the plan is a part of, whose page shows its log. Only a plan with a run counts
    /// in the metrics.
    pub run: Option<RunRef>,
    /// The id of the key that an earlier plan was hashed with, if this one is to be compared with
    /// that.
    pub key_id: Option<String>,
    /// The pull whose last `init` of the project may be used again.
    pub reuses_init_of: Option<PullId>,
    pub checks_policies: bool,
}

impl Source {
    pub fn commit(commit: &CommitId) -> Self {
        Self {
            base: commit.clone(),
            head: None,
        }
    }
}

impl PlanRequest {
    /// Returns a request for a plan that stands alone, starts at once, and is checked against the
    /// policies.
    pub fn new(project: &Project, run_context: &RunContext) -> Self {
        Self {
            project: project.clone(),
            run_context: run_context.clone(),
            turn: None,
            run: None,
            key_id: None,
            reuses_init_of: None,
            checks_policies: true,
        }
    }
}
