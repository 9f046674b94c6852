//! The projects of each rollout, and how far each has got.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::{Columns, Query, json, optional_json};
use super::{ReadTx, Tx, new_id};
use crate::domain::plan::Class;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run::ProjectPlan;
use crate::domain::rollout::recovery::Recovered;
use crate::domain::rollout::target::{ApplyRequest, PastTrouble, Stop, Target, TargetState};
use crate::domain::{PlanId, ProjectId, PullId, RepoId, RolloutId, RunId, TargetId, Timestamp};

macro_rules! select_targets {
    ($condition:literal) => {
        query(concat!(
            "SELECT targets.*, rollouts.number, rollouts.cause, rollouts.pull_id, rollouts.recovered
             FROM targets JOIN rollouts ON rollouts.id = targets.rollout_id WHERE ",
            $condition,
            " ORDER BY targets.id"
        ))
    };
}

/// The assignment that keeps a target's trouble on record as its state changes.
macro_rules! keep_trouble {
    () => {
        "earlier_trouble = CASE WHEN state_kind IN ('failed', 'unknown') THEN state
                                WHEN state_kind = 'held' THEN COALESCE(earlier_trouble, state)
                                ELSE earlier_trouble END"
    };
}

/// What `add_target` needs to queue a project in a rollout.
#[derive(Clone, Copy)]
pub struct NewTarget<'a> {
    pub project: &'a Project,
    pub reviewed: Option<&'a ProjectPlan>,
    pub order: Option<&'a ApplyRequest>,
    pub is_dependent: bool,
}

impl<'a> NewTarget<'a> {
    pub fn of(project: &'a Project) -> Self {
        Self {
            project,
            reviewed: None,
            order: None,
            is_dependent: false,
        }
    }
}

/// How many targets a rollout has.
pub struct RolloutSize {
    pub all: usize,
    /// How many of them have an engine, or are in line for one.
    pub running: usize,
}

impl ReadTx {
    pub async fn target(&mut self, id: &TargetId) -> Result<Target> {
        self.one(select_targets!("targets.id = $1").bind(&id.0), read)
            .await
    }

    pub async fn targets(&mut self, rollout: &RolloutId) -> Result<Vec<Target>> {
        self.all(select_targets!("rollouts.id = $1").bind(&rollout.0), read)
            .await
    }

    /// Like `live_targets_on`, for a project that is known by its key.
    pub async fn live_targets_of(
        &mut self,
        repo: &RepoId,
        project: &ProjectKey,
    ) -> Result<Vec<Target>> {
        let select = select_targets!(
            "rollouts.resolved = 0
             AND project_id IN (SELECT id FROM projects WHERE repo_id = $1 AND dir = $2 AND workspace = $3)"
        );
        let select = select
            .bind(&repo.0)
            .bind(&project.dir)
            .bind(&project.workspace);
        self.all(select, read).await
    }

    /// Every target of every rollout that is not resolved.
    pub async fn live_targets(&mut self, repo: &RepoId) -> Result<Vec<Target>> {
        self.all(
            select_targets!("rollouts.repo_id = $1 AND rollouts.resolved = 0").bind(&repo.0),
            read,
        )
        .await
    }

    /// Returns one project's targets in the rollouts that are not resolved.
    pub async fn live_targets_on(&mut self, project: &ProjectId) -> Result<Vec<Target>> {
        self.all(
            select_targets!("targets.project_id = $1 AND rollouts.resolved = 0").bind(&project.0),
            read,
        )
        .await
    }

    /// Returns all of one project's targets that are on record.
    pub async fn targets_on(&mut self, project: &ProjectId) -> Result<Vec<Target>> {
        self.all(
            select_targets!("targets.project_id = $1").bind(&project.0),
            read,
        )
        .await
    }

    /// Returns the trouble that a rollout's targets have had, oldest first.
    pub async fn troubles(&mut self, rollout: &RolloutId) -> Result<Vec<PastTrouble>> {
        let sql = "SELECT * FROM troubles WHERE target_id IN (SELECT id FROM targets WHERE rollout_id = $1)
                   ORDER BY happened_at, id";
        self.all(query(sql).bind(&rollout.0), |row| {
            Ok(PastTrouble {
                target: row.text("target_id")?,
                state: row.json("state")?,
                order: row.json("given_order")?,
                at: row.try_get("happened_at")?,
            })
        })
        .await
    }

    /// Returns when the state of each of a rollout's targets last changed, where that is known.
    pub async fn target_times(
        &mut self,
        rollout: &RolloutId,
    ) -> Result<BTreeMap<TargetId, Timestamp>> {
        let sql =
            "SELECT id, changed_at FROM targets WHERE rollout_id = $1 AND changed_at IS NOT NULL";
        let times = self.all(query(sql).bind(&rollout.0), |row| {
            Ok((row.text("id")?, row.try_get("changed_at")?))
        });
        Ok(times.await?.into_iter().collect())
    }

    pub async fn rollout_size(&mut self, rollout: &RolloutId) -> Result<RolloutSize> {
        let sql = "SELECT COUNT(*) AS total, COUNT(CASE WHEN state_kind = 'running' THEN 1 END) AS running
                   FROM targets WHERE rollout_id = $1";
        self.one(query(sql).bind(&rollout.0), |row| {
            let count = |column| anyhow::Ok(row.try_get::<i64, _>(column)?.try_into()?);
            Ok(RolloutSize {
                all: count("total")?,
                running: count("running")?,
            })
        })
        .await
    }

    /// Whether a target is queued on this project, or on one that has it among its upstream.
    pub async fn has_queued_behind(&mut self, repo: &RepoId, project: &ProjectKey) -> Result<bool> {
        let sql = "SELECT targets.id FROM targets JOIN rollouts ON rollouts.id = rollout_id
                   JOIN target_dependencies ON target_id = targets.id
                   WHERE repo_id = $1 AND resolved = 0 AND state_kind = 'queued' AND dir = $2 AND workspace = $3 LIMIT 1";
        let select = query(sql)
            .bind(&repo.0)
            .bind(&project.dir)
            .bind(&project.workspace);
        self.exists(select).await
    }

    /// Returns the held targets of the repository's rollouts that are not resolved.
    pub async fn held_targets(&mut self, repo: &RepoId) -> Result<Vec<Target>> {
        let select = select_targets!(
            "rollouts.repo_id = $1 AND rollouts.resolved = 0 AND state_kind = 'held'"
        );
        self.all(select.bind(&repo.0), read).await
    }

    /// The projects on which an engine has ever been started with the pull's own code.
    pub async fn projects_started_by(&mut self, pull: &PullId) -> Result<Vec<Project>> {
        let select = select_targets!(
            "rollouts.pull_id = $1 AND rollouts.cause = 'pull' AND targets.id IN (SELECT target_id FROM attempts)"
        );
        let mut projects: Vec<Project> = self
            .all(select.bind(&pull.0), |row| row.json("project"))
            .await?;
        // The sort is stable, so each project is kept as its latest target had it.
        projects.reverse();
        projects.sort_by(|a, b| a.key.cmp(&b.key));
        projects.dedup_by(|a, b| a.key == b.key);
        Ok(projects)
    }

    /// The projects that have been applied from the run's head since the run began.
    pub async fn applied_since(&mut self, run: &RunId) -> Result<Vec<ProjectKey>> {
        let select = select_targets!(
            "rollouts.cause = 'pull' AND EXISTS (
                 SELECT 1 FROM runs, plans
                 WHERE runs.id = $1 AND runs.pull_id = rollouts.pull_id AND runs.head = rollouts.landed_commit
                   AND plans.id = targets.fresh_plan_id AND plans.created_at >= runs.created_at)"
        );
        let targets = self.all(select.bind(&run.0), read).await?.into_iter();
        let applied =
            targets.filter(|target| target.state.has_run_through() && target.applies_code());
        Ok(applied.map(|target| target.project.key).collect())
    }
}

impl Tx {
    pub async fn add_target(
        &mut self,
        repo: &RepoId,
        rollout: &RolloutId,
        target: NewTarget<'_>,
    ) -> Result<()> {
        let sql = "INSERT INTO targets (id, rollout_id, project_id, project, reviewed_plan_id, expected_clean,
                                        is_dependent, given_order, state, state_kind)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'queued')";
        let NewTarget {
            project,
            reviewed,
            order,
            is_dependent,
        } = target;
        let id = TargetId(new_id());
        let insert = query(sql)
            .bind(&id.0)
            .bind(&rollout.0)
            .bind(self.project_id(repo, &project.key).await?.0)
            .bind(json(project)?)
            .bind(reviewed.map(|plan| plan.id.0.as_str()))
            .bind(i64::from(
                reviewed.and_then(ProjectPlan::class) == Some(Class::Clean),
            ))
            .bind(i64::from(is_dependent))
            .bind(optional_json(order)?)
            .bind(json(&TargetState::Queued)?);
        self.changes.rollouts.insert(rollout.clone());
        self.execute(insert).await?;
        self.add_target_dependencies(&id, project).await
    }

    /// Queues a target again, with a new request and reviewed plan. Any request to stop it is
    /// cleared.
    pub async fn requeue_target(
        &mut self,
        id: &TargetId,
        order: Option<&ApplyRequest>,
        reviewed: Option<&PlanId>,
    ) -> Result<()> {
        let sql = concat!(
            "UPDATE targets SET given_order = $2, reviewed_plan_id = $3, state = $4, state_kind = 'queued',
                                stop = NULL, expected_clean = 0, changed_at = $5, ",
            keep_trouble!(),
            " WHERE id = $1 RETURNING rollout_id"
        );
        let update = query(sql)
            .bind(&id.0)
            .bind(optional_json(order)?)
            .bind(reviewed.map(|plan| plan.0.as_str()));
        self.update_target(update.bind(json(&TargetState::Queued)?).bind(self.now))
            .await
    }

    pub async fn set_target_state(&mut self, id: &TargetId, state: &TargetState) -> Result<()> {
        if state.is_troubled() {
            // A hold that is only amended is not another one.
            let sql = "INSERT INTO troubles (id, target_id, state, given_order, happened_at)
                       SELECT $2, id, $3, given_order, $4 FROM targets WHERE id = $1 AND state_kind <> $5";
            let insert = query(sql)
                .bind(&id.0)
                .bind(new_id())
                .bind(json(state)?)
                .bind(self.now);
            self.execute(insert.bind(<&'static str>::from(state)))
                .await?;
        }
        let sql = concat!(
            "UPDATE targets SET state = $2, state_kind = $3, changed_at = $4, ",
            keep_trouble!(),
            " WHERE id = $1 RETURNING rollout_id"
        );
        self.update_target(
            query(sql)
                .bind(&id.0)
                .bind(json(state)?)
                .bind(<&'static str>::from(state))
                .bind(self.now),
        )
        .await
    }

    /// Runs an update that returns the target's rollout, and notes that rollout as changed.
    async fn update_target(&mut self, update: Query<'_>) -> Result<()> {
        let rollout: Option<RolloutId> =
            self.optional(update, |row| row.text("rollout_id")).await?;
        self.changes.rollouts.extend(rollout);
        Ok(())
    }

    /// Records a request to stop a target, for the worker that is running it to find.
    pub async fn ask_to_stop(&mut self, id: &TargetId, stop: &Stop) -> Result<()> {
        self.execute(
            query("UPDATE targets SET stop = $2 WHERE id = $1")
                .bind(&id.0)
                .bind(json(stop)?),
        )
        .await
        .map(drop)
    }

    /// Notes trouble that a target has come out of without ever having been in that state.
    pub async fn set_earlier_trouble(
        &mut self,
        id: &TargetId,
        trouble: &TargetState,
    ) -> Result<()> {
        let sql =
            "UPDATE targets SET earlier_trouble = COALESCE(earlier_trouble, $2) WHERE id = $1";
        self.execute(query(sql).bind(&id.0).bind(json(trouble)?))
            .await
            .map(drop)
    }

    pub async fn set_fresh_plan(&mut self, id: &TargetId, plan: &PlanId) -> Result<()> {
        self.execute(
            query("UPDATE targets SET fresh_plan_id = $2 WHERE id = $1")
                .bind(&id.0)
                .bind(&plan.0),
        )
        .await
        .map(drop)
    }
}

fn read(row: &AnyRow) -> Result<Target> {
    Ok(Target {
        id: row.text("id")?,
        rollout: row.text("rollout_id")?,
        rollout_number: row.try_get("number")?,
        cause: row.text("cause")?,
        pull: row.text("pull_id")?,
        project_id: row.text("project_id")?,
        project: row.json("project")?,
        reviewed_plan: row.text("reviewed_plan_id")?,
        fresh_plan: row.text("fresh_plan_id")?,
        expected_clean: row.flag("expected_clean")?,
        is_dependent: row.flag("is_dependent")?,
        is_in_doubt: row.text::<Option<Recovered>>("recovered")? == Some(Recovered::InDoubt),
        order: row.json("given_order")?,
        stop: row.json("stop")?,
        state: row.json("state")?,
        earlier_trouble: row.json("earlier_trouble")?,
    })
}
