//! Every command takes one path, whichever way it came in: read it, find out who is asking and about what, check their
//! rights, and only then let its verb act.
//!
//! A verb refuses by returning a `Refusal`, which drops its transaction, so a refusal changes nothing. Otherwise its
//! changes, its messages and its line in the audit trail commit together.

mod act;
mod admit;
mod apply;
mod branch;
mod call;
mod cancel;
mod home;
mod incidents;
mod intake;
mod link;
mod locks;
mod look;
mod open_pull;
mod plan;
mod promote;
mod reply;
mod second_person;
mod waive;

use anyhow::{Context, Result, anyhow, ensure};

use self::act::Done;
use self::call::Call;
pub use self::home::show_home;
pub use self::intake::{sealed, take_in};
use self::reply::Reply;
pub use self::reply::{answer, apologize};
use super::app::App;
use super::recovery::witness;
use crate::command::{Reading, read_comment, read_mention, read_slash};
use crate::domain::command::{Command, RepoAction, RepoCommand};
use crate::domain::refusal::Refusal;
use crate::domain::remote::RemoteError;
use crate::domain::request::{LONGEST_DELAY, Request, Sender, Way};
use crate::domain::{engine_args, later};
use crate::render::view;
use crate::store::{Entry, Outcome, Pending};

/// Someone is waiting, and a command that ran minutes after it seemed lost would be a surprise.
const QUIET_FAILURES: u32 = 2;

/// Attends to the asker's oldest request, and has itself run again for the next.
pub async fn attend(app: &App, asker: &str, failures: u32) -> Result<()> {
    let Some(pending) = app.store.read().await?.next_request(asker).await? else { return Ok(()) };
    let mut entry = Entry::default();
    // Only a panic gets past the last try. The asker's later commands must not wait behind it for ever.
    let outcome = match failures > QUIET_FAILURES {
        true => Err(anyhow!("the command failed every time that it was tried; the server's log says why")),
        false => carry_out(app, &pending, &mut entry).await,
    };
    if let Err(error) = outcome {
        let refusal = Reply::refusal(refusal_for(app, error, failures)?);
        reply::conclude(app, &pending, &mut entry, Done::Replied(refusal)).await?;
    }
    if let Some(scope) = entry.repo.as_ref().and_then(|repo| app.scope(repo)) {
        witness::remember(scope).await;
    }
    Ok(())
}

/// An error stays one while it is worth trying again.
fn refusal_for(app: &App, error: anyhow::Error, failures: u32) -> Result<Refusal> {
    let will_last = matches!(error.downcast_ref(), Some(RemoteError::Denied(_) | RemoteError::RateLimited(_)));
    match error.downcast::<Refusal>() {
        Ok(refusal) => Ok(refusal),
        Err(error) if (failures < QUIET_FAILURES && !will_last) || app.stopping.is_cancelled() => Err(error),
        Err(error) => {
            tracing::warn!(error = app.describe(&error), "cannot carry out a command");
            Ok(Refusal::Fault { error: app.describe(&error) })
        }
    }
}

async fn carry_out(app: &App, pending: &Pending, entry: &mut Entry) -> Result<()> {
    let request = &pending.request;
    if let Sender::Forge { repo, pull, login } = &request.sender {
        (entry.repo, entry.pull, entry.login) = (Some(repo.clone()), Some(*pull), Some(login.clone()));
    }
    let Some(reading) = read(app, request).await? else {
        let mut tx = app.store.write().await?;
        tx.forget_request(&pending.id).await?;
        reply::queue_next(&mut tx, pending).await?;
        return tx.commit().await;
    };
    let (earlier, most) =
        (app.store.read().await?.requests_before(&pending.id).await?, app.settings.limits.commands_per_minute.get());
    // On a pull only the first one too many is answered, or a flood would use up the forge's rate limit.
    if earlier > most && request.way == Way::Comment {
        let (mut tx, detail) = (app.store.write().await?, serde_json::to_string(&Refusal::TooMany { most })?);
        tx.finish_request(&pending.id, entry, Outcome::Refused, &detail).await?;
        reply::queue_next(&mut tx, pending).await?;
        return tx.commit().await;
    }
    ensure!(earlier < most, Refusal::TooMany { most });
    let command = reading.map_err(|mistake| Refusal::Mistake { mistake })?;
    let (verb, now) = (command.verb(), app.store.read().await?.now);
    entry.verb = Some(verb);
    ensure!(verb.only_reads() || later(request.sent_at, LONGEST_DELAY) >= now, Refusal::TooOld);
    ensure!(!request.is_edited, Refusal::Edited);

    let subject;
    let done = match command {
        Command::Help => Done::Replied(Reply::Help(view::Help { is_in_slack: request.way != Way::Comment })),
        Command::Link { word } => link::link(app, request, word.as_deref()).await?,
        Command::Unlink => link::unlink(app, request, &admit::asker(app, request, None).await?).await?,
        Command::Repo(command) => {
            let asker = admit::asker(app, request, command.address.as_ref()).await?;
            subject = admit::subject(app, request, command.address.as_ref(), &asker).await?;
            match &subject {
                Some(subject) => {
                    dispatch(&admit::call(app, request, &command, &asker, subject, entry).await?, command).await?
                }
                None => Done::Replied(look::everywhere(app, verb, &asker).await?),
            }
        }
    };
    reply::conclude(app, pending, entry, done).await
}

async fn read(app: &App, request: &Request) -> Result<Reading> {
    let text = match &request.sealed_text {
        Some(sealed) => &app.keys.open(sealed).context("the plan key has changed since the command was sent")?,
        None => &request.text,
    };
    Ok(match (&request.sender, request.way) {
        (Sender::Forge { repo, .. }, _) => match app.scope(repo) {
            Some(scope) => read_comment(text, &scope.names(&scope.forge.own_login().await?)),
            None => None,
        },
        (_, Way::Mention) => read_mention(text, app.slack.own_user().await?),
        _ => Some(read_slash(text)),
    })
}

async fn dispatch<'a>(call: &Call<'a>, command: RepoCommand) -> Result<Done<'a>> {
    match command.action {
        RepoAction::Plan { args } => plan::plan(call, engine_args::sealed(&args, &call.scope.app.keys.current)).await,
        RepoAction::Apply(options) => apply::apply(call, &options).await,
        RepoAction::Promote => promote::promote(call).await,
        RepoAction::Refresh => apply::refresh(call).await,
        RepoAction::Lock { reason, duration } => locks::lock(call, reason, duration).await,
        RepoAction::Unlock { force } => locks::unlock(call, force).await,
        RepoAction::Cancel => cancel::cancel(call).await,
        RepoAction::Resolve { reason } => incidents::resolve(call, reason).await,
        RepoAction::Acknowledge => incidents::acknowledge(call).await,
        RepoAction::Waive { policy, reason } => waive::waive(call, policy.as_deref(), reason).await,
        RepoAction::Show => look::show(call).await.map(Done::Replied),
        RepoAction::Status => look::status(call).await.map(Done::Replied),
        RepoAction::Locks => look::locks(call).await.map(Done::Replied),
    }
}
