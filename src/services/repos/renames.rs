//! A repository is known by its forge's address and its id there. Its threads, locks and history
//! follow it to a new name.

use anyhow::{Context, Result, ensure};

use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::queue::job::Job;
use crate::forge::RepoDetails;
use crate::store::Tx;

/// Records the address of each repository's forge, and looks out for a forge that has another name
/// now.
pub async fn note_addresses(app: &App, tx: &mut Tx) -> Result<()> {
    for (Repo { id, name, .. }, stored) in tx.repos_with_addresses().await? {
        let same_address = app
            .settings
            .forges
            .iter()
            .filter(|forge| Some(forge.url()) == stored.as_deref());
        let mut names = same_address.map(|forge| RepoName {
            forge: forge.name.clone(),
            ..name.clone()
        });
        let other = names.find(|other| *other != name && app.repo_context(other).is_some());
        match (app.repo_context(&name), other) {
            (Some(ctx), _) if Some(ctx.forge_url()) == stored.as_deref() => {}
            (Some(ctx), other) => {
                ensure!(
                    other.is_none(),
                    "the forge `{}` was {}, which has another name now, and both have {}; rename one forge at a time",
                    name.forge,
                    stored.unwrap_or_default(),
                    name.path
                );
                tx.set_forge_url(&id, ctx.forge_url()).await?;
            }
            (None, Some(other)) => {
                if app.settings.forge(&name.forge).is_none() {
                    tx.rename_forge_of_links(&name.forge, &other.forge).await?;
                }
                tx.enqueue(&Job::Adopt { repo: other }).await?;
            }
            (None, None) => {}
        }
    }
    Ok(())
}

/// Moves a stored repository to its new name. A forge answers to the old name too, and following
/// both would apply each merge twice.
pub async fn take_over(
    ctx: RepoContext<'_>,
    former: &RepoName,
    details: &RepoDetails,
) -> Result<Repo> {
    let RepoContext { app, name, .. } = ctx;
    if former != name {
        ensure!(
            details.path.eq_ignore_ascii_case(&name.path),
            "{} is now called {}; use that name",
            name.path,
            details.path
        );
        let is_followed = former.forge != name.forge && app.repo_context(former).is_some();
        ensure!(
            !is_followed,
            "it is followed already, as {former}; take one of the two out of the configuration"
        );
        let (mut tx, repo) = app.store.lock_repo(former).await?;
        ensure!(
            tx.rename_repo(former, name).await?,
            "work under the old name {} has to end first",
            former.path
        );
        tx.set_forge_url(&repo.id, ctx.forge_url()).await?;
        tx.commit().await?;
        tracing::info!(from = %former, "the repository has been renamed");
    }
    ctx.read()
        .await?
        .repo(name)
        .await?
        .context("the repository was not stored")
}
