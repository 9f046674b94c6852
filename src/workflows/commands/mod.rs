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
use crate::domain::command::Verb;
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
    let mut command = reading.map_err(|mistake| Refusal::Mistake { mistake })?;
    command.args = engine_args::sealed(&command.args, &app.keys.current);
    let (verb, now) = (command.verb, app.store.read().await?.now);
    entry.verb = Some(verb);
    ensure!(verb.only_reads() || later(request.sent_at, LONGEST_DELAY) >= now, Refusal::TooOld);
    ensure!(!request.is_edited, Refusal::Edited);

    let subject;
    let done = match verb {
        Verb::Help => Done::Replied(Reply::Help(view::Help { is_in_slack: request.way != Way::Comment })),
        Verb::Link => link::link(app, request, &command).await?,
        Verb::Unlink => link::unlink(app, request, &admit::asker(app, request, &command).await?).await?,
        _ => {
            let asker = admit::asker(app, request, &command).await?;
            subject = admit::subject(app, request, &command, &asker).await?;
            match &subject {
                Some(subject) => dispatch(admit::call(app, request, command, &asker, subject, entry).await?).await?,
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

async fn dispatch(call: Call<'_>) -> Result<Done<'_>> {
    let act = match call.command.verb {
        Verb::Plan => plan::plan(&call).await?,
        Verb::Apply => apply::apply(&call).await?,
        Verb::Promote => promote::promote(&call).await?,
        Verb::Refresh => apply::refresh(&call).await?,
        Verb::Lock => locks::lock(&call).await?,
        Verb::Unlock => locks::unlock(&call).await?,
        Verb::Cancel => cancel::cancel(&call).await?,
        Verb::Resolve => incidents::resolve(&call).await?,
        Verb::Acknowledge => incidents::acknowledge(&call).await?,
        Verb::Waive => waive::waive(&call).await?,
        Verb::Show => return look::show(&call).await.map(Done::Replied),
        _ => return look::status(&call).await.map(Done::Replied),
    };
    Ok(Done::Acted(Box::new(act)))
}
