//! Every command takes one path, whichever way it came in: read it, find out who is asking and
//! about what, check their rights, and only then let its verb act.
//!
//! A verb refuses by returning a `Refusal`, which drops its transaction, so a refusal changes
//! nothing. Otherwise its changes, its messages and its line in the audit trail commit together.

mod authorize;
pub mod conclude;
mod context;
mod home;
mod intake;
mod readable;
mod reply;
mod subject;
mod transaction;
pub mod verbs;

use anyhow::{Context, Result, anyhow, ensure};

use self::context::CommandContext;
pub use self::home::show_home;
pub use self::intake::{enqueue, sealed};
use self::reply::Reply;
pub use self::reply::{reply_busy, send_reply};
use self::transaction::CommandResult;
use self::verbs::{
    apply, cancel, history, incidents, link, locks, orphans, plan, promote, repair, state, status,
    waive,
};
use crate::app::App;
use crate::domain::actor::CommandSource;
use crate::domain::command::refusal::Refusal;
use crate::domain::command::request::{MAX_DELAY, Request, Sender};
use crate::domain::command::{Command, RepoAction, RepoCommand};
use crate::domain::later;
use crate::domain::plan::engine_args;
use crate::domain::remote::RemoteError;
use crate::grammar::{Reading, read_comment, read_mention, read_plain, read_slash};
use crate::render::view;
use crate::services::repos::recovery::witness;
use crate::store::{AuditEntry, Outcome, PendingRequest};

/// How often a command is tried again. Someone is waiting, and a command that ran minutes after it
/// seemed lost would be a surprise.
const MAX_RETRIES: u32 = 2;

/// Carries out the asker's oldest request, and queues a job for the next.
pub async fn run_next(app: &App, asker: &str, failures: u32) -> Result<()> {
    let Some(pending) = app.store.read().await?.next_request(asker).await? else {
        return Ok(());
    };
    let mut entry = AuditEntry::default();
    // Only a panic gets past the last try. The asker's later commands must not wait behind it for
    // ever.
    let outcome = match failures > MAX_RETRIES {
        true => Err(anyhow!(
            "the command failed every time that it was tried; the server's log says why"
        )),
        false => carry_out(app, &pending, &mut entry).await,
    };
    if let Err(error) = outcome {
        let refusal = Reply::refusal(refusal_for(app, error, failures)?);
        conclude::conclude(app, &pending, &mut entry, CommandResult::Replied(refusal)).await?;
    }
    if let Some(ctx) = entry.repo.as_ref().and_then(|repo| app.repo_context(repo)) {
        witness::remember(ctx).await;
    }
    Ok(())
}

/// Turns an error into the refusal to answer with. It stays an error while it is worth trying
/// again.
fn refusal_for(app: &App, error: anyhow::Error, failures: u32) -> Result<Refusal> {
    let will_last = matches!(
        error.downcast_ref(),
        Some(RemoteError::Denied(_) | RemoteError::RateLimited(_))
    );
    match error.downcast::<Refusal>() {
        Ok(refusal) => Ok(refusal),
        Err(error) if (failures < MAX_RETRIES && !will_last) || app.stopping.is_cancelled() => {
            Err(error)
        }
        Err(error) => {
            tracing::warn!(error = app.describe(&error), "cannot carry out a command");
            Ok(Refusal::Fault {
                error: app.describe(&error),
            })
        }
    }
}

async fn carry_out(app: &App, pending: &PendingRequest, entry: &mut AuditEntry) -> Result<()> {
    let request = &pending.request;
    if let Sender::Forge { repo, pull, login } = &request.sender {
        entry.repo = Some(repo.clone());
        entry.pull = Some(*pull);
        entry.login = Some(login.clone());
    }
    let Some(reading) = read(app, request).await? else {
        let mut tx = app.store.write().await?;
        tx.delete_request(&pending.id).await?;
        conclude::queue_next(&mut tx, pending).await?;
        return tx.commit().await;
    };
    let earlier = app.store.read().await?.requests_before(&pending.id).await?;
    let most = app.settings.limits.commands_per_minute.get();
    // On a pull only the first one too many is answered, or a flood would use up the forge's rate
    // limit.
    if earlier > most && request.way == CommandSource::Comment {
        let mut tx = app.store.write().await?;
        let detail = serde_json::to_string(&Refusal::TooMany { most })?;
        tx.finish_request(&pending.id, entry, Outcome::Refused, &detail)
            .await?;
        conclude::queue_next(&mut tx, pending).await?;
        return tx.commit().await;
    }
    ensure!(earlier < most, Refusal::TooMany { most });
    let command = reading.map_err(|mistake| Refusal::Mistake { mistake })?;
    let verb = command.verb();
    let now = app.store.read().await?.now;
    entry.verb = Some(verb);
    ensure!(
        verb.only_reads() || later(request.sent_at, MAX_DELAY) >= now,
        Refusal::TooOld
    );
    ensure!(!request.is_edited, Refusal::Edited);
    authorize::require_allowed_for_token(&app.settings, request, verb)?;

    let subject;
    let done = match command {
        Command::Help => CommandResult::Replied(Reply::Help(view::Help {
            is_in_slack: request.way != CommandSource::Comment,
        })),
        Command::Link { word } => link::link(app, request, word.as_deref()).await?,
        Command::Unlink => {
            link::unlink(app, request, &authorize::asker(app, request, None).await?).await?
        }
        Command::Repo(command) => {
            let asker = authorize::asker(app, request, command.address.as_ref()).await?;
            subject = subject::of(app, request, command.address.as_ref(), &asker).await?;
            match &subject {
                Some(subject) => {
                    let cmd =
                        authorize::context(app, request, &command, &asker, subject, entry).await?;
                    dispatch(&cmd, command).await?
                }
                None => CommandResult::Replied(status::all_repos(app, verb, &asker).await?),
            }
        }
    };
    conclude::conclude(app, pending, entry, done).await
}

async fn read(app: &App, request: &Request) -> Result<Reading> {
    let text = match &request.sealed_text {
        Some(sealed) => &app
            .keys
            .open(sealed)
            .context("the plan key has changed since the command was sent")?,
        None => &request.text,
    };
    Ok(match (&request.sender, request.way) {
        (Sender::Forge { repo, .. }, _) => match app.repo_context(repo) {
            Some(ctx) => read_comment(text, &ctx.names(&ctx.forge.own_login().await?)),
            None => None,
        },
        (Sender::Api { .. }, _) => Some(read_plain(text)),
        (_, CommandSource::Mention) => read_mention(text, app.slack.own_user().await?),
        _ => Some(read_slash(text)),
    })
}

async fn dispatch<'a>(cmd: &CommandContext<'a>, command: RepoCommand) -> Result<CommandResult<'a>> {
    match command.action {
        RepoAction::Plan { args } => {
            plan::plan(cmd, engine_args::sealed(&args, &cmd.ctx.app.keys.current)).await
        }
        RepoAction::Apply(options) => apply::apply(cmd, &options).await,
        RepoAction::Promote => promote::promote(cmd).await,
        RepoAction::Refresh => apply::refresh(cmd).await,
        RepoAction::Lock { reason, duration } => locks::lock(cmd, reason, duration).await,
        RepoAction::Unlock { force } => locks::unlock(cmd, force).await,
        RepoAction::Cancel => cancel::cancel(cmd).await,
        RepoAction::Resolve { reason } => incidents::resolve(cmd, reason).await,
        RepoAction::Acknowledge => incidents::acknowledge(cmd).await,
        RepoAction::Waive { policy, reason } => waive::waive(cmd, policy.as_deref(), reason).await,
        RepoAction::Destroy(options) => orphans::destroy(cmd, &options).await,
        RepoAction::Keep => orphans::keep(cmd).await,
        RepoAction::Repair(repair) => repair::request(cmd, repair).await,
        RepoAction::StateList { address } => state::list(cmd, address.as_ref())
            .await
            .map(CommandResult::Replied),
        RepoAction::Output { name } => state::output(cmd, name.as_deref())
            .await
            .map(CommandResult::Replied),
        RepoAction::History { address } => history::history(cmd, address.as_ref())
            .await
            .map(CommandResult::Replied),
        RepoAction::Show => status::show(cmd).await.map(CommandResult::Replied),
        RepoAction::Status => status::status(cmd).await.map(CommandResult::Replied),
        RepoAction::Locks => status::locks(cmd).await.map(CommandResult::Replied),
    }
}
