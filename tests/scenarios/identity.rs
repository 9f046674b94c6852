//! Who a Slack user is on the forge, and what that account may do.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::forge::{Role, http};
use testkit::setup::Transport;
use testkit::slack::Member::*;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    a_link_takes_a_code_from_the_named_account,
    rights_are_checked_when_the_command_runs,
    an_app_for_a_whole_grid_knows_its_members
);
on_each_stand_in!(an_address_links_only_if_that_is_asked_for_and_it_is_verified);
on_gitea!(
    a_reader_on_gitea_can_look_and_not_act,
    teams_on_gitea_count_only_where_they_can_be_seen
);

async fn a_link_takes_a_code_from_the_named_account(world: &mut World) {
    world.setup.transport = Some(Transport::Socket);
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &running("app", "exit 1"))]).await;
    let link = format!(
        "link {}",
        code_in(&slash(world, Reviewer, "link @Reviewer").await.answered())
    );
    comment(world, Role::Stranger, &pull, &link)
        .await
        .refused("bad_code");
    slash(world, Reviewer, "status").await.refused("not_linked");
    let public = comment(world, Role::Reviewer, &pull, &link)
        .await
        .done("linked");
    assert_has(
        &public,
        &[
            "reviewer is now linked to `reviewer` (U0REVIEWER)",
            "`planwire unlink`",
        ],
    );
    comment(world, Role::Reviewer, &pull, &link)
        .await
        .refused("bad_code");
    slash(world, Reviewer, "status").await.answered();

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(&world.alerts()[0].text, &["merged by <@U0REVIEWER>"]);

    // A guest may link, and still may do nothing.
    let link = format!(
        "link {}",
        code_in(&slash(world, Guest, "link stranger").await.answered())
    );
    comment(world, Role::Stranger, &pull, &link)
        .await
        .done("linked");
    slash(world, Guest, "status").await.refused("outsider");
    comment(world, Role::Reviewer, &pull, "unlink")
        .await
        .done("unlinked");
    comment(world, Role::Reviewer, &pull, "unlink")
        .await
        .refused("nothing_to_unlink");
    slash(world, Reviewer, "status").await.refused("not_linked");
}

async fn an_address_links_only_if_that_is_asked_for_and_it_is_verified(world: &mut World) {
    world.setup.transport = Some(Transport::Socket);
    begin_with(world, &["app"], &[]).await;
    slash(world, Reviewer, "status").await.refused("not_linked");
    world.setup.forge = "link_by_email = true".into();
    if let Some(github) = &world.github {
        github.manage_users().await;
    }
    world.start().await;
    slash(world, Reviewer, "lock $").await.done("locked");
    assert_has(&latest(world, "froze").text, &["reviewer, in Slack, froze"]);
    slash(world, Namesake, "unlock $")
        .await
        .refused("not_linked");
}

async fn rights_are_checked_when_the_command_runs(world: &mut World) {
    let lists = "allow_apply = [\"acme/ops\", \"@Author\"]\nallow_force_unlock.\"prod/**\" = [\"acme/ops\"]";
    begin_talking(
        world,
        lists,
        &["dev", "prod/db"],
        &[("dev/main.tf", &traced(world, "dev"))],
    )
    .await;
    let github = world.github.clone().unwrap();
    github
        .permit(&format!(
            "{},members=read",
            testkit::github::LEAST_PERMISSIONS
        ))
        .await;
    assert_has(
        &slash(world, Reviewer, "apply $ -p dev")
            .await
            .refused("not_allowed"),
        &["`acme/ops`, `Author`"],
    );
    github.set_team("acme/ops", &[Role::Reviewer]).await;
    slash(world, Reviewer, "apply $ -p dev")
        .await
        .done("planning_branch");
    world.settle().await;

    // The confirmation waits behind a lock, and meanwhile its asker leaves the team.
    slash(world, Author, "lock $ -d **").await.done("locked");
    click(
        world,
        Reviewer,
        &latest(world, "waiting for confirmation"),
        "Apply",
    )
    .await
    .done("confirmed");
    github.set_team("acme/ops", &[]).await;
    slash(world, Reviewer, "unlock $ -d prod/db --force")
        .await
        .refused("not_allowed");
    slash(world, Reviewer, "unlock $ -p dev --force")
        .await
        .done("force_unlocked");
    world.settle().await;
    assert_has(
        &latest(world, "by force").text,
        &["<@U0AUTHOR>", "freed your lock on `dev`"],
    );
    assert_has(
        &latest(world, "Stopped").text,
        &["reviewer may no longer apply it"],
    );
    assert_eq!(journal(world), [""; 0]);

    github.set_write_access(Role::Reviewer, Some(false)).await;
    slash(world, Reviewer, "plan $").await.refused("no_access");
    assert_has(
        &slash(world, Reviewer, "locks").await.answered(),
        &["`prod/db` is locked by author"],
    );
    github.set_write_access(Role::Reviewer, None).await;
    assert!(
        !slash(world, Reviewer, "locks $")
            .await
            .refused("unknown_repo")
            .contains("Did you mean")
    );
    assert_has(
        &slash(world, Reviewer, "locks").await.answered(),
        &["no repository that you can read"],
    );
}

async fn a_reader_on_gitea_can_look_and_not_act(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Stranger, &format!("status {}/$", world.forge.url))
        .await
        .answered();
    slash(world, Stranger, "lock $").await.refused("no_access");
    world
        .forge
        .call(
            Role::Author,
            Method::DELETE,
            "collaborators/stranger",
            Value::Null,
        )
        .await;
    slash(world, Stranger, "status $")
        .await
        .refused("unknown_repo");
}

/// In an organisation, Gitea lists a reader among the assignees, and gives a writer the permission
/// `none`.
async fn teams_on_gitea_count_only_where_they_can_be_seen(world: &mut World) {
    let api = world.forge.api.clone();
    let token = world.forge.token(Role::Author).to_owned();
    let call = async |method: Method, path: String, body: Value| {
        let response = http()
            .request(method, format!("{api}/{path}"))
            .bearer_auth(&token)
            .json(&body)
            .send()
            .await
            .unwrap();
        response
            .error_for_status()
            .unwrap()
            .json::<Value>()
            .await
            .unwrap_or_default()
    };
    call(Method::POST, "orgs".into(), json!({"username": "acme"})).await;
    let mut teams = Vec::new();
    for (name, access, member) in [
        ("writers", "write", "reviewer"),
        ("readers", "read", "stranger"),
    ] {
        let units = json!({"repo.code": access, "repo.pulls": access});
        let team = json!({"name": name, "permission": access, "units_map": units, "includes_all_repositories": true});
        teams.push(call(Method::POST, "orgs/acme/teams".into(), team).await["id"].clone());
        call(
            Method::PUT,
            format!("teams/{}/members/{member}", teams.last().unwrap()),
            json!({}),
        )
        .await;
    }
    for login in ["reviewer", "stranger"] {
        world
            .forge
            .call(
                Role::Author,
                Method::DELETE,
                &format!("collaborators/{login}"),
                Value::Null,
            )
            .await;
    }
    world
        .forge
        .call(
            Role::Author,
            Method::POST,
            "transfer",
            json!({"new_owner": "acme"}),
        )
        .await;
    world.forge.repo = world.forge.repo.replace("author/", "acme/");
    world
        .forge
        .call(
            Role::Author,
            Method::PUT,
            "collaborators/planwire",
            json!({"permission": "admin"}),
        )
        .await;
    world
        .clone
        .run(&[
            "remote",
            "set-url",
            "origin",
            &world.forge.clone_url(Role::Author, &world.forge.repo),
        ])
        .await;
    world.setup.repo_name = world.forge.repo.clone();
    begin_talking(world, "allow_apply = [\"acme/writers\"]", &["app"], &[]).await;

    assert_has(
        &slash(world, Reviewer, "lock $").await.refused("fault"),
        &["the team writers, add Planwire's account"],
    );
    for team in &teams {
        call(
            Method::PUT,
            format!("teams/{team}/members/planwire"),
            json!({}),
        )
        .await;
    }
    slash(world, Stranger, "lock $").await.refused("no_access");
    slash(world, Author, "apply $").await.refused("not_allowed");
    slash(world, Reviewer, "apply $")
        .await
        .done("planning_branch");
    world.settle().await;
}

async fn an_app_for_a_whole_grid_knows_its_members(world: &mut World) {
    world.slack.install_for_grid();
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Reviewer, "lock $").await.done("locked");
    for member in [Guest, Outsider] {
        slash(world, member, "status").await.refused("outsider");
    }
}
