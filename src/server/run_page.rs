//! Draws the page of a run, from the database alone.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::app::App;
use crate::config::SlackDetail;
use crate::domain::signed_url::{Detail, PageError, RunRef, SignedQuery};
use crate::queries::waivers;
use crate::render::{Template, view};

/// Checks the signature and expiry of the link, and returns the HTML of the run's page.
pub async fn run_page(app: &App, run: &RunRef, pass: &SignedQuery) -> Result<String, PageError> {
    let detail = run.admit(
        &app.keys.current,
        pass,
        chrono::Utc::now().timestamp_millis(),
    )?;
    let drawn = draw(app, run, detail).await.map_err(|error| {
        tracing::warn!(
            run = run.id(),
            error = app.describe(&error),
            "cannot draw the page of a run"
        );
        PageError::Fault
    });
    drawn?.ok_or(PageError::Gone)
}

/// Returns the HTML of the page that says why a run's page cannot be shown.
pub fn closed_page(app: &App, reason: PageError) -> String {
    app.renderer_for(None).html(Template::Closed { reason })
}

async fn draw(app: &App, run: &RunRef, detail: Detail) -> Result<Option<String>> {
    let mut tx = app.store.read().await?;
    let Some((name, pull)) = tx.owner_of(run).await? else {
        return Ok(None);
    };
    let (Some(ctx), Some(repo)) = (app.repo_context(&name), tx.repo(&name).await?) else {
        return Ok(None);
    };
    let logs = tx.logs(run).await?;
    let page = match run {
        RunRef::Plan(id) => {
            let tracked = tx.pull(&pull.context("a run has a pull")?).await?;
            let run = tx.run(id).await?;
            let results = waivers::results(&mut tx, &tracked, &run).await?;
            view::RunPage::of_plan(
                ctx.queries(&mut tx, &repo).pull_view(&tracked).await?,
                &results,
                &logs,
                ctx.config.slack_detail,
            )
        }
        RunRef::Apply(id) => {
            let rollout = tx.rollout(id).await?;
            let targets = tx.targets(id).await?;
            let mut plans = BTreeMap::new();
            for (target, plan) in targets
                .iter()
                .filter_map(|target| Some((target, target.fresh_plan.as_ref()?)))
            {
                plans.insert(target.id.clone(), tx.report(plan).await?);
            }
            view::RunPage::of_apply(
                ctx.queries(&mut tx, &repo)
                    .rollout_view(&rollout, &targets)
                    .await?,
                &targets,
                &plans,
                &logs,
                ctx.config.slack_detail,
            )
        }
    };
    drop(tx);
    let is_full = detail == Detail::Full || ctx.config.slack_detail == SlackDetail::Diff;
    let page = if is_full { page } else { page.summarized() };
    let renderer = app.renderer_for(Some(&name));
    Ok(Some(
        tokio::task::spawn_blocking(move || renderer.html(Template::Run(&page))).await?,
    ))
}
