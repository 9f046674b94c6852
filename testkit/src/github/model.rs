//! What the GitHub stand-in knows, and how it writes that as JSON.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::app::{App, Permissions};
use super::merge::Group;
use super::shapes::{self, filled, user};
use crate::forge::{http, sign};
use crate::git::Git;
use crate::traffic::Traffic;

#[derive(Default)]
pub struct Site {
    pub url: String,
    pub repos: BTreeMap<String, Repo>,
    /// By token.
    pub accounts: BTreeMap<String, Account>,
    pub app: Option<App>,
    pub is_public: bool,
    /// Its accounts are Enterprise Managed Users, which a search through REST leaves out.
    pub has_managed_users: bool,
    pub traffic: Traffic,
    /// The logins in each team, by `org/team`.
    pub teams: BTreeMap<String, Vec<String>>,
    webhook_url: String,
    deliveries: u64,
}

#[derive(Clone, Default)]
pub struct Account {
    pub login: String,
    pub access: BTreeMap<String, Access>,
    /// `None` for a token that can do all that its account can.
    pub permissions: Option<Permissions>,
    /// Set for the token of an App's installation.
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub struct Repo {
    pub name: String,
    pub git: Git,
    /// A pull's number is its place here, plus one.
    pub pulls: Vec<Pull>,
    pub comments: BTreeMap<u64, Comment>,
    pub comments_made: u64,
    /// Newest first, with their commits.
    pub statuses: Vec<(String, Value)>,
    /// The moves of its branches, newest first.
    pub activity: Vec<Value>,
    pub check_runs: Vec<Value>,
    /// Each has a check suite of its own, with the same id.
    pub workflow_runs: Vec<Value>,
    /// Those that its settings have turned off.
    pub forbidden_merge_methods: Vec<&'static str>,
    /// Now and then, a new comment's two times are a second apart.
    pub saves_comments_slowly: bool,
    /// For this many more answers, it has not worked out whether a pull can merge.
    pub undecided_answers: usize,
    pub labels: Vec<Value>,
    pub queue: Vec<Group>,
    /// Each has its pulls from the bottom up. A stack's number is its place here, plus one.
    pub stacks: Vec<Vec<usize>>,
    /// Webhooks that are yet to be sent: the event's name and its payload.
    pub events: Vec<(&'static str, Value)>,
    pub protection: Protection,
    branches: BTreeMap<String, String>,
}

/// That of `main`.
#[derive(Default)]
pub struct Protection {
    pub approvals: usize,
    pub checks: Vec<String>,
    pub needs_queue: bool,
    /// It lists who may push, and Planwire is not among them.
    pub restricts_pushes: bool,
    /// More rules of a ruleset, each with whether it is met. GitHub's decision on the reviews
    /// leaves them out.
    pub rules: Vec<(Value, bool)>,
}

#[derive(Default)]
pub struct Pull {
    pub title: String,
    pub author: String,
    pub branch: String,
    pub head: String,
    pub base: String,
    pub is_draft: bool,
    pub is_fork: bool,
    pub is_closed: bool,
    pub merge: Option<Merge>,
    pub reviews: Vec<Value>,
    pub labels: Vec<Value>,
    pub has_open_thread: bool,
    pub requested_reviewers: Vec<crate::forge::Role>,
    pub requested_teams: Vec<&'static str>,
    /// The method of a merge that is to be done in the background.
    pub asked_merge: Option<String>,
    pub updated_at: String,
}

pub struct Merge {
    pub commit: String,
    /// The base's tip just before.
    pub onto: String,
    pub at: String,
    pub by: String,
}

pub struct Comment {
    pub pull: usize,
    pub author: String,
    pub body: String,
    /// Set for a comment on the code.
    pub path: Option<String>,
    pub created_at: String,
    pub updated_at: String,
    pub is_edited: bool,
}

/// GitHub counts whole seconds.
pub fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn now() -> String {
    stamp(Utc::now())
}

impl Access {
    pub fn new(may_write: bool) -> Self {
        if may_write { Self::Write } else { Self::Read }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

impl Account {
    /// `needed` is a permission as GitHub writes it.
    pub fn is_permitted(&self, needed: &str) -> bool {
        let has_all = |held: &Permissions| {
            super::app::permissions(needed)
                .iter()
                .all(|(name, level)| held.get(name) >= Some(level))
        };
        self.permissions.as_ref().is_none_or(has_all)
    }
}

impl Site {
    pub fn new(webhook_url: &str, traffic: Traffic) -> Self {
        Self {
            webhook_url: webhook_url.to_owned(),
            traffic,
            ..Self::default()
        }
    }

    pub fn account(&self, token: &str) -> Option<Account> {
        self.accounts
            .get(token)
            .filter(|account| account.expires_at.is_none_or(|at| at > Utc::now()))
            .cloned()
    }

    pub fn grant(&mut self, token: &str, login: &str, repo: &str, access: Access) {
        let account = self.accounts.entry(token.to_owned()).or_default();
        account.login = login.to_owned();
        account.access.insert(repo.to_owned(), access);
    }

    pub async fn send_webhooks(&mut self) {
        for repo in self.repos.values_mut() {
            for (event, mut payload) in std::mem::take(&mut repo.events) {
                payload["repository"] = json!({"id": 1, "full_name": repo.name});
                self.deliveries += 1;
                let body = payload.to_string();
                let request = http()
                    .post(&self.webhook_url)
                    .timeout(crate::forge::WEBHOOK_TIMEOUT)
                    .header("content-type", "application/json")
                    .header("x-github-event", event)
                    .header("x-github-delivery", self.deliveries)
                    .header(
                        "x-hub-signature-256",
                        format!("sha256={}", sign(body.as_bytes())),
                    );
                // GitHub does not send a webhook again, whatever the answer.
                request.body(body).send().await.ok();
            }
        }
    }
}

impl Repo {
    pub fn new(name: &str, git: Git) -> Self {
        Self {
            name: name.to_owned(),
            git,
            ..Self::default()
        }
    }

    pub fn announce(&mut self, event: &'static str, action: &str, number: usize) {
        self.pulls[number - 1].updated_at = now();
        self.events.push((
            event,
            json!({"action": action, "pull_request": self.pull_json("", number, true)}),
        ));
    }

    /// Announces the branches that have moved, and moves the heads of their pulls.
    pub async fn notice_pushes(&mut self, by: &str, kind: &str) {
        let before = std::mem::replace(&mut self.branches, self.git.branches().await);
        for (name, tip) in self
            .branches
            .iter()
            .filter(|(name, tip)| before.get(*name) != Some(tip))
        {
            self.events.push((
                "push",
                json!({"ref": format!("refs/heads/{name}"), "after": tip}),
            ));
            let activity = json!({
                "id": self.activity.len(), "ref": format!("refs/heads/{name}"), "after": tip, "actor": user(by),
                "before": before.get(name).cloned().unwrap_or("0".repeat(40)), "timestamp": now(),
                "activity_type": if before.contains_key(name) { kind } else { "branch_creation" },
            });
            self.activity.insert(0, shapes::node(activity, ""));
        }
        for number in 1..=self.pulls.len() {
            let pull = &mut self.pulls[number - 1];
            let Some(tip) = self
                .branches
                .get(&pull.branch)
                .filter(|tip| !pull.is_closed && **tip != pull.head)
            else {
                continue;
            };
            let action = if pull.head.is_empty() {
                "opened"
            } else {
                "synchronize"
            };
            pull.head = tip.clone();
            self.git
                .run(&["update-ref", &format!("refs/pull/{number}/head"), tip])
                .await;
            self.announce("pull_request", action, number);
        }
    }

    /// A pull in a list has fewer fields than one that was asked for.
    pub fn pull_json(&self, site_url: &str, number: usize, in_full: bool) -> Value {
        let pull = &self.pulls[number - 1];
        let side = |branch: &str, tip: &str, repo: u64| {
            json!({
                "ref": branch, "label": format!("acme:{branch}"), "sha": tip, "user": user("acme"),
                "repo": shapes::repository(repo, &self.name),
            })
        };
        let team = |slug: &&str| {
            let mut team = shapes::team(1, slug);
            team.as_object_mut()
                .unwrap()
                .retain(|key, _| !in_full || key != "parent");
            team
        };
        let fields = shapes::pull(json!({
            "id": number + 1000,
            "number": number,
            "title": pull.title,
            "html_url": format!("{site_url}/{}/pull/{number}", self.name),
            "user": user(&pull.author),
            "requested_reviewers": Value::from_iter(pull.requested_reviewers.iter().map(|role| user(role.login()))),
            "requested_teams": Value::from_iter(pull.requested_teams.iter().map(team)),
            "state": if pull.is_closed { "closed" } else { "open" },
            "draft": pull.is_draft,
            "stack": self.place_in_stack(number),
            "head": side(&pull.branch, &pull.head, if pull.is_fork { 2 } else { 1 }),
            "base": side(&pull.base, self.branches.get(&pull.base).map_or("", String::as_str), 1),
            "updated_at": pull.updated_at,
            "merged_at": pull.merge.as_ref().map(|merge| &merge.at),
            // Until the merge, this is a test merge that is on no branch.
            "merge_commit_sha": pull.merge.as_ref().map_or("7e57".repeat(10), |merge| merge.commit.clone()),
        }));
        let more = [
            ("merged", json!(pull.merge.is_some())),
            (
                "merged_by",
                json!(pull.merge.as_ref().map(|merge| user(&merge.by))),
            ),
            ("maintainer_can_modify", json!(false)),
            (
                "additions deletions changed_files comments commits review_comments",
                json!(0),
            ),
        ];
        if in_full {
            filled(fields, &more)
        } else {
            fields
        }
    }
}
