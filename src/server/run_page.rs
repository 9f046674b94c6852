//! Serves the page of a run, to whoever has a signed link or is signed in and can read its repository.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;

use super::{console, headers, session};
use crate::app::App;
use crate::config::SlackDetail;
use crate::domain::rights::Logins;
use crate::domain::signed_url::{Detail, PageError, RunRef, SignedQuery};
use crate::render::{Template, view};
use crate::services::readers;

/// What the page's own forms send.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wishes {
    search: String,
    fold: Option<String>,
    pause: Option<String>,
}

struct Visit {
    run: RunRef,
    pass: Option<SignedQuery>,
    /// What the link alone lets be shown.
    by_link: Result<Detail, PageError>,
    wishes: Wishes,
    logins: Logins,
}

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/runs/{kind}/{id}", get(run_page))
}

async fn run_page(
    State(app): State<Arc<App>>,
    Path((kind, id)): Path<(String, String)>,
    pass: Result<Query<SignedQuery>, QueryRejection>,
    wishes: Result<Query<Wishes>, QueryRejection>,
    request_headers: HeaderMap,
) -> Response {
    let Some(run) = RunRef::of(&kind, id) else {
        return closed(&app, PageError::Invalid, None);
    };
    let answer = async {
        let pass = pass.ok().map(|pass| pass.0);
        let now = chrono::Utc::now().timestamp_millis();
        let visit = Visit {
            by_link: pass.as_ref().map_or(Err(PageError::Invalid), |it| {
                run.admit(&app.keys.current, it, now)
            }),
            run,
            pass,
            wishes: wishes.unwrap_or_default().0,
            logins: session::logins(&app, &request_headers).await?,
        };
        let reason = match admit(&app, &visit).await? {
            Ok(detail) => match draw(&app, &visit, detail).await? {
                Some(html) => return anyhow::Ok(page(StatusCode::OK, html)),
                None => PageError::Gone,
            },
            Err(reason) => reason,
        };
        let may_sign_in = visit.logins.is_empty() && reason != PageError::Gone;
        Ok(closed(&app, reason, may_sign_in.then_some(&visit.run)))
    };
    answer.await.unwrap_or_else(|error| {
        tracing::warn!(
            error = app.describe(&error),
            "cannot draw the page of a run"
        );
        closed(&app, PageError::Fault, None)
    })
}

/// Decides how much is shown: the more of what the link and the reader's own rights allow.
async fn admit(app: &App, visit: &Visit) -> Result<Result<Detail, PageError>> {
    let by_link = visit.by_link;
    if by_link == Ok(Detail::Full) || visit.logins.is_empty() {
        return Ok(by_link);
    }
    let owner = app.store.read().await?.owner_of(&visit.run).await?;
    if let Some((repo, _)) = owner {
        for detail in [Detail::Full, Detail::AsInSlack] {
            match readers::may_see(app, &visit.logins, &repo, detail).await {
                Ok(true) => return Ok(Ok(detail)),
                Ok(false) => {}
                // A good link works while the forge is down.
                Err(_) if by_link.is_ok() => return Ok(by_link),
                Err(error) => return Err(error),
            }
        }
    }
    // To someone who is signed in, a run that they cannot read is the same as one that is gone.
    Ok(if visit.pass.is_some() {
        by_link
    } else {
        Err(PageError::Gone)
    })
}

/// Returns the page, or `None` if the run or its repository is gone. `admit` does not find that out
/// for a reader who has only a link.
async fn draw(app: &App, visit: &Visit, detail: Detail) -> Result<Option<String>> {
    let mut tx = app.store.read().await?;
    let Some((name, _)) = tx.owner_of(&visit.run).await? else {
        return Ok(None);
    };
    let (Some(ctx), Some(repo)) = (app.repo_context(&name), tx.repo(&name).await?) else {
        return Ok(None);
    };
    // What the channel shows is for its links, and not for everyone who can read a public repository.
    let is_as_in_slack = visit.by_link.is_ok();
    let Wishes {
        search,
        fold,
        pause,
    } = &visit.wishes;
    let options = view::PageOptions {
        detail: if is_as_in_slack || detail == Detail::Full {
            ctx.config.slack_detail
        } else {
            SlackDetail::Summary
        },
        is_full: detail == Detail::Full
            || (is_as_in_slack && ctx.config.slack_detail == SlackDetail::Diff),
        search: search.trim().to_owned(),
        is_folded: fold.is_some(),
        // Loading it again would undo what the reader has typed or unfolded.
        is_paused: pause.is_some() || fold.is_some() || !search.is_empty(),
        pass: visit
            .pass
            .iter()
            .flat_map(SignedQuery::parameters)
            .collect(),
        base: app.settings.console_base().map(ToString::to_string),
        is_signed_in: !visit.logins.is_empty(),
        path: visit.run.path(),
    };
    let page = ctx
        .queries(&mut tx, &repo)
        .run_page(&visit.run, options)
        .await?;
    drop(tx);
    let renderer = app.renderer_for(Some(&name));
    Ok(Some(
        tokio::task::spawn_blocking(move || renderer.html(Template::Run(&page))).await?,
    ))
}

/// Says why a page is not shown. `sign_in_for` is the run to offer a sign-in for.
fn closed(app: &App, reason: PageError, sign_in_for: Option<&RunRef>) -> Response {
    let status = match reason {
        PageError::Invalid => StatusCode::FORBIDDEN,
        PageError::Expired => StatusCode::GONE,
        PageError::Gone => StatusCode::NOT_FOUND,
        PageError::Fault => StatusCode::SERVICE_UNAVAILABLE,
    };
    let url = app.settings.console_base().zip(sign_in_for);
    let url = url.map(|(base, run)| console::sign_in_url(base, &run.path()));
    let sign_in_url = url.as_deref();
    page(
        status,
        app.renderer_for(None).html(Template::Closed {
            reason,
            sign_in_url,
        }),
    )
}

fn page(status: StatusCode, html: String) -> Response {
    (
        status,
        headers::of_page(headers::RUN_PAGE_POLICY),
        Html(html),
    )
        .into_response()
}
