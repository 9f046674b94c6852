//! The API, below `/api/v1`. Its OpenAPI description is made from the same handlers as its routes.

mod caller;
mod commands;
mod error;
mod lists;

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{any, get};
use axum::{Json, Router};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::caller::require_open;
use self::error::ApiError;
use crate::app::App;

pub fn routes() -> Router<Arc<App>> {
    let description =
        async |State(app): State<Arc<App>>| require_open(&app).map(|()| Json(description()));
    let unknown = async |State(app): State<Arc<App>>| {
        require_open(&app).and(Err::<(), _>(ApiError::not_found("there is no such route")))
    };
    Router::from(described_routes())
        .route("/api/v1/openapi.json", get(description))
        .route("/api/{*rest}", any(unknown))
}

fn described_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::default()
        .routes(routes!(commands::give_command))
        .routes(routes!(commands::get_command))
        .routes(routes!(lists::list_projects))
        .routes(routes!(lists::list_pulls))
        .routes(routes!(lists::list_runs))
        .routes(routes!(lists::get_run))
        .routes(routes!(lists::list_locks))
        .routes(routes!(lists::list_incidents))
        .routes(routes!(lists::list_history))
}

fn description() -> OpenApi {
    let mut api = described_routes().into_openapi();
    api.info = Info::new("Planwire", "1");
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components
        .get_or_insert_default()
        .add_security_scheme("api_token", bearer);
    api.security = Some(vec![SecurityRequirement::new("api_token", [""; 0])]);
    api
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_openapi_schema_follows_the_code() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/openapi.json");
        let text = super::description().to_pretty_json().unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == text,
            "schemas/openapi.json is out of date; run `UPDATE_SCHEMAS=1 scripts/test schema`"
        );
    }
}
