//! A GitHub App that is installed on the organisation: its signatures, and the tokens that it is
//! handed.

use std::collections::BTreeMap;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::api::{Answer, NOT_FOUND, Request};
use super::model::{Access, Account, Site, stamp};
use super::shapes::{dated, filled, linked, node, user};
use super::{APP_ID, APP_LOGIN, REPO};

const INSTALLATION: u64 = 77;

pub struct App {
    pub public_key: Vec<u8>,
    pub permissions: Permissions,
    pub token_life: TimeDelta,
    pub minted: u64,
    /// The repository has a new name. The old one is redirected, but not in a request for a token.
    pub is_repo_renamed: bool,
}

pub type Permissions = BTreeMap<String, Access>;

/// As GitHub writes them: `contents=read,statuses=write`.
pub fn permissions(list: &str) -> Permissions {
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, level)| (name.to_owned(), Access::new(level == "write")))
        .collect()
}

/// What a call below a repository takes of a token that has permissions.
pub fn permission_for(method: &str, path: &[&str]) -> Option<&'static str> {
    Some(match (method, path) {
        ("GET", [] | ["collaborators" | "rules", ..]) => return None,
        ("GET", ["activity" | "branches", ..]) => "contents=read",
        ("GET", ["commits", _, "statuses"]) => "statuses=read",
        ("GET", ["commits", _, "check-runs"]) => "checks=read",
        ("GET", ["actions", ..]) => "actions=read",
        // GitHub's documentation says that `pull_requests` will do, and it does not.
        ("POST", ["labels"]) => "issues=write",
        (_, ["statuses", _]) => "statuses=write",
        (_, ["pulls", _, "merge" | "merge-async", ..]) => "contents=write",
        ("GET", _) => "pull_requests=read",
        _ => "pull_requests=write",
    })
}

impl App {
    /// Whether the App has signed this token, for no more than the next ten minutes.
    pub fn has_signed(&self, jwt: &str) -> bool {
        let check = || {
            let (signed, signature) = jwt.rsplit_once('.')?;
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
            key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?)
                .ok()?;
            let claims: Value =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?)
                    .ok()?;
            let now = Utc::now().timestamp();
            let is_own = claims["iss"].to_string().trim_matches('"') == APP_ID.to_string();
            Some(
                is_own
                    && claims["iat"].as_i64()? <= now
                    && (now..=now + 600).contains(&claims["exp"].as_i64()?),
            )
        };
        check() == Some(true)
    }
}

impl Site {
    /// For a request that the App has signed.
    pub fn answer_app(&mut self, request: &Request, path: &[&str]) -> Answer {
        // The description asks for the fields of an organisation and of an enterprise at once.
        let account = dated(filled(user("acme"), &[("name slug", json!("acme"))]));
        let held: Value = self
            .app
            .iter()
            .flat_map(|app| &app.permissions)
            .map(|(name, access)| (name, access.name()))
            .collect();
        let installation = json!({
            "id": INSTALLATION, "app_id": APP_ID, "app_slug": "planwire", "account": account, "target_id": 1,
            "target_type": "Organization", "repository_selection": "selected", "permissions": held, "events": [],
            "single_file_name": null, "suspended_at": null, "suspended_by": null,
        });
        let installation = dated(linked(
            installation,
            "access_tokens_url html_url repositories_url",
        ));
        match (request.method, path) {
            ("GET", ["app"]) => {
                let app = json!({
                    "id": APP_ID, "slug": APP_LOGIN.trim_end_matches("[bot]"), "name": "Planwire", "owner": user("acme"),
                    "description": null, "permissions": {}, "events": [],
                });
                Ok((200, dated(node(app, "external_url html_url"))))
            }
            ("GET", ["app", "installations"]) => Ok((200, json!([installation]))),
            ("GET", ["orgs", "acme", "installation"]) => Ok((200, installation)),
            ("GET", ["repos", owner, name, "installation"]) => (format!("{owner}/{name}") == REPO)
                .then_some((200, installation))
                .ok_or(NOT_FOUND),
            ("POST", ["app", "installations", id, "access_tokens"])
                if *id == INSTALLATION.to_string() =>
            {
                self.mint(&request.body)
            }
            _ => Err((401, "Bad credentials")),
        }
    }

    fn mint(&mut self, asked: &Value) -> Answer {
        let app = self.app.as_mut().unwrap();
        let narrowed = asked["permissions"].as_object().map(|asked| {
            let list = asked
                .iter()
                .map(|(name, level)| format!("{name}={}", level.as_str().unwrap_or_default()));
            permissions(&list.collect::<Vec<_>>().join(","))
        });
        if narrowed
            .iter()
            .flatten()
            .any(|(name, level)| app.permissions.get(name) < Some(level))
        {
            return Err((
                422,
                "The permissions requested are not granted to this installation.",
            ));
        }
        let listed = |field: &str| asked[field].as_array().into_iter().flatten();
        let name = REPO.split_once('/').unwrap().1;
        if listed("repositories").any(|it| it != name || app.is_repo_renamed)
            || listed("repository_ids").any(|id| id != 1)
        {
            return Err((
                422,
                "There is at least one repository that does not exist or is not accessible.",
            ));
        }
        app.minted += 1;
        // The longer form, which has dots in it.
        let token = format!(
            "ghs_{APP_ID}_eyJhbGciOiJFUzI1NiJ9.{:0>60}.c2lnbmF0dXJl",
            app.minted
        );
        let expires_at = Utc::now() + app.token_life;
        let account = Account {
            login: APP_LOGIN.to_owned(),
            access: [(REPO.to_owned(), Access::Write)].into(),
            permissions: Some(narrowed.unwrap_or(app.permissions.clone())),
            expires_at: Some(expires_at),
        };
        self.accounts.insert(token.clone(), account);
        Ok((
            201,
            json!({"token": token, "expires_at": stamp(expires_at)}),
        ))
    }
}
