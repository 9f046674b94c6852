//! The network between one server and PostgreSQL. It can be cut, or go silent, and it reports each
//! commit as a step.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::tripwire::Tripwire;

#[derive(Clone)]
pub struct Cable {
    /// The database's, by way of the cable.
    pub url: String,
    state: Arc<watch::Sender<Link>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Whole,
    /// Connections are closed, as when the database restarts.
    Cut,
    /// Nothing gets through, and nobody is told.
    Silent,
}

impl Cable {
    pub async fn to(database_url: &str, tripwire: &Tripwire) -> Self {
        let listener = crate::server::bind().await;
        let mut url = url::Url::parse(database_url).unwrap();
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let cable = Self {
            url: url.into(),
            state: Arc::new(watch::Sender::new(Link::Whole)),
        };
        let own = cable.clone();
        let tripwire = tripwire.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(own.clone().carry(client, port, tripwire.clone()));
            }
        });
        cable
    }

    pub fn set(&self, link: Link) {
        self.state.send_replace(link);
    }

    async fn until(&self, link: Link) {
        self.state
            .subscribe()
            .wait_for(|now| *now == link)
            .await
            .unwrap();
    }

    async fn carry(self, client: TcpStream, port: u16, tripwire: Tripwire) -> Option<()> {
        let server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
        [&client, &server]
            .iter()
            .for_each(|stream| stream.set_nodelay(true).unwrap());
        let (mut from_client, mut to_client) = client.into_split();
        let (mut from_server, mut to_server) = server.into_split();
        let committing = Mutex::new(None);
        let questions = async {
            to_server
                .write_all(&sized(&mut from_client).await?)
                .await
                .ok()?;
            let mut transaction = Transaction::default();
            loop {
                let kind = from_client.read_u8().await.ok()?;
                let body = sized(&mut from_client).await?;
                self.until(Link::Whole).await;
                if let Some(name) = transaction.note(kind, &body[4..]) {
                    tripwire
                        .step(format!("before {name}"))
                        .await
                        .then_some(())?;
                    *committing.lock().unwrap() = Some(name);
                }
                to_server
                    .write_all(&[&[kind], &body[..]].concat())
                    .await
                    .ok()?;
            }
        };
        let answers = async {
            let mut chunk = vec![0; 1 << 16];
            loop {
                let length = from_server
                    .read(&mut chunk)
                    .await
                    .ok()
                    .filter(|length| *length > 0)?;
                self.until(Link::Whole).await;
                let committed = committing.lock().unwrap().take();
                if let Some(name) = committed {
                    tripwire.step(format!("after {name}")).await.then_some(())?;
                }
                to_client.write_all(&chunk[..length]).await.ok()?;
            }
        };
        tokio::select! {
            biased;
            () = self.until(Link::Cut) => None,
            ended = questions => ended,
            ended = answers => ended,
        }
    }
}

/// A message that starts with its own length.
async fn sized(stream: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let length = stream.read_u32().await.ok()?;
    let mut message = vec![0; length as usize];
    message[..4].copy_from_slice(&length.to_be_bytes());
    stream
        .read_exact(&mut message[4..])
        .await
        .ok()
        .map(|_| message)
}

/// What has been written on a connection since it last began a transaction.
#[derive(Default)]
struct Transaction {
    prepared: HashMap<String, String>,
    writes: BTreeSet<String>,
}

impl Transaction {
    /// For a commit, its name: the tables that it writes, with the kinds of job, message and state
    /// that it puts there.
    fn note(&mut self, kind: u8, body: &[u8]) -> Option<String> {
        let body = String::from_utf8_lossy(body);
        let mut fields = body.split('\0');
        match (kind, fields.next()?, fields.next().unwrap_or_default()) {
            (b'P', name, sql) => drop(self.prepared.insert(name.to_owned(), sql.to_owned())),
            (b'B', _, name) => {
                let words: Vec<&str> = self.prepared.get(name)?.split_whitespace().collect();
                let write = match words[..] {
                    ["UPDATE", "repos", "SET", "rewritten", ..] | [_, _, "servers", ..] => None,
                    // A server writes these before it listens, when the tripwire cannot be aimed at
                    // it yet.
                    [_, _, "plan_keys" | "repo_globs", ..] => None,
                    [verb @ "UPDATE", table, ..] | [verb @ ("INSERT" | "DELETE"), _, table, ..] => {
                        Some((verb, table))
                    }
                    _ => None,
                };
                let tag = |key| Some(body.split_once(key)?.1.split_once('"')?.0);
                let tag = tag(r#"{"state":""#)
                    .or(tag(r#"{"kind":""#))
                    .unwrap_or_default();
                self.writes
                    .extend(write.map(|(verb, table)| {
                        format!("{verb} {table} {tag}").trim_end().to_owned()
                    }));
            }
            (b'Q', sql, _) => {
                let writes = Vec::from_iter(std::mem::take(&mut self.writes));
                return (sql == "COMMIT" && !writes.is_empty())
                    .then(|| format!("commit of {}", writes.join(", ")));
            }
            _ => {}
        }
        None
    }
}
