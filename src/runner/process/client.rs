//! A runner's calls to the server. Each is tried again while the server is away, as it may be
//! restarting, and any of them can be repeated safely.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::{Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;

use crate::config::{HttpUrl, Variables};
use crate::data_dir::random_text;
use crate::domain::TaskId;
use crate::domain::oidc::claims::Claims;
use crate::domain::project::ProjectKey;
use crate::domain::signed_url::RunRef;
use crate::launcher::{TOKEN_VARIABLE, URL_VARIABLE};
use crate::runner::host::Host;
use crate::runner::protocol::{
    Answer, Event, INSTANCE_HEADER, Instruction, Order, Report, VERSION, heartbeat_interval,
};
use crate::util::text::in_full;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the server may take to make the archive of a large repository.
const CODE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a runner goes on trying: its first call, so that a wrong address is soon reported; the
/// outcome of an apply, which nobody else knows; and all else.
const FIRST_PATIENCE: Duration = Duration::from_secs(60);
const OUTCOME_PATIENCE: Duration = Duration::from_secs(24 * 3600);
const PATIENCE: Duration = Duration::from_secs(10 * 60);

pub struct Client {
    http: reqwest::Client,
    url: HttpUrl,
    token: String,
    instance: String,
}

/// The calls about one task.
pub struct Task<'a> {
    client: &'a Client,
    id: TaskId,
    lease: Duration,
    /// The log that the next report is to carry.
    log: Mutex<Option<String>>,
}

impl Client {
    pub fn new(variables: &Variables) -> Result<Self> {
        let required = |name: &str| {
            let missing =
                || format!("{name} is not set; the server starts this command, with that variable");
            variables.get(name).cloned().with_context(missing)
        };
        let url = HttpUrl::try_from(required(URL_VARIABLE)?);
        let url = url.map_err(|why| anyhow!("{URL_VARIABLE}: {why}"))?;
        ensure!(
            url.is_private(),
            "{URL_VARIABLE} has to be HTTPS, or on loopback or in the cluster"
        );
        let http = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        // Plain HTTP is safe only while it stays on this machine or in its cluster.
        let is_plain = url.as_str().starts_with("http:");
        Ok(Self {
            http: if is_plain { http.no_proxy() } else { http }.build()?,
            url,
            token: required(TOKEN_VARIABLE)?,
            instance: random_text()?,
        })
    }

    /// Returns the next task. `None` if there is none, or the token is not this process's to use.
    pub async fn next(&self) -> Result<Option<Order>> {
        Ok(self.call("next", &VERSION, FIRST_PATIENCE).await?.flatten())
    }

    pub fn task(&self, id: TaskId, lease: Duration) -> Task<'_> {
        Task {
            client: self,
            id,
            lease,
            log: Mutex::default(),
        }
    }

    /// Returns the server's answer, or `None` if it has turned this runner away.
    async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        patience: Duration,
    ) -> Result<Option<T>> {
        self.send(path, body, CALL_TIMEOUT, patience, |answer| async {
            Ok(answer.json().await?)
        })
        .await
    }

    async fn send<T, Reading: Future<Output = Result<T>>>(
        &self,
        path: &str,
        body: &impl Serialize,
        timeout: Duration,
        patience: Duration,
        read: impl Fn(Response) -> Reading,
    ) -> Result<Option<T>> {
        let began = Instant::now();
        loop {
            let request = self.http.post(format!("{}/runner/{path}", self.url));
            let request = request
                .bearer_auth(&self.token)
                .header(INSTANCE_HEADER, &self.instance);
            let error = match request.json(body).timeout(timeout).send().await {
                Ok(answer) if answer.status().is_success() => match read(answer).await {
                    Ok(read) => return Ok(Some(read)),
                    Err(error) => error,
                },
                Ok(answer) => {
                    let status = answer.status();
                    let said = answer.text().await.unwrap_or_default();
                    if status == StatusCode::GONE {
                        tracing::info!("the server says: {}", said.trim());
                        return Ok(None);
                    }
                    let error = anyhow!("the server answers {status}: {}", said.trim());
                    ensure!(status != StatusCode::UNPROCESSABLE_ENTITY, error);
                    error
                }
                Err(error) => error.into(),
            };
            if began.elapsed() >= patience {
                return Err(error.context(format!("gave up on the server at {}", self.url)));
            }
            tokio::time::sleep((began.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }
}

impl Task<'_> {
    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// Waits until the next report is due.
    pub async fn pause(&self) {
        tokio::time::sleep(heartbeat_interval(self.lease)).await;
    }

    pub fn set_log(&self, text: &str) {
        *self.log.lock() = Some(text.to_owned());
    }

    pub async fn answer(&self, answer: Answer) -> Result<Instruction> {
        self.report(Event::Answered(answer)).await
    }

    pub async fn report(&self, event: Event) -> Result<Instruction> {
        let patience = match event {
            Event::Ended(_) => OUTCOME_PATIENCE,
            _ => PATIENCE,
        };
        let report = Report {
            log: self.log.lock().clone(),
            event,
        };
        let instruction = self
            .client
            .call(&self.path("report"), &report, patience)
            .await?;
        self.log
            .lock()
            .take_if(|log| Some(&*log) == report.log.as_ref());
        Ok(instruction.unwrap_or(Instruction::Stop))
    }

    /// Saves the archive of the task's code in `file`.
    pub async fn download(&self, file: &Path) -> Result<()> {
        let save = |mut answer: Response| async move {
            let mut file = tokio::fs::File::create(file).await?;
            while let Some(chunk) = answer.chunk().await? {
                file.write_all(&chunk).await?;
            }
            Ok(file.flush().await?)
        };
        let saved = self
            .client
            .send(&self.path("code"), &(), CODE_TIMEOUT, PATIENCE, save)
            .await?;
        saved.context("the server has withdrawn the task")
    }

    fn path(&self, end: &str) -> String {
        format!("tasks/{}/{end}", self.id)
    }
}

#[async_trait]
impl Host for Task<'_> {
    async fn sign(&self, claims: &Claims) -> Result<String> {
        let token = self
            .client
            .call(&self.path("token"), claims, PATIENCE)
            .await?;
        token.context("the server has withdrawn the task")
    }

    async fn save_log(&self, _: &RunRef, _: &ProjectKey, text: &str) -> Result<()> {
        self.set_log(text);
        Ok(())
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        in_full(error)
    }
}
