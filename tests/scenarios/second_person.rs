//! Who can confirm a held plan that destroys or replaces something.

use testkit::forge::Role;
use testkit::slack::Member::{Author, Reviewer};
use testkit::slack::{self, Message};
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_each_forge!(the_pusher_is_whom_the_forge_names,);
on_github_with_repeats!(an_author_confirms_only_what_another_has_approved,);
on_github!(
    whoever_asks_for_a_destroy_cannot_confirm_it,
    resolving_a_push_does_not_wipe_out_who_made_it,
    a_push_that_the_forge_does_not_account_for_takes_two_people,
    self_confirm_lets_one_person_do_it,
    an_emergency_takes_a_reason_and_is_told_to_the_alerts_channel,
);

/// With one resource in `db`, whose end is written to the journal.
async fn begin(world: &mut World, repo: &str) {
    world.setup.direct_push_grace = "0s";
    begin_talking(world, repo, &["db"], &[]).await;
    let command = format!("echo destroyed >> {}", world.path("journal"));
    let guarded =
        running("orders", &command).replace("    command", "    when = destroy\n    command");
    land(
        world,
        "Orders",
        &[
            (
                "db/main.tf",
                &guarded.replacen("{\n", "{\n  count = local.size\n", 1),
            ),
            sized(1),
        ],
        "success",
    )
    .await;
}

fn sized(count: usize) -> (&'static str, &'static str) {
    (
        "db/size.tf",
        ["locals { size = 0 }", "locals { size = 1 }"][count],
    )
}

async fn ask_for_destroy(world: &World) -> Message {
    slash(world, Author, "plan $ -p db -- -destroy").await;
    world.settle().await;
    latest(world, "--plan ")
}

/// The author pushes a commit that git says is the reviewer's.
async fn push_destroy(world: &World) -> Message {
    world
        .clone
        .run(&["fetch", "--quiet", "origin", "main"])
        .await;
    world
        .clone
        .run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])
        .await;
    world.clone.commit("Shrink", &[sized(0)]).await;
    world
        .clone
        .run(&[
            "commit",
            "--quiet",
            "--amend",
            "--no-edit",
            "--author",
            "reviewer <reviewer@example.com>",
        ])
        .await;
    world
        .clone
        .run(&["push", "--quiet", "origin", "HEAD:refs/heads/main"])
        .await;
    expect(
        world,
        &world.clone.run(&["rev-parse", "HEAD"]).await,
        APPLY,
        "failure",
    )
    .await;
    world.alerts().pop().unwrap()
}

async fn whoever_asks_for_a_destroy_cannot_confirm_it(world: &mut World) {
    begin(world, "").await;
    let held = ask_for_destroy(world).await;
    assert_has(
        &held.text,
        &["it takes someone other than author, with write access"],
    );
    assert_has(
        held.dialog_of("Apply").unwrap(),
        &["It destroys or replaces terraform_data.orders[0]"],
    );
    click(world, Author, &held, "Apply")
        .await
        .refused("needs_second_person");
    let alone = format!("apply $ --plan {} --reason Trust me", stamp_in(&held.text));
    assert!(
        !slash(world, Author, &alone)
            .await
            .refused("needs_second_person")
            .contains("emergency")
    );
    slash(world, Author, "apply $ -p db").await;
    world.settle().await;
    assert_eq!(journal(world), [""; 0]);

    click(world, Reviewer, &ask_for_destroy(world).await, "Apply")
        .await
        .done("confirmed");
    until_journal_is(world, &["destroyed"]).await;
    let told = world.slack.roots(slack::CHANNEL).pop().unwrap();
    assert_has(
        &told.text,
        &[
            "reviewer",
            "It destroys or replaces `terraform_data.orders[0]`",
        ],
    );
}

async fn the_pusher_is_whom_the_forge_names(world: &mut World) {
    begin(world, "").await;
    let alert = push_destroy(world).await;
    click(world, Author, &alert, "Apply")
        .await
        .refused("needs_second_person");
    click(world, Reviewer, &alert, "Apply")
        .await
        .done("confirmed");
    until_journal_is(world, &["destroyed"]).await;
}

async fn an_author_confirms_only_what_another_has_approved(world: &mut World) {
    begin(world, "confirm_destroys = ['db']").await;
    let (pull, commit) = land(world, "Alone", &[sized(0)], "failure").await;
    let confirm = || {
        format!(
            "apply --plan {}",
            stamp_in(&world.alerts().pop().unwrap().text)
        )
    };
    comment(world, Role::Author, &pull, &confirm())
        .await
        .refused("needs_second_person");
    comment(world, Role::Reviewer, &pull, &confirm())
        .await
        .done("confirmed");
    world.until_status(&commit, APPLY, "success").await;

    land(world, "Again", &[sized(1)], "success").await;
    let pull = planned_pull(world, "Approved", &[sized(0)]).await;
    next_second().await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    comment(world, Role::Author, &pull, &confirm())
        .await
        .done("confirmed");
    until_journal_is(world, &["destroyed"; 2]).await;
}

async fn resolving_a_push_does_not_wipe_out_who_made_it(world: &mut World) {
    begin(world, "").await;
    mention(
        world,
        Author,
        &push_destroy(world).await,
        "resolve --reason Done by hand",
    )
    .await
    .done("resolved");
    slash(world, Author, "plan $ -p db").await;
    world.settle().await;
    slash(world, Author, "apply $ -p db").await;
    world.settle().await;
    click(world, Author, &latest(world, "--plan "), "Apply")
        .await
        .refused("needs_second_person");
    assert_eq!(journal(world), [""; 0]);
}

async fn a_push_that_the_forge_does_not_account_for_takes_two_people(world: &mut World) {
    begin(world, "").await;
    world.stop();
    let commit = world.push("main", "main", "Shrink", &[sized(0)]).await;
    world.github.as_ref().unwrap().forget_activity().await;
    world.start().await;
    expect(world, &commit, APPLY, "failure").await;
    let alert = || world.alerts().pop().unwrap();
    assert_has(
        &alert().text,
        &["the forge does not say who pushed that, so it takes two people"],
    );

    click(world, Author, &alert(), "Apply")
        .await
        .done("confirmed_first");
    assert_has(
        &alert().text,
        &["author has confirmed it, and it takes one more person"],
    );
    slash(
        world,
        Author,
        &format!("apply $ --plan {}", stamp_in(&alert().text)),
    )
    .await
    .refused("needs_second_person");
    assert_eq!(journal(world), [""; 0]);
    click(world, Reviewer, &alert(), "Apply")
        .await
        .done("confirmed");
    until_journal_is(world, &["destroyed"]).await;
}

async fn self_confirm_lets_one_person_do_it(world: &mut World) {
    begin(world, "self_confirm = ['d*']").await;
    let held = ask_for_destroy(world).await;
    assert!(!held.text.contains("someone other"), "{}", held.text);
    click(world, Author, &held, "Apply").await.done("confirmed");
    until_journal_is(world, &["destroyed"]).await;
}

async fn an_emergency_takes_a_reason_and_is_told_to_the_alerts_channel(world: &mut World) {
    begin(world, "allow_emergency = { '**' = ['author'] }").await;
    let held = ask_for_destroy(world).await;
    assert_has(
        &click(world, Author, &held, "Apply")
            .await
            .refused("needs_second_person"),
        &["--reason TEXT"],
    );
    let alone = format!(
        "apply $ --plan {} --reason The disk is on fire",
        stamp_in(&held.text)
    );
    slash(world, Author, &alone).await.done("confirmed_alone");
    until_journal_is(world, &["destroyed"]).await;
    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert")
    };
    assert_has(
        &alert.text,
        &[
            "author",
            "alone, as an emergency: The disk is on fire",
            "terraform_data.orders[0]",
        ],
    );
}
