//! Which repositories are followed, and from which commit on.

pub mod recovery;
pub mod renames;

use anyhow::{Context, Result};

use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::domain::commit::CommitId;
use crate::domain::pull::Repo;
use crate::domain::queue::job::Job;
use crate::domain::{Timestamp, earlier};
use crate::forge::RepoDetails;
use crate::transaction::RepoTx;

/// Where a repository is first followed from.
struct Start {
    cursor: CommitId,
    /// The landings up to here may have been applied already, by Planwire or by something else.
    in_doubt_to: CommitId,
    /// Planwire has been here before, with a database that is gone.
    has_lost_data: bool,
}

/// Records the configured globs and the forges' addresses, when a server starts.
pub async fn note_settings(app: &App) -> Result<()> {
    let globs = app
        .settings
        .repos
        .iter()
        .filter(|repo| !repo.name.is_literal());
    let globs = globs.filter_map(|repo| {
        Some((
            app.settings.forge(&repo.forge)?.url().to_owned(),
            repo.name.as_str().to_owned(),
        ))
    });
    let mut tx = app.store.write().await?;
    tx.set_repo_globs(&Vec::from_iter(globs)).await?;
    renames::note_addresses(app, &mut tx).await?;
    tx.commit().await
}

/// Looks for repositories that the forge lists and a glob matches.
pub async fn discover(app: &App, forge: &str) -> Result<()> {
    let Some(client) = app.forges.get(forge) else {
        return Ok(());
    };
    let listed = client.repositories().await?;
    let mut tx = app.store.write().await?;
    let known = tx.repos().await?;
    for repo in listed
        .into_iter()
        .filter(|repo| app.settings.repo(repo).is_some())
    {
        if known.iter().all(|known| known.name != repo) {
            tx.enqueue(&Job::Adopt { repo }).await?;
        }
    }
    tx.commit().await
}

/// Starts to follow a repository that was discovered, once it has the apply branch.
pub async fn register(ctx: RepoContext<'_>) -> Result<()> {
    let details = ctx.forge.repository(ctx.name).await?;
    if details.default_branch.is_none() {
        return Ok(());
    }
    let branch = ctx.apply_branch(details)?;
    if ctx
        .mirror()
        .list_branches(&branch)
        .await?
        .iter()
        .all(|(name, _)| *name != branch)
    {
        return Ok(());
    }
    ctx.repo().await?;
    let (mut tx, Repo { name, .. }) = ctx.lock().await?;
    tx.enqueue(&Job::Reconcile { repo: name.clone() }).await?;
    tx.enqueue(&Job::Poll { repo: name }).await?;
    tx.commit().await
}

impl RepoContext<'_> {
    /// Returns the stored repository. One that is new to Planwire starts at the tip, so history is
    /// never applied.
    pub async fn repo(self) -> Result<Repo> {
        let stored = async || self.read().await?.repo(self.name).await;
        if let Some(repo) = stored().await? {
            return Ok(repo);
        }
        let per_repo = self.app.per_repo(self.name);
        let _alone = per_repo.adopting.lock().await;
        if let Some(repo) = stored().await? {
            return Ok(repo);
        }
        let details = self.forge.repository(self.name).await?;
        let former = self
            .read()
            .await?
            .repo_with_remote_id(self.name, self.forge_url(), details.id)
            .await?;
        match former {
            Some(former) => renames::take_over(self, &former.name, &details).await,
            None => self.begin_following(details).await,
        }
    }

    async fn begin_following(self, details: RepoDetails) -> Result<Repo> {
        let id = details.id;
        let branch = self.apply_branch(details)?;
        let Start {
            cursor,
            in_doubt_to,
            has_lost_data,
        } = self.start(&branch).await?;
        let mut tx = self.app.store.write().await?;
        let is_first = tx.add_repo(self.name, &branch, &cursor).await?;
        let repo = tx
            .repo(self.name)
            .await?
            .context("the repository was not stored")?;
        if !is_first {
            return Ok(repo);
        }
        let repo = Repo {
            recovering_to: Some(in_doubt_to).filter(|tip| *tip != cursor),
            ..repo
        };
        let mut tx = RepoTx::new(self, tx, repo.clone());
        tx.save_repo(&repo).await?;
        tx.set_remote_id(&repo.id, id).await?;
        tx.set_forge_url(&repo.id, self.forge_url()).await?;
        if has_lost_data {
            recovery::announce(&mut tx, &repo).await?;
        }
        tx.commit().await?;
        tracing::info!(branch, commit = %repo.cursor, "following the apply branch from here");
        Ok(repo)
    }

    async fn start(self, branch: &str) -> Result<Start> {
        let mirror = self.mirror();
        let tip = mirror.fetch_branch(branch).await?;
        let may_have_applied = self.config.has_live_projects() && !self.app.is_test_plan;
        if may_have_applied && let Some(cursor) = recovery::earlier_work(self, branch, &tip).await?
        {
            return Ok(Start {
                cursor,
                in_doubt_to: tip,
                has_lost_data: true,
            });
        }
        let Some(moment) = self.unnoticed_since().await? else {
            return Ok(Start {
                cursor: tip.clone(),
                in_doubt_to: tip,
                has_lost_data: false,
            });
        };
        let cursor = mirror.objects.as_of(&tip, moment).await?;
        let in_doubt_to = mirror
            .objects
            .as_of(&tip, moment.max(self.app.started_at))
            .await?;
        Ok(Start {
            cursor,
            in_doubt_to,
            has_lost_data: false,
        })
    }

    /// Returns the apply branch as it is now.
    pub async fn read_apply_branch(self, repo: &Repo) -> Result<String> {
        let details = self.forge.repository(self.name).await?;
        // A repository can be deleted and made again, and its row may have no id.
        if self
            .read()
            .await?
            .repo_with_remote_id(self.name, self.forge_url(), details.id)
            .await?
            .is_none()
        {
            let (mut tx, _) = self.lock().await?;
            tx.set_remote_id(&repo.id, details.id).await?;
            tx.commit().await?;
        }
        self.apply_branch(details)
    }

    fn apply_branch(self, details: RepoDetails) -> Result<String> {
        let hidden = "the forge shows no default branch; the repository is empty, or the `token` may not read its code";
        self.config
            .apply_branch
            .clone()
            .or(details.default_branch)
            .context(hidden)
    }

    /// Returns since when merges may have gone unnoticed. What a glob matches is first heard of
    /// through a webhook or a listing, which may come after a merge.
    async fn unnoticed_since(self) -> Result<Option<Timestamp>> {
        let app = self.app;
        let settings = &self.app.settings;
        let mut tx = self.read().await?;
        if settings.named_repos().any(|named| named == *self.name) {
            return Ok(None);
        }
        let configured_at = tx
            .repo_glob_since(self.forge_url(), self.config.name.as_str())
            .await?
            .unwrap_or(tx.now);
        let since = configured_at.max(earlier(tx.now, settings.limits.keep_history.0));
        if !settings
            .forges_to_search()
            .any(|forge| forge.name == self.name.forge)
        {
            return Ok(Some(since));
        }
        // The listing before did not have it, so what happened before that was none of Planwire's
        // business.
        let listing_before = |moment| earlier(moment, settings.poll_interval.0 * 2);
        let is_first_listing = listing_before(tx.now) < app.started_at;
        let last_there = app
            .last_heartbeat
            .filter(|_| is_first_listing)
            .unwrap_or(tx.now);
        Ok(Some(since.max(listing_before(last_there))))
    }
}
