//! Works out who may do what on GitLab, and which accounts are bots.

use gitlab::api::{groups, projects, users};
use serde::Deserialize;

use super::GitLab;
use super::client::{Client, below_project, call};
use super::wire::User;
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteResult, unless_gone};
use crate::domain::rights::Access;
use crate::forge::api::Call;

/// The access level of a Guest. GitLab adds roles between these three now and then, so levels are
/// compared as numbers.
const GUEST: u64 = 10;
const REPORTER: u64 = 20;
const DEVELOPER: u64 = 30;

#[derive(Deserialize)]
struct Account {
    #[serde(flatten)]
    user: User,
    state: String,
    /// The address on the account's profile. GitLab lets an account show only one that it has
    /// verified.
    public_email: Option<String>,
    /// Whether the account is a bot. Lists of users leave it out.
    #[serde(default)]
    bot: bool,
}

#[derive(Deserialize)]
struct Member {
    access_level: u64,
    /// The state of the membership. On a paid tier, it is `awaiting` until someone grants a seat.
    membership_state: Option<String>,
}

impl Member {
    fn level(self) -> u64 {
        if self.membership_state.is_none_or(|state| state == "active") {
            self.access_level
        } else {
            0
        }
    }
}

/// Whether `login` has this access to the project. Membership counts however it comes: directly,
/// from a group above the project, or from one that it is shared with.
pub async fn has_access(
    gitlab: &GitLab,
    repo: &RepoName,
    login: &str,
    need: Access,
) -> RemoteResult<bool> {
    let Some(id) = active_id(&gitlab.client, login).await? else {
        return Ok(false);
    };
    let endpoint = projects::members::AllProjectMember::builder()
        .project(&repo.path)
        .user(id)
        .build();
    let level = unless_gone(gitlab.client.one(call(endpoint)?).await)?.map_or(0, Member::level);
    if need == Access::Write {
        return Ok(level >= DEVELOPER);
    }
    if level >= REPORTER {
        return Ok(true);
    }
    let project = gitlab.project(repo).await?;
    let shown = [
        &project.repository_access_level,
        &project.merge_requests_access_level,
    ];
    if shown
        .iter()
        .any(|feature| feature.as_deref() != Some("enabled"))
    {
        return Ok(false);
    }
    Ok(match project.visibility.as_deref() {
        Some("public") => true,
        // An external user cannot read an internal project, and only administrators are told who is
        // one.
        Some("internal") => level >= GUEST,
        _ => false,
    })
}

/// Lists the scope and the role that Planwire's token needs and lacks.
pub async fn lacking(
    gitlab: &GitLab,
    repo: &RepoName,
    own_login: &str,
) -> RemoteResult<Vec<String>> {
    #[derive(Deserialize)]
    struct Token {
        scopes: Vec<String>,
    }
    let token = unless_gone(
        gitlab
            .client
            .one::<Token>(Call::get("/personal_access_tokens/self"))
            .await,
    )?;
    let rights = [
        (
            "the scope api",
            token.is_none_or(|token| token.scopes.iter().any(|scope| scope == "api")),
        ),
        (
            "the Developer role",
            has_access(gitlab, repo, own_login, Access::Write).await?,
        ),
    ];
    Ok(rights
        .into_iter()
        .filter(|(_, is_held)| !is_held)
        .map(|(right, _)| right.to_owned())
        .collect())
}

/// Lists the users of the project who are not among the members that GitLab shows. Before 17.0,
/// those are the members of a private group that it is shared with.
pub async fn hidden(client: &Client, repo: &RepoName) -> RemoteResult<Vec<String>> {
    let users = below_project(http::Method::GET, &repo.path, "users");
    let members = projects::members::AllProjectMembers::builder()
        .project(&repo.path)
        .build();
    let users: Vec<User> = client.all(users).await?;
    let members: Vec<User> = client.all(call(members)?).await?;
    Ok(users
        .into_iter()
        .filter(|user| members.iter().all(|member| member.id != user.id))
        .map(|user| user.username)
        .collect())
}

/// Whether `login` is a direct member of the group. Only those count, as in GitLab's approval
/// rules. With the members of the groups above, a list that names `acme/platform` would let in all
/// of `acme`.
pub async fn is_in_group(client: &Client, group: &str, login: &str) -> RemoteResult<bool> {
    let Some(id) = active_id(client, login).await? else {
        return Ok(false);
    };
    let endpoint = groups::members::GroupMember::builder()
        .group(group)
        .user(id)
        .build();
    Ok(unless_gone(client.one(call(endpoint)?).await)?.map_or(0, Member::level) >= GUEST)
}

pub async fn sees_group(client: &Client, group: &str) -> RemoteResult<bool> {
    let members = call(
        groups::members::GroupMembers::builder()
            .group(group)
            .build(),
    )?;
    Ok(unless_gone(client.one::<Vec<Member>>(members).await)?.is_some())
}

/// Whether the account is a bot, which GitLab is asked once for each account. A service account can
/// have any name, and a note does not say what its author is.
pub async fn is_bot(gitlab: &GitLab, user: &User) -> RemoteResult<bool> {
    if let Some(known) = gitlab.bots.lock().get(&user.id) {
        return Ok(*known);
    }
    let account = gitlab
        .client
        .one::<Account>(call(users::User::builder().user(user.id).build())?)
        .await;
    let is_bot = unless_gone(account)?.is_some_and(|account| account.bot);
    gitlab.bots.lock().insert(user.id, is_bot);
    Ok(is_bot)
}

/// Searches for the one account whose profile shows this address. The search also finds names that
/// look like the address, so each profile is checked.
pub async fn login_by_email(client: &Client, email: &str) -> RemoteResult<Option<String>> {
    let mut owners = Vec::new();
    for found in client
        .all::<User>(call(users::Users::builder().search(email).build())?)
        .await?
    {
        let account: Account = client
            .one(call(users::User::builder().user(found.id).build())?)
            .await?;
        if account
            .public_email
            .is_some_and(|shown| shown.eq_ignore_ascii_case(email))
        {
            owners.push(account.user.username);
        }
    }
    Ok(owners.pop().filter(|_| owners.is_empty()))
}

/// Returns the id of the account `login`, if it is active. That must be checked, because a blocked
/// account stays on the lists of members.
async fn active_id(client: &Client, login: &str) -> RemoteResult<Option<u64>> {
    let found: Vec<Account> = client
        .all(call(users::Users::builder().username(login).build())?)
        .await?;
    Ok(found
        .iter()
        .find(|account| account.user.is(login) && account.state == "active")
        .map(|account| account.user.id))
}
