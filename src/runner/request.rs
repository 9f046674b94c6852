//! What is asked of the runner. A request holds no handle and no credential: the runner looks those
//! up by project.

use serde::{Deserialize, Serialize};

use crate::domain::PullId;
use crate::domain::commit::CommitId;
use crate::domain::plan::look_ahead::Upstream;
use crate::domain::project::Project;
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::fair_queue::Waiter;
use crate::domain::signed_url::RunRef;
use crate::engine::Task;

/// The code to check out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub base: CommitId,
    /// The head of a pull, which is merged into `base`.
    pub head: Option<CommitId>,
}

/// A request to plan one project. The answer is a `PlanOutcome`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanRequest {
    pub task: Task,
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
    /// Whether to refresh more resources at a time than the engine would by default.
    pub raises_parallelism: bool,
    /// The planned outputs of other projects to plan with. A request that has any needs a checkout
    /// to itself.
    pub look_ahead: Vec<Upstream>,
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
            task: Task::Plan,
            project: project.clone(),
            run_context: run_context.clone(),
            turn: None,
            run: None,
            key_id: None,
            reuses_init_of: None,
            checks_policies: true,
            raises_parallelism: false,
            look_ahead: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::pull::run_context::Purpose;
    use crate::domain::pull::{Pull, RepoName, TrackedPull};
    use crate::domain::queue::fair_queue::RunPriority;

    #[test]
    fn a_request_reads_back_as_it_was_written() {
        let repo = RepoName {
            forge: "github".into(),
            path: "acme/infra".into(),
        };
        let pull = TrackedPull {
            id: "pull".to_owned().into(),
            pull: Pull::opened(7),
            approved_at: Some(2),
            is_approved: true,
            approvers: vec!["reviewer".into()],
            head_since: 1,
        };
        let mut project = Project::named("app", &["network"]);
        project.backend_files = vec!["prod.tfbackend".into()];
        project.config.workspace = Some("prod".into());
        let sent = PlanRequest {
            task: Task::Plan,
            project,
            turn: Some(Waiter {
                owner: "rollout".into(),
                urgency: RunPriority::High,
            }),
            run: Some(RunRef::Apply("rollout".to_owned().into())),
            key_id: Some("key".into()),
            reuses_init_of: Some(pull.id.clone()),
            checks_policies: true,
            raises_parallelism: true,
            look_ahead: Vec::new(),
            run_context: RunContext {
                asker: Some("reviewer".into()),
                args: vec!["-target=a.x".into()],
                purpose: Purpose::ForApply,
                ..RunContext::of(&repo, "main", &CommitId::numbered(1), Some(pull))
            },
        };
        let text = serde_json::to_string(&sent).unwrap();
        let received: PlanRequest = serde_json::from_str(&text).unwrap();
        assert_eq!(format!("{received:?}"), format!("{sent:?}"));
    }
}
