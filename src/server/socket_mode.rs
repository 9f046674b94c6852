//! Keeps a Socket Mode connection open, so that Slack needs no route to Planwire.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::slack::accept;
use crate::app::App;
use crate::domain::remote::RemoteError;
use crate::slack::socket::{Connection, Frame};

const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How long to wait after Slack refuses the token. Only a person can fix that. The server goes on
/// meanwhile, as merges are still applied.
const PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(300);
/// A connection that ends sooner than this counts as a failure.
const HEALTHY_AGE: Duration = Duration::from_secs(10);

/// Connects to Slack, and reconnects whenever the connection ends. It never returns: like webhooks,
/// commands are stored for as long as the process lives. Without `slack.app_token`, it only waits.
pub async fn listen(app: &Arc<App>) {
    let Some(token) = &app.settings.slack.app_token else {
        return std::future::pending().await;
    };
    let mut pause = Duration::ZERO;
    loop {
        tokio::time::sleep(pause).await;
        let backoff = (pause * 2).clamp(Duration::from_millis(250), MAX_PAUSE);
        pause = match app.slack.connect(token).await {
            Ok(connection) => {
                let opened = Instant::now();
                let (ending, has_ended) = oneshot::channel();
                tokio::spawn(serve(app.clone(), connection, ending));
                let _ = has_ended.await;
                if opened.elapsed() < HEALTHY_AGE {
                    backoff
                } else {
                    Duration::ZERO
                }
            }
            Err(RemoteError::RateLimited(pause)) => pause,
            Err(error @ RemoteError::Denied(_)) => {
                tracing::error!(%error, "no command can arrive from Slack");
                PAUSE_WHEN_REFUSED
            }
            Err(error) => {
                tracing::warn!(%error, "cannot connect to Slack; trying again");
                backoff
            }
        };
    }
}

/// Stores and acknowledges what arrives on one connection. `ending` is dropped as soon as Slack
/// warns that it will close, so that the next connection opens while this one still serves.
async fn serve(app: Arc<App>, mut connection: Connection, ending: oneshot::Sender<()>) {
    let mut ending = Some(ending);
    let mut storing = JoinSet::<(String, bool)>::new();
    loop {
        tokio::select! {
            Some(Ok((id, is_accepted))) = storing.join_next() => {
                if is_accepted {
                    connection.acknowledge(&id).await;
                }
            }
            frame = connection.next() => match frame {
                Some(Frame::Hello) => tracing::info!("connected to Slack in Socket Mode"),
                Some(Frame::Disconnect { reason }) => {
                    if reason == "link_disabled" {
                        tracing::error!("Socket Mode has been turned off in the Slack app's settings");
                    }
                    drop(ending.take());
                }
                Some(Frame::Envelope { id, kind: None, .. }) => connection.acknowledge(&id).await,
                Some(Frame::Envelope { id, kind: Some(kind), payload }) => {
                    let app = app.clone();
                    storing.spawn(async move { (id, accept(app, kind, &payload).await) });
                }
                None => return storing.detach_all(),
            }
        }
    }
}
