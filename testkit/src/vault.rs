//! A real Vault, in its development mode.

use reqwest::Method;
use serde_json::Value;

use crate::forge::http;
use crate::server::{Daemon, free_port};
use crate::until;

const ROOT_TOKEN: &str = "root";

pub struct Vault {
    pub url: String,
    _daemon: Daemon,
}

impl Vault {
    pub async fn start() -> Self {
        // A port is taken only once Vault listens.
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = STARTING.lock().await;
        let address = format!("127.0.0.1:{}", free_port(18000));
        let mut daemon = Daemon::prepare("vault");
        daemon.write("vault.hcl", "disable_clustering = true\n");
        let args = [
            "server",
            "-dev",
            "-config=vault.hcl",
            "-dev-no-store-token",
            &format!("-dev-root-token-id={ROOT_TOKEN}"),
            &format!("-dev-listen-address={address}"),
        ];
        daemon.start("vault", &args, "KILL");
        let url = format!("http://{address}");
        until("Vault to start", async || {
            let request = http().get(format!("{url}/v1/secret/config"));
            let answer = request.bearer_auth(ROOT_TOKEN).send().await.ok()?;
            answer.status().is_success().then_some(())
        })
        .await;
        Self {
            url,
            _daemon: daemon,
        }
    }

    /// Writes as its administrator.
    pub async fn write(&self, path: &str, fields: Value) {
        let request = http().request(Method::POST, format!("{}/v1/{path}", self.url));
        let answer = request
            .bearer_auth(ROOT_TOKEN)
            .json(&fields)
            .send()
            .await
            .unwrap();
        let status = answer.status();
        assert!(
            status.is_success(),
            "{path}: {status} {:?}",
            answer.text().await
        );
    }
}
