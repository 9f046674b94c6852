//! A stand-in for a self-managed GitLab under a URL prefix: its REST API, its webhooks, and real
//! git over HTTP.

mod api;
mod merge;
mod merge_requests;
mod model;
mod notes;
mod pipelines;

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use tokio::sync::{Mutex, MutexGuard};

use self::model::{DEVELOPER, MAINTAINER, REPORTER, Site, user_id};
pub use self::model::{Settings, sign};
use crate::forge::{Forge, Kind, Role};
use crate::git::Git;
use crate::traffic::Traffic;

pub const REPO: &str = "acme/platform/infra";
pub const SIGNING_TOKEN: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
/// Planwire's account, with the scope `read_api` alone.
pub const READ_ONLY_TOKEN: &str = "glpat-read-only";
/// The account of a project access token.
pub const OTHER_BOT_TOKEN: &str = "glpat-other-bot";
const OTHER_BOT_LOGIN: &str = "project_1_bot_a1b2";
const PREFIX: &str = "/gitlab";

#[derive(Clone)]
pub struct GitLab(Arc<Mutex<Site>>);

impl GitLab {
    /// On the free tier.
    pub async fn start(dir: &Path, webhook_url: &str, traffic: &Traffic) -> (Self, Forge) {
        let token = |role: Role| format!("glpat-{}-token", role.login());
        let mut site = Site::new(
            Git::init(&dir.join("infra.git"), &["--bare"]).await,
            webhook_url,
            traffic.clone(),
        );
        site.logins = Role::ALL
            .iter()
            .map(|role| (token(*role), role.login()))
            .collect();
        site.logins.extend([
            (READ_ONLY_TOKEN.to_owned(), Role::Bot.login()),
            (OTHER_BOT_TOKEN.to_owned(), OTHER_BOT_LOGIN),
        ]);
        let gitlab = Self(Arc::new(Mutex::new(site)));
        let members = [
            (REPO, Role::Bot, MAINTAINER),
            (REPO, Role::Author, DEVELOPER),
            ("acme", Role::Reviewer, MAINTAINER),
            (REPO, Role::Stranger, REPORTER),
        ];
        for (place, role, level) in members {
            gitlab.set_member(place, role, level).await;
        }
        gitlab
            .site()
            .await
            .members
            .insert((REPO.to_owned(), user_id(OTHER_BOT_LOGIN)), DEVELOPER);

        let router = Router::new()
            .fallback(api::handle)
            .with_state(gitlab.0.clone())
            .merge(crate::oauth::routes(Kind::GitLab, PREFIX, token));
        let url = format!("{}{PREFIX}", crate::serve(traffic.watch(router)).await);
        gitlab.site().await.url = url.clone();
        let forge = Forge {
            kind: Kind::GitLab,
            api: format!("{url}/api/v4"),
            url,
            repo: REPO.to_owned(),
            bot: Role::Bot.login(),
            tokens: Role::ALL.map(token),
        };
        (gitlab, forge)
    }

    pub async fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.site().await.settings);
    }

    /// `place` is the project or a group. Level 0 ends the membership.
    pub async fn set_member(&self, place: &str, role: Role, level: u64) {
        let members = &mut self.site().await.members;
        members.insert((place.to_owned(), user_id(role.login())), level);
        members.retain(|_, level| *level > 0);
    }

    /// Starts CI for a merge request, with one running job called `ci`. `kind` is `head`, `merge`
    /// or `train`.
    pub async fn start_pipeline(&self, number: u64, kind: &str) {
        let mut site = self.site().await;
        site.start_pipeline(number as usize, kind).await;
        site.send_webhooks().await;
    }

    /// As the author can, by asking for a new review or by removing the reviewers. Their notes
    /// stay.
    pub async fn reset_reviewers(&self, number: u64) {
        self.site().await.requests[number as usize - 1]
            .objectors
            .clear();
    }

    pub async fn request_review(&self, number: u64, role: Role) {
        let request = &mut self.site().await.requests[number as usize - 1];
        request.reviewers.push(role.login());
        request.updated_at = chrono::Utc::now();
    }

    /// Ends the job `ci` in every pipeline.
    pub async fn finish_ci(&self, status: &'static str) {
        let mut site = self.site().await;
        site.jobs
            .iter_mut()
            .filter(|job| job.name == "ci")
            .for_each(|job| job.status = status);
    }

    /// Oldest first, each as its source and its jobs: `push: ci running, planwire/plan success`.
    pub async fn pipelines(&self) -> Vec<String> {
        let site = self.site().await;
        let describe = |(pipeline, id): (&pipelines::Pipeline, u64)| {
            let jobs: Vec<String> = site
                .jobs_of(id)
                .map(|job| format!("{} {}", job.name, job.status))
                .collect();
            format!("{}: {}", pipeline.source, jobs.join(", "))
        };
        site.pipelines.iter().zip(1..).map(describe).collect()
    }

    /// As if each merge request and pipeline had last changed this many seconds earlier.
    pub async fn let_time_pass(&self, seconds: i64) {
        let mut site = self.site().await;
        site.pipelines
            .iter_mut()
            .for_each(|pipeline| pipeline.created_at -= chrono::TimeDelta::seconds(seconds));
        for request in &mut site.requests {
            let times = request
                .versions
                .iter_mut()
                .map(|(_, at)| at)
                .chain([&mut request.updated_at]);
            times.for_each(|at| *at -= chrono::TimeDelta::seconds(seconds));
        }
    }

    async fn site(&self) -> MutexGuard<'_, Site> {
        self.0.lock().await
    }
}
