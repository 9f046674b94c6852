//! Opens and reads one Socket Mode connection.
//!
//! slack-morphism's own listener is not used: it handles one envelope at a time, acknowledges and
//! drops one that it cannot parse, and retries a bad token in silence.

use std::time::Duration;

use axum::BoxError;
use futures_util::{SinkExt, StreamExt};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use slack_morphism::prelude::SlackApiToken;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::dialer::Line;
use super::errors::answer;
use super::inbound::Kind;
use super::{OPEN_SOCKET, Slack, TIMEOUT};
use crate::config::Secret;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::util::text::causes;

/// How long a connection may be silent before it is pinged, and then again before it counts as
/// dead. Slack pings far more often than this. A connection that a firewall has dropped gives no
/// other sign.
const MAX_SILENCE: Duration = Duration::from_secs(30);

type Socket = WebSocketStream<MaybeTlsStream<TokioIo<Line>>>;

pub struct Connection {
    socket: Socket,
    last_heard: tokio::time::Instant,
    has_pinged: bool,
}

pub enum Frame {
    Hello,
    /// Slack is about to close the connection.
    Disconnect {
        reason: String,
    },
    /// A command, an interaction or an event. It needs an acknowledgement, even if it is of no
    /// known kind.
    Envelope {
        id: String,
        kind: Option<Kind>,
        payload: Value,
    },
}

impl Slack {
    pub async fn connect(&self, app_token: &Secret) -> RemoteResult<Connection> {
        let url = &self.socket_url(app_token).await?;
        match tokio::time::timeout(TIMEOUT, self.open_socket(url)).await {
            Ok(Ok(socket)) => Ok(Connection {
                socket,
                last_heard: tokio::time::Instant::now(),
                has_pinged: false,
            }),
            Ok(Err(error)) => Err(failed(&causes(&*error).replace(url, "its URL"))),
            Err(_) => Err(failed(&"no answer in time")),
        }
    }

    /// Asks Slack for the URL of a new connection. The URL holds a ticket, so it must stay out of
    /// errors.
    pub(super) async fn socket_url(&self, app_token: &Secret) -> RemoteResult<String> {
        let token = SlackApiToken::new(app_token.expose().into());
        let opened = answer(
            OPEN_SOCKET,
            self.client.open_session(&token).http_session_api.http_post(
                OPEN_SOCKET,
                &json!({}),
                None,
            ),
        )
        .await?;
        opened["url"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| failed(&"Slack gave no URL"))
    }

    async fn open_socket(&self, url: &str) -> Result<Socket, BoxError> {
        // `wss` takes the port and the proxy of `https`.
        let destination = format!(
            "http{}",
            url.strip_prefix("ws")
                .ok_or("its URL is not a WebSocket's")?
        );
        let line = self.dialer.clone().dial(destination.parse()?).await?;
        Ok(tokio_tungstenite::client_async_tls(url, TokioIo::new(line))
            .await?
            .0)
    }
}

impl Connection {
    /// Waits for the next frame, and returns `None` once the connection is closed or dead. It can
    /// be cancelled without losing a frame.
    pub async fn next(&mut self) -> Option<Frame> {
        loop {
            let deadline = self.last_heard + MAX_SILENCE * (1 + u32::from(self.has_pinged));
            let Ok(heard) = tokio::time::timeout_at(deadline, self.socket.next()).await else {
                if std::mem::replace(&mut self.has_pinged, true) {
                    return None;
                }
                self.socket
                    .send(Message::Ping(Vec::new().into()))
                    .await
                    .ok()?;
                continue;
            };
            self.last_heard = tokio::time::Instant::now();
            self.has_pinged = false;
            if let Message::Text(text) = heard?.ok()?
                && let Some(frame) = read_frame(&text)
            {
                return Some(frame);
            }
        }
    }

    /// Tells Slack that an envelope has arrived. A failure is ignored, as it means that the
    /// connection is gone, which `next` reports.
    pub async fn acknowledge(&mut self, envelope: &str) {
        let _ = self
            .socket
            .send(Message::text(json!({"envelope_id": envelope}).to_string()))
            .await;
    }
}

fn failed(why: &dyn std::fmt::Display) -> RemoteError {
    RemoteError::Unavailable(format!("cannot open Slack's socket: {why}"))
}

fn read_frame(text: &str) -> Option<Frame> {
    let mut frame: Value = serde_json::from_str(text).ok()?;
    let kind = match frame["type"].as_str()? {
        "hello" => return Some(Frame::Hello),
        "disconnect" => {
            return Some(Frame::Disconnect {
                reason: frame["reason"].as_str().unwrap_or_default().to_owned(),
            });
        }
        "slash_commands" => Some(Kind::Command),
        "interactive" => Some(Kind::Interaction),
        "events_api" => Some(Kind::Event),
        _ => None,
    };
    Some(Frame::Envelope {
        id: frame["envelope_id"].as_str()?.to_owned(),
        kind,
        payload: frame["payload"].take(),
    })
}
