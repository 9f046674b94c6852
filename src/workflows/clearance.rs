//! Asks the forge, live, whether a person may do something and whether an open pull may be applied. It is asked when a
//! command is given, and again when the turn of each of its applies comes. A no is a `Refusal`.

use anyhow::{Result, bail, ensure};

use super::app::Scope;
use crate::domain::PlanId;
use crate::domain::Timestamp;
use crate::domain::approval::approved_since;
use crate::domain::plan::{Class, Reviewed, uncovered};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::Pull;
use crate::domain::refusal::Refusal;
use crate::domain::review::{Review, last_words};
use crate::domain::rights::{Access, Principal, Privilege};
use crate::domain::run::{Run, RunResults, RunState};
use crate::store::Tx;

pub async fn require_access(scope: Scope<'_>, login: &str, need: Access) -> Result<()> {
    let refusal = Refusal::NoAccess { login: login.to_owned(), repo: scope.name.path.clone(), need };
    ensure!(scope.forge.has_access(scope.name, login, need).await?, refusal);
    Ok(())
}

/// `None` stands for every project that there is or will be.
pub async fn require_privilege(
    scope: Scope<'_>,
    login: &str,
    privilege: Privilege,
    projects: Option<&[ProjectKey]>,
) -> Result<()> {
    for (glob, allowed) in scope.config.allowed(privilege) {
        let applies = projects.is_none_or(|projects| projects.iter().any(|project| glob.matches_project(project)));
        if applies && !is_among(scope, login, allowed).await? {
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

/// A team that cannot be read is an error only if nothing else lets the person in.
pub async fn is_among(scope: Scope<'_>, login: &str, principals: &[Principal]) -> Result<bool> {
    let mut answer = Ok(false);
    for principal in principals {
        let is_named = match principal {
            Principal::User(user) => Ok(user.eq_ignore_ascii_case(login)),
            Principal::Team { org, name } => scope.forge.is_in_team(org, name, login).await,
        };
        match is_named {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) => answer = Err(error.into()),
        }
    }
    answer
}

/// The last word of each reviewer who may write. Anyone who can read a repository can review its pulls.
pub async fn writers_reviews(scope: Scope<'_>, pull: &Pull) -> Result<Vec<Review>> {
    let (reviews, mut kept) = (scope.forge.reviews(scope.name, pull.number).await?, Vec::new());
    // What Planwire approves as a no-op has been seen by nobody.
    let own = if scope.config.no_op().is_some() { scope.forge.own_login().await? } else { String::new() };
    for review in last_words(pull, &reviews).filter(|review| !review.reviewer.eq_ignore_ascii_case(&own)) {
        let by_writer = match review.by_writer {
            Some(known) => known,
            None => scope.forge.has_access(scope.name, &review.reviewer, Access::Write).await?,
        };
        kept.extend(by_writer.then(|| review.clone()));
    }
    Ok(kept)
}

/// Requires enough approvals, and the forge's word that the pull can merge. Returns since when it is approved.
pub async fn require_ready(scope: Scope<'_>, pull: &Pull, projects: &[&Project]) -> Result<Timestamp> {
    let since = approved_since(
        pull,
        &writers_reviews(scope, pull).await?,
        scope.config.approvals_needed(projects.iter().copied()),
    )?;
    match scope.forge.obstacle(scope.name, pull, &scope.config.status_names()).await? {
        Some(obstacle) => bail!(Refusal::Unmergeable { obstacle }),
        None => Ok(since),
    }
}

/// Whether an approval at `since` can have been of `plan`. Forges count whole seconds.
pub async fn is_after_plan(tx: &mut Tx, since: Timestamp, plan: &PlanId) -> Result<bool> {
    Ok(since.saturating_add(999) >= tx.planned_at(plan).await?)
}

/// `None` if the plan failed.
pub async fn reviewed(tx: &mut Tx, plan: &PlanId) -> Result<Option<Reviewed>> {
    let has_failed = tx.has_failed_under(plan).await?;
    Ok(tx.effects(plan).await?.map(|effects| Reviewed { effects, has_failed }))
}

/// The names of the projects whose current plans the approved run does not cover.
pub async fn beyond_approval(tx: &mut Tx, approved: &Run, current: &RunResults) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if approved.id == current.run.id || current.run.state != RunState::Planned {
        return Ok(names);
    }
    let approved = tx.results(approved).await?;
    for plan in current.plans.iter().filter(|plan| plan.has_effect() && plan.class() != Some(Class::Waiting)) {
        let earlier = match approved.plan_of(&plan.project.key) {
            Some(earlier) => reviewed(tx, &earlier.id).await?,
            None => None,
        };
        if earlier.zip(tx.effects(&plan.id).await?).is_none_or(|(earlier, now)| !uncovered(&[earlier], &now).is_empty())
        {
            names.push(plan.project.name.clone());
        }
    }
    Ok(names)
}
