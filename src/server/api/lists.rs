//! The routes that read. Each has only what the token's logins can read on the forge.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::caller::Caller;
use super::error::ApiError;
use crate::app::App;
use crate::domain::pull::Repo;
use crate::queries::estate::{Estate, Paging};
use crate::render::json::{self, Page};
use crate::server::filters::{BadParameter, HistoryQuery, ListQuery, ProjectQuery};

type Given<T> = Result<Query<T>, QueryRejection>;
type Answer = Result<Response, ApiError>;

/// A request for a page of a list.
pub struct Listing {
    caller: Caller,
    list: ListQuery,
    /// The repositories that the list is about.
    repos: Vec<Repo>,
}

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
pub async fn list_projects(listing: Listing, query: Given<ProjectQuery>) -> Answer {
    let mut estate = listing.estate().await?;
    let found = estate.projects(&query?.filter(), listing.paging()).await?;
    for repo in &found.repos {
        let why = match &repo.error {
            Some(error) => format!("cannot be worked out: {error}"),
            None if !repo.is_listed => "are still being worked out; try again".to_owned(),
            None => continue,
        };
        let error = format!("the projects of {} {why}", repo.repository.repo);
        let error = listing.caller.app.describe(&anyhow::anyhow!(error));
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error));
    }
    Ok(listing.caller.answer(&found.projects))
}

/// Lists pulls, with those that Planwire has first seen most recently first.
#[utoipa::path(get, path = "/api/v1/pulls", tag = "read", params(ListQuery, StateQuery), responses(
    (status = 200, description = "One page", body = Page<json::Pull>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_pulls(listing: Listing, query: Given<StateQuery>) -> Answer {
    let mut estate = listing.estate().await?;
    let is_open = query?.is_open();
    let found = estate.pulls(is_open, listing.paging()).await?;
    Ok(listing.caller.answer(&found))
}

/// Lists plans and applies, newest first.
#[utoipa::path(get, path = "/api/v1/runs", tag = "read", params(ListQuery, RunQuery), responses(
    (status = 200, description = "One page", body = Page<json::Run>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_runs(listing: Listing, query: Given<RunQuery>) -> Answer {
    let mut estate = listing.estate().await?;
    let found = estate.runs(query?.pull, listing.paging()).await?;
    Ok(listing.caller.answer(&found))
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
pub async fn list_locks(listing: Listing) -> Answer {
    let mut estate = listing.estate().await?;
    let found = estate.locks(listing.paging()).await?;
    Ok(listing.caller.answer(&found))
}

/// Lists incidents, drift among them, newest first.
#[utoipa::path(get, path = "/api/v1/incidents", tag = "read", params(ListQuery, StateQuery), responses(
    (status = 200, description = "One page", body = Page<json::Incident>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_incidents(listing: Listing, query: Given<StateQuery>) -> Answer {
    let mut estate = listing.estate().await?;
    let is_open = query?.is_open();
    let found = estate.incidents(is_open, listing.paging()).await?;
    Ok(listing.caller.answer(&found))
}

/// Lists the applies that had changes, newest first.
#[utoipa::path(get, path = "/api/v1/history", tag = "read", params(ListQuery, HistoryQuery), responses(
    (status = 200, description = "One page", body = Page<json::Apply>),
    (status = "default", description = "The request cannot be served", body = ApiError),
))]
pub async fn list_history(listing: Listing, query: Given<HistoryQuery>) -> Answer {
    let mut estate = listing.estate().await?;
    let query = query?;
    let found = estate.history(query.filter()?, listing.paging()).await?;
    Ok(listing.caller.answer(&found.ok_or(BadParameter::CURSOR)?))
}

impl FromRequestParts<Arc<App>> for Listing {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let Query(list) = Query::<ListQuery>::try_from_uri(&parts.uri)?;
        let repos = caller.repos(|repo| list.wants(repo)).await?;
        // A repository that the token cannot read is like one that does not exist.
        if repos.is_empty() && list.repo.is_some() {
            return Err(ApiError::not_found(
                "`repo` is not a repository that Planwire follows and this token can read",
            ));
        }
        Ok(Self {
            caller,
            list,
            repos,
        })
    }
}

impl Listing {
    async fn estate(&self) -> anyhow::Result<Estate<'_>> {
        Estate::of(&self.caller.app, &self.repos).await
    }

    fn paging(&self) -> Paging<'_> {
        self.list.paging()
    }
}

impl StateQuery {
    fn is_open(&self) -> Option<bool> {
        self.state.map(|state| state == State::Open)
    }
}
