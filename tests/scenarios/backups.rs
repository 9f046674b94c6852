//! Starting with a database that is a backup, or with none.

use reqwest::Method;
use serde_json::json;
use testkit::forge::Role;
use testkit::slack::Member;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_each_forge!(a_lost_data_dir_forgets_no_merge_and_repeats_no_command,);
on_github_with_repeats!(
    a_restored_database_applies_no_merge_a_second_time,
    a_green_landing_does_not_settle_a_failed_one_before_it,
);
on_github!(
    a_restore_that_loses_only_a_freeze_is_owned_up_to,
    a_status_that_someone_else_has_set_settles_nothing,
    a_landing_that_the_backup_has_waiting_is_not_applied_again,
    a_loss_before_the_first_merge_is_told_by_the_comments,
    renaming_a_forge_lifts_no_freeze_and_forgets_no_merge,
);

async fn open_incidents(world: &World) -> i64 {
    world.count("incidents WHERE closed_at IS NULL").await
}

/// The backup has a reviewed plan that fits the state again, as its merge has been reverted since.
async fn a_restored_database_applies_no_merge_a_second_time(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.back_up().await;
    let added = world.merge(&pull, "merge").await;
    expect(world, &added, APPLY, "success").await;
    let (_, reverted) = land(world, "Revert", &[("app/main.tf", "")], "success").await;

    world.restore();
    // With this gone too, only the forge can tell.
    std::fs::remove_dir_all(world.home("planwire-data/changes")).unwrap();
    world.restart_and_settle().await;
    for commit in [added, reverted] {
        expect(world, &commit, APPLY, "success").await;
    }
    land(
        world,
        "Next",
        &[("app/main.tf", &traced(world, "next"))],
        "success",
    )
    .await;
    world.restart_and_settle().await;
    assert_eq!(journal(world), ["app", "next"]);
    assert_eq!(
        (
            open_incidents(world).await,
            losses_told(world),
            world.alerts().len()
        ),
        (0, 1, 1)
    );
}

async fn a_lost_data_dir_forgets_no_merge_and_repeats_no_command(world: &mut World) {
    begin_with(world, &["app", "db", "web"], &[]).await;
    land(
        world,
        "First",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    let open = planned_pull(world, "Open", &[("web/main.tf", &traced(world, "web"))]).await;
    comment(world, Role::Author, &open, "lock")
        .await
        .done("locked");
    let unseen = planned_pull(world, "Unseen", &[("db/main.tf", &traced(world, "db"))]).await;
    let comments = world.forge.comments(open.number).await.len();

    world.lose_data_dir();
    let commit = world.merge(&unseen, "merge").await;
    world.restart_and_settle().await;
    expect(world, &commit, APPLY, "failure").await;
    let alert = world
        .alerts()
        .into_iter()
        .find(|alert| alert.text.contains("Apply held"))
        .unwrap();
    assert_has(
        &alert.text,
        &[
            "Unseen",
            "`db`: held, as Planwire has no record of whether this was applied",
        ],
    );
    assert_eq!(
        (
            journal(world).len(),
            open_incidents(world).await,
            losses_told(world)
        ),
        (1, 1, 1)
    );

    let head = world
        .push(
            &open.branch,
            &open.branch,
            "More",
            &[("web/more.tf", &traced(world, "more"))],
        )
        .await;
    expect(world, &head, PLAN, "success").await;
    let now = world.forge.comments(open.number).await;
    assert_eq!(
        (now.len(), world.count("audit").await),
        (comments, 0),
        "{now:#?}"
    );
    assert_has(&now[0], &["terraform_data.more"]);
    comment(world, Role::Author, &open, "status")
        .await
        .answered();

    comment(
        world,
        Role::Author,
        &unseen,
        &format!("apply --plan {}", stamp_in(&alert.text)),
    )
    .await
    .done("confirmed");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app", "db"]);
}

async fn a_green_landing_does_not_settle_a_failed_one_before_it(world: &mut World) {
    begin_with(world, &["app", "db"], &[]).await;
    world.back_up().await;
    let breaks = running(
        "db",
        &format!("echo db >> {}; exit 1", world.path("journal")),
    );
    let (_, failed) = land(world, "Break", &[("db/main.tf", &breaks)], "failure").await;
    let (_, green) = land(
        world,
        "Other",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;

    world.restore();
    world.restart_and_settle().await;
    assert_has(
        &expect(world, &failed, APPLY, "failure").await.description,
        &["held"],
    );
    expect(world, &green, APPLY, "success").await;
    assert_eq!(
        (journal(world).join(" "), open_incidents(world).await),
        ("db app".to_owned(), 1)
    );
}

async fn a_restore_that_loses_only_a_freeze_is_owned_up_to(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    world.back_up().await;
    slash(world, Member::Reviewer, "lock $ --reason Holidays")
        .await
        .done("locked");
    world.restart_and_settle().await;
    assert_eq!(losses_told(world), 0);

    world.restore();
    world.restart_and_settle().await;
    world.restart_and_settle().await;
    assert_eq!(losses_told(world), 1);
}

async fn a_status_that_someone_else_has_set_settles_nothing(world: &mut World) {
    begin_with(world, &["app", "db"], &[]).await;
    let forge_success = async |world: &World, commit: &str| {
        let status = json!({"context": APPLY, "state": "success", "description": "Applied"});
        world
            .forge
            .call(
                Role::Author,
                Method::POST,
                &format!("statuses/{commit}"),
                status,
            )
            .await;
    };
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.stop();
    forge_success(world, &world.merge(&pull, "merge").await).await;
    world.restart_and_settle().await;
    assert_eq!((journal(world).len(), losses_told(world)), (1, 0));

    let (_, failed) = land(
        world,
        "Break",
        &[("db/main.tf", &running("db", "exit 1"))],
        "failure",
    )
    .await;
    world.lose_data_dir();
    forge_success(world, &failed).await;
    world.restart_and_settle().await;
    expect(world, &failed, APPLY, "failure").await;
}

async fn a_landing_that_the_backup_has_waiting_is_not_applied_again(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Member::Reviewer, "lock $ -p app")
        .await
        .done("locked");
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let commit = world.merge(&pull, "merge").await;
    until_said(world, "is locked by reviewer", 1).await;
    world.back_up().await;
    slash(world, Member::Reviewer, "unlock $ -p app")
        .await
        .done("unlocked");
    world.until_status(&commit, APPLY, "success").await;
    land(world, "Revert", &[("app/main.tf", "")], "success").await;

    world.restore();
    std::fs::remove_dir_all(world.home("planwire-data/changes")).unwrap();
    world.restart_and_settle().await;
    slash(world, Member::Reviewer, "unlock $ -p app")
        .await
        .done("unlocked");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(
        (
            journal(world).len(),
            open_incidents(world).await,
            losses_told(world)
        ),
        (1, 0, 1)
    );
}

async fn a_loss_before_the_first_merge_is_told_by_the_comments(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.lose_data_dir();
    let commit = world.merge(&pull, "merge").await;
    world.restart_and_settle().await;
    expect(world, &commit, APPLY, "failure").await;
    assert_eq!(
        (
            journal(world).len(),
            open_incidents(world).await,
            losses_told(world)
        ),
        (0, 1, 1)
    );
}

async fn renaming_a_forge_lifts_no_freeze_and_forgets_no_merge(world: &mut World) {
    world.setup.poll_only();
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Member::Reviewer, "lock $ --reason Holidays")
        .await
        .done("locked");
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;

    world.stop();
    let commit = world.merge(&pull, "merge").await;
    let file = world.home("planwire.toml");
    let renamed = [
        ("name = \"github\"", "name = \"hub\""),
        ("forge = \"github\"", "forge = \"hub\""),
        ("{ github =", "{ hub ="),
    ]
    .iter()
    .fold(
        std::fs::read_to_string(&file).unwrap(),
        |text, (old, new)| text.replace(old, new),
    );
    std::fs::write(file, renamed).unwrap();
    world.launch().await;
    until_said(world, "the repository is frozen by reviewer: Holidays", 1).await;
    assert_eq!(
        (
            journal(world).len(),
            world.count("repos WHERE forge = 'hub'").await
        ),
        (0, 1)
    );

    comment(world, Role::Reviewer, &pull, "apply")
        .await
        .done("applying");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!((journal(world).len(), losses_told(world)), (1, 0));
}
