//! One change to a shared module, taken from dev to prod.

use testkit::forge::Role;
use testkit::slack::Member;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    a_shared_change_goes_through_the_stages_and_waits_to_be_promoted,
    prod_never_starts_after_dev_has_failed,
    a_later_merge_takes_over_a_change_that_waits_for_promotion,
    an_open_pull_goes_through_the_stages_too,
    confirming_every_stage_at_once_promotes_none,
    a_promotion_passes_no_lock_of_the_promoters_own,
    giving_up_a_promotion_gives_up_what_comes_after_it,
);

const STAGES: &str = r#"
allow_apply = { "prod/**" = ["reviewer"] }
stages = ["test/**", { projects = ["staging/**"] }, { name = "production", projects = "prod/**", confirm = true }]
"#;
const SHARED: &str = "modules/app/main.tf";

async fn begin(world: &mut World, more: &str) {
    let projects = ["prod/app", "prod/db", "staging/app", "test/app"];
    let call = "module \"app\" {\n  source = \"../../modules/app\"\n}";
    let mut files: Vec<(String, String)> = projects
        .iter()
        .map(|dir| (format!("{dir}/main.tf"), call.into()))
        .collect();
    files.extend([
        (SHARED.into(), String::new()),
        (
            "planwire.yaml".into(),
            "projects:\n- {dir: prod/app, depends_on: [prod/db]}".into(),
        ),
    ]);
    begin_talking(
        world,
        &format!("{more}{STAGES}"),
        &projects,
        &borrowed(&files),
    )
    .await;
}

/// A resource that writes its project to the journal, and then runs `more`.
fn resource(world: &World, name: &str, more: &str) -> String {
    running(
        name,
        &format!(
            "echo ${{basename(dirname(path.cwd))}}/${{basename(path.cwd)}} >> {}; {more}",
            world.path("journal")
        ),
    )
}

async fn a_shared_change_goes_through_the_stages_and_waits_to_be_promoted(world: &mut World) {
    begin(world, "").await;
    let pull = planned_pull(world, "Shared", &[(SHARED, &resource(world, "a", ""))]).await;
    comment(world, Role::Reviewer, &pull, "promote")
        .await
        .refused("nothing_to_promote");
    let commit = world.merge(&pull, "squash").await;
    let waiting = until_said(world, "Ready to promote to production", 1).await;
    assert_has(
        &waiting.text,
        &[
            "`prod/db`: waits to be promoted: 1 to add",
            "`prod/app`: waits for `prod/db`",
            "@planwire promote",
        ],
    );
    assert_eq!(journal(world), ["test/app", "staging/app"]);
    assert_eq!(latest_state(world, &commit, APPLY).await, "pending");

    world.start().await;
    comment(world, Role::Reviewer, &pull, "apply")
        .await
        .refused("awaits_promotion");
    comment(world, Role::Author, &pull, "promote")
        .await
        .refused("not_allowed");
    click(world, Member::Reviewer, &waiting, "Promote")
        .await
        .done("promoted");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world)[2..], ["prod/db", "prod/app"]);
    click(world, Member::Author, &waiting, "Promote")
        .await
        .refused("out_of_date");

    land(
        world,
        "Only a comment",
        &[("modules/app/more.tf", "# Nothing")],
        "success",
    )
    .await;
    assert!(
        world.alerts().is_empty(),
        "a promotion is expected, and a clean plan needs none"
    );
}

async fn prod_never_starts_after_dev_has_failed(world: &mut World) {
    begin(world, "").await;
    let flaky = resource(world, "a", &format!("test -e {}", world.path("released")));
    let (first, commit) = land(world, "Shared", &[(SHARED, &flaky)], "failure").await;
    assert_has(
        &last_reply(world, &first),
        &["`prod/db`: waits until `test/app` is mended"],
    );
    comment(world, Role::Reviewer, &first, "promote")
        .await
        .refused("nothing_to_promote");

    // This merge has the first one's change in it.
    let second = planned_pull(
        world,
        "Staging alone",
        &[("staging/app/more.tf", &resource(world, "b", ""))],
    )
    .await;
    world.merge(&second, "squash").await;
    until_said(world, "Waiting to apply", 1).await;
    assert_eq!(journal(world), ["test/app"]);

    release(world);
    comment(world, Role::Reviewer, &first, "apply")
        .await
        .done("retrying");
    until_said(world, "Ready to promote", 1).await;
    comment(world, Role::Reviewer, &first, "promote")
        .await
        .done("promoted");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(
        journal(world),
        [
            "test/app",
            "test/app",
            "staging/app",
            "staging/app",
            "prod/db",
            "prod/app"
        ]
    );
}

async fn a_later_merge_takes_over_a_change_that_waits_for_promotion(world: &mut World) {
    begin(world, "").await;
    let first = planned_pull(world, "Add", &[(SHARED, &resource(world, "a", ""))]).await;
    let added = world.merge(&first, "squash").await;
    let waiting = until_said(world, "Ready to promote", 1).await;
    land(world, "Revert", &[(SHARED, "")], "success").await;
    expect(world, &added, APPLY, "success").await;
    click(world, Member::Reviewer, &waiting, "Promote")
        .await
        .refused("out_of_date");
    assert_eq!(journal(world), ["test/app", "staging/app"]);
}

async fn an_open_pull_goes_through_the_stages_too(world: &mut World) {
    begin(world, "apply_before_merge = true\n").await;
    let pull = approved_pull(world, "Shared", &[(SHARED, &resource(world, "a", ""))]).await;
    next_second().await;
    comment(world, Role::Reviewer, &pull, "apply -d prod/*")
        .await
        .refused("upstream_first");
    comment(world, Role::Reviewer, &pull, "apply")
        .await
        .done("applying");
    until_said(world, "Ready to promote", 1).await;
    click(world, Member::Reviewer, &root(world, &pull), "Promote")
        .await
        .done("promoted");
    until_journal_is(world, &["test/app", "staging/app", "prod/db", "prod/app"]).await;
    world.settle().await;
    let commit = world.merge(&pull, "squash").await;
    expect(world, &commit, APPLY, "success").await;
}

async fn confirming_every_stage_at_once_promotes_none(world: &mut World) {
    let shared = resource(world, "a", "");
    let call = "module \"app\" {\n  source = \"../../modules/app\"\n}";
    let files = [
        (SHARED, &shared[..]),
        ("test/app/main.tf", call),
        ("prod/app/main.tf", call),
    ];
    begin_talking(world, STAGES, &["test/app", "prod/app"], &files).await;
    slash(world, Member::Reviewer, "plan $")
        .await
        .done("planning_branch");
    let held = until_said(world, "Planned, and waiting for confirmation", 1).await;
    click(world, Member::Reviewer, &held, "Apply")
        .await
        .done("confirmed");
    until_said(world, "Ready to promote", 1).await;
    assert_eq!(journal(world), ["test/app"]);
    slash(world, Member::Reviewer, "promote $")
        .await
        .done("promoted");
    until_journal_is(world, &["test/app", "prod/app"]).await;
}

async fn a_promotion_passes_no_lock_of_the_promoters_own(world: &mut World) {
    begin(world, "").await;
    let pull = planned_pull(world, "Shared", &[(SHARED, &resource(world, "a", ""))]).await;
    let commit = world.merge(&pull, "squash").await;
    let waiting = until_said(world, "Ready to promote", 1).await;
    slash(
        world,
        Member::Reviewer,
        "lock $ -p prod/app --reason surgery",
    )
    .await
    .done("locked");
    click(world, Member::Reviewer, &waiting, "Promote")
        .await
        .done("promoted");
    until_journal_is(world, &["test/app", "staging/app", "prod/db"]).await;
    world.settle().await;
    assert_eq!(journal(world).len(), 3);

    slash(world, Member::Reviewer, "unlock $ -p prod/app")
        .await
        .done("unlocked");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world)[3..], ["prod/app"]);
}

async fn giving_up_a_promotion_gives_up_what_comes_after_it(world: &mut World) {
    let call = "module \"app\" {\n  source = \"../../modules/app\"\n}";
    let stages = r#"stages = [{ projects = "staging/**", confirm = true }, "prod/**"]"#;
    let files = [
        (SHARED, ""),
        ("staging/app/main.tf", call),
        ("prod/app/main.tf", call),
    ];
    begin_talking(world, stages, &["staging/app", "prod/app"], &files).await;
    let pull = planned_pull(world, "Shared", &[(SHARED, &resource(world, "a", ""))]).await;
    let commit = world.merge(&pull, "squash").await;
    until_said(world, "Ready to promote", 1).await;
    comment(world, Role::Reviewer, &pull, "resolve --reason unwanted")
        .await
        .done("resolved");
    world.settle().await;
    assert!(
        journal(world).is_empty(),
        "prod must not get what staging never had"
    );
    assert_ne!(latest_state(world, &commit, APPLY).await, "pending");
}
