//! The routes that read. Each has only what the token's logins can read on the forge.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::caller::Caller;
use super::error::ApiError;
use crate::domain::pull::Repo;
use crate::queries::estate::Estate;
use crate::render::json::{self, Page};
use crate::server::filters::{BadParameter, HistoryQuery, ListQuery, ProjectQuery};

type Given<T> = Result<Query<T>, QueryRejection>;
type Answer = Result<Response, ApiError>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StateQuery {
    /// Only those that are open, or only the others.
    #[param(inline)]
    state: Option<State>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Open,
    Closed,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// Only those of the pull with this number.
    pull: Option<u32>,
}

/// Lists the projects of the apply branches, by repository and name.
#[utoipa::path(get, path = "/api/v1/projects", tag = "read", params(ListQuery, ProjectQuery), responses(
    (status = 200, description = "One page", body = Page<json::Project>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_projects(
    caller: Caller,
    list: Given<ListQuery>,
    query: Given<ProjectQuery>,
) -> Answer {
    let (list, repos) = narrowed(&caller, list).await?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    let found = estate.projects(&query?.filter(), list.paging()).await?;
    for repo in &found.repos {
        let why = match &repo.error {
            Some(error) => format!("cannot be worked out: {error}"),
            None if !repo.is_listed => "are still being worked out; try again".to_owned(),
            None => continue,
        };
        let error = format!("the projects of {} {why}", repo.repository.repo);
        let error = caller.app.describe(&anyhow::anyhow!(error));
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error));
    }
    Ok(caller.answer(&found.projects))
}

/// Lists pulls, with those that Planwire has first seen most recently first.
#[utoipa::path(get, path = "/api/v1/pulls", tag = "read", params(ListQuery, StateQuery), responses(
    (status = 200, description = "One page", body = Page<json::Pull>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_pulls(
    caller: Caller,
    list: Given<ListQuery>,
    query: Given<StateQuery>,
) -> Answer {
    let (list, repos) = narrowed(&caller, list).await?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    let is_open = query?.state.map(|state| state == State::Open);
    Ok(caller.answer(&estate.pulls(is_open, list.paging()).await?))
}

/// Lists plans and applies, newest first.
#[utoipa::path(get, path = "/api/v1/runs", tag = "read", params(ListQuery, RunQuery), responses(
    (status = 200, description = "One page", body = Page<json::Run>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_runs(caller: Caller, list: Given<ListQuery>, query: Given<RunQuery>) -> Answer {
    let (list, repos) = narrowed(&caller, list).await?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    Ok(caller.answer(&estate.runs(query?.pull, list.paging()).await?))
}

/// Returns a plan or an apply, with each of its projects.
#[utoipa::path(get, path = "/api/v1/runs/{id}", tag = "read", params(("id" = String, Path)), responses(
    (status = 200, description = "The run", body = json::RunWithProjects),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn get_run(caller: Caller, Path(id): Path<String>) -> Answer {
    let unknown = || ApiError::not_found("this token can read no run with this id");
    let found = caller.app.store.read().await?.find_run(&id).await?;
    let is_owner = |repo: &Repo| found.as_ref().is_some_and(|(_, name)| *name == repo.name);
    let repos = caller.repos(is_owner).await?;
    let ((run, _), repo) = found.zip(repos.first()).ok_or_else(unknown)?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    Ok(caller.answer(&estate.run(repo, &run).await?))
}

/// Lists locks, freezes and places in the queue for a lock, oldest first.
#[utoipa::path(get, path = "/api/v1/locks", tag = "read", params(ListQuery), responses(
    (status = 200, description = "One page", body = Page<json::Lock>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_locks(caller: Caller, list: Given<ListQuery>) -> Answer {
    let (list, repos) = narrowed(&caller, list).await?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    Ok(caller.answer(&estate.locks(list.paging()).await?))
}

/// Lists incidents, drift among them, newest first.
#[utoipa::path(get, path = "/api/v1/incidents", tag = "read", params(ListQuery, StateQuery), responses(
    (status = 200, description = "One page", body = Page<json::Incident>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_incidents(
    caller: Caller,
    list: Given<ListQuery>,
    query: Given<StateQuery>,
) -> Answer {
    let (list, repos) = narrowed(&caller, list).await?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    let is_open = query?.state.map(|state| state == State::Open);
    Ok(caller.answer(&estate.incidents(is_open, list.paging()).await?))
}

/// Lists the applies that had changes, newest first.
#[utoipa::path(get, path = "/api/v1/history", tag = "read", params(ListQuery, HistoryQuery), responses(
    (status = 200, description = "One page", body = Page<json::Apply>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_history(
    caller: Caller,
    list: Given<ListQuery>,
    query: Given<HistoryQuery>,
) -> Answer {
    let (list, repos) = narrowed(&caller, list).await?;
    let mut estate = Estate::of(&caller.app, &repos).await?;
    let query = query?;
    let found = estate.history(query.filter()?, list.paging()).await?;
    Ok(caller.answer(&found.ok_or(BadParameter::CURSOR)?))
}

/// Returns the repositories that a list is about. One that the token cannot read is like one that does
/// not exist.
async fn narrowed(
    caller: &Caller,
    list: Given<ListQuery>,
) -> Result<(ListQuery, Vec<Repo>), ApiError> {
    let Query(list) = list?;
    let repos = caller.repos(|repo| list.wants(repo)).await?;
    if repos.is_empty() && list.repo.is_some() {
        return Err(ApiError::not_found(
            "`repo` is not a repository that Planwire follows and this token can read",
        ));
    }
    Ok((list, repos))
}
