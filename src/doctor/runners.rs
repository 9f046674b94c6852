//! Starts one run on each runner. The running server answers it, as it would a real one.

use anyhow::{Result, anyhow, bail, ensure};

use super::{Finding, Report};
use crate::app::App;
use crate::app::shared::Shared;
use crate::config::{RunnerSettings, Settings};
use crate::domain::later;
use crate::runner::protocol::{Answer, Request};
use crate::services::runners::ask;
use crate::util::text::in_full;

/// Returns why there is no server for a runner to call, if there is none.
pub async fn absence_of_server(settings: &Settings, shared: &Result<Shared>) -> Option<String> {
    let look = async {
        let shared = shared.as_ref().map_err(|error| anyhow!(in_full(error)))?;
        let mut tx = shared.store.read().await?;
        let last = tx.last_heartbeat().await?;
        let is_running = last.is_some_and(|last| tx.now < later(last, settings.lease_time.0));
        ensure!(is_running, "no server is running for it to call");
        Ok(())
    };
    look.await.err().map(|error| in_full(&error))
}

pub async fn check(app: &App, absence_of_server: Option<String>, report: Report<'_>) {
    for runner in &app.settings.runners {
        let subject = format!("runner {}", runner.name);
        report(match &absence_of_server {
            Some(why) => Finding::warning(&subject, format!("it is not tried: {why}")),
            None => Finding::of(&subject, try_out(app, runner).await),
        });
    }
}

async fn try_out(app: &App, runner: &RunnerSettings) -> Result<String> {
    match ask(app, runner, &Request::Check, None).await?.0 {
        Answer::Checked(engine) => Ok(format!("it starts and calls the server; {engine}")),
        Answer::Failed(why) => bail!(why),
        Answer::Planned(..) | Answer::Workspaces(_) => bail!("it has answered another question"),
    }
}
