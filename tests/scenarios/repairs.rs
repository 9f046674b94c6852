//! `import`, `state rm`, `state mv`, `state unlock`, and reading a state.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use parking_lot::Mutex;
use testkit::forge::Role;
use testkit::slack::Member::{Author, Reviewer, Stranger};
use testkit::slack::{Member, Message};
use testkit::tools;
use testkit::world::World;

use crate::look_ahead::terragrunt::{first_unit, root_file};
use crate::support::*;
use crate::talk::*;

on_github!(
    each_repair_is_previewed_and_confirmed,
    repairs_work_on_terraform,
    repairs_work_through_terragrunt,
    a_confirmation_lapses_when_the_state_moves,
    a_wrong_repair_changes_nothing,
    a_repair_on_an_open_pull_follows_the_rules_for_apply,
    a_state_is_read_privately_with_its_secrets_masked,
    the_alert_frees_the_very_lock_that_it_reports,
    no_lock_is_freed_under_a_running_engine,
    a_preview_never_reaches_the_real_state,
    whoever_confirms_needs_the_rights_of_the_repair,
);

const CODE: &str = r#"resource "terraform_data" "a" { for_each = toset(["x y", "z"]) }
resource "terraform_data" "b" {}
"#;

async fn begin(world: &mut World, repo: &str) {
    begin_talking(world, repo, &["app", "other"], &[]).await;
    land(world, "Create", &[("app/main.tf", CODE)], "success").await;
}

fn state(world: &World) -> String {
    std::fs::read_to_string(world.path("state/app")).unwrap()
}

fn last_result(world: &World) -> Message {
    world
        .slack
        .messages()
        .into_iter()
        .rfind(|it| it.thread_ts.is_some())
        .unwrap()
}

/// Asks for a repair, and returns the message with its preview or its error.
async fn preview(world: &World, command: &str) -> Message {
    slash(world, Author, command).await.done("repairing");
    world.settle().await;
    last_result(world)
}

async fn confirm(world: &World, member: Member, preview: &Message) -> Message {
    click(world, member, preview, "Confirm")
        .await
        .done("repair_confirmed");
    world.settle().await;
    last_result(world)
}

/// `app` has `CODE` applied.
async fn repair_in_each_way(world: &World) {
    let before = state(world);
    let removal = preview(
        world,
        r#"state rm $ -p app terraform_data.a["x y"] terraform_data.b"#,
    )
    .await;
    assert_has(
        &removal.text,
        &[
            "2 to forget",
            "Would remove terraform_data.b",
            "forgets something, so it takes someone other than author",
        ],
    );
    assert_has(
        removal.dialog_of("Confirm").unwrap(),
        &["It forgets", "terraform_data.b"],
    );
    click(world, Author, &removal, "Confirm")
        .await
        .refused("needs_second_person");
    assert_eq!(state(world), before);
    assert_has(
        &confirm(world, Reviewer, &removal).await.text,
        &["*State changed*", "2 forgotten"],
    );

    let moving = preview(
        world,
        r#"state mv $ -p app terraform_data.a["z"] terraform_data.a["x y"]"#,
    )
    .await;
    assert_has(&confirm(world, Author, &moving).await.text, &["1 moved"]);

    let before = state(world);
    let import = preview(world, "import $ -p app terraform_data.b 'an/id; touch x'").await;
    assert_has(&import.text, &["1 to import", "an/id; touch x"]);
    assert_eq!(state(world), before);
    assert_has(&confirm(world, Author, &import).await.text, &["1 imported"]);
    assert_has(&state(world), &["an/id; touch x"]);

    let listed = slash(world, Author, "state list $ -p app").await.answered();
    assert_has(
        &listed,
        &["2 resources", "terraform_data.a[\"x y\"]\nterraform_data.b"],
    );
    assert_eq!(world.alerts().len(), 0);
}

async fn each_repair_is_previewed_and_confirmed(world: &mut World) {
    begin(world, "").await;
    repair_in_each_way(world).await;
}

async fn repairs_work_on_terraform(world: &mut World) {
    world.setup.engine_binary = Some(tools::find("terraform"));
    begin(world, "").await;
    repair_in_each_way(world).await;
}

async fn repairs_work_through_terragrunt(world: &mut World) {
    let root = root_file(world);
    let unit = format!("{}inputs = {{ keys = [\"x y\", \"z\"] }}\n", first_unit());
    let code =
        CODE.replace(r#"["x y", "z"]"#, "var.keys") + "variable \"keys\" { type = list(string) }\n";
    begin_talking(world, "", &[], &[("root.hcl", &root)]).await;
    land(
        world,
        "Create",
        &[("app/terragrunt.hcl", &unit), ("app/main.tf", &code)],
        "success",
    )
    .await;
    repair_in_each_way(world).await;
}

async fn a_confirmation_lapses_when_the_state_moves(world: &mut World) {
    begin(world, "").await;
    let removal = preview(world, "state rm $ -p app terraform_data.b").await;
    let mut moved: serde_json::Value = serde_json::from_str(&state(world)).unwrap();
    moved["serial"] = 99.into();
    std::fs::write(world.path("state/app"), moved.to_string()).unwrap();

    let lapsed = confirm(world, Reviewer, &removal).await;
    assert_has(&lapsed.text, &["the state has changed since the preview"]);
    assert_eq!(state(world), moved.to_string());
    click(world, Author, &lapsed, "Confirm")
        .await
        .refused("needs_second_person");
    assert_has(
        &confirm(world, Reviewer, &lapsed).await.text,
        &["1 forgotten"],
    );
}

async fn a_wrong_repair_changes_nothing(world: &mut World) {
    begin(world, "").await;
    let before = state(world);
    let refused = [
        ("state rm $ terraform_data.b", "choose_one"),
        ("state rm $ -p ap terraform_data.b", "unknown_project"),
        ("state rm $ -p app b", "bad_address"),
        ("import $ -p app terraform_data.b", "missing_operand"),
        ("import $ -p app terraform_data.b '-state=x'", "bad_id"),
    ];
    for (command, rule) in refused {
        slash(world, Author, command).await.refused(rule);
    }
    slash(world, Stranger, "state rm $ -p app terraform_data.b")
        .await
        .refused("no_access");
    let failing = [
        (
            "state rm $ -p app terraform_data.b terraform_data.c",
            "nothing at terraform_data.c",
        ),
        (
            "state mv $ -p app terraform_data.c terraform_data.d",
            "Invalid source address",
        ),
        (
            "import $ -p app terraform_data.c id",
            "does not exist in the configuration",
        ),
        ("import $ -p app terraform_data.b id", "already managed"),
        ("state unlock $ -p app", "The state is not locked"),
    ];
    for (command, error) in failing {
        let result = preview(world, command).await;
        assert_has(&result.text, &["the state is as it was", error]);
        assert_eq!(result.button_labels(), [""; 0]);
    }
    assert_eq!((state(world), world.alerts().len()), (before, 0));
}

async fn a_repair_on_an_open_pull_follows_the_rules_for_apply(world: &mut World) {
    begin(world, "apply_before_merge = true").await;
    let pull = planned_pull(
        world,
        "Adopt",
        &[("app/c.tf", "resource \"terraform_data\" \"c\" {}")],
    )
    .await;
    let import = "import -d app 'terraform_data.c' c-1";
    comment(world, Role::Author, &pull, import)
        .await
        .refused("needs_approvals");
    next_second().await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    comment(world, Role::Author, &pull, "state rm terraform_data.typo")
        .await
        .done("repairing");
    world.settle().await;
    // A repair that fails is not a failed apply of the pull.
    assert_eq!(world.forge.statuses(&pull.head, APPLY).await.len(), 0);
    comment(world, Role::Author, &pull, import)
        .await
        .done("repairing");
    world.settle().await;
    let stamp = stamp_in(&said_on(world, &pull).await);
    comment(world, Role::Author, &pull, &format!("apply --plan {stamp}"))
        .await
        .done("repair_confirmed");
    world.settle().await;

    assert_has(&state(world), &["c-1"]);
    assert_has(
        &slash(world, Author, "locks $").await.answered(),
        &["`app` is locked by #2"],
    );
    assert_has(
        &world.outcome(&pull.head, PLAN).await.description,
        &["no changes"],
    );
}

async fn a_state_is_read_privately_with_its_secrets_masked(world: &mut World) {
    let code = r#"resource "terraform_data" "db" {}
locals { password = "hunter2-${upper("canary")}" }
output "host" { value = "db.internal" }
output "password" {
  value     = sensitive(local.password)
  sensitive = true
}
output "url" { value = { dsn = "postgres://app:${local.password}@db" } }
"#;
    begin_talking(world, "", &["app"], &[]).await;
    let (pull, _) = land(world, "Create", &[("app/main.tf", code)], "success").await;
    let said = world.slack.messages().len();
    let outputs = slash(world, Author, "output $").await.answered();
    assert_has(
        &outputs,
        &[
            "host = \"db.internal\"",
            "password = (sensitive value)",
            "url = {",
        ],
    );
    assert!(!outputs.contains("CANARY"), "{outputs}");
    assert!(
        !slash(world, Author, "output $ host")
            .await
            .answered()
            .contains("password")
    );
    slash(world, Author, "output $ hots")
        .await
        .refused("not_in_state");
    slash(world, Stranger, "output $")
        .await
        .refused("no_access");
    assert_eq!(world.slack.messages().len(), said);
    comment(world, Role::Author, &pull, "state list")
        .await
        .refused("only_in_slack");
}

/// An `http` backend whose lock a test can set. Its `UNLOCK` frees only the lock that it names.
pub async fn locked_backend(lock: Arc<Mutex<Option<String>>>) -> String {
    let state = Arc::new(Mutex::new(String::new()));
    let answer = move |method: Method, body: String| {
        let id_in = |info: &str| {
            serde_json::from_str::<serde_json::Value>(info)
                .map(|it| it["ID"].clone())
                .ok()
        };
        let mut lock = lock.lock();
        let answer = match (method.as_str(), lock.clone()) {
            ("GET", _) => (StatusCode::OK, state.lock().clone()),
            ("POST", _) => (StatusCode::OK, std::mem::replace(&mut *state.lock(), body)),
            ("LOCK", None) => (StatusCode::OK, lock.insert(body).clone()),
            ("UNLOCK", Some(held)) if id_in(&held) == id_in(&body) => {
                (StatusCode::OK, lock.take().unwrap())
            }
            (_, held) => (StatusCode::LOCKED, held.unwrap_or_default()),
        };
        async move { answer }
    };
    let url = testkit::serve(axum::Router::new().fallback(answer)).await;
    let settings =
        ["address", "lock_address", "unlock_address"].map(|key| format!("    {key} = {url:?}\n"));
    format!(
        "terraform {{\n  backend \"http\" {{\n{}  }}\n}}\n",
        settings.concat()
    )
}

async fn the_alert_frees_the_very_lock_that_it_reports(world: &mut World) {
    let held_by = |id: &str| {
        Some(format!(
            r#"{{"ID": "{id}", "Who": "kim@laptop", "Created": "2026-03-01T10:15:07Z"}}"#
        ))
    };
    let lock = Arc::new(Mutex::new(held_by("first")));
    world.setup.engine = r#"lock_timeout = "0s""#.into();
    begin_talking(
        world,
        "",
        &[],
        &[("app/backend.tf", &locked_backend(lock.clone()).await)],
    )
    .await;
    let (_, commit) = land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "failure",
    )
    .await;
    let alert = || world.alerts().remove(0);
    let holder = ["first", "laptop", "since 2026-03-01 10:15:07 UTC"];
    assert_has(&alert().text, &holder);
    assert_has(alert().dialog_of("Free state lock").unwrap(), &holder);

    *lock.lock() = held_by("second");
    click(world, Author, &alert(), "Free state lock")
        .await
        .done("repair_confirmed");
    world.settle().await;
    assert_has(&latest(world, "another lock now").text, &["second"]);
    assert_eq!(*lock.lock(), held_by("second"));

    *lock.lock() = held_by("first");
    click(world, Reviewer, &alert(), "Free state lock")
        .await
        .done("repair_confirmed");
    world.settle().await;
    assert_eq!(*lock.lock(), None);
    click(world, Author, &alert(), "Retry")
        .await
        .done("retrying");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app"]);
}

async fn no_lock_is_freed_under_a_running_engine(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    slash(world, Author, "state unlock $")
        .await
        .refused("engine_may_be_running");
    release(world);
    expect(world, &commit, APPLY, "success").await;
}

async fn a_preview_never_reaches_the_real_state(world: &mut World) {
    begin_talking(
        world,
        "",
        &["app"],
        &[("app/zzz_override.tf", &backend(world, "app"))],
    )
    .await;
    let result = preview(world, "import $ terraform_data.b id").await;
    assert_has(
        &result.text,
        &["cannot try this on a copy", "rename that file"],
    );
}

async fn whoever_confirms_needs_the_rights_of_the_repair(world: &mut World) {
    begin(world, "allow_commands.state = ['author']").await;
    let moving = preview(world, "state mv $ -p app terraform_data.b terraform_data.c").await;
    click(world, Reviewer, &moving, "Confirm")
        .await
        .refused("command_not_allowed");
}
