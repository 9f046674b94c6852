//! Which repositories are followed, from which commit on, and under which name.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::app::App;
use super::scope::Scope;
use crate::domain::job::Job;
use crate::domain::pull::{Repo, RepoName};
use crate::forge::RepoDetails;

/// Looks for repositories that the forge lists and a glob matches.
pub async fn discover(app: &App, forge: &str) -> Result<()> {
    let Some(client) = app.forges.get(forge) else { return Ok(()) };
    let listed = client.repositories().await?;
    let mut tx = app.store.write().await?;
    let known = tx.repos().await?;
    for repo in listed.into_iter().filter(|repo| app.settings.repo(repo).is_some()) {
        if known.iter().all(|known| known.name != repo) {
            tx.enqueue(&Job::Adopt { repo }).await?;
        }
    }
    tx.commit().await
}

/// Starts to follow a repository that was discovered, once it has the apply branch.
pub async fn adopt(scope: Scope<'_>) -> Result<()> {
    let branch = scope.apply_branch(scope.forge.repository(scope.name).await?)?;
    if scope.mirror().list_branches(&branch).await?.iter().all(|(name, _)| *name != branch) {
        return Ok(());
    }
    scope.follow().await?;
    let (mut tx, Repo { name, .. }) = scope.lock().await?;
    tx.enqueue(&Job::Reconcile { repo: name.clone() }).await?;
    tx.enqueue(&Job::Poll { repo: name }).await?;
    tx.commit().await
}

impl Scope<'_> {
    /// The stored repository. Its cursor starts at the tip, so history is never applied.
    pub async fn follow(self) -> Result<Repo> {
        let known = self.read().await?.repo(self.name).await?;
        if let Some(repo) = known {
            return Ok(repo);
        }
        let details = self.forge.repository(self.name).await?;
        let (id, former) = (details.id, self.read().await?.repo_with_remote_id(&self.name.forge, details.id).await?);
        if let Some(former) = former {
            return self.take_over(&former.name, &details).await;
        }
        let (branch, mirror) = (self.apply_branch(details)?, self.mirror());
        let mut tip = mirror.fetch_branch(&branch).await?;
        if let Some(moment) = self.unnoticed_since() {
            tip = mirror.objects.as_of(&tip, moment).await?;
        }
        let mut tx = self.app.store.write().await?;
        let is_first = tx.add_repo(self.name, &branch, &tip).await?;
        let repo = tx.repo(self.name).await?.context("the repository was not stored")?;
        tx.set_remote_id(&repo.id, id).await?;
        tx.commit().await?;
        if is_first {
            tracing::info!(branch, commit = %repo.cursor, "following the apply branch from here");
        }
        Ok(repo)
    }

    /// The apply branch as it is now.
    pub async fn read_apply_branch(self, repo: &Repo) -> Result<String> {
        let details = self.forge.repository(self.name).await?;
        // A repository can be deleted and made again, and its row may have no id.
        if self.read().await?.repo_with_remote_id(&self.name.forge, details.id).await?.is_none() {
            let (mut tx, _) = self.lock().await?;
            tx.set_remote_id(&repo.id, details.id).await?;
            tx.commit().await?;
        }
        self.apply_branch(details)
    }

    fn apply_branch(self, details: RepoDetails) -> Result<String> {
        let hidden = "the forge shows no default branch; the repository is empty, or the `token` may not read its code";
        self.config.apply_branch.clone().or(details.default_branch).context(hidden)
    }

    /// What a glob matches is first heard of through a webhook or a listing, which may come after a merge.
    fn unnoticed_since(self) -> Option<SystemTime> {
        let settings = &self.app.settings;
        if settings.named_repos().any(|named| named == *self.name) {
            return None;
        }
        // The listing before did not have it, so what happened before that was none of Planwire's business.
        let is_listed = settings.forges_to_search().any(|forge| forge.name == self.name.forge);
        let last_listing = SystemTime::now().checked_sub(settings.poll_interval.0 * 2).filter(|_| is_listed);
        last_listing.max(Some(self.app.started_at))
    }

    /// Carries threads, locks and history over to a repository's new name. A forge answers to the old one too, and
    /// following both would apply each merge twice.
    async fn take_over(self, former: &RepoName, details: &RepoDetails) -> Result<Repo> {
        if former != self.name {
            let is_current = details.path.eq_ignore_ascii_case(&self.name.path);
            ensure!(is_current, "{} is now called {}; use that name", self.name.path, details.path);
            let (mut tx, _) = self.app.store.lock_repo(former).await?;
            ensure!(
                tx.rename_repo(former, self.name).await?,
                "work under the old name {} has to end first",
                former.path
            );
            tx.commit().await?;
            tracing::info!(from = former.path, "the repository has been renamed");
        }
        self.read().await?.repo(self.name).await?.context("the repository was not stored")
    }
}
