//! `link` and `unlink`. Slack vouches for who asked for a code, and the forge for who posted it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::app::App;
use crate::commands::reply::Reply;
use crate::commands::transaction::{CommandResult, CommandTx};
use crate::config::{ForgeSettings, Settings};
use crate::domain::actor::{Actor, CommandSource};
use crate::domain::command::refusal::Refusal;
use crate::domain::command::request::{Request, Sender};
use crate::domain::later;
use crate::domain::pull::RepoName;
use crate::domain::rights::{Logins, is_login};
use crate::render::view;
use crate::render::view::{Notice, NoticeKind, Person};
use crate::store::LinkRequest;

const CODE_LIFE: Duration = Duration::from_secs(10 * 60);

pub async fn link<'a>(
    app: &'a App,
    request: &'a Request,
    word: Option<&str>,
) -> Result<CommandResult<'a>> {
    match (&request.sender, word) {
        (Sender::Slack(sender), account) => {
            issue_code(app, &sender.user, account.unwrap_or_default()).await
        }
        (Sender::Forge { repo, pull, login }, Some(code)) => {
            redeem(app, repo, *pull, login, code).await
        }
        (Sender::Forge { .. }, None) | (Sender::Api { .. }, _) => bail!(Refusal::LinkFromSlack),
    }
}

/// Makes the code that links a Slack user to an account. `account` is a login, with `FORGE:` before
/// it where there are several forges.
async fn issue_code<'a>(app: &App, slack_user: &str, account: &str) -> Result<CommandResult<'a>> {
    let forges: Vec<String> = app
        .settings
        .forges
        .iter()
        .map(|forge| forge.name.clone())
        .collect();
    let (forge, login) = match (account.split_once(':'), &forges[..]) {
        (Some((name, login)), _) => (
            forges.iter().find(|forge| forge.eq_ignore_ascii_case(name)),
            login,
        ),
        (None, [only]) => (Some(only), account),
        (None, _) => (None, account),
    };
    let login = login.trim_start_matches('@').to_owned();
    let Some(forge) = forge.filter(|_| is_login(&login)).cloned() else {
        bail!(Refusal::LinkNeedsLogin { forges })
    };
    let slack_name = app.slack.member(slack_user).await?.name;
    let request = LinkRequest {
        slack_user: slack_user.to_owned(),
        slack_name,
        forge,
        login,
    };
    require_unfixed(&app.settings, &request)?;

    let mut random = [0; 8];
    getrandom::fill(&mut random).context("the system gave no random numbers")?;
    let code = hex::encode(random);
    let mut tx = app.store.write().await?;
    tx.add_link_code(&request, &code, later(tx.now, CODE_LIFE))
        .await?;
    let view = view::LinkCode {
        login: request.login,
        forge: request.forge,
        code,
        minutes: CODE_LIFE.as_secs() / 60,
    };
    Ok(CommandResult::Changed(Box::new(tx), Reply::LinkCode(view)))
}

async fn redeem<'a>(
    app: &'a App,
    repo: &'a RepoName,
    pull: u64,
    login: &str,
    code: &str,
) -> Result<CommandResult<'a>> {
    let mut change = on_pull(app, repo, pull, login).await?;
    let request = change
        .tx
        .take_link_code(&repo.forge, login, code)
        .await?
        .ok_or(Refusal::BadCode)?;
    require_unfixed(&app.settings, &request)?;
    change.tx.add_link(&request).await?;
    change.by.slack_id = Some(request.slack_user);
    Ok(change.finish(NoticeKind::Linked {
        slack_name: request.slack_name,
    }))
}

pub async fn unlink<'a>(
    app: &'a App,
    request: &'a Request,
    asker: &Logins,
) -> Result<CommandResult<'a>> {
    let is_fixed = asker
        .iter()
        .any(|(forge, login)| app.settings.slack_user(forge, login).is_some());
    let refusal = if is_fixed {
        Refusal::LinkIsFixed
    } else {
        Refusal::NothingToUnlink
    };
    match &request.sender {
        Sender::Forge { repo, pull, login } => {
            let mut change = on_pull(app, repo, *pull, login).await?;
            let slack_user = change
                .tx
                .linked_slack_user(&repo.forge, login)
                .await?
                .ok_or(refusal)?;
            change.tx.remove_link(&repo.forge, &slack_user).await?;
            Ok(change.finish(NoticeKind::Unlinked))
        }
        Sender::Api { .. } => bail!(refusal),
        Sender::Slack(sender) => {
            let mut tx = app.store.write().await?;
            let mut logins = Vec::new();
            for ForgeSettings { name, .. } in &app.settings.forges {
                if let Some(login) = asker.get(name)
                    && tx.remove_link(name, &sender.user).await?
                {
                    logins.push(login.as_str());
                }
            }
            ensure!(!logins.is_empty(), refusal);
            let notice = Notice {
                by: Some(Person::named(&logins.join(", "))),
                ..Notice::without_repo(NoticeKind::Unlinked)
            };
            Ok(CommandResult::Changed(
                Box::new(tx),
                Reply::Notice(Box::new(notice)),
            ))
        }
    }
}

async fn on_pull<'a>(
    app: &'a App,
    repo: &'a RepoName,
    pull: u64,
    login: &str,
) -> Result<CommandTx<'a>> {
    let ctx = app
        .repo_context(repo)
        .context("the repository is no longer in the configuration")?;
    let mut change = CommandTx::begin(
        ctx,
        &Actor {
            login: login.to_owned(),
            way: CommandSource::Comment,
        },
    )
    .await?;
    let tracked = change
        .tx
        .pull_numbered(&change.repo.id, pull)
        .await?
        .context("the pull is not stored")?;
    change.tell_pull(&tracked);
    change.audience.is_quiet = true;
    Ok(change)
}

fn require_unfixed(settings: &Settings, request: &LinkRequest) -> Result<(), Refusal> {
    let is_fixed = settings
        .login_of(&request.forge, &request.slack_user)
        .is_some()
        || settings
            .slack_user(&request.forge, &request.login)
            .is_some();
    if is_fixed {
        Err(Refusal::LinkIsFixed)
    } else {
        Ok(())
    }
}
