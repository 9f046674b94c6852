//! A repository on a forge, a Slack workspace, and Planwire between them.

use std::path::Path;
use std::sync::Arc;

use reqwest::Method;
use serde_json::json;
use sqlx::Connection;
use tempfile::TempDir;

use crate::balancer::Balancer;
use crate::forge::{Forge, Kind, Role, Status};
use crate::git::Git;
use crate::gitea::Gitea;
use crate::github::{GitHub, MERGING_PERMISSIONS};
use crate::gitlab::GitLab;
use crate::planwire::Planwire;
use crate::relay::Relay;
use crate::setup::{Setup, Transport};
use crate::slack::{self, Message, Slack};
use crate::traffic::Traffic;
use crate::tripwire::Tripwire;
use crate::{postmortem, until};

pub struct World {
    /// First, so that it stops before its folder is removed.
    pub planwire: Option<Planwire>,
    pub setup: Setup,
    pub slack: Slack,
    pub forge: Forge,
    pub github: Option<GitHub>,
    pub gitlab: Option<GitLab>,
    /// Empty on Gitea.
    pub traffic: Traffic,
    pub relay: Relay,
    /// It leads to `planwire`, across restarts.
    pub balancer: Balancer,
    /// The author's clone.
    pub clone: Git,
    /// For a scenario that provokes a refusal on purpose.
    pub expects_complaints: bool,
    /// For a scenario that passes whether or not Planwire logs an error.
    pub forgives_errors: bool,
    /// It is aimed at `planwire`.
    pub tripwire: Tripwire,
    _host: Host,
    dir: TempDir,
}

pub enum Host {
    GitHub,
    GitLab,
    Gitea(Arc<Gitea>),
}

#[derive(Clone)]
pub struct Pull {
    pub number: u64,
    pub branch: String,
    pub head: String,
}

impl World {
    /// Planwire is not running yet.
    pub async fn new(binary: &Path, host: Host) -> Self {
        let temp = std::env::temp_dir().canonicalize().unwrap();
        let dir = tempfile::Builder::new()
            .prefix("planwire-world-")
            .tempdir_in(temp)
            .unwrap();
        ["outside", "server"]
            .iter()
            .for_each(|name| std::fs::create_dir(dir.path().join(name)).unwrap());
        let relay = Relay::start().await;
        let traffic = Traffic::default();
        let home = dir.path().join("forge");
        let (github, gitlab, forge) = match &host {
            Host::GitHub => {
                let (github, forge) = GitHub::start(&home, &relay.url, &traffic).await;
                (Some(github), None, forge)
            }
            Host::GitLab => {
                let (gitlab, forge) = GitLab::start(&home, &relay.url, &traffic).await;
                (None, Some(gitlab), forge)
            }
            Host::Gitea(gitea) => (None, None, gitea.new_repo(&relay.url).await),
        };
        let origin = forge.clone_url(Role::Author, &forge.repo);
        let clone = Git::init_with_origin(&dir.path().join("clone"), &origin).await;
        let setup = Setup::new(binary, &forge.repo, dir.path().join("outside"));
        let mut world = Self {
            balancer: Balancer::start().await,
            planwire: None,
            setup,
            slack: Slack::start(&traffic.tripwire).await,
            tripwire: traffic.tripwire.clone(),
            forgives_errors: false,
            forge,
            github,
            gitlab,
            traffic,
            relay,
            clone,
            expects_complaints: false,
            _host: host,
            dir,
        };
        if std::env::var_os("PLANWIRE_ON_RUNNERS").is_some() {
            world.use_runners("");
        }
        world
    }

    /// A path in the folder that stands for the infrastructure, where engines may write.
    pub fn path(&self, name: &str) -> String {
        self.dir
            .path()
            .join("outside")
            .join(name)
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// A path in the server's working directory, which is its home too.
    pub fn home(&self, name: &str) -> String {
        self.dir
            .path()
            .join("server")
            .join(name)
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// Pushes the repository's first commit, starts Planwire, and waits until it is following the
    /// repository.
    pub async fn begin(&mut self, files: &[(&str, &str)]) {
        self.clone.commit("Start", files).await;
        self.clone.run(&["push", "--quiet", "origin", "main"]).await;
        until("the forge to take in the push", async || {
            self.relay.webhooks().pop()
        })
        .await;
        self.start().await;
        self.settle().await;
    }

    /// Starts Planwire as `setup` says. One that is running is killed first.
    pub async fn start(&mut self) {
        self.stop();
        self.write_configuration();
        self.launch().await;
    }

    pub fn write_configuration(&self) {
        self.write_configuration_in(self.home("").as_ref());
    }

    fn write_configuration_in(&self, home: &Path) {
        let configuration = self.setup.configuration(&self.forge, &self.slack);
        std::fs::write(home.join("planwire.toml"), configuration).unwrap();
    }

    /// Starts Planwire with `planwire.toml` as it is.
    pub async fn launch(&mut self) {
        self.tripwire.expect_victim();
        self.planwire = Some(self.run_in(&self.home("")).await);
        self.balancer.lead_to(&self.planwire.as_ref().unwrap().url);
        self.tripwire
            .set_victim(self.planwire.as_ref().map(Planwire::pid));
        self.relay
            .forward_to(self.setup.webhook_secret.map(|_| self.webhook_url()));
        let over_http = self
            .planwire
            .as_ref()
            .filter(|_| self.setup.transport == Some(Transport::Http));
        self.slack
            .set_app_url(over_http.map(|planwire| planwire.url.clone()));
    }

    /// Starts another server, with a folder of its own, or starts it again. No webhook is sent to
    /// it.
    pub async fn replica(&self, name: &str) -> Planwire {
        let home = self.dir.path().join(format!("server-{name}"));
        std::fs::create_dir_all(&home).unwrap();
        self.write_configuration_in(&home);
        self.run_in(home.to_str().unwrap()).await
    }

    async fn run_in(&self, home: &str) -> Planwire {
        Planwire::start(&self.setup.binary, home.as_ref(), &self.variables()).await
    }

    /// The environment variables that the server is given.
    pub fn variables(&self) -> Vec<(String, String)> {
        let tokens = [
            ("SLACK_BOT_TOKEN", self.slack.token()),
            ("FORGE_TOKEN", self.forge.token(Role::Bot)),
        ];
        [
            &tokens.map(|(name, value)| (name.to_owned(), value.to_owned()))[..],
            &self.setup.variables,
        ]
        .concat()
    }

    /// From now on, webhooks go to this server.
    pub fn send_webhooks_to(&self, server: &Planwire) {
        self.relay.forward_to(Some(self.webhook_url_of(server)));
    }

    pub fn webhook_url(&self) -> String {
        self.webhook_url_of(self.planwire.as_ref().expect("Planwire is running"))
    }

    fn webhook_url_of(&self, server: &Planwire) -> String {
        format!("{}/webhooks/{}", server.url, self.forge.kind.name())
    }

    /// Makes `main` take a merge only with one approval, and with Planwire's statuses and one
    /// called `ci` passed. Planwire gets the further rights that the manual asks for to apply and
    /// merge an open pull.
    pub async fn protect_main(&self) {
        let checks = ["planwire/plan", "planwire/apply", "ci"];
        match self.forge.kind {
            Kind::GitHub => {
                let github = self.github.as_ref().unwrap();
                github.protect_main(1, &checks).await;
                github.permit(MERGING_PERMISSIONS).await;
            }
            Kind::GitLab => {
                let protect = |settings: &mut crate::gitlab::Settings| {
                    settings.has_ci = true;
                    settings.pipeline_must_succeed = true;
                };
                self.gitlab.as_ref().unwrap().configure(protect).await;
            }
            Kind::Gitea => {
                let rule = json!({
                    "rule_name": "main", "required_approvals": 1, "enable_status_check": true,
                    "status_check_contexts": checks,
                });
                self.forge
                    .call(Role::Author, Method::POST, "branch_protections", rule)
                    .await;
            }
        }
    }

    pub async fn make_public(&self) {
        match self.forge.kind {
            Kind::GitHub => self.github.as_ref().unwrap().make_public().await,
            Kind::GitLab => {
                self.gitlab
                    .as_ref()
                    .unwrap()
                    .configure(|settings| settings.is_public = true)
                    .await
            }
            Kind::Gitea => drop(
                self.forge
                    .call(Role::Author, Method::PATCH, "", json!({"private": false}))
                    .await,
            ),
        }
    }

    pub async fn pass_ci(&self, commit: &str) {
        let (path, fields) = match self.forge.kind {
            Kind::GitHub => (
                "check-runs".to_owned(),
                json!({"name": "ci", "head_sha": commit, "conclusion": "success"}),
            ),
            Kind::GitLab => return self.gitlab.as_ref().unwrap().finish_ci("success").await,
            Kind::Gitea => (
                format!("statuses/{commit}"),
                json!({"context": "ci", "state": "success", "description": ""}),
            ),
        };
        self.forge
            .call(Role::Author, Method::POST, &path, fields)
            .await;
    }

    /// Commits on top of the forge's copy of `from`, and pushes that to `branch`.
    pub async fn push(
        &self,
        from: &str,
        branch: &str,
        message: &str,
        files: &[(&str, &str)],
    ) -> String {
        self.clone.run(&["fetch", "--quiet", "origin", from]).await;
        self.clone
            .run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])
            .await;
        let head = self.clone.commit(message, files).await;
        self.clone
            .run(&[
                "push",
                "--quiet",
                "origin",
                &format!("HEAD:refs/heads/{branch}"),
            ])
            .await;
        head
    }

    pub async fn open_pull(&self, title: &str, files: &[(&str, &str)]) -> Pull {
        self.open_pull_into("main", title, files).await
    }

    pub async fn open_pull_into(&self, base: &str, title: &str, files: &[(&str, &str)]) -> Pull {
        let branch: String = title
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
            .chars()
            .take(40)
            .collect();
        let branch = branch.trim_matches('-').to_owned();
        let head = self.push(base, &branch, title, files).await;
        Pull {
            number: self
                .forge
                .open_pull(Role::Author, title, &branch, base)
                .await,
            branch,
            head,
        }
    }

    /// Merges and deletes the branch. Returns the commit that the base moved to.
    pub async fn merge(&self, pull: &Pull, method: &str) -> String {
        let commit = self.forge.merge(pull.number, method).await;
        self.clone
            .run(&["push", "--quiet", "origin", "--delete", &pull.branch])
            .await;
        commit
    }

    /// Waits for a status that is not pending, and for Planwire to fall quiet. Returns the status
    /// as it is then.
    pub async fn outcome(&self, commit: &str, context: &str) -> Status {
        let latest = async || self.forge.statuses(commit, context).await.pop();
        until(&format!("{context} on {commit}"), async || {
            latest().await.filter(|status| status.state != "pending")
        })
        .await;
        self.settle().await;
        latest().await.unwrap()
    }

    /// Waits until the latest status is in this state, whether or not Planwire falls quiet.
    pub async fn until_status(&self, commit: &str, context: &str, state: &str) -> Status {
        let latest = async || {
            self.forge
                .statuses(commit, context)
                .await
                .pop()
                .filter(|status| status.state == state)
        };
        until(&format!("{context} on {commit} to be {state}"), latest).await
    }

    /// Waits until Planwire has nothing left to do in the next minute. With no webhooks, it has
    /// polled by then.
    pub async fn settle(&self) {
        if self.setup.webhook_secret.is_none() {
            self.until_polled_after(chrono::Utc::now()).await;
        }
        // A job that is asked for again while it waits out a rate limit is due, and still cannot
        // run.
        let quiet = "SELECT COUNT(*) FROM repos WHERE NOT EXISTS (
            SELECT 1 FROM jobs WHERE claim IS NOT NULL OR (run_at < $1 AND not_before < $1))";
        let mut connection = self.database().await;
        until("Planwire to fall quiet", async || {
            let soon = chrono::Utc::now().timestamp_millis() + 60_000;
            let query = sqlx::query_scalar(quiet).bind(soon);
            let repos: i64 = query.fetch_one(&mut connection).await.unwrap();
            (repos > 0).then_some(())
        })
        .await;
        connection.close().await.unwrap();
    }

    /// Restarts Planwire, and waits for all that this sets off. It answers before its first poll is
    /// even queued.
    pub async fn restart_and_settle(&mut self) {
        self.planwire = None;
        let stopped_at = chrono::Utc::now();
        self.start().await;
        self.until_polled_after(stopped_at).await;
        self.settle().await;
    }

    /// Takes a copy of SQLite's file as the manual says, with the server running.
    pub async fn back_up(&self) {
        self.execute(&format!("VACUUM INTO '{}'", self.path("backup.db")))
            .await;
    }

    /// Stops the server, and puts that copy back.
    pub fn restore(&mut self) {
        self.stop();
        let file = |ending: &str| self.home(&format!("planwire-data/planwire.db{ending}"));
        std::fs::copy(self.path("backup.db"), file("")).unwrap();
        ["-wal", "-shm"]
            .into_iter()
            .for_each(|ending| drop(std::fs::remove_file(file(ending))));
    }

    /// Stops the server, and deletes all that it has stored.
    pub fn lose_data_dir(&mut self) {
        self.stop();
        // An engine may still be writing there.
        std::fs::rename(self.home("planwire-data"), self.dir.path().join("lost")).unwrap();
        std::fs::remove_dir_all(self.dir.path().join("lost")).ok();
    }

    /// Kills the server.
    pub fn stop(&mut self) {
        self.balancer.lead_to("");
        self.tripwire.set_victim(None);
        self.planwire = None;
    }

    pub async fn until_polled_after(&self, time: chrono::DateTime<chrono::Utc>) {
        let polled = format!(
            "repos WHERE comments_polled_at > {}",
            time.timestamp_millis()
        );
        until("a poll", async || {
            (self.count(&polled).await > 0).then_some(())
        })
        .await;
    }

    /// The root message of a pull and the replies to it. Empty if it has no thread.
    pub fn thread(&self, pull: &Pull) -> Vec<Message> {
        self.thread_in(slack::CHANNEL, pull)
    }

    pub fn thread_in(&self, channel: &str, pull: &Pull) -> Vec<Message> {
        let mut roots = self.slack.roots(channel);
        roots.retain(|root| {
            root.text
                .contains(&format!("|{} ", self.forge.label(pull.number)))
        });
        assert!(
            roots.len() <= 1,
            "#{} has {} threads",
            pull.number,
            roots.len()
        );
        roots
            .iter()
            .flat_map(|root| [vec![root.clone()], self.slack.replies(root)].concat())
            .collect()
    }

    pub fn alerts(&self) -> Vec<Message> {
        self.slack.roots(slack::ALERTS)
    }

    /// The log of each server in turn.
    pub fn log(&self) -> String {
        let mut homes: Vec<_> = self
            .dir
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        homes.sort();
        homes
            .iter()
            .filter_map(|home| std::fs::read_to_string(home.join("planwire.log")).ok())
            .collect()
    }

    /// Fails if Planwire sent anything that a real service would have refused, or logged an error,
    /// unexpectedly.
    pub async fn check_complaints(&self) {
        let mut complaints = self.slack.complaints();
        complaints.extend(self.traffic.complaints());
        let is_bad = |line: &&str| {
            (line.contains(" ERROR ") && !self.forgives_errors) || line.contains("panicked")
        };
        complaints.extend(self.log().lines().filter(is_bad).map(str::to_owned));
        assert_eq!(
            !complaints.is_empty(),
            self.expects_complaints,
            "{complaints:#?}"
        );
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("── Planwire's log ──\n{}── Slack ──", self.log());
            self.slack.messages().iter().for_each(|message| {
                eprintln!(
                    "[{} {:?}] {}",
                    message.channel, message.thread_ts, message.text
                )
            });
            eprintln!(
                "── The database ──\n{}",
                postmortem::database(&self.database_url())
            );
            if let Some(planwire) = &self.planwire {
                eprintln!(
                    "── Planwire's threads ──\n{}",
                    postmortem::threads(planwire.pid())
                );
            }
        }
    }
}
