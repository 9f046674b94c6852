//! What the console and the API may show to whom. The forge decides, and is asked again after
//! `limits.recheck_access`.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};

use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::domain::pull::{Repo, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::domain::rights::{Access, Logins};
use crate::domain::signed_url::Detail;

const ASKED_AT_ONCE: usize = 8;

pub struct Readable {
    /// In the order of their names.
    pub repos: Vec<Repo>,
    /// Whether some may be missing, as a forge gave no answer.
    pub is_partial: bool,
}

/// Returns the repositories that these accounts can read. The forge is asked only about the `wanted`.
pub async fn readable_repos(
    app: &App,
    logins: &Logins,
    wanted: impl Fn(&Repo) -> bool,
) -> Result<Readable> {
    let mut all = app.store.read().await?.repos().await?;
    all.retain(wanted);
    all.sort_by_cached_key(|repo| repo.name.to_string());
    let ask = |repo: Repo| async move {
        let answer = may_see(app, logins, &repo.name, Detail::AsInSlack).await;
        (repo, answer)
    };
    let answers: Vec<_> = stream::iter(all)
        .map(ask)
        .buffered(ASKED_AT_ONCE)
        .collect()
        .await;
    if let Some(error) = answers.iter().find_map(|(_, answer)| answer.as_ref().err()) {
        tracing::warn!(
            error = app.describe(error),
            "cannot tell who may read a repository"
        );
    }
    let is_partial = answers.iter().any(|(_, answer)| answer.is_err());
    let readable = answers
        .into_iter()
        .filter(|(_, answer)| matches!(answer, Ok(true)));
    Ok(Readable {
        repos: readable.map(|(repo, _)| repo).collect(),
        is_partial,
    })
}

/// Whether these accounts may see that much of a repository. An error if the forge gives no answer.
pub async fn may_see(app: &App, logins: &Logins, repo: &RepoName, detail: Detail) -> Result<bool> {
    let (Some(ctx), Some(login)) = (app.repo_context(repo), logins.get(&repo.forge)) else {
        return Ok(false);
    };
    let max_age = app.settings.limits.recheck_access.0;
    let question = (repo.clone(), login.clone(), detail);
    if let Some(answer) = app.access_cache.get(&question, max_age) {
        return Ok(answer);
    }
    ensure!(
        app.access_cache
            .has_room(&repo.forge, ctx.forge.calls_left()),
        "the rest of the forge's rate limit is kept for plans and applies"
    );
    let asked_at = Instant::now();
    let answer = match ask(ctx, login, detail).await {
        // That will not pass, and to say that something is missing would tell of the repository.
        Err(error @ (RemoteError::Denied(_) | RemoteError::NotFound(_))) => {
            // With a token that has expired, though, nothing at all is known.
            unless_gone(ctx.forge.repository(repo).await)?;
            let error = app.describe(&error.into());
            tracing::warn!(%repo, login, error, "cannot tell whether they may read it, so it is hidden");
            false
        }
        answer => answer?,
    };
    app.access_cache.insert(question, answer, asked_at, max_age);
    Ok(answer)
}

/// Anyone can read a public repository, so there the logs and diffs of applies are for its writers.
async fn ask(ctx: RepoContext<'_>, login: &str, detail: Detail) -> RemoteResult<bool> {
    let is_for_writers = detail == Detail::Full && ctx.forge.repository(ctx.name).await?.is_public;
    let need = if is_for_writers {
        Access::Write
    } else {
        Access::Read
    };
    ctx.forge.has_access(ctx.name, login, need).await
}
