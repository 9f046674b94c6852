//! Stores what lasts about each project: the state that it is bound to, its last commit, and its
//! lease.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::columns::Columns;
use super::{ReadTx, Tx, new_id};
use crate::domain::commit::CommitId;
use crate::domain::project::ProjectKey;
use crate::domain::rollout::target::Target;
use crate::domain::{ProjectId, PullId, RepoId, TargetId};

/// The right to run one apply on one project.
#[derive(Debug)]
pub struct Lease {
    pub project: ProjectId,
    /// The last commit whose apply started.
    pub last_commit: Option<CommitId>,
    fence: i64,
}

impl ReadTx {
    /// The identity of the state that the project at `key` was last applied to.
    pub async fn bound_backend(
        &mut self,
        repo: &RepoId,
        key: &ProjectKey,
    ) -> Result<Option<String>> {
        let sql = "SELECT backend FROM projects WHERE repo_id = $1 AND dir = $2 AND workspace = $3";
        let select = query(sql).bind(&repo.0).bind(&key.dir).bind(&key.workspace);
        Ok(self
            .optional(select, |row| row.text("backend"))
            .await?
            .flatten())
    }

    /// Returns the projects that were last applied to the state whose identity is `backend`.
    pub async fn projects_bound_to(
        &mut self,
        repo: &RepoId,
        backend: &str,
    ) -> Result<Vec<(ProjectId, ProjectKey)>> {
        let sql = "SELECT id, dir, workspace FROM projects WHERE repo_id = $1 AND backend = $2";
        self.all(query(sql).bind(&repo.0).bind(backend), |row| {
            Ok((row.text("id")?, key(row)?))
        })
        .await
    }

    pub async fn project_key(&mut self, id: &ProjectId) -> Result<ProjectKey> {
        self.one(
            query("SELECT dir, workspace FROM projects WHERE id = $1").bind(&id.0),
            key,
        )
        .await
    }

    /// The pull whose unmerged code the project at `key` was last applied from.
    pub async fn live_pull(&mut self, repo: &RepoId, key: &ProjectKey) -> Result<Option<PullId>> {
        let sql =
            "SELECT live_pull_id FROM projects WHERE repo_id = $1 AND dir = $2 AND workspace = $3";
        let select = query(sql).bind(&repo.0).bind(&key.dir).bind(&key.workspace);
        Ok(self
            .optional(select, |row| row.text("live_pull_id"))
            .await?
            .flatten())
    }

    /// Whether the lease is still in force.
    pub async fn holds_lease(&mut self, lease: &Lease) -> Result<bool> {
        let sql = "SELECT id FROM projects WHERE id = $1 AND lease_fence = $2 AND lease_holder IS NOT NULL";
        self.exists(query(sql).bind(&lease.project.0).bind(lease.fence))
            .await
    }

    /// Whether the project's last commit is still the one that the lease was taken with.
    pub async fn is_as_leased(&mut self, lease: &Lease) -> Result<bool> {
        let select = query("SELECT last_commit FROM projects WHERE id = $1").bind(&lease.project.0);
        Ok(self
            .one(select, |row| row.text::<Option<CommitId>>("last_commit"))
            .await?
            == lease.last_commit)
    }
}

impl Tx {
    /// The id of the project at `key`, which is made on first use.
    pub async fn project_id(&mut self, repo: &RepoId, key: &ProjectKey) -> Result<ProjectId> {
        let sql = "INSERT INTO projects (id, repo_id, dir, workspace) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (repo_id, dir, workspace) DO UPDATE SET dir = $3 RETURNING id";
        self.one(
            query(sql)
                .bind(new_id())
                .bind(&repo.0)
                .bind(&key.dir)
                .bind(&key.workspace),
            |row| row.text("id"),
        )
        .await
    }

    pub async fn set_live_pull(
        &mut self,
        project: &ProjectId,
        pull: Option<&PullId>,
    ) -> Result<()> {
        let sql = "UPDATE projects SET live_pull_id = $2 WHERE id = $1";
        self.execute(
            query(sql)
                .bind(&project.0)
                .bind(pull.map(|pull| pull.0.as_str())),
        )
        .await
        .map(drop)
    }

    /// Records that a pull's code is on the apply branch from `commit` on. Each project where the
    /// pull was live gets that as its last commit, so that no earlier commit is applied there.
    /// Returns those projects.
    pub async fn land_live_pull(
        &mut self,
        pull: &PullId,
        commit: &CommitId,
    ) -> Result<Vec<ProjectId>> {
        let sql = "UPDATE projects SET live_pull_id = NULL, last_commit = $2 WHERE live_pull_id = $1 RETURNING id";
        self.all(query(sql).bind(&pull.0).bind(commit.as_str()), |row| {
            row.text("id")
        })
        .await
    }

    /// Sets every project's last commit to `tip`, so that all go on from there after the branch was
    /// rewritten or data was lost.
    pub async fn restart_projects_at(&mut self, repo: &RepoId, tip: &CommitId) -> Result<()> {
        let sql = "UPDATE projects SET last_commit = $2 WHERE repo_id = $1";
        self.execute(query(sql).bind(&repo.0).bind(tip.as_str()))
            .await
            .map(drop)
    }

    /// Sets the last commit to `tip` for the projects that have none yet.
    pub async fn start_projects_at(&mut self, repo: &RepoId, tip: &CommitId) -> Result<()> {
        let sql = "UPDATE projects SET last_commit = $2 WHERE repo_id = $1 AND last_commit IS NULL";
        self.execute(query(sql).bind(&repo.0).bind(tip.as_str()))
            .await
            .map(drop)
    }

    /// Moves the project `former` to `key`, in place of `newcomer`, which turned out to have the
    /// same state. `former` takes over the newcomer's targets and locks.
    pub async fn move_project(
        &mut self,
        former: &ProjectId,
        newcomer: &ProjectId,
        key: &ProjectKey,
    ) -> Result<()> {
        for sql in [
            "UPDATE targets SET project_id = $1 WHERE project_id = $2",
            "UPDATE locks SET project_id = $1 WHERE project_id = $2",
        ] {
            self.execute(query(sql).bind(&former.0).bind(&newcomer.0))
                .await?;
        }
        self.execute(query("DELETE FROM projects WHERE id = $1").bind(&newcomer.0))
            .await?;
        let sql = "UPDATE projects SET dir = $2, workspace = $3 WHERE id = $1";
        self.execute(
            query(sql)
                .bind(&former.0)
                .bind(&key.dir)
                .bind(&key.workspace),
        )
        .await
        .map(drop)
    }

    /// Takes a project's lease for a target. Returns `None` if another target holds it. Taking it
    /// again for the same target voids the earlier `Lease`.
    pub async fn take_lease(
        &mut self,
        project: &ProjectId,
        holder: &TargetId,
    ) -> Result<Option<Lease>> {
        let sql = "UPDATE projects SET lease_holder = $2, lease_fence = lease_fence + 1
                   WHERE id = $1 AND (lease_holder IS NULL OR lease_holder = $2) RETURNING last_commit, lease_fence";
        self.optional(query(sql).bind(&project.0).bind(&holder.0), |row| {
            Ok(Lease {
                project: project.clone(),
                last_commit: row.text("last_commit")?,
                fence: row.try_get("lease_fence")?,
            })
        })
        .await
    }

    /// Records that an apply of `commit` to the state `backend` is starting. Returns false, and
    /// records nothing, if the lease is void.
    pub async fn bind_project(
        &mut self,
        lease: &Lease,
        backend: &str,
        commit: &CommitId,
    ) -> Result<bool> {
        let sql = "UPDATE projects SET backend = $3, last_commit = $4
                   WHERE id = $1 AND lease_fence = $2 AND lease_holder IS NOT NULL";
        self.execute(
            query(sql)
                .bind(&lease.project.0)
                .bind(lease.fence)
                .bind(backend)
                .bind(commit.as_str()),
        )
        .await
    }

    /// Releases the lease that a target holds, without needing the `Lease`. This is for the end of
    /// an attempt, which any worker may be the one to notice.
    pub async fn release_lease_of(&mut self, holder: &Target) -> Result<()> {
        let sql = "UPDATE projects SET lease_holder = NULL WHERE id = $1 AND lease_holder = $2";
        self.execute(query(sql).bind(&holder.project_id.0).bind(&holder.id.0))
            .await
            .map(drop)
    }

    /// Releases a lease. Returns false if it was void already.
    pub async fn release_lease(&mut self, lease: &Lease) -> Result<bool> {
        let sql = "UPDATE projects SET lease_holder = NULL WHERE id = $1 AND lease_fence = $2 AND lease_holder IS NOT NULL";
        self.execute(query(sql).bind(&lease.project.0).bind(lease.fence))
            .await
    }
}

pub(super) fn key(row: &AnyRow) -> Result<ProjectKey> {
    Ok(ProjectKey {
        dir: row.text("dir")?,
        workspace: row.text("workspace")?,
    })
}
