//! A GitHub App: finds its installations, and keeps a supply of their short-lived tokens.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::installation::TokenScope;
use super::options;
use super::transport::Octo;
use crate::config::{PrivateKey, Secret};
use crate::domain::pull::RepoName;
use crate::domain::remote::git_remote::GitRemote;
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::forge::api::{Api, Call, ErrorHints};
use crate::forge::rest::wire::{ListedRepository, Repository};
use crate::util::redact::Secrets;

pub const ERROR_HINTS: ErrorHints = ErrorHints {
    credential: "the App",
    on_401: "check `app_id`, the App's private key, and this machine's clock",
    on_403: "see that the App is installed, is not suspended, and may write to pulls and statuses",
};
/// A token is used until it has this long left to live.
const MARGIN: Duration = Duration::from_secs(300);

pub struct App {
    /// The client that calls as the App itself, which can do little but hand out tokens.
    api: Api,
    /// The known installations and their tokens. The lock is held while a token is being made, so
    /// that jobs that want the same one share it.
    supply: tokio::sync::Mutex<Supply>,
    /// Every token that may still work.
    minted: Mutex<Vec<Minted>>,
    /// The ids of repositories, by path. Tokens are asked for by id, because GitHub follows a
    /// renamed repository's old path, but makes no token for its old name.
    repository_ids: Mutex<HashMap<String, i64>>,
}

#[derive(Clone)]
struct Minted {
    token: Secret,
    at: Instant,
    ends: Instant,
}

#[derive(Default)]
struct Supply {
    installations: HashMap<TokenScope, u64>,
    tokens: HashMap<Grant, Minted>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Grant {
    installation: u64,
    /// If set, the token can read the code of this repository, and do nothing else.
    only_reads: Option<i64>,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
    account: Option<Value>,
    suspended_at: Option<String>,
}

#[derive(Deserialize)]
struct Token {
    token: Secret,
    expires_at: DateTime<Utc>,
}

impl App {
    pub fn new(root: &str, id: u64, key: &PrivateKey) -> anyhow::Result<Self> {
        let api = Api::new(
            root,
            Arc::new(Octo::as_app(root, id, key)?),
            options(ERROR_HINTS),
        );
        Ok(Self {
            api,
            supply: Default::default(),
            minted: Mutex::default(),
            repository_ids: Mutex::default(),
        })
    }

    pub async fn login(&self) -> RemoteResult<String> {
        #[derive(Deserialize)]
        struct Named {
            slug: String,
        }
        Ok(format!(
            "{}[bot]",
            self.api.get::<Named>("/app").await?.slug
        ))
    }

    /// Lists the repositories of all installations that are not suspended. `api` is the client that
    /// calls with installations' tokens.
    pub async fn repositories(&self, api: &Api) -> RemoteResult<Vec<ListedRepository>> {
        let mut all = Vec::new();
        for Installation { id, account, .. } in self.installations().await? {
            let owner = account.unwrap_or_default()["login"]
                .as_str()
                .unwrap_or_default()
                .to_ascii_lowercase();
            let call = Call::get("/installation/repositories")
                .on_behalf_of(format!("/installations/{id}/{owner}"));
            match api
                .listing(call.polled(), |reply| reply.list_in("repositories"))
                .await
            {
                Ok(listing) => all.extend(listing.items),
                // One account that shuts the App out must not hide the others.
                Err(error) => {
                    let error = self.secrets().redactor().redact(&error.to_string());
                    tracing::warn!(owner, error, "cannot list an installation's repositories");
                }
            }
        }
        Ok(all)
    }

    pub async fn permissions_on(&self, repo: &RepoName) -> RemoteResult<Value> {
        Ok(self
            .api
            .get::<Value>(&format!("/repos/{}/installation", repo.path))
            .await?["permissions"]
            .take())
    }

    /// Returns a token with all the permissions of the installation that covers `place`.
    pub async fn api_token(&self, place: &TokenScope) -> RemoteResult<Secret> {
        self.token(place, None).await
    }

    /// Returns a token that can only read the code of `repo`. `api` is the client that calls with
    /// installations' tokens.
    pub async fn git_token(&self, api: &Api, repo: &RepoName) -> RemoteResult<Secret> {
        let known = self.repository_ids.lock().get(&repo.path).copied();
        let id = match known {
            Some(id) => id,
            None => {
                api.get::<Repository>(&format!("/repos/{}", repo.path))
                    .await?
                    .id
            }
        };
        let token = self
            .token(&TokenScope::Repo(repo.path.clone()), Some(id))
            .await;
        match token {
            Ok(_) => self.repository_ids.lock().insert(repo.path.clone(), id),
            // The repository may have been deleted and made again, with a new id.
            Err(_) => self.repository_ids.lock().remove(&repo.path),
        };
        token
    }

    /// Forgets the installation that `token` belongs to, and all its tokens, unless `token` is
    /// younger than `age`. Whatever is wrong with it is probably wrong with the others, and perhaps
    /// the installation has ended too.
    pub async fn discard(&self, token: &Secret, age: Duration) {
        let mut supply = self.supply.lock().await;
        let is_it =
            |held: &Minted| held.token.expose() == token.expose() && held.at.elapsed() >= age;
        if let Some(installation) = supply
            .tokens
            .iter()
            .find(|(_, held)| is_it(held))
            .map(|(grant, _)| grant.installation)
        {
            supply.forget(installation);
        }
    }

    /// Returns the tokens that may still work, also in the form in which git sends them, so that
    /// they can be masked.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for Minted { token, .. } in self.minted.lock().iter() {
            secrets.add(token.expose());
            secrets.add(&GitRemote::basic(GitRemote::TOKEN_USER, token.expose()));
        }
        secrets
    }

    async fn token(&self, place: &TokenScope, only_reads: Option<i64>) -> RemoteResult<Secret> {
        let mut supply = self.supply.lock().await;
        let installation = match supply.installations.get(place) {
            Some(known) => *known,
            None => self.find_installation(place).await?,
        };
        supply.installations.insert(place.clone(), installation);
        let grant = Grant {
            installation,
            only_reads,
        };
        if let Some(held) = supply
            .tokens
            .get(&grant)
            .filter(|held| held.ends > Instant::now() + MARGIN)
        {
            return Ok(held.token.clone());
        }
        let minted = self.mint(&grant).await.inspect_err(|error| {
            if matches!(error, RemoteError::Denied(_)) {
                supply.installations.remove(place);
            }
        })?;
        supply.tokens.insert(grant, minted.clone());
        Ok(minted.token)
    }

    /// Asks GitHub for a new token. It never fails as `NotFound` or `Invalid`, which a caller would
    /// take to be about its own call.
    async fn mint(&self, grant: &Grant) -> RemoteResult<Minted> {
        let narrowed = |id| json!({"repository_ids": [id], "permissions": {"contents": "read"}});
        let call = Call::new(
            Method::POST,
            format!("/app/installations/{}/access_tokens", grant.installation),
        );
        let reply = match self
            .api
            .call(call.json(&grant.only_reads.as_ref().map_or(json!({}), narrowed)))
            .await
        {
            Err(RemoteError::NotFound(why) | RemoteError::Invalid(why)) => {
                let advice = "install the App on the repository, with the permission contents=read";
                return Err(RemoteError::Denied(format!("{why}; {advice}")));
            }
            reply => reply?,
        };
        // The token's life is measured by GitHub's clock alone, so that it does not matter if ours
        // is off.
        let Token { token, expires_at } = reply.json()?;
        let life_ms = (expires_at.timestamp_millis() - reply.time())
            .clamp(0, 24 * 3_600_000)
            .unsigned_abs();
        let minted = Minted {
            token,
            at: Instant::now(),
            ends: Instant::now() + Duration::from_millis(life_ms),
        };
        let mut all = self.minted.lock();
        all.retain(|held| held.ends > Instant::now());
        all.push(minted.clone());
        Ok(minted)
    }

    async fn find_installation(&self, place: &TokenScope) -> RemoteResult<u64> {
        let ask = async |path: String| unless_gone(self.api.get::<Installation>(&path).await);
        let (found, wanted) = match place {
            TokenScope::Repo(path) => (
                ask(format!("/repos/{path}/installation")).await?,
                path.as_str(),
            ),
            TokenScope::Org(org) => (
                ask(format!("/orgs/{org}/installation")).await?,
                org.as_str(),
            ),
            TokenScope::Installation(id, _) => return Ok(*id),
            TokenScope::Anywhere => (
                self.installations().await?.into_iter().next(),
                "any account",
            ),
        };
        let missing = || {
            RemoteError::Denied(format!(
                "the App is not installed on {wanted}; install it there"
            ))
        };
        found
            .map(|installation| installation.id)
            .ok_or_else(missing)
    }

    async fn installations(&self) -> RemoteResult<Vec<Installation>> {
        let mut all: Vec<Installation> = self.api.list_polled("/app/installations").await?;
        all.retain(|installation| installation.suspended_at.is_none());
        Ok(all)
    }
}

impl Supply {
    fn forget(&mut self, installation: u64) {
        self.tokens
            .retain(|grant, _| grant.installation != installation);
        self.installations.retain(|_, known| *known != installation);
    }
}
