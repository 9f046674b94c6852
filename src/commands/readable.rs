//! Asks the forges which repositories the giver of a command can read.

use anyhow::Result;

use crate::app::App;
use crate::domain::pull::RepoName;
use crate::domain::remote::RemoteError;
use crate::domain::rights::{Access, Logins};

/// Lists the repositories that the asker can read, in the order of their names.
pub async fn all_readable(app: &App, asker: &Logins) -> Result<Vec<RepoName>> {
    let mut names = surely_readable(app, asker, all_repos(app).await?).await;
    names.sort_by_key(ToString::to_string);
    Ok(names)
}

pub async fn all_repos(app: &App) -> Result<Vec<RepoName>> {
    Ok(app
        .store
        .read()
        .await?
        .repos()
        .await?
        .into_iter()
        .map(|repo| repo.name)
        .collect())
}

/// Keeps the repositories that the asker can read, of some that they did not name. One that cannot
/// be checked is left out, with no word of it to them.
pub async fn surely_readable(app: &App, asker: &Logins, repos: Vec<RepoName>) -> Vec<RepoName> {
    let mut found = Vec::new();
    let mut down = Vec::new();
    for repo in repos {
        if down.contains(&repo.forge) {
            continue;
        }
        match readable(app, asker, vec![repo.clone()]).await {
            Ok(readable) => found.extend(readable),
            Err(error) => {
                tracing::warn!(%repo, error = app.describe(&error), "cannot tell who may read it");
                down.extend(
                    matches!(error.downcast_ref(), Some(RemoteError::Unavailable(_)))
                        .then_some(repo.forge),
                );
            }
        }
    }
    found
}

/// Keeps the repositories that the asker can read. An error if one cannot be checked.
pub async fn readable(app: &App, asker: &Logins, repos: Vec<RepoName>) -> Result<Vec<RepoName>> {
    let mut found = Vec::new();
    for repo in repos {
        if let Some(ctx) = app.repo_context(&repo)
            && let Some(login) = asker.get(&repo.forge)
            && ctx.forge.has_access(&repo, login, Access::Read).await?
        {
            found.push(repo);
        }
    }
    Ok(found)
}
