//! What a run needs while its engine is at work. On a runner, that takes calls to the server.

use anyhow::Result;
use async_trait::async_trait;

use crate::domain::oidc::claims::Claims;
use crate::domain::project::ProjectKey;
use crate::domain::signed_url::RunRef;

#[async_trait]
pub trait Host: Sync {
    /// Returns a new OIDC token.
    async fn sign(&self, claims: &Claims) -> Result<String>;

    /// Stores what an engine has printed so far, for the page of its run.
    async fn save_log(&self, run: &RunRef, project: &ProjectKey, text: &str) -> Result<()>;

    /// Returns an error with its causes, and without the server's secrets.
    fn describe(&self, error: &anyhow::Error) -> String;
}
