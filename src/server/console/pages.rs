//! The estate, what needs attention, and the history.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};

use super::{Console, sign_in_url};
use crate::app::App;
use crate::domain::pull::Repo;
use crate::domain::rights::Logins;
use crate::queries::estate::Estate;
use crate::render::json::Page;
use crate::render::{Template, view};
use crate::server::filters::{BadParameter, HistoryQuery, ListQuery, ProjectQuery};
use crate::server::session;
use crate::services::readers::{Readable, readable_repos};

const CHANGES_SHOWN: usize = 3;

/// Someone who is signed in, with what they can read. Anyone else is sent to sign in.
pub struct Reader {
    console: Console,
    logins: Logins,
    readable: Readable,
    list: ListQuery,
    /// Those of the readable repositories that the page is narrowed to.
    repos: Vec<Repo>,
}

pub async fn estate(reader: Reader, Query(query): Query<ProjectQuery>) -> Response {
    reader
        .answer(async {
            let content = reader
                .estate()
                .await?
                .projects(&query.filter(), reader.list.paging())
                .await?;
            let view = reader.frame(query.given(), content);
            Ok(reader.console.page(StatusCode::OK, Template::Estate(&view)))
        })
        .await
}

pub async fn attention(reader: Reader) -> Response {
    reader
        .answer(async {
            let content = reader.estate().await?.attention().await?;
            let view = reader.frame(Vec::new(), content);
            Ok(reader
                .console
                .page(StatusCode::OK, Template::Attention(&view)))
        })
        .await
}

pub async fn history(reader: Reader, Query(query): Query<HistoryQuery>) -> Response {
    reader
        .answer(async {
            let found = match query.filter() {
                Ok(filter) => {
                    let found = reader
                        .estate()
                        .await?
                        .history(filter, reader.list.paging())
                        .await?;
                    found.ok_or(BadParameter::CURSOR)
                }
                Err(mistake) => Err(mistake),
            };
            let mistake = found.as_ref().err().map(|mistake| mistake.name);
            let (items, next_cursor) =
                found.map_or((Vec::new(), None), |it| (it.items, it.next_cursor));
            let items = items
                .into_iter()
                .map(|it| it.shortened(CHANGES_SHOWN, query.address.as_deref()));
            let applies = Page {
                items: items.collect(),
                next_cursor,
            };
            let status = mistake.map_or(StatusCode::OK, |_| StatusCode::BAD_REQUEST);
            let view = reader.frame(query.given(), view::Applies { applies, mistake });
            Ok(reader.console.page(status, Template::Applies(&view)))
        })
        .await
}

impl FromRequestParts<Arc<App>> for Reader {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let console = Console::from_request_parts(parts, app)
            .await
            .map_err(IntoResponse::into_response)?;
        let logins = session::logins(app, &parts.headers)
            .await
            .map_err(|it| console.unavailable(&it))?;
        if logins.is_empty() {
            let next = parts.uri.path_and_query().map_or("", |it| it.as_str());
            return Err(Redirect::to(&sign_in_url(&console.base, next)).into_response());
        }
        let Query::<ListQuery>(list) =
            Query::try_from_uri(&parts.uri).map_err(IntoResponse::into_response)?;
        let readable = readable_repos(app, &logins, |_| true)
            .await
            .map_err(|it| console.unavailable(&it))?;
        Ok(Self {
            repos: readable
                .repos
                .iter()
                .filter(|repo| list.wants(repo))
                .cloned()
                .collect(),
            console,
            logins,
            readable,
            list,
        })
    }
}

impl Reader {
    async fn estate(&self) -> Result<Estate<'_>> {
        Estate::of(&self.console.app, &self.repos).await
    }

    async fn answer(&self, drawing: impl Future<Output = Result<Response>>) -> Response {
        drawing
            .await
            .unwrap_or_else(|error| self.console.unavailable(&error))
    }

    fn frame<'a, T>(
        &'a self,
        mut given: Vec<(&'static str, &'a Option<String>)>,
        content: T,
    ) -> view::Console<T> {
        given.push(("repo", &self.list.repo));
        let filled = given
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let filters = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(filled)
            .finish();
        let choice = |repo: &Repo| view::RepoChoice {
            value: repo.name.to_string(),
            repository: (&repo.name).into(),
            is_chosen: self.list.repo.is_some() && self.list.wants(repo),
        };
        view::Console {
            base: self.console.base.to_string(),
            logins: self.logins.clone(),
            is_partial: self.readable.is_partial,
            choices: self.readable.repos.iter().map(choice).collect(),
            given: given
                .into_iter()
                .map(|(name, it)| (name, it.clone().unwrap_or_default()))
                .collect(),
            filters: filters.replace('&', "&amp;"),
            content,
        }
    }
}
