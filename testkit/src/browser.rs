//! A real Firefox, driven over WebDriver.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{SinkExt, StreamExt};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::forge::http;
use crate::server::free_port;
use crate::{tools, until};

pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';
/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    /// The address of WebDriver BiDi, which alone can make a page narrower than a window can be.
    socket_url: String,
    driver: Child,
    _home: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        Self::start_with_scheme(1).await
    }

    pub async fn start_dark() -> Self {
        Self::start_with_scheme(0).await
    }

    /// `scheme` is Firefox's number for a colour scheme: 0 is dark, and 1 is light.
    async fn start_with_scheme(scheme: u8) -> Self {
        // A port is taken only once the driver listens.
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let turn = STARTING.lock().await;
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
            socket_url: String::new(),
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

        drop(turn);
        // With no names resolved, it reaches nothing but the addresses that it is given.
        let options = json!({
            "binary": program("bin/FirefoxApp/firefox", "firefox"),
            "args": ["-headless"],
            "prefs": {"network.dns.disabled": true, "network.trr.mode": 5, "layout.css.prefers-color-scheme.content-override": scheme},
        });
        let asked = json!({"capabilities": {"alwaysMatch": {"moz:firefoxOptions": options, "webSocketUrl": true}}});
        let opened = browser.call("session", asked).await.unwrap();
        browser.socket_url = opened["capabilities"]["webSocketUrl"]
            .as_str()
            .unwrap()
            .to_owned();
        browser.session += &format!("/session/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn open(&self, url: &str) {
        self.call("url", json!({"url": url})).await.unwrap();
    }

    pub async fn set_size(&self, width: u32, height: u32) {
        let viewport = json!({"context": self.read("window").await, "viewport": {"width": width, "height": height}});
        let command = json!({"id": 1, "method": "browsingContext.setViewport", "params": viewport});
        let (mut socket, _) = tokio_tungstenite::connect_async(&self.socket_url)
            .await
            .unwrap();
        socket.send(command.to_string().into()).await.unwrap();
        let answer = socket.next().await.unwrap().unwrap().into_text().unwrap();
        assert!(answer.contains("success"), "{answer}");
    }

    /// Waits for an element that a CSS selector finds, and clicks it.
    pub async fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({})).await;
    }

    pub async fn type_in(&self, selector: &str, text: &str) {
        self.act_on(selector, "value", json!({"text": text})).await;
    }

    /// Presses keys, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)});
        self.call("actions", json!({"actions": [keyboard]}))
            .await
            .unwrap();
    }

    /// Saves what is in view as `NAME.png` in the folder `PLANWIRE_PICTURES`, if that is set.
    pub async fn take_picture(&self, name: &str) {
        if let Some(folder) = std::env::var_os("PLANWIRE_PICTURES") {
            let png = STANDARD
                .decode(self.read("screenshot").await.as_str().unwrap())
                .unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}.png")), png).unwrap();
        }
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

    async fn act_on(&self, selector: &str, action: &str, body: Value) {
        let act = async || {
            let found = self
                .call(
                    "element",
                    json!({"using": "css selector", "value": selector}),
                )
                .await
                .ok()?;
            self.call(
                &format!("element/{}/{action}", found[ELEMENT].as_str()?),
                body.clone(),
            )
            .await
            .ok()
        };
        until(&format!("{selector} on the page"), act).await;
    }

    async fn read(&self, path: &str) -> Value {
        let response = http()
            .get(format!("{}/{path}", self.session))
            .send()
            .await
            .unwrap();
        response.json::<Value>().await.unwrap()["value"].take()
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
