//! Taking up a merge that failed or is held, and working on the apply branch itself.

use testkit::forge::Role;
use testkit::git::DELETED;
use testkit::slack::Member::*;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    a_retry_finishes_what_failed_and_what_waited,
    reminders_back_off_until_someone_acknowledges,
    a_held_plan_is_applied_as_it_was_shown,
    an_old_apply_button_does_nothing_after_a_revert,
    a_retry_never_takes_a_project_back,
    resolve_resumes_a_paused_project,
    resolve_confirms_a_rewritten_branch,
    the_default_branch_needs_no_dummy_pull,
    refresh_updates_outputs_and_says_what_changed,
    where_merges_apply_nothing_apply_does,
    a_half_done_apply_of_the_branch_stays_an_incident,
    a_clean_plan_of_a_waiting_dependent_does_not_settle_it,
);

const ORDER: (&str, &str) = ("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]");

/// A resource that fails until the world has a file called `mended`.
fn breaking(world: &World, name: &str) -> String {
    running(
        name,
        &format!(
            "test -e {} && echo {name} >> {}",
            world.path("mended"),
            world.path("journal")
        ),
    )
}

fn mend(world: &World) {
    std::fs::write(world.path("mended"), "").unwrap();
}

/// A resource that takes its input from the output `address` of `net`.
fn reader(world: &World) -> String {
    format!(
        "data \"terraform_remote_state\" \"net\" {{\n  backend = \"local\"\n  config = {{ path = {:?} }}\n}}\n\
         resource \"terraform_data\" \"app\" {{\n  input = data.terraform_remote_state.net.outputs.address\n}}\n",
        world.path("state/net")
    )
}

fn held_folders(world: &World) -> usize {
    std::fs::read_dir(world.home("planwire-data/applies"))
        .unwrap()
        .count()
}

async fn a_retry_finishes_what_failed_and_what_waited(world: &mut World) {
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    begin_talking(world, "", &["app", "net"], &[ORDER]).await;
    let files = [
        ("net/main.tf", &*breaking(world, "net")),
        ("app/main.tf", &traced(world, "app")),
    ];
    let (pull, commit) = land(world, "Two layers", &files, "failure").await;
    let first = world.alerts().remove(0);
    assert_eq!(first.button_labels(), ["Retry", "Recheck", "Acknowledge"]);

    click(world, Reviewer, &first, "Retry")
        .await
        .done("retrying");
    world.settle().await;
    // Slack shows no buttons on the channel's copy of a reply.
    let [_, again] = &world.alerts()[..] else {
        panic!("a second failure is news, in a message of its own")
    };
    assert_has(&again.first_text, &["the apply failed"]);
    assert_has(&again.text, &["before finishing any resource"]);
    click(world, Author, &first, "Retry")
        .await
        .refused("out_of_date");

    mend(world);
    click(world, Reviewer, again, "Retry")
        .await
        .done("retrying");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["net", "app"]);
    assert_has(
        &world.forge.comments(pull.number).await.pop().unwrap(),
        &["asked by reviewer", "`net`: 1 replaced"],
    );
    assert_eq!(
        (
            world.alerts()[0].button_labels(),
            world.count("audit WHERE rollout_id IS NOT NULL").await
        ),
        (vec![], 2)
    );
    world.settle().await;
    assert_has(&world.alerts()[1].text, &["Resolved"]);
    assert!(
        world
            .slack
            .messages()
            .iter()
            .flat_map(|message| message.button_labels())
            .eq(["Show plan"])
    );
}

async fn reminders_back_off_until_someone_acknowledges(world: &mut World) {
    world.setup.top = r#"remind_after = "300ms""#.into();
    begin_talking(world, "", &["app"], &[]).await;
    world
        .merge(
            &planned_pull(world, "Break", &[("app/main.tf", &breaking(world, "app"))]).await,
            "merge",
        )
        .await;
    let reminders = || {
        world
            .slack
            .messages()
            .into_iter()
            .filter(|message| message.text.contains("Still open"))
    };
    let second = until("a second reminder", async || reminders().nth(1)).await;
    assert_eq!(
        (second.channel.as_str(), &second.thread_ts),
        (testkit::slack::ALERTS, &None)
    );
    assert_has(
        &second.text,
        &[&format!(
            "{}|the alert>",
            world.alerts()[0].ts.replace('.', "")
        )],
    );
    assert_has(
        &second.first_text,
        &[
            "acme/infra#1",
            "`app` not applied",
            "<@U0AUTHOR>",
            "<!subteam^S0ONCALL>",
        ],
    );

    click(world, Reviewer, &second, "Acknowledge")
        .await
        .done("acknowledged");
    // Planwire falls quiet only if no reminder is due within a minute.
    world.settle().await;
    assert!(
        world
            .slack
            .replies(&world.alerts()[0])
            .pop()
            .unwrap()
            .text
            .contains("acknowledged")
    );
    assert_has(&world.alerts()[0].text, &["Acknowledged by reviewer"]);

    // Someone finishes the object by hand, and untaints it.
    let state = std::fs::read_to_string(world.path("state/app")).unwrap();
    std::fs::write(
        world.path("state/app"),
        state
            .replace(r#""status":"tainted","#, "")
            .replace(r#""status": "tainted","#, ""),
    )
    .unwrap();
    click(world, Reviewer, &world.alerts()[0], "Recheck")
        .await
        .done("rechecking");
    world.settle().await;
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
    assert_eq!(
        world.count("attempts").await,
        1,
        "a recheck applies nothing"
    );
}

async fn a_held_plan_is_applied_as_it_was_shown(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let stamped = |name: &str| {
        format!("resource \"terraform_data\" \"{name}\" {{\n  input = plantimestamp()\n}}\n")
    };
    let pull = planned_pull(world, "Stamp", &[("app/main.tf", &stamped("a"))]).await;
    next_second().await;
    let commit = world.merge(&pull, "merge").await;
    expect(world, &commit, APPLY, "failure").await;

    // Its file ends with the server, so the new plan differs once more.
    world.start().await;
    next_second().await;
    click(world, Reviewer, &world.alerts()[0], "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert_eq!((world.count("attempts").await, held_folders(world)), (0, 1));

    let shown = world.forge.comments(pull.number).await.pop().unwrap();
    let between = |before: &str, after: char| {
        shown
            .split_once(before)
            .unwrap()
            .1
            .split_once(after)
            .unwrap()
            .0
            .to_owned()
    };
    next_second().await;
    comment(
        world,
        Role::Reviewer,
        &pull,
        &format!("apply --plan {}", between("--plan ", '`')),
    )
    .await
    .done("confirmed");
    expect(world, &commit, APPLY, "success").await;
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &[&between("= \"", '"')],
    );
    assert_eq!(held_folders(world), 0);
}

async fn an_old_apply_button_does_nothing_after_a_revert(world: &mut World) {
    begin_talking(world, r#"confirm_destroys = ["app"]"#, &["app"], &[]).await;
    let database = running("db", "true");
    land(world, "Create", &[("app/main.tf", &database)], "success").await;
    land(world, "Destroy", &[("app/main.tf", DELETED)], "failure").await;
    let old = world.alerts().remove(0);
    assert_has(&old.text, &["It destroys or replaces `terraform_data.db`"]);
    let revert = planned_pull(world, "Revert", &[("app/main.tf", &database)]).await;

    // First the revert's webhook is lost, and then Planwire takes it in.
    world.relay.forward_to(None);
    let commit = world.merge(&revert, "merge").await;
    click(world, Reviewer, &old, "Apply")
        .await
        .refused("branch_moved");
    expect(world, &commit, APPLY, "success").await;
    assert_has(
        &click(world, Author, &old, "Apply")
            .await
            .refused("out_of_date"),
        &["out of date"],
    );
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["terraform_data"],
    );
    assert_eq!(held_folders(world), 0);
}

async fn a_retry_never_takes_a_project_back(world: &mut World) {
    begin_talking(world, r#"confirm_destroys = ["app"]"#, &["app"], &[]).await;
    let (broken, _) = land(
        world,
        "Break",
        &[("app/main.tf", &breaking(world, "old"))],
        "failure",
    )
    .await;
    land(world, "Revert", &[("app/main.tf", DELETED)], "failure").await;
    mend(world);
    assert_has(
        &click(world, Reviewer, &world.alerts()[0], "Retry")
            .await
            .refused("overtaken"),
        &["`app`"],
    );
    comment(world, Role::Reviewer, &broken, "apply")
        .await
        .refused("overtaken");

    click(world, Reviewer, &world.alerts()[1], "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert!(
        world
            .alerts()
            .iter()
            .all(|alert| alert.text.contains("*Resolved*"))
    );
    assert_eq!(journal(world), [""; 0]);
}

async fn resolve_resumes_a_paused_project(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let (crashed, commit) = land(
        world,
        "Crash",
        &[("app/main.tf", &running("crash", "kill -9 $PPID"))],
        "failure",
    )
    .await;
    assert_eq!(world.alerts()[0].button_labels(), ["Acknowledge"]);
    let next = planned_pull(world, "Next", &[("app/main.tf", &traced(world, "next"))]).await;
    let later = world.merge(&next, "merge").await;
    world.settle().await;
    comment(world, Role::Author, &crashed, "apply")
        .await
        .refused("paused");
    slash(world, Author, "refresh $").await.refused("paused");
    assert_eq!(journal(world), [""; 0]);

    mention(
        world,
        Author,
        &world.alerts()[0],
        "resolve --reason Nothing was made",
    )
    .await
    .done("resolved");
    expect(world, &later, APPLY, "success").await;
    assert_eq!(
        expect(world, &commit, APPLY, "success").await.description,
        "Resolved by hand in app"
    );
    assert_eq!(journal(world), ["next"]);
}

async fn resolve_confirms_a_rewritten_branch(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    land(
        world,
        "Create",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    world
        .clone
        .run(&["fetch", "--quiet", "origin", "main"])
        .await;
    world
        .clone
        .run(&[
            "push",
            "--quiet",
            "--force",
            "origin",
            "FETCH_HEAD~1:refs/heads/main",
        ])
        .await;
    world.settle().await;
    slash(world, Author, "apply $").await.refused("rewritten");

    mention(
        world,
        Author,
        &world.alerts()[0],
        "resolve --reason It had a secret",
    )
    .await
    .done("tip_confirmed");
    world.settle().await;
    let [rewritten, held] = &world.alerts()[..] else {
        panic!("expected a second alert")
    };
    assert_has(&rewritten.text, &["*Resolved*"]);
    assert_has(
        &held.text,
        &["`app`: held, as nobody reviewed", "1 to destroy"],
    );
    click(world, Author, held, "Apply")
        .await
        .refused("needs_second_person");
    click(world, Reviewer, held, "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert_has(&world.alerts()[1].text, &["*Resolved*"]);
}

async fn the_default_branch_needs_no_dummy_pull(world: &mut World) {
    let role = format!("echo $ROLE >> {}", world.path("journal"));
    let environments =
        "plan_env.\"**\" = { ROLE = \"reader\" }\napply_env.\"**\" = { ROLE = \"writer\" }";
    begin_talking(
        world,
        environments,
        &["app", "idle"],
        &[("app/main.tf", &running("app", &role))],
    )
    .await;
    assert_has(
        &slash(world, Author, "apply $")
            .await
            .done("planning_branch"),
        &["`app`, `idle` from `main`"],
    );
    world.settle().await;
    let asked = latest(world, "asked by author\n");
    assert_has(
        &asked.text,
        &[
            "*acme/infra* `main`",
            "waiting for confirmation",
            "`app`",
            "1 to add",
        ],
    );
    assert_has(
        &click(world, Stranger, &asked, "Show plan").await.answered(),
        &["terraform_data.app will be created"],
    );
    assert_eq!(journal(world), [""; 0]);
    click(world, Reviewer, &asked, "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert_has(
        &world.slack.replies(&asked).pop().unwrap().text,
        &["*Applied*", "`app`: 1 added"],
    );

    let replace = async || {
        slash(
            world,
            Author,
            "plan $ -p app -- -replace=terraform_data.app",
        )
        .await
        .done("planning_branch");
        world.settle().await;
        latest(world, "Destroys or replaces `terraform_data.app`")
    };
    let first = replace().await;
    let second = replace().await;
    click(world, Reviewer, &second, "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    click(world, Reviewer, &first, "Apply")
        .await
        .refused("out_of_date");
    assert_eq!(
        (journal(world), world.alerts().len()),
        (vec!["writer".to_owned(); 2], 0)
    );
}

async fn refresh_updates_outputs_and_says_what_changed(world: &mut World) {
    let outside = world.path("address");
    std::fs::write(&outside, "old").unwrap();
    let output = format!("output \"address\" {{\n  value = file({outside:?})\n}}\n");
    begin_talking(world, "", &["app", "net"], &[ORDER]).await;
    land(world, "Export", &[("net/main.tf", &output)], "success").await;
    land(world, "Read", &[("app/main.tf", &reader(world))], "success").await;

    std::fs::write(&outside, "new").unwrap();
    slash(world, Author, "refresh $ -p net")
        .await
        .done("refreshing");
    world.settle().await;
    let result = [
        "Refreshed",
        "`net`: its state has caught up",
        "`output.address` has changed",
        "`app`: 1 to change",
    ];
    assert_has(&latest(world, "caught up").text, &result);
    let state = |name: &str| std::fs::read_to_string(world.path(&format!("state/{name}"))).unwrap();
    assert!(state("net").contains(r#""new""#) && !state("app").contains(r#""new""#));
}

async fn where_merges_apply_nothing_apply_does(world: &mut World) {
    begin_talking(world, "apply_on_merge = false", &["app", "net"], &[ORDER]).await;
    let files = [
        ("net/main.tf", &*traced(world, "net")),
        ("app/main.tf", &traced(world, "app")),
    ];
    let (pull, commit) = land(world, "Two layers", &files, "failure").await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("retrying");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["net", "app"]);
}

async fn a_clean_plan_of_a_waiting_dependent_does_not_settle_it(world: &mut World) {
    begin_talking(world, "look_ahead = false", &["app", "net"], &[ORDER]).await;
    land(
        world,
        "Export",
        &[("net/main.tf", r#"output "address" { value = "old" }"#)],
        "success",
    )
    .await;
    land(world, "Read", &[("app/main.tf", &reader(world))], "success").await;
    let output = r#"output "address" { value = terraform_data.net.id }"#;
    let (pull, commit) = land(
        world,
        "Move",
        &[("net/main.tf", &(breaking(world, "net") + output))],
        "failure",
    )
    .await;
    slash(world, Author, "plan $ -p app")
        .await
        .done("planning_branch");
    world.settle().await;
    assert_has(&latest(world, "asked by author").text, &["No changes"]);

    mend(world);
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("retrying");
    world.settle().await;
    assert_eq!(
        expect(world, &commit, APPLY, "failure").await.description,
        "Apply held in app"
    );
}

async fn a_half_done_apply_of_the_branch_stays_an_incident(world: &mut World) {
    begin_talking(
        world,
        "",
        &["app"],
        &[("app/main.tf", &breaking(world, "app"))],
    )
    .await;
    slash(world, Author, "apply $")
        .await
        .done("planning_branch");
    world.settle().await;
    click(
        world,
        Author,
        &latest(world, "waiting for confirmation"),
        "Apply",
    )
    .await
    .done("confirmed");
    world.settle().await;
    assert_has(
        &world.alerts()[0].text,
        &[
            "*Apply failed*",
            "acme/infra `main`",
            "asked by <@U0AUTHOR>",
            "slack.example",
        ],
    );

    mention(world, Author, &world.alerts()[0], "plan")
        .await
        .done("rechecking");
    world.settle().await;
    mention(world, Author, &world.alerts()[0], "cancel")
        .await
        .refused("nothing_to_cancel");
    mend(world);
    click(world, Author, &world.alerts()[0], "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert_eq!(
        (
            journal(world).len(),
            world.alerts()[0].text.contains("*Resolved*")
        ),
        (1, true)
    );
}
