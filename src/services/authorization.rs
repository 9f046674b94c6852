//! Asks the forge, live, whether a person may do something and whether an open pull may be applied.
//! It is asked when a command is given, and again when the turn of each of its applies comes. A no
//! is a `Refusal`.

use anyhow::{Result, bail, ensure};

use crate::app::repo_context::RepoContext;
use crate::domain::Timestamp;
use crate::domain::command::Verb;
use crate::domain::command::approvals::approved_since;
use crate::domain::command::refusal::Refusal;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::Pull;
use crate::domain::pull::review::{Review, latest_reviews};
use crate::domain::rights::{Access, Principal, Privilege};

pub async fn require_access(ctx: RepoContext<'_>, login: &str, need: Access) -> Result<()> {
    let refusal = Refusal::NoAccess {
        login: login.to_owned(),
        repo: ctx.name.path.clone(),
        need,
    };
    ensure!(ctx.forge.has_access(ctx.name, login, need).await?, refusal);
    Ok(())
}

/// Refuses unless `login` has a privilege in all of `projects`. `None` stands for every project
/// that there is or will be.
pub async fn require_privilege(
    ctx: RepoContext<'_>,
    login: &str,
    privilege: Privilege,
    projects: Option<&[ProjectKey]>,
) -> Result<()> {
    for (glob, allowed) in ctx.config.allowed(privilege) {
        let applies = projects
            .is_none_or(|projects| projects.iter().any(|project| glob.matches_project(project)));
        if applies && !is_among(ctx, login, allowed).await? {
            let allowed = allowed.iter().map(ToString::to_string).collect();
            bail!(Refusal::NotAllowed {
                login: login.to_owned(),
                privilege,
                pattern: glob.as_str().to_owned(),
                allowed
            });
        }
    }
    Ok(())
}

/// Requires a place on the verb's list in `allow_commands`, if it has one.
pub async fn require_command(ctx: RepoContext<'_>, login: &str, verb: Verb) -> Result<()> {
    if let Some(allowed) = verb
        .group()
        .and_then(|group| ctx.config.allow_commands.get(&group))
        && !is_among(ctx, login, allowed).await?
    {
        let allowed = allowed.iter().map(ToString::to_string).collect();
        bail!(Refusal::CommandNotAllowed { verb, allowed });
    }
    Ok(())
}

/// Returns whether `login` is one of the users, or in one of the teams. A team that cannot be read
/// is an error only if nothing else lets the person in.
pub async fn is_among(ctx: RepoContext<'_>, login: &str, principals: &[Principal]) -> Result<bool> {
    let mut answer = Ok(false);
    for principal in principals {
        let is_named = match principal {
            Principal::User(user) => Ok(user.eq_ignore_ascii_case(login)),
            Principal::Team { org, name } => ctx.forge.is_in_team(org, name, login).await,
        };
        match is_named {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) => answer = Err(error.into()),
        }
    }
    answer
}

/// Returns the last word of each reviewer who may write. Anyone who can read a repository can
/// review its pulls.
pub async fn writers_reviews(ctx: RepoContext<'_>, pull: &Pull) -> Result<Vec<Review>> {
    let reviews = ctx.forge.reviews(ctx.name, pull).await?;
    let mut kept = Vec::new();
    // What Planwire approves as a no-op has been seen by nobody.
    let own = if ctx.config.no_op().is_some() {
        ctx.forge.own_login().await?
    } else {
        String::new()
    };
    for review in
        latest_reviews(pull, &reviews).filter(|review| !review.reviewer.eq_ignore_ascii_case(&own))
    {
        let by_writer = match review.by_writer {
            Some(known) => known,
            None => {
                ctx.forge
                    .has_access(ctx.name, &review.reviewer, Access::Write)
                    .await?
            }
        };
        kept.extend(by_writer.then(|| review.clone()));
    }
    Ok(kept)
}

/// Requires enough approvals, and the forge's word that the pull can merge. Returns since when it
/// is approved.
pub async fn require_ready(
    ctx: RepoContext<'_>,
    pull: &Pull,
    projects: &[&Project],
) -> Result<Timestamp> {
    let since = approved_since(
        pull,
        &writers_reviews(ctx, pull).await?,
        ctx.config.approvals_needed(projects.iter().copied()),
    )?;
    match ctx
        .forge
        .merge_blocker(ctx.name, pull, &ctx.config.status_names())
        .await?
    {
        Some(obstacle) => bail!(Refusal::Unmergeable { obstacle }),
        None => Ok(since),
    }
}

/// Turns a refusal into `None`. Any other error stays one.
pub fn unless_refused<T>(checked: Result<T>) -> Result<Option<T>> {
    match checked {
        Err(error) if error.is::<Refusal>() => Ok(None),
        checked => checked.map(Some),
    }
}
