//! One address that leads to whichever server is chosen, as a load balancer's does.

use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;

#[derive(Clone)]
pub struct Balancer {
    pub url: String,
    server: Arc<Mutex<String>>,
}

impl Balancer {
    pub async fn start() -> Self {
        let listener = crate::server::bind().await;
        let balancer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            server: Arc::default(),
        };
        let server = balancer.server.clone();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let address = server.lock().unwrap().clone();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(address).await?;
                    server.set_nodelay(true)?;
                    client.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        balancer
    }

    /// New connections go to the server at `url`. With an empty one, they are closed.
    pub fn lead_to(&self, url: &str) {
        *self.server.lock().unwrap() = url.trim_start_matches("http://").to_owned();
    }
}
