//! `emulate`, an emulator of Slack and GitHub by others. It knows too little to carry a scenario,
//! but it was not written from Planwire's idea of those services, as the stand-ins were.

use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::forge::http;
use crate::server::free_port;
use crate::{tools, until};

pub struct Emulator {
    pub url: String,
    process: Child,
    _dir: TempDir,
}

impl Emulator {
    /// `service` is `slack` or `github`, and one of each can run at a time.
    pub async fn start(service: &str, seed: &Value) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let port = free_port(if service == "slack" { 14000 } else { 17000 });
        std::fs::write(dir.path().join("seed.json"), seed.to_string()).unwrap();
        let mut command = Command::new(tools::find("node"));
        command
            .arg(tools::outside("node_modules/emulate/dist/index.js"))
            .current_dir(&dir)
            .stdin(Stdio::null());
        command.args([
            "start",
            "--host",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--seed",
            "seed.json",
            "--service",
            service,
        ]);
        let process = command.stdout(Stdio::null()).spawn().unwrap();
        let mut emulator = Self {
            url: format!("http://127.0.0.1:{port}"),
            process,
            _dir: dir,
        };
        until("the emulator to start", async || {
            assert!(
                emulator.process.try_wait().unwrap().is_none(),
                "the emulator stopped"
            );
            http().get(&emulator.url).send().await.ok()
        })
        .await;
        emulator
    }

    /// Calls it as someone else than Planwire. With a null `body` it is a GET.
    pub async fn call(&self, token: &str, path: &str, body: Value) -> Value {
        let url = format!("{}{path}", self.url);
        let request = if body.is_null() {
            http().get(url)
        } else {
            http().post(url).json(&body)
        };
        request
            .bearer_auth(token)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap()
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
