//! A real Firefox, driven over WebDriver.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::forge::http;
use crate::server::free_port;
use crate::{tools, until};

pub struct Browser {
    session: String,
    driver: Child,
    _home: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = free_port(26000);
        let installed = tools::installed().with_file_name("browser");
        let program = |pinned: &str, name: &str| {
            Some(installed.join(pinned))
                .filter(|it| it.exists())
                .unwrap_or_else(|| tools::find(name))
        };
        let mut command = Command::new(program("bin/geckodriver", "geckodriver"));
        command.args([
            "--host",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--websocket-port",
            "0",
            "--profile-root",
        ]);
        command
            .arg(home.path())
            .env_clear()
            .env("HOME", home.path())
            .env("LD_LIBRARY_PATH", installed.join("lib"));
        let driver = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}"),
            driver,
            _home: home,
        };
        until("geckodriver", async || {
            http()
                .get(format!("{}/status", browser.session))
                .send()
                .await
                .ok()
        })
        .await;

        // With no names resolved, it reaches nothing but the addresses that it is given.
        let options = json!({
            "binary": program("bin/FirefoxApp/firefox", "firefox"),
            "args": ["-headless"],
            "prefs": {"network.dns.disabled": true, "network.trr.mode": 5},
        });
        let asked = json!({"capabilities": {"alwaysMatch": {"moz:firefoxOptions": options}}});
        let opened = browser.call("session", asked).await.unwrap();
        browser.session += &format!("/session/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn open(&self, url: &str) {
        self.call("url", json!({"url": url})).await.unwrap();
    }

    /// The value of a JavaScript expression. An error if the page is replaced meanwhile.
    pub async fn evaluate(&self, expression: &str) -> Result<Value, Value> {
        self.call(
            "execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
        .await
    }

    /// Waits, without loading the page again, until it shows these words. Returns all its text.
    pub async fn until_shown(&self, words: &str) -> String {
        let text = async || {
            Some(
                self.evaluate("document.body.innerText")
                    .await
                    .ok()?
                    .as_str()?
                    .to_owned(),
            )
        };
        until(&format!("the page to show {words:?}"), async || {
            text().await.filter(|text| text.contains(words))
        })
        .await
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = http()
            .post(format!("{}/{path}", self.session))
            .json(&body)
            .send()
            .await
            .unwrap();
        let is_success = response.status().is_success();
        let mut answer = response.json::<Value>().await.unwrap();
        if is_success {
            Ok(answer["value"].take())
        } else {
            Err(answer)
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.driver), Signal::KILL).ok();
        self.driver.wait().ok();
    }
}
