//! Socket Mode, from Slack's side.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use super::{Envelope, Kind, Slack, Workspace};

/// Longer than Slack's three seconds, which a busy machine could miss without any fault of the
/// app's.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Socket = mpsc::UnboundedSender<Order>;

pub(super) enum Order {
    Send(Value, oneshot::Sender<()>),
    Close,
}

pub(super) async fn accept(slack: Slack, listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(serve(slack.clone(), stream));
    }
}

async fn serve(slack: Slack, stream: TcpStream) -> Option<()> {
    let mut ticket = String::new();
    let read_ticket = |request: &Request, response: Response| {
        ticket = request.uri().query().unwrap_or_default().to_owned();
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, read_ticket)
        .await
        .ok()?;
    slack
        .workspace()
        .link
        .tickets
        .extract_if(.., |issued| *issued == ticket)
        .next()?;
    let hello = json!({"type": "hello", "num_connections": 1, "connection_info": {"app_id": "A0APP"}, "debug_info": {"host": "a"}});
    socket.send(Message::text(hello.to_string())).await.ok()?;

    let (sender, mut orders) = mpsc::unbounded_channel();
    let mut waiting = HashMap::new();
    slack.workspace().link.sockets.push(sender);
    loop {
        tokio::select! {
            order = orders.recv() => {
                let Order::Send(frame, acknowledged) = order? else { return None };
                waiting.insert(frame["envelope_id"].to_string(), acknowledged);
                socket.send(Message::text(frame.to_string())).await.ok()?;
            }
            heard = socket.next() => if let Message::Text(text) = heard?.ok()? {
                let id = serde_json::from_str::<Value>(&text).unwrap_or_default()["envelope_id"].to_string();
                match waiting.remove(&id) {
                    Some(acknowledged) => drop(acknowledged.send(())),
                    None => slack.workspace().complaints.push(format!("the socket got {text}")),
                }
            }
        }
    }
}

impl Slack {
    /// Each URL works once.
    pub(super) fn socket_url(&self, workspace: &mut Workspace) -> String {
        let ticket = format!("ticket={}", workspace.next_ts());
        workspace.link.tickets.push(ticket.clone());
        workspace.handed_out(format!("{}/link?{ticket}", self.socket_url))
    }

    pub fn open_sockets(&self) -> usize {
        self.workspace()
            .link
            .sockets
            .iter()
            .filter(|socket| !socket.is_closed())
            .count()
    }

    /// Warns of a refresh, as Slack does every few hours. The socket stays open.
    pub fn warn_of_disconnect(&self) {
        let warning =
            json!({"type": "disconnect", "reason": "warning", "debug_info": {"host": "a"}});
        self.workspace().link.sockets.iter().for_each(|socket| {
            drop(socket.send(Order::Send(warning.clone(), oneshot::channel().0)))
        });
    }

    /// Ends every socket without a word.
    pub fn drop_sockets(&self) {
        std::mem::take(&mut self.workspace().link.sockets)
            .iter()
            .for_each(|socket| drop(socket.send(Order::Close)));
    }

    /// It goes to the oldest socket that is open.
    pub(super) async fn deliver_by_socket(&self, envelope: &Envelope) -> bool {
        let start = Instant::now();
        let socket = loop {
            if let Some(socket) = self
                .workspace()
                .link
                .sockets
                .iter()
                .find(|socket| !socket.is_closed())
                .cloned()
            {
                break socket;
            }
            if start.elapsed() > TIMEOUT {
                return false;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        let kind = match envelope.kind {
            Kind::Command => "slash_commands",
            Kind::Interaction => "interactive",
            Kind::Event => "events_api",
        };
        let id = self.workspace().next_ts();
        let frame = json!({"type": kind, "envelope_id": id, "accepts_response_payload": kind != "events_api", "payload": envelope.payload});
        let (acknowledged, acknowledgement) = oneshot::channel();
        socket.send(Order::Send(frame, acknowledged)).is_ok()
            && matches!(
                tokio::time::timeout(TIMEOUT, acknowledgement).await,
                Ok(Ok(()))
            )
    }
}
