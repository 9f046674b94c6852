//! The fields that GitHub always sends and that no scenario cares about, so that replies have their
//! published shapes.

use serde_json::{Value, json};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const SITE: &str = "https://github.example";

/// `fields`, with more of them. Each list of `more` has names with spaces between them, and the
/// value that they get.
pub fn filled(mut fields: Value, more: &[(&str, Value)]) -> Value {
    for (names, value) in more {
        for name in names.split_whitespace() {
            fields
                .as_object_mut()
                .unwrap()
                .entry(name)
                .or_insert_with(|| value.clone());
        }
    }
    fields
}

/// `fields`, with a URL under each of these names.
pub fn linked(fields: Value, names: &str) -> Value {
    filled(fields, &[(names, json!(SITE))])
}

/// The same for a thing that also has an id in GraphQL.
pub fn node(fields: Value, links: &str) -> Value {
    filled(linked(fields, links), &[("node_id", json!("N"))])
}

pub fn links(names: &str) -> Value {
    filled(json!({}), &[(names, json!({"href": SITE}))])
}

pub fn dated(fields: Value) -> Value {
    filled(fields, &[("created_at updated_at", json!(LONG_AGO))])
}

pub fn user(login: &str) -> Value {
    let id = login.bytes().fold(0_u32, |id, byte| {
        id.wrapping_mul(31).wrapping_add(byte.into())
    });
    let kind = if login.ends_with("[bot]") {
        "Bot"
    } else {
        "User"
    };
    node(
        json!({"login": login, "id": id, "type": kind, "gravatar_id": "", "site_admin": false}),
        "url html_url avatar_url events_url followers_url following_url gists_url organizations_url \
         received_events_url repos_url starred_url subscriptions_url",
    )
}

pub fn profile(login: &str) -> Value {
    let more = [
        ("email", json!(format!("{login}@example.com"))),
        ("name bio blog company hireable location", Value::Null),
        ("followers following public_gists public_repos", json!(0)),
    ];
    dated(filled(user(login), &more))
}

pub fn team(id: u64, slug: &str) -> Value {
    let fields = json!({
        "id": id, "name": slug, "slug": slug, "description": null, "parent": null, "permission": "push",
        "type": "organization",
    });
    node(fields, "url html_url members_url repositories_url")
}

pub fn repository(id: u64, full_name: &str) -> Value {
    let (owner, name) = full_name.split_once('/').unwrap();
    let fields = json!({"id": id, "name": name, "full_name": full_name, "owner": user(owner), "default_branch": "main"});
    let more = [
        ("private has_issues", json!(true)),
        (
            "fork archived disabled has_discussions has_downloads has_pages has_projects has_wiki",
            json!(false),
        ),
        (
            "description homepage language license mirror_url",
            Value::Null,
        ),
        (
            "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count",
            json!(0),
        ),
        ("pushed_at", json!(LONG_AGO)),
    ];
    node(
        dated(filled(fields, &more)),
        "url html_url archive_url assignees_url blobs_url branches_url clone_url collaborators_url comments_url \
         commits_url compare_url contents_url contributors_url deployments_url downloads_url events_url forks_url \
         git_commits_url git_refs_url git_tags_url git_url hooks_url issue_comment_url issue_events_url issues_url \
         keys_url labels_url languages_url merges_url milestones_url notifications_url pulls_url releases_url ssh_url \
         stargazers_url statuses_url subscribers_url subscription_url svn_url tags_url teams_url trees_url",
    )
}

pub fn pull(fields: Value) -> Value {
    let more = [
        ("assignee auto_merge body closed_at milestone", Value::Null),
        ("labels", json!([])),
        ("locked", json!(false)),
        ("author_association", json!("MEMBER")),
        (
            "_links",
            links("self html issue comments commits statuses review_comment review_comments"),
        ),
    ];
    let urls = "url comments_url commits_url diff_url issue_url patch_url review_comment_url review_comments_url statuses_url";
    node(dated(filled(fields, &more)), urls)
}

pub fn commit(id: &str, parents: &[String], message: &str, date: &str) -> Value {
    let signature = json!({"name": "author", "email": "author@example.com", "date": date});
    let pointer = |id: &str| linked(json!({"sha": id}), "url");
    let details = json!({
        "message": message, "author": signature, "committer": signature, "tree": pointer(id), "comment_count": 0,
    });
    let parents: Vec<Value> = parents.iter().map(|parent| pointer(parent)).collect();
    let fields = json!({"sha": id, "commit": linked(details, "url"), "author": null, "committer": null, "parents": parents});
    node(fields, "url html_url comments_url")
}
