//! Another git host: an HTTPS server on a port of its own, which passes all on to a forge and keeps
//! what it was sent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::proxy::own_authority;

#[derive(Clone)]
pub struct Gateway {
    pub url: String,
    /// The certificate to trust, as PEM.
    pub authority: String,
    heard: Arc<Mutex<Vec<u8>>>,
    is_down: Arc<AtomicBool>,
}

impl Gateway {
    pub async fn to(forge_url: &str) -> Self {
        let port = url::Url::parse(forge_url).unwrap().port().unwrap();
        let (tls, authority) = own_authority();
        let listener = crate::server::bind().await;
        let url = format!("https://{}", listener.local_addr().unwrap());
        let gateway = Self {
            url,
            authority,
            heard: Arc::default(),
            is_down: Arc::default(),
        };
        let own = gateway.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(own.clone().carry(client, tls.clone(), port));
            }
        });
        gateway
    }

    /// While it is down, it closes each connection at once.
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::SeqCst);
    }

    /// Every request so far, headers included.
    pub fn heard(&self) -> String {
        String::from_utf8_lossy(&self.heard.lock().unwrap()).into_owned()
    }

    async fn carry(self, client: TcpStream, tls: TlsAcceptor, port: u16) -> Option<()> {
        if self.is_down.load(Ordering::SeqCst) {
            return None;
        }
        let (mut from_client, mut to_client) = tokio::io::split(tls.accept(client).await.ok()?);
        let (mut from_forge, mut to_forge) = TcpStream::connect(("127.0.0.1", port))
            .await
            .ok()?
            .into_split();
        let requests = async {
            let mut buffer = [0; 4096];
            loop {
                let length = from_client
                    .read(&mut buffer)
                    .await
                    .ok()
                    .filter(|&length| length > 0)?;
                self.heard.lock().unwrap().extend(&buffer[..length]);
                to_forge.write_all(&buffer[..length]).await.ok()?;
            }
        };
        tokio::select! {
            ended = requests => ended,
            copied = tokio::io::copy(&mut from_forge, &mut to_client) => copied.ok().map(drop),
        }
    }
}
