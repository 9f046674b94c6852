//! What the apply path lets through, holds and refuses.

use axum::http::{Method, StatusCode};
use testkit::git::DELETED;
use testkit::world::World;

use crate::support::*;

on_github!(
    one_project_has_one_apply_at_a_time,
    state_inside_the_checkout_is_warned_of_and_refused,
    a_changed_backend_is_held_until_the_state_is_moved,
    a_provisioner_that_changed_unseen_is_held,
    confirm_destroys_holds_a_reviewed_destroy,
    with_apply_on_merge_off_a_merge_raises_an_alert,
    changed_outputs_bring_in_dependents_that_the_pull_did_not_touch,
    a_deleted_project_destroys_nothing,
    removing_a_half_made_project_says_what_it_orphans,
    a_copied_project_that_kept_its_backend_is_warned_of,
    a_clean_merge_has_other_pulls_planned_again,
    a_project_is_never_taken_back_to_an_earlier_commit,
    a_stuck_state_lock_is_named_in_the_alert,
    a_renamed_project_keeps_its_history,
    workspaces_of_one_directory_have_their_own_states,
    the_checkouts_path_does_not_make_a_plan_differ,
    trouble_behind_a_mended_failure_is_announced,
    an_alert_names_what_was_destroyed_and_not_replaced,
);

async fn one_project_has_one_apply_at_a_time(world: &mut World) {
    world.setup.replan_delay = "1h";
    begin_with(world, &["app", "other"], &[]).await;
    let first = planned_pull(world, "First", &[("app/first.tf", &slow(world, "first"))]).await;
    let files = [
        ("app/second.tf", &*traced(world, "second")),
        ("other/main.tf", &traced(world, "other")),
    ];
    let second = planned_pull(world, "Second", &files).await;
    world.merge(&first, "merge").await;
    until_journal_is(world, &["first"]).await;

    let commit = world.merge(&second, "merge").await;
    until_journal_is(world, &["first", "other"]).await;
    assert_eq!(world.count("targets WHERE state LIKE '%queued%'").await, 1);
    release(world);
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["first", "other", "second"]);
}

async fn state_inside_the_checkout_is_warned_of_and_refused(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let files = [("new/main.tf", &traced(world, "lost")[..])];
    let pull = world.open_pull("No backend", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &world.thread(&pull)[0].text,
        &["❌", "cannot be applied", "Push a fix"],
    );
    expect(world, &world.merge(&pull, "squash").await, APPLY, "failure").await;
    let thread = world.thread(&pull);
    assert_has(
        &thread[1].text,
        &[
            "1 to add; `new` cannot be applied",
            "`new`",
            "throwaway checkout",
        ],
    );
    assert_has(
        &thread[2].text,
        &["`new`: not applied", "throwaway checkout"],
    );
    assert_eq!(journal(world), [""; 0]);
}

async fn a_changed_backend_is_held_until_the_state_is_moved(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Create",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Move the state",
        &[("app/backend.tf", &backend(world, "elsewhere"))],
        "failure",
    )
    .await;
    assert_has(
        &world.thread(&pull)[1].text,
        &["Its backend is not the one it was last applied to"],
    );
    assert_has(&last_reply(world, &pull), &["`app`: held, as its backend"]);

    std::fs::rename(world.path("state/app"), world.path("state/elsewhere")).unwrap();
    land(
        world,
        "Touch",
        &[("app/note.txt", "Moved by hand")],
        "success",
    )
    .await;
    land(
        world,
        "Go on",
        &[("app/more.tf", &traced(world, "more"))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["app", "more"]);
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
}

/// The command comes from a local, by way of a module's argument, and the plan's JSON shows neither
/// in full.
async fn a_provisioner_that_changed_unseen_is_held(world: &mut World) {
    world.setup.replan_delay = "1h";
    let call = "module \"m\" {\n  source = \"./m\"\n  word = \"a-${local.word}\"\n}\n";
    let files = [
        ("app/locals.tf", "locals {\n  word = \"reviewed\"\n}\n"),
        ("app/main.tf", call),
        ("app/m/in.tf", "variable \"word\" {}"),
    ];
    begin_with(world, &["app"], &files).await;
    let resource = running(
        "hook",
        &format!("echo ${{var.word}} >> {}", world.path("journal")),
    );
    let pull = planned_pull(world, "Add a hook", &[("app/m/main.tf", &resource)]).await;
    land(
        world,
        "Reword",
        &[("app/locals.tf", "locals {\n  word = \"swapped\"\n}\n")],
        "success",
    )
    .await;

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(
        &last_reply(world, &pull),
        &["`module.m.terraform_data.hook` has other provisioners"],
    );
    assert_eq!(journal(world), [""; 0]);
}

async fn confirm_destroys_holds_a_reviewed_destroy(world: &mut World) {
    world.setup.repo = r#"confirm_destroys = ["prod/**"]"#.into();
    begin_with(world, &["dev", "prod"], &[]).await;
    let resource = running("db", "true");
    land(
        world,
        "Create",
        &[("dev/main.tf", &resource), ("prod/main.tf", &resource)],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Destroy",
        &[("dev/main.tf", DELETED), ("prod/main.tf", DELETED)],
        "failure",
    )
    .await;
    assert_has(
        &world.thread(&pull)[1].text,
        &["🔴", "2 to destroy", "🔥 *destroy* `terraform_data.db`"],
    );
    assert_has(
        &last_reply(world, &pull),
        &["`dev`: 1 destroyed", "`prod`: held, as it destroys"],
    );
    assert_has(
        &std::fs::read_to_string(world.path("state/prod")).unwrap(),
        &["terraform_data"],
    );
}

async fn with_apply_on_merge_off_a_merge_raises_an_alert(world: &mut World) {
    world.setup.repo = "apply_on_merge = false".into();
    begin_with(world, &["app", "db"], &[]).await;
    land(
        world,
        "Change",
        &[
            ("app/main.tf", &traced(world, "app")),
            ("db/main.tf", "# Clean"),
        ],
        "failure",
    )
    .await;
    assert_has(
        &world.alerts()[0].text,
        &["`app`: not applied, as `apply_on_merge` is off"],
    );
    assert_eq!(world.count("attempts").await, 0);
}

async fn changed_outputs_bring_in_dependents_that_the_pull_did_not_touch(world: &mut World) {
    world.setup.repo = "look_ahead = false".into();
    let order = "projects: [{dir: app, depends_on: [net]}, {dir: idle, depends_on: [net]}]";
    begin_with(world, &["app", "idle", "net"], &[("planwire.yaml", order)]).await;
    let output = |value: &str| format!("output \"id\" {{\n  value = \"{value}\"\n}}\n");
    land(
        world,
        "Export",
        &[("net/main.tf", &output("net-first"))],
        "success",
    )
    .await;
    let reader = format!(
        "data \"terraform_remote_state\" \"net\" {{\n  backend = \"local\"\n  config = {{ path = {:?} }}\n}}\n\
         resource \"terraform_data\" \"app\" {{\n  input = data.terraform_remote_state.net.outputs.id\n}}\n",
        world.path("state/net")
    );
    land(world, "Read", &[("app/main.tf", &reader)], "success").await;

    let (pull, _) = land(
        world,
        "Change the output",
        &[("net/main.tf", &output("net-second"))],
        "failure",
    )
    .await;
    assert_has(
        &world.thread(&pull)[1].text,
        &["state only: 1 output change"],
    );
    let result = [
        "`net`: 1 output changed",
        "`app`: held, as nobody reviewed",
        "change `terraform_data.app`",
        "No changes: `idle`",
    ];
    assert_has(&last_reply(world, &pull), &result);
}

async fn a_deleted_project_destroys_nothing(world: &mut World) {
    begin_with(world, &["app", "old"], &[]).await;
    land(
        world,
        "Create",
        &[("old/main.tf", &traced(world, "old"))],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Delete",
        &[("old/main.tf", DELETED), ("old/backend.tf", DELETED)],
        "success",
    )
    .await;
    assert_has(
        &world.thread(&pull)[1].text,
        &["`old` is deleted", "`terraform_data.old`"],
    );
    let offer = until_said(world, "Deleted from the code, and not destroyed", 1).await;
    assert_has(&offer.text, &["`old`: its state still holds"]);
    assert_has(
        &std::fs::read_to_string(world.path("state/old")).unwrap(),
        &["terraform_data"],
    );
}

async fn a_renamed_project_keeps_its_history(world: &mut World) {
    begin_with(world, &["old"], &[]).await;
    let resource = traced(world, "first");
    land(world, "Create", &[("old/main.tf", &resource)], "success").await;
    let moved = format!(
        "{}{resource}{}",
        backend(world, "old"),
        traced(world, "second")
    );
    land(
        world,
        "Rename",
        &[
            ("old/main.tf", DELETED),
            ("old/backend.tf", DELETED),
            ("new/main.tf", &moved),
        ],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["first", "second"]);
    assert_eq!(
        (
            world.count("projects").await,
            world.count("projects WHERE dir = 'new'").await
        ),
        (1, 1)
    );
}

/// On a backend with a real list of workspaces, none of which exists yet.
async fn workspaces_of_one_directory_have_their_own_states(world: &mut World) {
    world.setup.repo = format!(
        "plan_env.\"**\" = {{ PG_CONN_STR = {:?} }}",
        testkit::postgres::new_database().await
    );
    let manifest = "projects:
  - {dir: app, workspace: dev, var_files: [../dev.tfvars]}
  - {dir: app, workspace: prod, var_files: [../prod.tfvars], depends_on: [app@dev]}";
    let backend = "terraform {\n  backend \"pg\" {}\n}\nvariable \"size\" {}\n";
    let files = [
        ("planwire.yaml", manifest),
        ("app/backend.tf", backend),
        ("dev.tfvars", "size = 1"),
        ("prod.tfvars", "size = 9"),
    ];
    world.begin(&files).await;
    let resource = running(
        "app",
        &format!(
            "echo ${{terraform.workspace}}-${{var.size}} >> {}",
            world.path("journal")
        ),
    );
    land(world, "Create", &[("app/main.tf", &resource)], "success").await;
    assert_eq!(journal(world), ["dev-1", "prod-9"]);

    let pull = planned_pull(world, "Retune", &[("prod.tfvars", "size = 8")]).await;
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["no changes in 1 project", "`app@prod`"],
    );
}

async fn the_checkouts_path_does_not_make_a_plan_differ(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let resource =
        "resource \"terraform_data\" \"here\" {\n  input = [abspath(path.root), timestamp()]\n}\n";
    let (pull, _) = land(world, "Paths", &[("app/main.tf", resource)], "success").await;
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["\"(checkout)/app\""],
    );
}

async fn trouble_behind_a_mended_failure_is_announced(world: &mut World) {
    begin_with(
        world,
        &["app", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    let files = [
        ("net/main.tf", &*running("net", "exit 1")),
        (
            "app/main.tf",
            &running("app", "echo second trouble; exit 1"),
        ),
    ];
    land(world, "Two faults", &files, "failure").await;
    land(
        world,
        "Mend one",
        &[("net/main.tf", &running("net", "true"))],
        "success",
    )
    .await;

    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert for the landing")
    };
    let [news] = &world.slack.replies(alert)[..] else {
        panic!("expected one reply")
    };
    assert!(news.is_broadcast);
    assert_has(&news.text, &["`app`: the apply failed", "second trouble"]);
}

async fn removing_a_half_made_project_says_what_it_orphans(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[(
            "new/main.tf",
            &(backend(world, "new") + &running("half", "exit 1")),
        )],
        "failure",
    )
    .await;
    land(world, "Revert", &[("new/main.tf", DELETED)], "success").await;
    assert_has(
        &world.slack.replies(&world.alerts()[0])[0].first_text,
        &["*Resolved*", "`new`", "orphaned"],
    );
}

async fn a_copied_project_that_kept_its_backend_is_warned_of(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Create",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    let pull = planned_pull(world, "Copy", &[("copy/main.tf", &backend(world, "app"))]).await;
    assert_has(
        &last_reply(world, &pull),
        &["`copy` · 1 to destroy", "same backend settings as `app`"],
    );
}

async fn a_clean_merge_has_other_pulls_planned_again(world: &mut World) {
    let count = |count: u8| format!("locals {{ count = {count} }}");
    begin_with(world, &["app"], &[("app/locals.tf", &count(1))]).await;
    let pull = planned_pull(
        world,
        "Use",
        &[(
            "app/main.tf",
            "resource \"terraform_data\" \"a\" { count = local.count }",
        )],
    )
    .await;
    land(world, "Raise", &[("app/locals.tf", &count(2))], "success").await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "2 to add"
    );
}

/// The first landing reaches `app` only through changed outputs, and by then the second has applied
/// it.
async fn a_project_is_never_taken_back_to_an_earlier_commit(world: &mut World) {
    use_stalling_engine(world);
    begin_with(
        world,
        &["app", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    release(world);
    let first = planned_pull(
        world,
        "First",
        &[
            ("net/main.tf", "output \"id\" { value = 1 }"),
            ("net/stall", ""),
        ],
    )
    .await;
    let second = planned_pull(
        world,
        "Second",
        &[
            ("app/main.tf", &traced(world, "app")),
            ("planwire.yaml", ""),
        ],
    )
    .await;
    std::fs::remove_file(world.path("released")).unwrap();

    let earlier = world.merge(&first, "merge").await;
    until_journal_is(world, &["stalled", "stalled"]).await;
    let later = world.merge(&second, "merge").await;
    until_journal_is(world, &["stalled", "stalled", "app"]).await;
    release(world);
    expect(world, &earlier, APPLY, "success").await;
    assert_has(
        &last_reply(world, &first),
        &["`net`: 1 output changed", "No changes: `app`"],
    );
    assert_eq!(
        world
            .count(&format!("attempts WHERE applied_commit = '{later}'"))
            .await,
        2
    );
}

async fn a_stuck_state_lock_is_named_in_the_alert(world: &mut World) {
    let answer = |method: Method| async move {
        if method == Method::GET {
            (StatusCode::NOT_FOUND, "")
        } else {
            (StatusCode::LOCKED, r#"{"ID": "left-behind"}"#)
        }
    };
    let url = testkit::serve(axum::Router::new().fallback(answer)).await;
    let locked = format!(
        "terraform {{\n  backend \"http\" {{\n    address = {url:?}\n    lock_address = {url:?}\n  }}\n}}\n"
    );
    world.setup.engine = r#"lock_timeout = "0s""#.into();
    world.begin(&[("app/backend.tf", &locked)]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "failure",
    )
    .await;
    assert_has(
        &world.alerts()[0].text,
        &["nothing was changed", "state unlock -p app left-behind`"],
    );
}

/// The engine destroys what depends on the broken resource first, and then never gets to make it
/// again.
async fn an_alert_names_what_was_destroyed_and_not_replaced(world: &mut World) {
    let version = |number: u8, command: &str| {
        format!(
            r#"resource "terraform_data" "base" {{
  triggers_replace = {number}
  provisioner "local-exec" {{ command = "{command}" }}
}}
resource "terraform_data" "on_top" {{ triggers_replace = terraform_data.base.id }}
resource "terraform_data" "apart" {{ triggers_replace = {number} }}
resource "terraform_data" "new_first" {{
  triggers_replace = {number}
  lifecycle {{ create_before_destroy = true }}
}}
"#
        )
    };
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Make",
        &[("app/main.tf", &version(1, "true"))],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Replace",
        &[("app/main.tf", &version(2, "false"))],
        "failure",
    )
    .await;
    let told = [
        "the apply failed after finishing `terraform_data.apart`, `terraform_data.new_first`.",
        "Destroyed, and not yet replaced: `terraform_data.base`, `terraform_data.on_top`.",
    ];
    assert_has(&world.alerts()[0].text, &told);
    assert_has(&said_on(world, &pull).await, &told);
}
