//! Finds out who is asking, and whether the forge lets them.

use anyhow::{Result, ensure};

use super::context::CommandContext;
use super::subject::{candidates, focus, surroundings};
use crate::app::{App, identity};
use crate::config::{ForgeSettings, Settings};
use crate::domain::actor::Actor;
use crate::domain::command::refusal::Refusal;
use crate::domain::command::request::{Request, Sender};
use crate::domain::command::selector::Selector;
use crate::domain::command::{Address, RepoCommand, Verb};
use crate::domain::pull::RepoName;
use crate::domain::rights::Logins;
use crate::services::authorization;
use crate::store::{AuditEntry, ThreadOwner};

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

/// Checks the asker's rights and the button's stamp, and returns what the verb has to work with.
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
