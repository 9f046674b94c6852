//! Turns the console on, and signs people in to it.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::forge::{Kind, Role, http};
use crate::world::World;
use crate::{gitea, oauth};

impl World {
    /// Makes an OAuth application on the forge, and gives it to a server that is reached at `public_url`.
    pub async fn open_console(&mut self, public_url: &str) {
        let mut client = [oauth::CLIENT_ID, oauth::CLIENT_SECRET].map(Value::from);
        if self.forge.kind == Kind::Gitea {
            let application = json!({
                "name": format!("Planwire for {}", self.forge.repo),
                "redirect_uris": [format!("{public_url}/console/callback/gitea")],
                "confidential_client": true,
            });
            let request = http().post(format!("{}/user/applications/oauth2", self.forge.api));
            let response = request
                .bearer_auth(self.forge.token(Role::Author))
                .json(&application)
                .send();
            let made: Value = response.await.unwrap().json().await.unwrap();
            client = ["client_id", "client_secret"].map(|key| made[key].clone());
        }
        let [id, secret] = client;
        self.setup.top += &format!("\npublic_url = {public_url:?}");
        self.setup.forge += &format!("\noauth_client_id = {id}\noauth_client_secret = {secret}");
    }
}

impl Browser {
    /// Goes through Gitea's own pages, from Planwire's page for signing in.
    pub async fn sign_in_with_gitea(&self, role: Role) {
        self.click("a[href*='/sign-in/gitea']").await;
        self.type_in("#user_name", role.login()).await;
        self.type_in(
            "#password",
            &format!("{}{}", gitea::PASSWORD, crate::browser::ENTER),
        )
        .await;
        self.click("#authorize-app").await;
    }
}

/// What a server answers a browser, before any redirect is followed.
#[derive(Debug)]
pub struct Visit {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
}

impl Visit {
    pub async fn get(url: &str, cookies: &str) -> Self {
        Self::send(reqwest::Method::GET, url, &[("cookie", cookies)], "").await
    }

    pub async fn send(
        method: reqwest::Method,
        url: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Self {
        static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
            let builder = reqwest::Client::builder()
                .no_proxy()
                .pool_max_idle_per_host(0)
                .user_agent("testkit");
            builder
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .unwrap()
        });
        let request = CLIENT.request(method, url).body(body.to_owned());
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    pub fn header(&self, name: &str) -> &str {
        crate::headers::header(&self.headers, name)
    }

    /// The first cookie that it sets, as a browser sends it back.
    pub fn cookie(&self) -> String {
        self.header("set-cookie")
            .split(';')
            .next()
            .unwrap()
            .to_owned()
    }
}

/// Begins a sign-in at `server` on a stand-in. Returns its cookie, and the path that the forge sends the
/// browser back to.
pub async fn begin_sign_in(
    world: &World,
    server: &str,
    role: Role,
    next: &str,
) -> (String, String) {
    let begun = Visit::get(
        &format!(
            "{server}/console/sign-in/{}?next={next}",
            world.forge.kind.name()
        ),
        "",
    )
    .await;
    let back = Visit::get(begun.header("location"), &format!("user={}", role.login())).await;
    let (_, path) = back.header("location").split_once("/console/").unwrap();
    (begun.cookie(), format!("/console/{path}"))
}

/// Signs in on a stand-in, and returns the session's cookie.
pub async fn sign_in(world: &World, role: Role) -> String {
    let server = &world.planwire.as_ref().unwrap().url;
    let (cookie, callback) = begin_sign_in(world, server, role, "").await;
    let finished = Visit::get(&format!("{server}{callback}"), &cookie).await;
    assert_eq!(finished.status, 303, "{finished:?}");
    finished.cookie()
}
