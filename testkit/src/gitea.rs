//! A real Gitea.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::forge::{Forge, Kind, Role, WEBHOOK_SECRET, http};
use crate::server::{Daemon, free_port};
use crate::until;

/// The password of every account.
pub const PASSWORD: &str = "try-planwire";

pub struct Gitea {
    url: String,
    tokens: [String; Role::ALL.len()],
    repos_made: AtomicUsize,
    _daemon: Daemon,
}

impl Gitea {
    /// One server for all the tests of a process, each of which gets a repository of its own.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Gitea>> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await.clone()
    }

    pub async fn start() -> Arc<Self> {
        let mut daemon = Daemon::prepare("gitea");
        let port = free_port(20000);
        let url = format!("http://127.0.0.1:{port}");
        let settings = include_str!("gitea.ini")
            .replace("@PORT@", &port.to_string())
            .replace("@USER@", &Daemon::user());
        daemon.write(
            "app.ini",
            &settings.replace("@DIR@", daemon.dir.to_str().unwrap()),
        );
        let config = format!("--config={}", daemon.dir.join("app.ini").display());
        daemon.start("gitea", &["web", &config], "KILL");
        until("Gitea to start", async || {
            http()
                .get(format!("{url}/api/v1/version"))
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()
        })
        .await;

        let mut tokens = Role::ALL.map(|_| String::new());
        for (token, login) in tokens.iter_mut().zip(Role::ALL.map(Role::login)) {
            let account = [
                "--username",
                login,
                "--password",
                PASSWORD,
                "--email",
                &format!("{login}@example.com"),
            ];
            daemon.run(
                "gitea",
                &[
                    &[
                        "admin",
                        "user",
                        "create",
                        &config,
                        "--must-change-password=false",
                    ],
                    &account[..],
                ]
                .concat(),
            );
            // The bot gets exactly the scopes that the manual asks for.
            let scopes = if login == Role::Bot.login() {
                &[
                    "write:repository",
                    "write:issue",
                    "read:user",
                    "read:organization",
                ][..]
            } else {
                &["all"]
            };
            *token = new_token(&url, login, scopes).await;
        }
        Arc::new(Self {
            url,
            tokens,
            repos_made: AtomicUsize::new(0),
            _daemon: daemon,
        })
    }

    /// Another token for Planwire's account.
    pub async fn token_with(&self, scopes: &[&str]) -> String {
        new_token(&self.url, Role::Bot.login(), scopes).await
    }

    /// A private repository of the author's.
    pub async fn new_repo(&self, webhook_url: &str) -> Forge {
        let name = match self.repos_made.fetch_add(1, Ordering::Relaxed) {
            0 => "infra".to_owned(),
            number => format!("infra-{number}"),
        };
        let url = self.url.clone();
        let repo = format!("{}/{name}", Role::Author.login());
        let forge = Forge {
            kind: Kind::Gitea,
            api: format!("{url}/api/v1"),
            url,
            repo,
            bot: Role::Bot.login(),
            tokens: self.tokens.clone(),
        };
        create_repo(&forge, Role::Author, &name).await;
        for (role, permission) in [
            (Role::Bot, "write"),
            (Role::Reviewer, "write"),
            (Role::Stranger, "read"),
        ] {
            forge
                .call(
                    Role::Author,
                    Method::PUT,
                    &format!("collaborators/{}", role.login()),
                    json!({"permission": permission}),
                )
                .await;
        }
        let config = json!({"url": webhook_url, "content_type": "json", "secret": WEBHOOK_SECRET});
        let hook = json!({"type": "gitea", "active": true, "events": ["push", "pull_request"], "config": config});
        forge.call(Role::Author, Method::POST, "hooks", hook).await;
        forge
    }
}

/// Makes an empty, private repository.
pub(crate) async fn create_repo(forge: &Forge, owner: Role, name: &str) {
    let fields = json!({"name": name, "private": true, "default_branch": "main"});
    let request = http()
        .post(format!("{}/user/repos", forge.api))
        .bearer_auth(forge.token(owner));
    let response = request.json(&fields).send().await.unwrap();
    response.error_for_status().unwrap();
}

async fn new_token(url: &str, login: &str, scopes: &[&str]) -> String {
    let request = http()
        .post(format!("{url}/api/v1/users/{login}/tokens"))
        .basic_auth(login, Some(PASSWORD));
    let made: Value = request
        .json(&json!({"name": scopes.join(" "), "scopes": scopes}))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    made["sha1"]
        .as_str()
        .unwrap_or_else(|| panic!("no token: {made}"))
        .to_owned()
}
