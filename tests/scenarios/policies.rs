//! Policies, checked by real Conftest.

use testkit::forge::Role;
use testkit::slack::Member;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    a_merge_is_held_until_an_owner_waives_the_policy,
    a_waiver_is_for_one_plan_and_carries_over_to_its_merge,
    a_broken_policy_fails_closed,
    a_project_that_is_not_planned_has_not_passed,
    an_author_cannot_waive_through_an_apply_of_the_branch,
    a_team_can_own_a_policy,
    a_policy_cannot_quote_a_sensitive_value,
);
scenarios!(postgres on GitLab => a_waiver_is_kept_in_postgres);

const POLICY: &str = "planwire/policy";

async fn begin(world: &mut World, owner: &str) {
    let path = write_policy(world);
    let policy =
        format!("[[repo.policy]]\nname = \"names\"\npath = {path:?}\nowners = [{owner:?}]");
    begin_talking(world, &policy, &["app"], &[]).await;
}

async fn a_merge_is_held_until_an_owner_waives_the_policy(world: &mut World) {
    begin(world, "reviewer").await;
    let (fine, _) = land(
        world,
        "Fine",
        &[("app/fine.tf", &traced(world, "fine"))],
        "success",
    )
    .await;
    assert_eq!(
        expect(world, &fine.head, POLICY, "success")
            .await
            .description,
        "Passed"
    );

    let own_rules = ("policy/names.rego", "package main");
    let (pull, commit) = land(
        world,
        "Against",
        &[("app/main.tf", &traced(world, "forbidden")), own_rules],
        "failure",
    )
    .await;
    expect(world, &pull.head, POLICY, "failure").await;
    world.settle().await;
    let alert = world.alerts().remove(0);
    assert_has(
        &alert.text,
        &[
            "a policy is against its plan",
            "terraform_data.forbidden is not allowed",
        ],
    );
    click(world, Member::Author, &alert, "Waive")
        .await
        .refused("not_owner");
    assert_eq!(journal(world), ["fine"]);
    click(world, Member::Reviewer, &alert, "Waive")
        .await
        .done("waived");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["fine", "forbidden"]);
}

async fn a_waiver_is_for_one_plan_and_carries_over_to_its_merge(world: &mut World) {
    begin(world, "reviewer").await;
    let mut pull = planned_pull(
        world,
        "Against",
        &[("app/main.tf", &traced(world, "forbidden"))],
    )
    .await;
    for push in [Some(("app/more.tf", traced(world, "more"))), None] {
        expect(world, &pull.head, POLICY, "failure").await;
        world.settle().await;
        next_second().await;
        comment(world, Role::Reviewer, &pull, "waive --reason known")
            .await
            .done("waived");
        assert_has(
            &world
                .until_status(&pull.head, POLICY, "success")
                .await
                .description,
            &["Waived in app"],
        );
        if let Some((file, code)) = push {
            pull.head = world
                .push(&pull.branch, &pull.branch, "More", &[(file, &code)])
                .await;
        }
    }
    expect(world, &world.merge(&pull, "squash").await, APPLY, "success").await;
    assert_eq!(journal(world).len(), 2);
}

async fn a_broken_policy_fails_closed(world: &mut World) {
    begin(world, "reviewer").await;
    std::fs::write(
        world.home("policy/names.rego"),
        "package main\ndeny contains {",
    )
    .unwrap();
    let (pull, _) = land(
        world,
        "Fine",
        &[("app/main.tf", &traced(world, "fine"))],
        "failure",
    )
    .await;
    expect(world, &pull.head, POLICY, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["could not be checked", "names.rego"],
    );
    assert!(journal(world).is_empty());
}

async fn a_project_that_is_not_planned_has_not_passed(world: &mut World) {
    begin(world, "reviewer").await;
    let file = (
        "atlantis.yaml",
        "version: 3\nprojects: [{dir: app, autoplan: {enabled: false}}]",
    );
    let pull = planned_pull(
        world,
        "Quiet",
        &[("app/main.tf", &traced(world, "forbidden")), file],
    )
    .await;
    world.settle().await;
    assert_eq!(latest_state(world, &pull.head, POLICY).await, "pending");
}

async fn an_author_cannot_waive_through_an_apply_of_the_branch(world: &mut World) {
    begin(world, "author").await;
    land(
        world,
        "Against",
        &[("app/main.tf", &traced(world, "forbidden"))],
        "failure",
    )
    .await;
    slash(world, Member::Author, "apply $ -p app").await;
    world.settle().await;
    next_second().await;
    let request = world
        .slack
        .messages()
        .into_iter()
        .rfind(|message| message.thread_ts.is_none())
        .unwrap();
    assert!(!request.text.contains("Against"), "{}", request.text);
    mention(world, Member::Author, &request, "waive")
        .await
        .refused("own_pull");
}

async fn a_waiver_is_kept_in_postgres(world: &mut World) {
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    a_waiver_is_for_one_plan_and_carries_over_to_its_merge(world).await;
}

async fn a_team_can_own_a_policy(world: &mut World) {
    begin(world, "acme/security").await;
    let github = world.github.clone().unwrap();
    github
        .permit(&format!(
            "{},members=read",
            testkit::github::LEAST_PERMISSIONS
        ))
        .await;
    github.set_team("acme/security", &[]).await;
    let pull = planned_pull(
        world,
        "Against",
        &[("app/main.tf", &traced(world, "forbidden"))],
    )
    .await;
    world.settle().await;
    next_second().await;
    comment(world, Role::Reviewer, &pull, "waive")
        .await
        .refused("not_owner");
    github.set_team("acme/security", &[Role::Reviewer]).await;
    comment(world, Role::Reviewer, &pull, "waive")
        .await
        .done("waived");
    world.until_status(&pull.head, POLICY, "success").await;
}

async fn a_policy_cannot_quote_a_sensitive_value(world: &mut World) {
    begin(world, "reviewer").await;
    let rules = r#"package main
deny contains sprintf("the input is %s", [change.change.after.input]) if some change in input.resource_changes"#;
    std::fs::write(world.home("policy/names.rego"), rules).unwrap();
    let code = r#"resource "terraform_data" "it" { input = sensitive(join("-", ["not", "for", "readers"])) }"#;
    let pull = planned_pull(world, "Secret", &[("app/main.tf", code)]).await;
    for said in [said_on(world, &pull).await, last_reply(world, &pull)] {
        assert!(
            said.contains("the input is") && !said.contains("readers"),
            "{said}"
        );
    }
}
