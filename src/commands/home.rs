//! A member's Home tab in Slack. Like `status`, it has only what the forge lets them read.

use std::collections::BTreeSet;

use anyhow::Result;

use super::readable::all_readable;
use super::{MAX_RETRIES, authorize};
use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::domain::command::refusal::Refusal;
use crate::domain::pull::{Pull, Repo};
use crate::domain::rollout::Rollout;
use crate::domain::rollout::incident::{Incident, Subject};
use crate::domain::rollout::lock::{Lock, rivals_of};
use crate::domain::rollout::target::TargetState;
use crate::domain::summary::NextStep;
use crate::render::view;
use crate::render::view::Home;
use crate::store::ReadTx;

pub async fn show_home(app: &App, user: &str, failures: u32) -> Result<()> {
    match publish(app, user).await {
        // By now they have looked away, and the next look asks again.
        Err(error) if failures >= MAX_RETRIES => {
            tracing::warn!(error = app.describe(&error), "cannot show a Home tab");
            Ok(())
        }
        shown => shown,
    }
}

async fn publish(app: &App, user: &str) -> Result<()> {
    let mut home = Home::default();
    let mut names = Vec::new();
    match authorize::member(app, user, &[]).await {
        Err(error) => home.is_outsider = matches!(error.downcast::<Refusal>()?, Refusal::Outsider),
        Ok(asker) => {
            names = all_readable(app, &asker).await?;
            for ctx in names
                .iter()
                .filter_map(|name| app.repo_context(name))
                .collect::<Vec<_>>()
            {
                let repo = ctx.repo().await?;
                let login = asker.get(&ctx.name.forge).map_or("", String::as_str);
                add_reviews(&mut home, ctx, &repo, login).await?;
                add_repo(&mut home, ctx, &repo, login).await?;
            }
            for forge in &app.settings.forges {
                home.logins.extend(asker.get(&forge.name).cloned());
            }
            home.logins.dedup();
        }
    }
    // With several forges, no one's words are right for all.
    let renderer = app.renderer_for(
        names
            .first()
            .filter(|first| names.iter().all(|name| name.forge == first.forge)),
    );
    Ok(app
        .slack
        .publish_home(user, &renderer.home(&home.shortened()))
        .await?)
}

/// Adds the open pulls that `login` or one of their teams is asked to review, and that they have not
/// approved.
async fn add_reviews(
    home: &mut Home,
    ctx: RepoContext<'_>,
    repo: &Repo,
    login: &str,
) -> Result<()> {
    let is_them = |other: &String| other.eq_ignore_ascii_case(login);
    let mut pulls = ctx.read().await?.open_pulls(&repo.id).await?;
    // GitHub takes a reviewer off its list with their review, so one who is on it has been asked again.
    let is_on_github = ctx.is_on_github();
    pulls.retain(|it| {
        let is_asked_again = is_on_github && it.pull.reviewers.iter().any(is_them);
        !is_them(&it.pull.author) && (is_asked_again || !it.approvers.iter().any(is_them))
    });
    pulls.sort_by_key(|tracked| tracked.pull.number);

    let owner = repo.name.path.split('/').next().unwrap_or_default();
    let mut own_teams = BTreeSet::new();
    for team in BTreeSet::from_iter(pulls.iter().flat_map(|it| &it.pull.reviewing_teams)) {
        // A team that is hidden from Planwire must not keep the rest of the tab from showing.
        if let Ok(true) = ctx.forge.is_in_team(owner, team, login).await {
            own_teams.insert(team);
        }
    }

    let tx = &mut ctx.read().await?;
    for tracked in &pulls {
        let Pull {
            reviewers,
            reviewing_teams,
            ..
        } = &tracked.pull;
        if reviewers.iter().any(is_them) || reviewing_teams.iter().any(|it| own_teams.contains(it))
        {
            let mut queries = ctx.queries(tx, repo);
            let summary = queries.pull_summary(tracked).await?;
            home.reviews
                .push(queries.private_thread_view(tracked, &summary).await?);
        }
    }
    Ok(())
}

async fn add_repo(home: &mut Home, ctx: RepoContext<'_>, repo: &Repo, login: &str) -> Result<()> {
    let tx = &mut ctx.read().await?;
    let mut pulls = tx.open_pulls(&repo.id).await?;
    pulls.retain(|tracked| tracked.pull.author.eq_ignore_ascii_case(login));
    pulls.sort_by_key(|tracked| std::cmp::Reverse(tracked.pull.number));
    for tracked in pulls {
        let summary = ctx.queries(tx, repo).pull_summary(&tracked).await?;
        let view = ctx
            .queries(tx, repo)
            .private_thread_view(&tracked, &summary)
            .await?;
        let is_theirs_to_move = !matches!(
            summary.next_step,
            None | Some(NextStep::Approve | NextStep::Wait)
        );
        if is_theirs_to_move {
            home.due_pulls.push(view);
        } else {
            home.pulls.push(view);
        }
    }
    for rollout in tx.live_rollouts(&repo.id).await? {
        let targets = tx.targets(&rollout.id).await?;
        let is_stuck =
            rollout.problem.is_some() || targets.iter().any(|target| needs_a_person(&target.state));
        if is_stuck && had_a_hand_in(tx, &rollout, login).await? {
            home.due_rollouts.push(
                ctx.queries(tx, repo)
                    .private_rollout_view(&rollout, &targets)
                    .await?,
            );
        }
    }

    let locks = tx.locks(&repo.id).await?;
    let is_behind_theirs = |lock: &&Lock| {
        let mut rivals = lock.pull.iter().flat_map(|pull| rivals_of(pull, &locks));
        !lock.is_held && rivals.any(|rival| rival.holder.login.eq_ignore_ascii_case(login))
    };
    let views = |locks: Vec<&Lock>| {
        let grouped = view::Lock::grouped(locks.into_iter().map(|lock| &lock.holder));
        grouped.into_iter().map(|lock| view::HomeLock {
            repo: repo.name.path.clone(),
            lock,
        })
    };
    home.waiters
        .extend(views(locks.iter().filter(is_behind_theirs).collect()));
    home.locks
        .extend(views(locks.iter().filter(|lock| lock.is_held).collect()));
    for incident in tx.current_incidents(&repo.id).await? {
        home.incidents
            .push(incident_view(ctx, tx, repo, incident).await?);
    }
    Ok(())
}

fn needs_a_person(state: &TargetState) -> bool {
    use TargetState::{Failed, Held, Unknown, Unpromoted};
    matches!(
        state,
        Failed(_) | Held(_) | Unknown { .. } | Unpromoted { .. }
    )
}

/// Returns whether `login` asked for the rollout, or wrote or merged its pull.
async fn had_a_hand_in(tx: &mut ReadTx, rollout: &Rollout, login: &str) -> Result<bool> {
    let pull = tx.pull_of(rollout).await?.map(|tracked| tracked.pull);
    let merger = pull.as_ref().and_then(|pull| pull.merge()?.by.as_ref());
    let asker = rollout.asked_by.as_ref().map(|actor| &actor.login);
    Ok([asker, merger, pull.as_ref().map(|pull| &pull.author)]
        .iter()
        .flatten()
        .any(|it| it.eq_ignore_ascii_case(login)))
}

async fn incident_view(
    ctx: RepoContext<'_>,
    tx: &mut ReadTx,
    repo: &Repo,
    incident: Incident,
) -> Result<view::HomeIncident> {
    let (kind, rollout, project) = match incident.subject {
        Subject::Rollout(id) => {
            let rollout = tx.rollout(&id).await?;
            let targets = tx.targets(&id).await?;
            (
                "rollout",
                Some(
                    ctx.queries(tx, repo)
                        .private_rollout_view(&rollout, &targets)
                        .await?,
                ),
                None,
            )
        }
        Subject::Drift(project) => ("drift", None, Some(project.to_string())),
        Subject::Rewritten => ("rewritten", None, None),
        Subject::Stalled => ("stalled", None, None),
    };
    let repo = repo.name.path.clone();
    let acknowledged_by = incident.acknowledged_by;
    Ok(view::HomeIncident {
        repo,
        kind,
        rollout,
        project,
        acknowledged_by,
    })
}
