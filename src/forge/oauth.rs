//! Finds out who someone is, through a forge's OAuth with PKCE. Their token is used for that one
//! question, and is not kept.

use anyhow::{Context, Result, anyhow};
use oauth2::basic::BasicClient;
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    Scope, TokenResponse, TokenUrl,
};
use serde::Deserialize;

use super::{Forge, api};
use crate::config::{ForgeKind, ForgeSettings};
use crate::util::text::causes;

const GITHUB_API_VERSION: &str = "2022-11-28";

pub struct OAuth {
    client: BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
    /// The least that lets a token read its own account.
    scope: Option<&'static str>,
    account_url: String,
    kind: ForgeKind,
}

/// A sign-in that has begun. The browser goes to `url`, and the rest is needed when it is back.
pub struct Authorization {
    pub url: String,
    pub state: String,
    pub verifier: String,
}

#[derive(Deserialize)]
struct Account {
    login: Option<String>,
    /// What GitLab calls the login.
    username: Option<String>,
}

impl OAuth {
    pub fn new(settings: &ForgeSettings, forge: &dyn Forge, callback_url: String) -> Result<Self> {
        let (id, secret) = settings
            .oauth_client()
            .context("the forge has no `oauth_client_id`")?;
        let (authorize, token, scope) = match settings.kind {
            ForgeKind::Github => ("login/oauth/authorize", "login/oauth/access_token", None),
            ForgeKind::Gitea => (
                "login/oauth/authorize",
                "login/oauth/access_token",
                Some("read:user"),
            ),
            ForgeKind::Gitlab => ("oauth/authorize", "oauth/token", Some("read_user")),
        };
        let client = BasicClient::new(ClientId::new(id.to_owned()))
            .set_client_secret(ClientSecret::new(secret.expose().to_owned()))
            .set_auth_type(AuthType::RequestBody)
            .set_auth_uri(AuthUrl::new(format!("{}/{authorize}", settings.url()))?)
            .set_token_uri(TokenUrl::new(format!("{}/{token}", settings.url()))?)
            .set_redirect_uri(RedirectUrl::new(callback_url)?);
        Ok(Self {
            client,
            scope,
            kind: settings.kind,
            account_url: format!("{}/user", forge.api_root()),
        })
    }

    pub fn begin(&self) -> Authorization {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = self
            .client
            .authorize_url(CsrfToken::new_random)
            .add_scopes(self.scope.map(|scope| Scope::new(scope.to_owned())))
            .set_pkce_challenge(challenge)
            .url();
        Authorization {
            url: url.into(),
            state: state.into_secret(),
            verifier: verifier.into_secret(),
        }
    }

    /// Redeems the code that the browser has brought back, and returns the login that it is for.
    pub async fn login(&self, code: String, verifier: String) -> Result<String> {
        let http = api::client()?;
        let token = self
            .client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(PkceCodeVerifier::new(verifier))
            .request_async(&|request| send(http.clone(), request))
            .await
            .map_err(|error| {
                anyhow!(
                    "the forge gave no token; check `oauth_client_secret`: {}",
                    causes(&error)
                )
            })?;
        let mut request = http
            .get(&self.account_url)
            .bearer_auth(token.access_token().secret());
        if self.kind == ForgeKind::Github {
            request = request.header("x-github-api-version", GITHUB_API_VERSION);
        }
        let account: Account = request.send().await?.error_for_status()?.json().await?;
        account
            .login
            .or(account.username)
            .context("the forge named no account")
    }
}

async fn send(http: reqwest::Client, request: HttpRequest) -> reqwest::Result<HttpResponse> {
    let response = http.execute(request.try_into()?).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut answer = HttpResponse::new(response.bytes().await?.into());
    *answer.status_mut() = status;
    *answer.headers_mut() = headers;
    Ok(answer)
}
