//! The `Dialect` for GitHub and GitHub Enterprise Server, which are called through octocrab.

mod app;
mod checks;
mod graphql;
pub mod installation;
mod merge;
mod required_reviewers;
mod rights;
mod rules;
mod rulesets;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use self::app::App;
use self::transport::Octo;
use super::api::{Api, ApiOptions, Call, ErrorHints, encoded};
use super::rest::{Dialect, RestForge, comments, webhook, wire};
use super::{Merging, rest};
use crate::config::{ForgeSettings, Secret};
use crate::domain::Timestamp;
use crate::domain::commit::CommitId;
use crate::domain::commit_status::StatusNames;
use crate::domain::pull::merge_blocker::{Check, MergeBlocker};
use crate::domain::pull::{MergeMethod, Pull, RepoName};
use crate::domain::remote::rate_limit::Throttle;
use crate::domain::remote::{RemoteResult, unless_gone};
use crate::domain::rights::{Access, RequiredPermissions};
use crate::domain::rollout::destruction::Push;
use crate::util::redact::Secrets;

const TOKEN_ADVICE: ErrorHints =
    ErrorHints::of_token("give the forge's `token` write access to pulls and statuses");

/// How Planwire signs in to GitHub: with an account's token, or as an App.
#[derive(Clone)]
pub enum GitHub {
    Account(Secret),
    App(Arc<App>),
}

pub fn connect(settings: &ForgeSettings) -> anyhow::Result<RestForge<GitHub>> {
    let root = settings
        .api_url
        .as_ref()
        .map_or_else(|| api_of(settings.url()), ToString::to_string);
    let (github, advice) = match settings.app() {
        Some((id, key)) => (
            GitHub::App(Arc::new(App::new(&root, id, key)?)),
            app::ERROR_HINTS,
        ),
        None => (GitHub::Account(settings.token()?.clone()), TOKEN_ADVICE),
    };
    let api = Api::new(
        &root,
        Arc::new(Octo::with_tokens(&root, github.clone())?),
        options(advice),
    );
    Ok(RestForge::new(settings, api, github))
}

fn options(advice: ErrorHints) -> ApiOptions {
    // GitHub takes 80 writes in a minute.
    ApiOptions {
        page_size: ("per_page", 100),
        writes: Throttle::new(20, Duration::from_secs(1)),
        advice,
    }
}

fn api_of(web: &str) -> String {
    match web.strip_prefix("https://") {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
            format!("https://api.{host}")
        }
        _ => format!("{web}/api/v3"),
    }
}

/// Lists the latest pushes and other changes to a branch, newest first.
async fn activity(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Value>> {
    let reference = encoded(&format!("refs/heads/{branch}"));
    api.call(
        Call::get(format!(
            "/repos/{}/activity?ref={reference}&per_page=100",
            repo.path
        ))
        .polled(),
    )
    .await?
    .json()
}

#[async_trait]
impl Dialect for GitHub {
    const WEBHOOKS: webhook::Format = webhook::Format {
        signature_headers: &["x-hub-signature-256"],
        signature_prefix: "sha256=",
        event_headers: &["x-github-event"],
        delivery_headers: &["x-github-delivery"],
        pull_events: &[(
            "pull_request",
            &[
                "opened",
                "reopened",
                "synchronize",
                "edited",
                "closed",
                "ready_for_review",
                "converted_to_draft",
                "stacked",
                "review_requested",
                "review_request_removed",
            ],
        )],
        review_events: &[("pull_request_review", &["submitted", "edited", "dismissed"])],
        comment_events: &[
            ("issue_comment", &["created", "edited", "deleted"]),
            (
                "pull_request_review_comment",
                &["created", "edited", "deleted"],
            ),
        ],
    };
    const HAS_MERGE_QUEUES: bool = true;
    const APPROVE: &str = "APPROVE";

    fn label_key(label: &wire::Label) -> Value {
        label.name.as_str().into()
    }

    fn withdrawal(review_path: String, why: &str) -> Call {
        Call::new(http::Method::PUT, format!("{review_path}/dismissals"))
            .json(&serde_json::json!({"message": why}))
    }

    async fn other_checks(
        api: &Api,
        repo: &RepoName,
        commit: &CommitId,
    ) -> RemoteResult<Vec<Check>> {
        checks::latest(api, repo, commit, None).await
    }

    async fn was_edited(api: &Api, repo: &RepoName, comment: &str) -> RemoteResult<bool> {
        graphql::was_edited(api, repo, comment).await
    }

    async fn pushed_at(api: &Api, repo: &RepoName, pull: &Pull) -> RemoteResult<Option<Timestamp>> {
        if pull.is_fork {
            return Ok(None);
        }
        let moves = unless_gone(activity(api, repo, &pull.head_branch).await)?.unwrap_or_default();
        let first = moves.iter().rfind(|it| it["after"] == pull.head.as_str());
        let time = first
            .and_then(|it| chrono::DateTime::parse_from_rfc3339(it["timestamp"].as_str()?).ok());
        Ok(time.map(|time| time.timestamp_millis()))
    }

    async fn allowed_by_rules(
        api: &Api,
        repo: &RepoName,
        branch: &str,
    ) -> RemoteResult<Vec<MergeMethod>> {
        let rules = rulesets::Rules::of(api, repo, branch).await?;
        Ok(MergeMethod::ALL
            .into_iter()
            .filter(|method| rules.allow(*method))
            .collect())
    }

    fn minted_secrets(&self) -> Secrets {
        match self {
            Self::Account(_) => Secrets::default(),
            Self::App(app) => app.secrets(),
        }
    }

    async fn git_token(&self, api: &Api, repo: &RepoName) -> RemoteResult<Secret> {
        match self {
            Self::Account(token) => Ok(token.clone()),
            Self::App(app) => app.git_token(api, repo).await,
        }
    }

    async fn own_login(&self, api: &Api) -> RemoteResult<String> {
        match self {
            Self::Account(_) => rest::account_login(api).await,
            Self::App(app) => app.login().await,
        }
    }

    async fn repositories(&self, api: &Api) -> RemoteResult<Vec<wire::ListedRepository>> {
        match self {
            Self::Account(_) => rest::account_repositories(api).await,
            Self::App(app) => app.repositories(api).await,
        }
    }

    async fn merge(
        api: &Api,
        repo: &RepoName,
        pull: &Pull,
        method: MergeMethod,
    ) -> RemoteResult<Merging> {
        merge::merge(api, repo, pull, method).await
    }

    async fn pulls_of_commit(api: &Api, commit_path: &str) -> RemoteResult<Vec<wire::Pull>> {
        api.list(&format!("{commit_path}/pulls")).await
    }

    async fn pushes(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Vec<Push>> {
        let push = |activity: &Value| {
            Push::new(
                activity["before"].as_str()?,
                activity["after"].as_str()?,
                activity["actor"]["login"].as_str()?,
            )
        };
        Ok(activity(api, repo, branch)
            .await?
            .iter()
            .filter_map(push)
            .collect())
    }

    async fn requires_approval(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
        rules::requires_approval(api, repo, branch).await
    }

    async fn has_access(
        api: &Api,
        repo: &RepoName,
        login: &str,
        need: Access,
    ) -> RemoteResult<bool> {
        let path = format!(
            "/repos/{}/collaborators/{}/permission",
            repo.path,
            encoded(login)
        );
        let found = unless_gone(api.get::<wire::Permission>(&path).await)?;
        Ok(found.is_some_and(|found| wire::grants(&found.permission, need)))
    }

    async fn lacking_rights(
        &self,
        api: &Api,
        repo: &RepoName,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        match self {
            Self::Account(_) => rights::lacking_in_token(api, repo, required).await,
            Self::App(app) => Ok(rights::lacking_in_app(
                &app.permissions_on(repo).await?,
                required,
            )),
        }
    }

    async fn lacking_optional_rights(
        &self,
        api: &Api,
        repo: &RepoName,
        branch: &str,
        required: RequiredPermissions,
    ) -> RemoteResult<Vec<String>> {
        let mut lacking = match self {
            Self::Account(_) => rights::optional_in_token(api, repo, branch, required).await?,
            Self::App(app) => rights::optional_in_app(&app.permissions_on(repo).await?, required),
        };
        if (required.merges || required.applies_open_pulls)
            && !graphql::may_push(api, repo, branch).await?
        {
            lacking.push(format!(
                "a place among those who may push to {branch}, if its protection lists them"
            ));
        }
        Ok(lacking)
    }

    async fn is_in_team(api: &Api, org: &str, team: &str, login: &str) -> RemoteResult<bool> {
        let membership = api
            .get::<Value>(&format!(
                "/orgs/{}/teams/{team}/memberships/{}",
                encoded(org),
                encoded(login)
            ))
            .await;
        // Someone who has only been invited is `pending`.
        Ok(unless_gone(membership)?.is_some_and(|membership| membership["state"] == "active"))
    }

    async fn sees_team(api: &Api, org: &str, team: &str) -> RemoteResult<bool> {
        let members = api
            .get::<Value>(&format!(
                "/orgs/{}/teams/{team}/members?per_page=1",
                encoded(org)
            ))
            .await;
        Ok(unless_gone(members)?.is_some())
    }

    /// Searches for the one account whose profile shows this address. GitHub lets an account show
    /// only an address that it has verified. The search also finds near misses, so each profile is
    /// checked.
    async fn login_by_email(api: &Api, email: &str) -> RemoteResult<Option<String>> {
        let mut owners = Vec::new();
        for login in graphql::search_users(api, &format!("\"{email}\" in:email type:user")).await? {
            let profile: Value = api.get(&format!("/users/{}", encoded(&login))).await?;
            if profile["email"]
                .as_str()
                .is_some_and(|shown| shown.eq_ignore_ascii_case(email))
            {
                owners.push(login);
            }
        }
        Ok(owners.pop().filter(|_| owners.is_empty()))
    }

    async fn merge_blocker(
        forge: &RestForge<Self>,
        repo: &RepoName,
        pull: &Pull,
        own: &StatusNames,
    ) -> RemoteResult<Option<MergeBlocker>> {
        rules::merge_blocker(&forge.api, repo, pull, own).await
    }

    fn code_comment_paths(pull_path: &str, _: &[comments::Review]) -> Vec<String> {
        vec![format!("{pull_path}/comments")]
    }
}
