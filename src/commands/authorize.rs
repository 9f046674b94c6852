//! Finds out who is asking and what about, and whether the forge lets them.

use anyhow::{Result, bail, ensure};

use super::context::{CommandContext, CommandSubject};
use crate::app::repo_context::RepoContext;
use crate::app::{App, identity};
use crate::config::{ForgeSettings, Settings};
use crate::domain::actor::Actor;
use crate::domain::command::button::About;
use crate::domain::command::refusal::Refusal;
use crate::domain::command::request::{Request, Sender};
use crate::domain::command::selector::Selector;
use crate::domain::command::{Address, RepoCommand, RepoLocator, Verb};
use crate::domain::pull::RepoName;
use crate::domain::remote::RemoteError;
use crate::domain::rights::{Access, Logins};
use crate::domain::rollout::incident::Subject;
use crate::services::{authorization, pulls};
use crate::slack::Posted;
use crate::store::{AuditEntry, ThreadOwner};
use crate::util::text::nearest;

/// Refuses a verb that came through the API, unless its token allows it.
pub fn require_allowed_for_token(settings: &Settings, request: &Request, verb: Verb) -> Result<()> {
    if let Sender::Api { token } = &request.sender {
        let is_allowed = settings.api_token(token).is_some_and(|it| it.allows(verb));
        ensure!(is_allowed, Refusal::TokenNotAllowed { verb });
    }
    Ok(())
}

/// Finds the forge accounts that the sender of a request acts as. There is at least one.
pub async fn asker(app: &App, request: &Request, address: Option<&Address>) -> Result<Logins> {
    let user = match &request.sender {
        Sender::Forge { repo, login, .. } => {
            return Ok(Logins::from([(repo.forge.clone(), login.clone())]));
        }
        Sender::Api { token } => {
            let token = app.settings.api_token(token).ok_or(Refusal::NotLinked)?;
            return Ok(token.logins.clone());
        }
        Sender::Slack(sender) => &sender.user,
    };
    let concerned: Vec<RepoName> = match address {
        Some(address) => candidates(&app.settings, &address.place)
            .into_iter()
            .filter(|repo| app.repo_context(repo).is_some())
            .collect(),
        None => surroundings(app, request)
            .await?
            .into_iter()
            .map(|here| here.repo)
            .collect(),
    };
    member(app, user, &concerned).await
}

/// Finds the forge accounts of someone in Slack. Only a fault on the forge of a repository that is
/// `concerned` is sure to count.
pub async fn member(app: &App, user: &str, concerned: &[RepoName]) -> Result<Logins> {
    let member = app.slack.member(user).await?;
    ensure!(!member.is_outsider, Refusal::Outsider);
    let mut accounts = Logins::new();
    let mut fault = None;
    for ForgeSettings { name, .. } in &app.settings.forges {
        // An address is looked up on the forge. One that the command is not about may be down, and
        // must not matter.
        let is_named = concerned.iter().any(|repo| repo.forge == *name);
        let email = member
            .verified_email
            .as_deref()
            .filter(|_| is_named || concerned.is_empty());
        match identity::login_of(app, name, user, email).await {
            Ok(login) => accounts.extend(login.map(|login| (name.clone(), login))),
            Err(error) if is_named => return Err(error),
            Err(error) => fault = Some(error),
        }
    }
    if accounts.is_empty() {
        return Err(fault.unwrap_or_else(|| Refusal::NotLinked.into()));
    }
    Ok(accounts)
}

/// Works out what the command is about. `None` if neither its words nor its surroundings say.
pub async fn subject(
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

pub async fn context<'a>(
    app: &'a App,
    request: &Request,
    command: &RepoCommand,
    asker: &Logins,
    ThreadOwner { repo, about }: &'a ThreadOwner,
    entry: &mut AuditEntry,
) -> Result<CommandContext<'a>> {
    let ctx = app.repo_context(repo).ok_or_else(|| Refusal::UnknownRepo {
        given: repo.path.clone(),
        nearest: None,
    })?;
    let login = asker.get(&repo.forge).ok_or(Refusal::NotLinked)?.to_owned();
    entry.repo = Some(repo.clone());
    entry.login = Some(login.clone());
    let verb = command.action.verb();
    authorization::require_access(ctx, &login, verb.access()).await?;
    authorization::require_command(ctx, &login, verb).await?;

    let focus = focus(ctx, about, verb).await?;
    let selector = match &focus.drift {
        Some((_, plan)) => Selector {
            names: vec![plan.project.name.clone()],
            ..Selector::default()
        },
        None => command.selector.clone(),
    };
    entry.pull = focus.pull.as_ref().map(|tracked| tracked.pull.number);
    let actor = Actor {
        login,
        way: request.way,
    };
    let stamp = request
        .binding
        .as_ref()
        .map(|binding| binding.stamp.clone());
    let cmd = CommandContext {
        ctx,
        repo: ctx.repo().await?,
        verb,
        selector,
        has_address: command.address.is_some(),
        actor,
        sent_at: request.sent_at,
        about: about.clone(),
        stamp,
        focus,
    };
    cmd.check_stamp(&mut ctx.read().await?).await?;
    Ok(cmd)
}

/// Returns what the button, the thread or the commented pull is about.
async fn surroundings(app: &App, request: &Request) -> Result<Option<ThreadOwner>> {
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

fn candidates(settings: &Settings, place: &RepoLocator) -> Vec<RepoName> {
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

/// Lists the repositories that the asker can read, in the order of their names.
pub async fn all_readable(app: &App, asker: &Logins) -> Result<Vec<RepoName>> {
    let mut names = surely_readable(app, asker, all_repos(app).await?).await;
    names.sort_by_key(ToString::to_string);
    Ok(names)
}

async fn all_repos(app: &App) -> Result<Vec<RepoName>> {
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
async fn surely_readable(app: &App, asker: &Logins, repos: Vec<RepoName>) -> Vec<RepoName> {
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

async fn readable(app: &App, asker: &Logins, repos: Vec<RepoName>) -> Result<Vec<RepoName>> {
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

async fn focus(ctx: RepoContext<'_>, about: &About, verb: Verb) -> Result<CommandSubject> {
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
