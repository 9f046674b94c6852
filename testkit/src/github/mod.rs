//! A stand-in for GitHub Enterprise Server: its REST API, its webhooks, and real git over HTTP.

mod api;
mod app;
mod comments;
mod graphql;
mod labels;
mod merge;
mod model;
mod openapi;
mod repos;
mod rules;
mod shapes;
mod stacks;

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::routing::any;
use chrono::TimeDelta;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::app::{App, permissions};
use self::model::{Access, Protection, Repo, Site, stamp};
use crate::forge::{Forge, Kind, Role};
use crate::git::Git;
use crate::traffic::Traffic;

pub const REPO: &str = "acme/infra";
/// A private repository that Planwire's own token cannot read.
pub const MODULES_REPO: &str = "acme/modules";
/// Reads `MODULES_REPO`, and nothing else.
pub const MODULES_TOKEN: &str = "ghp_modules-reader";

/// Another bot, which may write to the repository.
pub const OTHER_BOT_TOKEN: &str = "ghs_other-bot";

/// What every answer says is left of the rate limit.
pub const CALLS_LEFT: u64 = 4_321;

pub const APP_ID: u64 = 4242;
pub const APP_LOGIN: &str = "planwire[bot]";
/// What the manual asks for, and so all that Planwire's token and its App get.
pub const LEAST_PERMISSIONS: &str = "contents=read,issues=write,pull_requests=write,statuses=write";
pub const MERGING_PERMISSIONS: &str =
    "contents=write,issues=write,pull_requests=write,statuses=write,checks=read,actions=read";

#[derive(Clone)]
pub struct GitHub(Arc<Mutex<Site>>);

impl GitHub {
    pub async fn start(dir: &Path, webhook_url: &str, traffic: &Traffic) -> (Self, Forge) {
        let token = |role: Role| format!("ghp_{}-token", role.login());
        let mut site = Site::new(webhook_url, traffic.clone());
        for name in [REPO, MODULES_REPO] {
            site.repos.insert(
                name.to_owned(),
                Repo::new(
                    name,
                    Git::init(&dir.join(format!("{name}.git")), &["--bare"]).await,
                ),
            );
        }
        for role in Role::ALL {
            let access = Access::new(role != Role::Stranger);
            site.grant(&token(role), role.login(), REPO, access);
        }
        site.grant(
            &token(Role::Author),
            Role::Author.login(),
            MODULES_REPO,
            Access::Write,
        );
        site.grant(OTHER_BOT_TOKEN, "other[bot]", REPO, Access::Write);
        site.grant(MODULES_TOKEN, "modules-reader", MODULES_REPO, Access::Read);

        let site = Arc::new(Mutex::new(site));
        let router = Router::new()
            .route("/api/{*path}", any(api::handle))
            .fallback(api::handle_git);
        let url = crate::serve(
            traffic.watch(router.with_state(site.clone()).merge(crate::oauth::routes(
                Kind::GitHub,
                "",
                token,
            ))),
        )
        .await;
        site.lock().await.url = url.clone();
        let forge = Forge {
            kind: Kind::GitHub,
            api: format!("{url}/api/v3"),
            url,
            repo: REPO.to_owned(),
            bot: Role::Bot.login(),
            tokens: Role::ALL.map(token),
        };
        let github = Self(site);
        github.permit(LEAST_PERMISSIONS).await;
        (github, forge)
    }

    /// Sets the permissions of Planwire's token, and of its App.
    pub async fn permit(&self, list: &str) {
        let mut site = self.0.lock().await;
        let own = site
            .accounts
            .values_mut()
            .filter(|account| account.login == Role::Bot.login());
        own.for_each(|account| account.permissions = Some(permissions(list)));
        site.app
            .iter_mut()
            .for_each(|app| app.permissions = permissions(list));
    }

    /// Installs an App on `REPO`, with tokens that last this many seconds. Returns its private key.
    pub async fn install_app(&self, token_life: i64) -> String {
        let key = new_key();
        self.0.lock().await.app = Some(App {
            public_key: key.public_key_raw().to_vec(),
            permissions: permissions(LEAST_PERMISSIONS),
            token_life: TimeDelta::seconds(token_life),
            minted: 0,
            is_repo_renamed: false,
        });
        key.serialize_pem()
    }

    /// As if nobody had touched it since.
    pub async fn backdate(&self, pull: u64, days: i64) {
        let then = stamp(chrono::Utc::now() - TimeDelta::days(days));
        self.change_repo(|repo| {
            for comment in repo
                .comments
                .values_mut()
                .filter(|comment| comment.pull == pull as usize)
            {
                comment.created_at = then.clone();
                comment.updated_at = then.clone();
            }
            repo.pulls[pull as usize - 1].updated_at = then;
        })
        .await;
    }

    /// As when it has grown too old to be listed.
    pub async fn forget_activity(&self) {
        self.change_repo(|repo| repo.activity.clear()).await;
    }

    pub async fn make_public(&self) {
        self.0.lock().await.is_public = true;
    }

    pub async fn rename_for_app(&self) {
        self.0.lock().await.app.as_mut().unwrap().is_repo_renamed = true;
    }

    pub async fn revoke_installation_tokens(&self) {
        self.0
            .lock()
            .await
            .accounts
            .retain(|_, account| account.expires_at.is_none());
    }

    /// From here on, `main` takes merges only through its queue.
    pub async fn require_merge_queue(&self) {
        self.change_repo(|repo| repo.protection.needs_queue = true)
            .await;
    }

    pub async fn enqueue(&self, pull: u64, by: Role) {
        let mut site = self.0.lock().await;
        site.repos
            .get_mut(REPO)
            .unwrap()
            .enqueue(pull as usize, by.login())
            .await;
        site.send_webhooks().await;
    }

    /// `pulls` go from the bottom up.
    pub async fn make_stack(&self, pulls: &[u64]) {
        self.change_repo(|repo| repo.make_stack(pulls.iter().map(|pull| *pull as usize).collect()))
            .await;
        self.0.lock().await.send_webhooks().await;
    }

    /// Merges `top` and the pulls below it. Returns the commit that `main` moves to.
    pub async fn merge_stack(&self, top: u64, method: &str) -> String {
        let mut site = self.0.lock().await;
        let commit = site
            .repos
            .get_mut(REPO)
            .unwrap()
            .merge_stack(top as usize, method, Role::Reviewer.login())
            .await;
        site.send_webhooks().await;
        commit
    }

    /// The pulls in the queue, each with the commit of its group.
    pub async fn merge_queue(&self) -> Vec<(u64, String)> {
        self.0.lock().await.repos[REPO]
            .queue
            .iter()
            .map(|group| (group.pull as u64, group.commit.clone()))
            .collect()
    }

    pub async fn protect_main(&self, approvals: usize, checks: &[&str]) {
        let checks = checks.iter().map(ToString::to_string).collect();
        self.0.lock().await.repos.get_mut(REPO).unwrap().protection = Protection {
            approvals,
            checks,
            ..Protection::default()
        };
    }

    /// Gives `main` a ruleset with this rule, in place of any other that was given this way.
    pub async fn set_rule(&self, kind: &str, parameters: Value, is_met: bool) {
        let rule = json!({"type": kind, "parameters": parameters});
        self.change_repo(|repo| repo.protection.rules = vec![(rule, is_met)])
            .await;
    }

    pub async fn restrict_pushes(&self) {
        self.change_repo(|repo| repo.protection.restricts_pushes = true)
            .await;
    }

    pub async fn manage_users(&self) {
        self.0.lock().await.has_managed_users = true;
    }

    /// In this many more answers, `mergeable` is null.
    pub async fn stay_undecided(&self, answers: usize) {
        self.change_repo(|repo| repo.undecided_answers = answers)
            .await;
    }

    pub async fn request_review(&self, pull: u64, people: &[Role], teams: &[&'static str]) {
        self.change_repo(|repo| {
            let found = &mut repo.pulls[pull as usize - 1];
            found.requested_reviewers.extend(people);
            found.requested_teams.extend(teams);
            repo.announce("pull_request", "review_requested", pull as usize);
        })
        .await;
        self.0.lock().await.send_webhooks().await;
    }

    pub async fn set_open_thread(&self, pull: u64, is_open: bool) {
        self.change_repo(|repo| repo.pulls[pull as usize - 1].has_open_thread = is_open)
            .await;
    }

    pub async fn forbid_merge_methods(&self, methods: &[&'static str]) {
        self.change_repo(|repo| repo.forbidden_merge_methods = methods.to_vec())
            .await;
    }

    /// From here on, a new comment's `updated_at` is a second after its `created_at`.
    pub async fn save_comments_slowly(&self) {
        self.change_repo(|repo| repo.saves_comments_slowly = true)
            .await;
    }

    /// As it does after **Update branch**, or a rebase that leaves the diff as it was.
    pub async fn move_reviews_to_head(&self, pull: u64) {
        self.change_repo(|repo| {
            let pull = &mut repo.pulls[pull as usize - 1];
            pull.reviews
                .iter_mut()
                .for_each(|review| review["commit_id"] = json!(pull.head));
        })
        .await;
    }

    /// One more run of a workflow that has one job.
    pub async fn run_workflow(&self, workflow: u64, commit: &str, job: &str, conclusion: &str) {
        self.0
            .lock()
            .await
            .repos
            .get_mut(REPO)
            .unwrap()
            .run_workflow(workflow, commit, job, conclusion)
            .await;
    }

    /// The same for a workflow that a ruleset starts.
    pub async fn run_required_workflow(&self, workflow: u64, commit: &str, conclusion: &str) {
        self.run_workflow(workflow, commit, "required", conclusion)
            .await;
        let url = format!(
            "https://github.example/api/v3/repos/{REPO}/actions/required_workflows/{workflow}"
        );
        self.change_repo(|repo| {
            repo.workflow_runs.last_mut().unwrap()["workflow_url"] = json!(url)
        })
        .await;
    }

    async fn change_repo(&self, change: impl FnOnce(&mut Repo)) {
        change(self.0.lock().await.repos.get_mut(REPO).unwrap());
    }

    /// A team's id is its place among the names in their order, from 1.
    pub async fn set_team(&self, team: &str, members: &[Role]) {
        self.0.lock().await.teams.insert(
            team.to_owned(),
            members.iter().map(|role| role.login().to_owned()).collect(),
        );
    }

    /// `None` takes all access away.
    pub async fn set_write_access(&self, role: Role, may_write: Option<bool>) {
        let mut site = self.0.lock().await;
        let access = &mut site
            .accounts
            .values_mut()
            .find(|account| account.login == role.login())
            .unwrap()
            .access;
        access.remove(REPO);
        if let Some(may_write) = may_write {
            access.insert(REPO.to_owned(), Access::new(may_write));
        }
    }
}

/// An RSA key, as an App has.
pub fn new_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap()
}
