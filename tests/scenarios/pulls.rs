//! When a pull is planned, and when it is not.

use serde_json::{Value, json};
use testkit::forge::{Kind, Role};
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;

on_each_forge!(a_fork_is_not_planned,);
on_github_with_repeats!(
    broken_code_fails_its_own_project_only,
    retargeting_plans_against_the_new_base,
);
on_github!(
    a_pull_that_affects_no_project_is_green_and_silent,
    a_conflict_is_reported_as_one,
    a_newer_head_stops_the_running_plan,
    a_push_gets_a_new_summary_only_if_its_plan_differs,
    a_green_pull_does_not_hide_a_red_one_with_the_same_head,
    an_engine_that_cannot_be_chosen_fails_the_plan_clearly,
);

async fn broken_code_fails_its_own_project_only(world: &mut World) {
    begin_with(world, &["broken", "fine"], &[]).await;
    let pull = world
        .open_pull(
            "Typo",
            &[
                ("broken/main.tf", "resource \"a\" {{"),
                ("fine/main.tf", &traced(world, "fine")),
            ],
        )
        .await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "failure").await.description,
        "1 of 2 projects failed"
    );
    let [_, summary, call] = &world.thread(&pull)[..] else {
        panic!("expected a summary and a call for the author")
    };
    assert_has(
        &summary.text,
        &[
            "❌ `broken` · failed",
            "Error: ",
            "main.tf line 1",
            "`fine` · 1 to add",
        ],
    );
    assert_has(&call.first_text, &[Member::Author.id(), "`broken` failed"]);

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(
        &last_reply(world, &pull),
        &["`broken`: could not be planned", "`fine`: 1 added"],
    );
}

async fn first_status(world: &World, commit: &str) -> String {
    let status = until("a status", async || {
        world.forge.statuses(commit, PLAN).await.pop()
    })
    .await;
    world.settle().await;
    format!("{}: {}", status.state, status.description)
}

async fn a_fork_is_not_planned(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let head = world
        .clone
        .commit("From outside", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let fork = match world.forge.kind {
        Kind::GitHub | Kind::GitLab => "origin".to_owned(),
        Kind::Gitea => {
            let fork: Value = world
                .forge
                .call(Role::Stranger, "POST".parse().unwrap(), "forks", json!({}))
                .await;
            world
                .forge
                .clone_url(Role::Stranger, fork["full_name"].as_str().unwrap())
        }
    };
    world
        .clone
        .run(&["push", "--quiet", &fork, "HEAD:refs/heads/gift"])
        .await;
    world
        .forge
        .open_pull(Role::Stranger, "A gift", "stranger:gift", "main")
        .await;
    assert_eq!(
        first_status(world, &head).await,
        "pending: Not planned: it comes from a fork"
    );

    // On Gitea a reader can also open a pull with no fork at all.
    if world.forge.kind == Kind::Gitea {
        let head = world.clone.commit("Without a fork", &[]).await;
        let url = world.forge.clone_url(Role::Stranger, &world.forge.repo);
        world
            .clone
            .run(&[
                "push",
                "--quiet",
                &url,
                "HEAD:refs/for/main",
                "--push-option=topic=gift",
            ])
            .await;
        assert_eq!(
            first_status(world, &head).await,
            "pending: Not planned: it comes from a fork"
        );
    }
    assert_eq!(world.count("runs").await, 0);
}

async fn retargeting_plans_against_the_new_base(world: &mut World) {
    begin_with(world, &["app", "db"], &[]).await;
    world
        .push(
            "main",
            "parent",
            "Parent",
            &[("db/main.tf", &traced(world, "db"))],
        )
        .await;
    let pull = world
        .open_pull_into("parent", "Child", &[("app/main.tf", &traced(world, "app"))])
        .await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "1 to add"
    );

    world
        .forge
        .edit_pull(pull.number, json!({"base": "main"}))
        .await;
    world.relay.wait_for("edited", pull.number).await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "2 to add"
    );
    assert_eq!(world.count("runs WHERE state = 'discarded'").await, 1);
}

async fn a_pull_that_affects_no_project_is_green_and_silent(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let (pull, _) = land(
        world,
        "Docs",
        &[("README.md", "Hello"), ("app/README.md", "Hello")],
        "success",
    )
    .await;
    assert_eq!(
        (
            world.slack.messages(),
            world.forge.comments(pull.number).await
        ),
        (vec![], vec![])
    );
}

async fn a_conflict_is_reported_as_one(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Mine", &[("app/main.tf", "# Mine")]).await;
    land(world, "Theirs", &[("app/main.tf", "# Theirs")], "success").await;
    let head = world.push(&pull.branch, &pull.branch, "Again", &[]).await;
    assert_eq!(
        expect(world, &head, PLAN, "failure").await.description,
        "conflicts with main"
    );
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["Resolve the conflicts in `app/main.tf`"],
    );
}

async fn a_newer_head_stops_the_running_plan(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Slow",
            &[("app/main.tf", &traced(world, "old")), ("app/stall", "")],
        )
        .await;
    until_journal_is(world, &["stalled"]).await;
    let files = [
        ("app/main.tf", &*traced(world, "new")),
        ("app/stall", testkit::git::DELETED),
    ];
    expect(
        world,
        &world
            .push(&pull.branch, &pull.branch, "Faster", &files)
            .await,
        PLAN,
        "success",
    )
    .await;

    assert_eq!(journal(world), ["stalled", "interrupted"]);
    let [_, summary] = &world.thread(&pull)[..] else {
        panic!("expected only the newer head's summary")
    };
    assert_has(&summary.text, &["terraform_data.new"]);
    assert_eq!(
        expect(world, &pull.head, PLAN, "error").await.description,
        "Stopped before the plan was finished"
    );
}

async fn a_push_gets_a_new_summary_only_if_its_plan_differs(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Grow", &[("app/main.tf", &traced(world, "one"))]).await;
    let push = async |file: &str, contents: &str| {
        let head = world
            .push(&pull.branch, &pull.branch, "More", &[(file, contents)])
            .await;
        expect(world, &head, PLAN, "success").await;
        assert_has(&last_reply(world, &pull), &[&head[..7]]);
        let [comment] = &world.forge.comments(pull.number).await[..] else {
            panic!("expected the comment to be edited")
        };
        assert_has(comment, &[&head[..7]]);
        world.thread(&pull).len() - 1
    };
    assert_eq!(push("app/comment.tf", "# Only words").await, 1);
    assert_eq!(push("app/two.tf", &traced(world, "two")).await, 2);
}

async fn a_green_pull_does_not_hide_a_red_one_with_the_same_head(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let red = world
        .open_pull("Red", &[("app/main.tf", "resource {")])
        .await;
    expect(world, &red.head, PLAN, "failure").await;
    world
        .clone
        .run(&["push", "--quiet", "origin", "HEAD:refs/heads/decoy"])
        .await;
    world
        .clone
        .run(&["push", "--quiet", "origin", "HEAD:refs/heads/green"])
        .await;
    world
        .forge
        .open_pull(Role::Author, "Green", "green", "decoy")
        .await;
    world.settle().await;
    assert_eq!(world.count("runs WHERE state = 'planned'").await, 2);
    expect(world, &red.head, PLAN, "failure").await;

    world.push(&red.branch, &red.branch, "Move on", &[]).await;
    expect(world, &red.head, PLAN, "success").await;
}

async fn an_engine_that_cannot_be_chosen_fails_the_plan_clearly(world: &mut World) {
    let programs = std::path::PathBuf::from(world.path("bin"));
    std::fs::create_dir(&programs).unwrap();
    let install = |name: &str| {
        std::os::unix::fs::symlink(testkit::tools::find(name), programs.join(name)).unwrap()
    };
    install("git");
    world.setup.engine_binary = None;
    world.setup.variables = vec![("PATH".into(), world.path("bin"))];
    begin_with(
        world,
        &["plain", "pinned"],
        &[("pinned/.terraform-version", "1.15.5")],
    )
    .await;
    assert_has(&world.log(), &["neither tofu nor terraform is on PATH"]);

    let pull = world
        .open_pull("Touch", &[("plain/a.tf", ""), ("pinned/a.tf", "")])
        .await;
    let comment_after_push = async || {
        expect(
            world,
            &world.push(&pull.branch, &pull.branch, "Again", &[]).await,
            PLAN,
            "failure",
        )
        .await;
        world.forge.comments(pull.number).await.remove(0)
    };
    assert_has(
        &comment_after_push().await,
        &[
            ".terraform-version asks for terraform",
            "neither tofu nor terraform is on PATH",
        ],
    );
    install("tofu");
    assert_has(
        &comment_after_push().await,
        &[
            "asks for terraform 1.15.5: the server has none",
            "No changes: `plain`",
        ],
    );
    install("terraform");
    assert_has(
        &comment_after_push().await,
        &[
            "both tofu and terraform",
            "`engine.binary`",
            "No changes: `pinned`",
        ],
    );
}
