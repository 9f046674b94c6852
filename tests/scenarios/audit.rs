//! `history`, and the record of applies in the audit trail.

use serde_json::{Value, json};
use testkit::slack::Member::{Author, Namesake, Reviewer, Stranger};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(every_apply_is_on_record_for_longer_than_its_pull,);

fn lines_of(printed: &str) -> Vec<Value> {
    printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Runs `planwire audit --applies` with none of the server's variables.
fn applies_without_tokens(world: &World) -> Vec<Value> {
    lines_of(&succeed(
        bare(PLANWIRE, world.home("").as_ref()).args(["audit", "--applies"]),
    ))
}

pub async fn applies(world: &World) -> Vec<Value> {
    lines_of(&beside(world, &["audit", "--applies"]).await.stdout)
}

async fn every_apply_is_on_record_for_longer_than_its_pull(world: &mut World) {
    begin_talking(world, "", &["app", "db"], &[]).await;
    let pull = approved_pull(
        world,
        "Add the app",
        &[("app/main.tf", &traced(world, "app"))],
    )
    .await;
    world.settle().await;
    let commit = world.merge(&pull, "squash").await;
    expect(world, &commit, APPLY, "success").await;
    land(
        world,
        "Break the db",
        &[("db/main.tf", &running("db", "false"))],
        "failure",
    )
    .await;
    slash(
        world,
        Author,
        "plan $ -p app -- -replace=terraform_data.app",
    )
    .await;
    world.settle().await;
    click(world, Reviewer, &latest(world, "--plan "), "Apply")
        .await
        .done("confirmed");
    world.settle().await;

    let lines = applies(world).await;
    let keys = [
        "project",
        "pull",
        "approvers",
        "confirmer",
        "verdict",
        "result",
        "changed",
    ];
    let told = Vec::from_iter(lines.iter().map(|line| json!(keys.map(|key| &line[key]))));
    let expected = [
        json!([
            "app",
            1,
            ["reviewer"],
            null,
            "same",
            "applied",
            ["terraform_data.app"]
        ]),
        json!(["db", 2, [], null, "same", "failed", []]),
        json!([
            "app",
            null,
            [],
            "reviewer",
            "confirmed",
            "applied",
            ["terraform_data.app"]
        ]),
    ];
    assert_eq!(told, expected);
    assert_eq!(lines[0]["commit"], commit);

    for column in [
        "pulls SET ended_at",
        "rollouts SET created_at",
        "attempts SET finished_at",
    ] {
        world.execute(&format!("UPDATE {column} = 1")).await;
    }
    world.restart_and_settle().await;
    until("the attempt to be forgotten", async || {
        (world.count("attempts").await < 3).then_some(())
    })
    .await;
    assert_eq!(applies_without_tokens(world), lines);

    let history = slash(world, Stranger, "history $ terraform_data.app")
        .await
        .answered();
    let story = [
        "confirmed by reviewer",
        "replace `terraform_data.app`",
        "Add the app",
        "approved by reviewer, merged by",
    ];
    assert_has(&history, &story);
    assert!(!history.contains("`db`"), "{history}");
    let history = slash(world, Author, "history $ -p db").await.answered();
    assert_has(&history, &["failed", "not approved", "(not done)"]);
    assert_has(
        &slash(world, Author, "history $ module.none")
            .await
            .answered(),
        &["no record"],
    );
    slash(world, Author, "history $ -p dbs")
        .await
        .refused("unknown_project");
    slash(world, Namesake, "history $")
        .await
        .refused("not_linked");
}
