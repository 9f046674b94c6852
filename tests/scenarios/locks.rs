//! Locks, freezes, and those who wait for them.

use serde_json::json;
use testkit::forge::Role;
use testkit::git::DELETED;
use testkit::slack::Member::*;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    merges_wait_for_a_lock_and_go_on_in_order,
    a_merge_that_is_reverted_while_it_waits_is_never_applied,
    a_lock_runs_out_and_an_overdue_wait_is_an_incident,
    a_freeze_asks_before_its_backlog_is_applied,
    with_lock_on_plan_pulls_take_turns,
    a_pull_closed_in_mid_plan_leaves_nothing_behind,
    a_lock_taken_during_the_fresh_plan_stops_the_apply,
    a_pull_shows_the_locks_that_its_apply_would_wait_for,
);

async fn merge_and_wait(world: &World, title: &str, files: &[(&str, &str)]) -> (Pull, String) {
    let pull = planned_pull(world, title, files).await;
    let commit = world.merge(&pull, "squash").await;
    world.settle().await;
    assert_eq!(latest_state(world, &commit, APPLY).await, "pending");
    (pull, commit)
}

async fn merges_wait_for_a_lock_and_go_on_in_order(world: &mut World) {
    begin_talking(world, "", &["app", "other"], &[]).await;
    slash(
        world,
        Reviewer,
        "lock $ -p app --reason Moving the state --for 2h",
    )
    .await
    .done("locked");
    assert_has(
        &latest(world, "locked").text,
        &[
            "reviewer, in Slack, locked `app` in acme/infra until 20",
            "UTC: Moving the state",
        ],
    );
    let files = [
        ("app/z.tf", &*traced(world, "z")),
        ("other/main.tf", &traced(world, "other")),
    ];
    let (first, _) = merge_and_wait(world, "First", &files).await;
    assert_has(
        &last_reply(world, &first),
        &[
            "`app`: waits, as `app` is locked by reviewer until",
            "Moving the state",
        ],
    );
    let (_, last) = merge_and_wait(world, "Second", &[("app/a.tf", &traced(world, "a"))]).await;
    assert_eq!(
        (journal(world), world.alerts().len()),
        (vec!["other".to_owned()], 0)
    );

    comment(world, Role::Author, &first, "unlock")
        .await
        .refused("not_yours");
    comment(world, Role::Author, &first, "unlock --force")
        .await
        .done("force_unlocked");
    expect(world, &last, APPLY, "success").await;
    assert_eq!(
        (journal(world).join(" "), world.count("attempts").await),
        ("other z a".to_owned(), 3)
    );
    assert_has(
        &latest(world, "by force").first_text,
        &["<@U0REVIEWER>: author freed your lock on `app`"],
    );
}

async fn a_merge_that_is_reverted_while_it_waits_is_never_applied(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Reviewer, "lock $ -p app").await.done("locked");
    let between = planned_pull(
        world,
        "Between",
        &[("app/between.tf", &traced(world, "between"))],
    )
    .await;
    let (first, mistake) = merge_and_wait(
        world,
        "Mistake",
        &[("app/main.tf", &traced(world, "mistake"))],
    )
    .await;
    world.merge(&between, "squash").await;
    merge_and_wait(world, "Revert", &[("app/main.tf", DELETED)]).await;
    slash(world, Reviewer, "unlock $ -p app")
        .await
        .done("unlocked");
    expect(world, &mistake, APPLY, "success").await;
    assert_eq!(
        (journal(world), world.alerts().len()),
        (vec!["between".to_owned()], 0)
    );
    assert_has(
        &root(world, &first).text,
        &["*Superseded, and not applied itself*"],
    );
}

async fn a_lock_runs_out_and_an_overdue_wait_is_an_incident(world: &mut World) {
    world.setup.top = r#"overdue_after = "1s""#.into();
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Reviewer, "lock $ -p app --reason Lunch")
        .await
        .done("locked");
    let (pull, commit) = merge_and_wait(world, "Comment", &[("app/main.tf", "# Clean")]).await;
    assert_has(
        &world.alerts()[0].first_text,
        &["still not applied", "locked by reviewer: Lunch"],
    );

    slash(world, Reviewer, "lock $ -p app --for 1s")
        .await
        .done("locked");
    expect(world, &commit, APPLY, "success").await;
    assert_has(
        &latest(world, "run out").text,
        &["<@U0REVIEWER>: your lock on `app`"],
    );
    assert_has(
        &world.forge.comments(pull.number).await.pop().unwrap(),
        &["No changes: `app`"],
    );
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
}

async fn a_freeze_asks_before_its_backlog_is_applied(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Reviewer, "lock $ --reason Holidays")
        .await
        .done("locked");
    slash(world, Author, "lock $").await.refused("locked");
    let (new, _) = merge_and_wait(
        world,
        "New project",
        &[(
            "new/main.tf",
            &(backend(world, "new") + &traced(world, "new")),
        )],
    )
    .await;
    assert_has(
        &last_reply(world, &new),
        &["the repository is frozen by reviewer: Holidays"],
    );

    comment(world, Role::Author, &new, "apply")
        .await
        .refused("locked");
    assert_has(
        &slash(world, Author, "locks $").await.answered(),
        &["frozen", "acme/infra#1", "waits to apply `new`"],
    );
    let (hotfix, commit) =
        merge_and_wait(world, "Hotfix", &[("app/fix.tf", &running("fix", "true"))]).await;
    comment(world, Role::Reviewer, &hotfix, "apply")
        .await
        .done("applying");
    expect(world, &commit, APPLY, "success").await;

    slash(world, Reviewer, "unlock $").await.done("unlocked");
    world.settle().await;
    let first = latest(world, "waited behind it");
    assert_has(
        &first.text,
        &[
            "#1 New project>: `new` · 1 to add",
            "`@planwire apply acme/infra --plan ",
        ],
    );
    land(
        world,
        "Not in the backlog",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    let (_, last) = merge_and_wait(
        world,
        "Behind the backlog",
        &[("new/more.tf", &traced(world, "more"))],
    )
    .await;
    assert_eq!(journal(world), ["app"]);

    click(world, Author, &first, "Apply")
        .await
        .refused("out_of_date");
    click(world, Reviewer, &latest(world, "waited behind it"), "Apply")
        .await
        .done("backlog_confirmed");
    expect(world, &last, APPLY, "success").await;
    assert_eq!(
        (journal(world).join(" "), world.count("locks").await),
        ("app new more".to_owned(), 0)
    );
}

async fn with_lock_on_plan_pulls_take_turns(world: &mut World) {
    world.setup.replan_delay = "1h";
    begin_talking(world, r#"lock_on = "plan""#, &["app", "quiet"], &[]).await;
    let mut pulls = Vec::new();
    for name in ["first", "second", "third"] {
        let files = [
            (&*format!("app/{name}.tf"), &*traced(world, name)),
            (&format!("quiet/{name}.tf"), "# Clean"),
        ];
        pulls.push(planned_pull(world, name, &files).await);
    }
    let listed = [
        "`app` is locked by #1",
        "#2 (author) is in the queue for `app`",
        "#3 (author) is in the queue",
    ];
    let locks = slash(world, Stranger, "locks $").await.answered();
    assert_has(&locks, &listed);
    assert!(!locks.contains("quiet"), "a clean plan frees its lock");
    assert_has(
        &last_reply(world, &pulls[1]),
        &["in the queue, as `app` is locked by #1"],
    );

    // The holder's own merge goes before the next in the queue.
    expect(
        world,
        &world.merge(&pulls[0], "merge").await,
        APPLY,
        "success",
    )
    .await;
    assert_has(
        &last_reply(world, &pulls[1]),
        &["<@U0AUTHOR>: it is this pull's turn"],
    );
    let jumped = world.merge(&pulls[2], "merge").await;
    world.settle().await;
    assert_eq!(journal(world), ["first"]);
    world
        .forge
        .edit_pull(pulls[1].number, json!({"state": "closed"}))
        .await;
    expect(world, &jumped, APPLY, "success").await;
    assert_eq!(
        (journal(world).join(" "), world.count("locks").await),
        ("first third".to_owned(), 0)
    );
}

async fn a_pull_closed_in_mid_plan_leaves_nothing_behind(world: &mut World) {
    use_stalling_engine(world);
    begin_talking(world, r#"lock_on = "plan""#, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Stall",
            &[("app/stall", ""), ("app/main.tf", &traced(world, "app"))],
        )
        .await;
    until_journal_is(world, &["stalled"]).await;
    assert_eq!(world.count("locks WHERE is_held = 1").await, 1);
    world
        .forge
        .edit_pull(pull.number, json!({"state": "closed"}))
        .await;
    world.settle().await;
    assert_eq!(
        (journal(world).join(" "), world.count("locks").await),
        ("stalled interrupted".to_owned(), 0)
    );
    assert_eq!(
        std::fs::read_dir(world.home("planwire-data/plans"))
            .unwrap()
            .count(),
        0
    );
}

async fn a_lock_taken_during_the_fresh_plan_stops_the_apply(world: &mut World) {
    use_stalling_engine(world);
    begin_talking(world, "", &["app"], &[]).await;
    release(world);
    let pull = planned_pull(
        world,
        "Add",
        &[("app/stall", ""), ("app/main.tf", &traced(world, "app"))],
    )
    .await;
    std::fs::remove_file(world.path("released")).unwrap();
    let commit = world.merge(&pull, "merge").await;
    until_journal_is(world, &["stalled", "stalled"]).await;
    slash(world, Reviewer, "lock $ -p app").await.done("locked");
    assert_has(
        &latest(world, "locked `app`").text,
        &["may be running already"],
    );
    release(world);
    until("it to wait", async || {
        last_reply(world, &pull).contains("waits, as").then_some(())
    })
    .await;
    assert_eq!(world.count("attempts").await, 0);

    comment(world, Role::Author, &pull, "cancel")
        .await
        .done("cancelled");
    expect(world, &commit, APPLY, "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &[
            "*Apply cancelled*",
            "`app`: cancelled by author. Nothing was changed.",
        ],
    );
}

async fn a_pull_shows_the_locks_that_its_apply_would_wait_for(world: &mut World) {
    const WARNING: &str = "Its apply would wait, as ";
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    begin_talking(world, "", &["app", "db"], &[]).await;
    let mut pulls = Vec::new();
    for (file, name) in [("db/a.tf", "a"), ("db/b.tf", "b"), ("app/c.tf", "c")] {
        pulls.push(planned_pull(world, name, &[(file, &traced(world, name))]).await);
    }
    let warned = async || {
        world.settle().await;
        Vec::from_iter(
            pulls
                .iter()
                .map(|pull| root(world, pull).text.contains(WARNING)),
        )
    };
    comment(world, Role::Author, &pulls[0], "lock")
        .await
        .done("locked");
    assert_eq!(warned().await, [false, true, false]);
    let status = mention(world, Author, &root(world, &pulls[1]), "status")
        .await
        .answered();
    assert_has(&status, &[WARNING, "`db` is locked by #1 (author)"]);
    comment(world, Role::Author, &pulls[0], "unlock")
        .await
        .done("unlocked");
    assert_eq!(warned().await, [false; 3]);

    slash(world, Reviewer, "lock $").await.done("locked");
    assert_eq!(warned().await, [true; 3]);
    slash(world, Reviewer, "unlock $").await.done("unlocked");
    assert_eq!(warned().await, [false; 3]);
}
