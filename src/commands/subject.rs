//! Works out which repository, pull, rollout or incident a command is about.

use anyhow::{Result, bail, ensure};

use super::context::CommandSubject;
use super::readable::{all_repos, readable, surely_readable};
use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::config::{ForgeSettings, Settings};
use crate::domain::command::button::About;
use crate::domain::command::refusal::Refusal;
use crate::domain::command::request::{Request, Sender};
use crate::domain::command::{Address, RepoLocator, Verb};
use crate::domain::pull::RepoName;
use crate::domain::rights::Logins;
use crate::domain::rollout::incident::Subject;
use crate::services::pulls;
use crate::slack::Posted;
use crate::store::ThreadOwner;
use crate::util::text::nearest;

/// Works out what the command is about. `None` if neither its words nor its surroundings say.
pub async fn of(
    app: &App,
    request: &Request,
    address: Option<&Address>,
    asker: &Logins,
) -> Result<Option<ThreadOwner>> {
    let here = surroundings(app, request).await?;
    let Some(address) = address else {
        return Ok(here);
    };
    let within = here
        .filter(|_| request.slack_sender().is_none())
        .map(|here| here.repo);
    let repo = find_repo(app, address, within, asker).await?;
    Ok(Some(ThreadOwner {
        repo,
        about: address.pull.map_or(About::Repo, About::Pull),
    }))
}

/// Returns what the button, the thread or the commented pull is about.
pub async fn surroundings(app: &App, request: &Request) -> Result<Option<ThreadOwner>> {
    match (&request.binding, &request.sender) {
        (Some(binding), _) => Ok(Some(ThreadOwner {
            repo: binding.repo.clone(),
            about: binding.about.clone(),
        })),
        (None, Sender::Forge { repo, pull, .. }) => Ok(Some(ThreadOwner {
            repo: repo.clone(),
            about: About::Pull(*pull),
        })),
        (None, Sender::Api { .. }) => Ok(None),
        (None, Sender::Slack(sender)) => {
            let Some(ts) = sender.thread_ts.clone() else {
                return Ok(None);
            };
            let root = Posted {
                channel: sender.channel.clone(),
                ts,
            };
            app.store
                .read()
                .await?
                .thread_owner(&root.remote_id())
                .await
        }
    }
}

/// Finds the repository that an address means. Whatever the asker cannot read does not exist, as
/// far as they are told.
async fn find_repo(
    app: &App,
    address: &Address,
    within: Option<RepoName>,
    asker: &Logins,
) -> Result<RepoName> {
    let named = candidates(&app.settings, &address.place);
    if let Some(own) = within {
        ensure!(named.contains(&own), Refusal::OtherRepo);
        return Ok(own);
    }
    let mut found = readable(app, asker, named.clone()).await?;
    if found.len() > 1 {
        bail!(Refusal::AmbiguousRepo {
            choices: found.iter().map(ToString::to_string).collect()
        });
    }
    if let Some(repo) = found.pop() {
        return Ok(repo);
    }
    let (RepoLocator::Path { path: given, .. } | RepoLocator::Url(given)) = &address.place;
    let mut known = all_repos(app).await?;
    let wanted = named.first().map_or(given, |named| &named.path);
    let near = nearest(wanted, known.iter().map(|repo| repo.path.as_str())).map(str::to_owned);
    known.retain(|repo| Some(&repo.path) == near.as_ref());
    let nearest = surely_readable(app, asker, known)
        .await
        .pop()
        .map(|repo| repo.path);
    bail!(Refusal::UnknownRepo {
        given: given.clone(),
        nearest
    })
}

/// Returns the names that an address may stand for, with at most one on each forge.
pub fn candidates(settings: &Settings, place: &RepoLocator) -> Vec<RepoName> {
    let on_forge = |settings: &ForgeSettings| match place {
        RepoLocator::Path { forge, path } => RepoName::new(&settings.name, path).filter(|_| {
            forge
                .as_ref()
                .is_none_or(|name| name.eq_ignore_ascii_case(&settings.name))
        }),
        RepoLocator::Url(url) => RepoName::new(
            &settings.name,
            url.strip_prefix(settings.url())?.strip_prefix('/')?,
        ),
    };
    settings.forges.iter().filter_map(on_forge).collect()
}

/// Loads the pull, rollout or drift that a command is about.
pub async fn focus(ctx: RepoContext<'_>, about: &About, verb: Verb) -> Result<CommandSubject> {
    let repo = ctx.repo().await?;
    let rollout = match about {
        About::Repo | About::Pull(_) => None,
        About::Rollout(id) => Some(id.clone()),
        About::Incident(id) => {
            let mut tx = ctx.read().await?;
            let incident = tx.incident(&repo.id, id).await?.ok_or(Refusal::OutOfDate)?;
            match incident.subject {
                Subject::Rollout(id) => Some(id),
                Subject::Drift(_) => {
                    let plan = tx.plan(&incident.plan.ok_or(Refusal::OutOfDate)?).await?;
                    return Ok(CommandSubject {
                        drift: Some((incident.id, plan)),
                        ..CommandSubject::default()
                    });
                }
                Subject::Rewritten | Subject::Stalled => None,
            }
        }
    };
    let mut focus = CommandSubject::default();
    let mut tx = ctx.read().await?;
    if let Some(id) = rollout {
        focus.rollout = Some(
            tx.rollout_in(&repo.id, &id)
                .await?
                .ok_or(Refusal::OutOfDate)?,
        );
    }
    let number = match (
        about,
        focus
            .rollout
            .as_ref()
            .and_then(|rollout| rollout.pull.as_ref()),
    ) {
        (About::Pull(number), _) => *number,
        (_, Some(pull)) => tx.pull(pull).await?.pull.number,
        _ => return Ok(focus),
    };
    drop(tx);
    // A command that acts goes by the pull as it is now, not as the last webhook left it.
    let tracked = if verb.only_reads() {
        pulls::known(ctx, number).await?
    } else {
        pulls::refresh(ctx, number).await?
    };
    let tracked = tracked.ok_or(Refusal::UnknownPull { number })?;
    if focus.rollout.is_none() && !tracked.pull.is_open() {
        focus.rollout = ctx
            .read()
            .await?
            .rollouts_of(&tracked.id)
            .await?
            .into_iter()
            .rfind(|rollout| rollout.cause.is_owed());
    }
    Ok(CommandSubject {
        pull: Some(tracked),
        ..focus
    })
}
