//! Notices, as a pull is published, when there is something to do about it as a no-op.

use anyhow::Result;

use super::{Publisher, Standing};
use crate::domain::job::Job;
use crate::domain::no_op::{NoOp, Task, Verdict, next_task};
use crate::domain::pull::TrackedPull;

impl Publisher<'_> {
    pub(super) async fn consider_no_op(&mut self, tracked: &TrackedPull, standing: &Standing) -> Result<()> {
        if self.no_op_task(tracked, standing).await?.is_some() {
            self.tx.enqueue(&Job::FinishNoOp { repo: self.repo.name.clone(), pull: tracked.id.clone() }).await?;
        }
        Ok(())
    }

    /// The task, with the record that it is about. An approval stands for the latest run that has met the rule.
    pub async fn no_op_task(
        &mut self,
        TrackedPull { id, pull, .. }: &TrackedPull,
        standing: &Standing,
    ) -> Result<Option<(Task, NoOp)>> {
        let mut so_far = self.tx.no_op(id).await?;
        let run = standing.current.as_ref().filter(|_| standing.no_op == Verdict::Yes).map(|it| it.run.id.clone());
        if let (Some(no_op), Some(run)) = (&mut so_far, &run)
            && no_op.stands_behind(&pull.head)
            && no_op.run != *run
        {
            no_op.run = run.clone();
            self.tx.save_no_op(no_op).await?;
        }
        let merges = self.scope.config.no_op().is_some_and(|rule| rule.merge);
        Ok(match next_task(standing.no_op, merges, &pull.head, so_far.as_ref()).filter(|_| pull.is_open()) {
            Some(Task::Approve) => run.map(|run| (Task::Approve, NoOp::begun(id, &pull.head, run))),
            task => task.zip(so_far),
        })
    }
}
