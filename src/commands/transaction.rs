//! What a verb has done, before that is announced and committed.

use anyhow::Result;

use super::reply::Reply;
use crate::app::repo_context::RepoContext;
use crate::domain::PullId;
use crate::domain::actor::Actor;
use crate::domain::commit::CommitId;
use crate::domain::project::Project;
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::queue::job::Job;
use crate::domain::rollout::incident::Subject;
use crate::domain::rollout::target::Target;
use crate::domain::rollout::{Rollout, Trigger};
use crate::notify::Audience;
use crate::render::view::{Names, Notice, NoticeKind, Person};
use crate::store::{NewTarget, Tx, new_id};
use crate::transaction::RepoTx;

pub enum CommandResult<'a> {
    /// Nothing has changed.
    Replied(Reply),
    /// Something has changed that is in no repository.
    Changed(Box<Tx>, Reply),
    /// A repository has changed, which this notice is to announce.
    Acted(Box<CommandTx<'a>>, Box<Notice>),
}

/// A change to a repository, under its lock, that is yet to be announced and committed.
pub struct CommandTx<'a> {
    pub ctx: RepoContext<'a>,
    pub tx: RepoTx<'a>,
    pub repo: Repo,
    pub by: Person,
    actor: Actor,
    /// The projects that the notice names.
    projects: Names,
    pub audience: Audience,
    /// The command named what it is about, so the notice may not appear where the asker is.
    pub is_elsewhere: bool,
}

impl<'a> CommandTx<'a> {
    pub async fn begin(ctx: RepoContext<'a>, actor: &Actor) -> Result<Self> {
        let (tx, repo) = ctx.lock().await?;
        Ok(Self {
            ctx,
            tx,
            repo,
            by: Person::named(&actor.login),
            actor: actor.clone(),
            projects: Names::default(),
            audience: Audience::default(),
            is_elsewhere: false,
        })
    }

    /// Ends the verb's work, and says what it has done.
    pub fn finish(self, kind: NoticeKind) -> CommandResult<'a> {
        let notice = Notice {
            by: Some(self.by.clone()),
            way: Some(self.actor.way),
            projects: self.projects.clone(),
            ..Notice::of(kind, &self.repo)
        };
        CommandResult::Acted(Box::new(self), Box::new(notice))
    }

    pub fn name_projects<'p>(&mut self, projects: impl IntoIterator<Item = &'p Project>) {
        let mut names: Vec<String> = projects
            .into_iter()
            .map(|project| project.name.clone())
            .collect();
        names.sort();
        names.dedup();
        self.projects = names.into_iter().collect();
    }

    /// Starts a rollout of an open pull's own code.
    pub async fn start_on_pull(
        &mut self,
        tracked: &TrackedPull,
        targets: &[NewTarget<'_>],
    ) -> Result<()> {
        let head = tracked.pull.head.clone();
        let pull = Some(tracked.id.clone());
        self.start(Trigger::Pull, head, pull, targets).await
    }

    /// Starts a rollout of the apply branch. It is reported on the pull that it was asked for on, if
    /// any.
    pub async fn start_on_branch(
        &mut self,
        asked_on: Option<&TrackedPull>,
        targets: &[NewTarget<'_>],
    ) -> Result<()> {
        let cursor = self.repo.cursor.clone();
        let pull = asked_on.map(|tracked| tracked.id.clone());
        self.start(Trigger::Branch, cursor, pull, targets).await
    }

    /// Has the timers looked at again, as the command has made something that may expire.
    pub async fn update_timers(&mut self) -> Result<()> {
        let repo = self.repo.name.clone();
        self.tx.enqueue(&Job::Sweep { repo }).await
    }

    async fn start(
        &mut self,
        cause: Trigger,
        commit: CommitId,
        pull: Option<PullId>,
        targets: &[NewTarget<'_>],
    ) -> Result<()> {
        let rollout = Rollout {
            asked_by: Some(self.actor.clone()),
            ..Rollout::new(new_id().into(), cause, commit, pull, self.tx.now)
        };
        self.tx.add_rollout(&self.repo.id, &rollout).await?;
        for target in targets {
            self.tx
                .add_target(&self.repo.id, &rollout.id, *target)
                .await?;
        }
        self.name_projects(targets.iter().map(|target| target.project));
        self.tell_rollout(rollout).await
    }

    /// Begins another round of a rollout, on the word of `asker` if that is to change.
    pub async fn start_round(&mut self, rollout: Rollout, asker: Option<&Actor>) -> Result<()> {
        let rollout = Rollout {
            round: rollout.round + 1,
            asked_by: asker.cloned().or(rollout.asked_by),
            ..rollout
        };
        self.tx.save_rollout(&rollout).await?;
        self.tell_rollout(rollout).await
    }

    pub fn tell_pull(&mut self, tracked: &TrackedPull) {
        if self.audience.pulls.iter().all(|told| told.id != tracked.id) {
            self.audience.pulls.push(tracked.clone());
        }
    }

    /// Sends the notice wherever the rollout is reported.
    pub async fn tell_rollout(&mut self, rollout: Rollout) -> Result<()> {
        if let Some(tracked) = self.tx.pull_of(&rollout).await? {
            self.tell_pull(&tracked);
        }
        let incident = self
            .tx
            .current_incident(&self.repo.id, &Subject::Rollout(rollout.id.clone()))
            .await?;
        if self
            .audience
            .rollouts
            .iter()
            .all(|told| told.id != rollout.id)
        {
            self.audience
                .incidents
                .extend(incident.map(|incident| incident.id));
            self.audience.rollouts.push(rollout);
        }
        Ok(())
    }

    pub async fn tell_rollouts_of(&mut self, targets: &[Target]) -> Result<()> {
        for target in targets {
            let rollout = self.tx.rollout(&target.rollout).await?;
            self.tell_rollout(rollout).await?;
        }
        Ok(())
    }
}
