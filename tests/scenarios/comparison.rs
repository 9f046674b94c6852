//! A merge that does what was reviewed is applied, whatever has moved beside it. A hold says what
//! differs.

use testkit::forge::Role;
use testkit::git::DELETED;
use testkit::world::{Pull, World};

use crate::drift::let_an_hour_pass;
use crate::support::*;

on_github!(
    two_approved_pulls_change_different_keys_of_one_resource,
    a_commit_hash_is_held_until_the_server_lists_it_as_volatile,
    a_repository_lists_volatile_paths_only_for_later_pulls_and_where_the_server_allows,
    the_checkouts_own_path_and_files_raise_no_alert,
);

async fn approved(world: &World, title: &str, files: &[(&str, &str)]) -> Pull {
    let pull = planned_pull(world, title, files).await;
    next_second().await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    next_second().await;
    pull
}

async fn two_approved_pulls_change_different_keys_of_one_resource(world: &mut World) {
    let local = |name: &str, value: u32| format!("locals {{ {name} = {value} }}");
    let resource = "resource \"terraform_data\" \"it\" { input = { a = local.a, b = local.b } }\noutput \"it\" { value = terraform_data.it.output }";
    begin_with(
        world,
        &["app"],
        &[("app/a.tf", &local("a", 0)), ("app/b.tf", &local("b", 0))],
    )
    .await;
    land(world, "Add", &[("app/main.tf", resource)], "success").await;
    let first = approved(world, "First", &[("app/a.tf", &local("a", 1))]).await;
    let second = approved(world, "Second", &[("app/b.tf", &local("b", 2))]).await;
    expect(world, &world.merge(&first, "merge").await, APPLY, "success").await;
    assert!(
        !said_on(world, &second)
            .await
            .to_lowercase()
            .contains("approve")
    );
    expect(
        world,
        &world.merge(&second, "merge").await,
        APPLY,
        "success",
    )
    .await;
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["\"a\":1,\"b\":2"],
    );
}

/// A pull is planned at another commit than the one that its merge makes.
fn stamped(name: &str) -> String {
    format!(
        "resource \"terraform_data\" \"it\" {{ input = {{ name = {name:?}, commit = file(\"../.git/HEAD\") }} }}"
    )
}

async fn a_commit_hash_is_held_until_the_server_lists_it_as_volatile(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    land(world, "Add", &[("app/main.tf", &stamped("a"))], "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &[
            "would get other values for `input.commit`",
            "list its path as `volatile`",
        ],
    );

    world.setup.repo = "volatile.app = ['input.commit']".into();
    world.restart_and_settle().await;
    land(
        world,
        "Change",
        &[("app/main.tf", &stamped("b"))],
        "success",
    )
    .await;
}

async fn a_repository_lists_volatile_paths_only_for_later_pulls_and_where_the_server_allows(
    world: &mut World,
) {
    world.setup.repo = "allowed_overrides = ['volatile']".into();
    begin_with(world, &["app"], &[]).await;
    let listing = "projects: [{dir: app, volatile: [terraform_data.it.input.commit]}]";
    land(
        world,
        "Add",
        &[("app/main.tf", &stamped("a")), ("planwire.yaml", listing)],
        "failure",
    )
    .await;
    land(
        world,
        "Change",
        &[("app/main.tf", &stamped("b"))],
        "success",
    )
    .await;

    world.setup.repo = String::new();
    world.restart_and_settle().await;
    let (pull, _) = land(
        world,
        "Change again",
        &[("app/main.tf", &stamped("c"))],
        "failure",
    )
    .await;
    assert_has(
        &said_on(world, &pull).await,
        &["`volatile`", "`allowed_overrides`"],
    );
}

async fn the_checkouts_own_path_and_files_raise_no_alert(world: &mut World) {
    let settings = offline_providers(world.home("").as_ref(), "registry.opentofu.org");
    std::fs::rename(settings, world.home(".tofurc")).unwrap();
    world.setup.repo = "drift_every = '1h'".into();
    begin_with(
        world,
        &["app", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    let code = r#"resource "terraform_data" "path" { input = abspath(path.module) }
resource "local_file" "inventory" {
  filename = "${path.module}/inventory"
  content  = "hosts"
}"#;
    land(world, "Add", &[("app/main.tf", code)], "success").await;
    let_an_hour_pass(world).await;
    land(
        world,
        "Bring it in as a dependent",
        &[("net/main.tf", "output \"id\" { value = 1 }")],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Take the output away",
        &[("net/main.tf", DELETED)],
        "success",
    )
    .await;
    assert_has(&world.thread(&pull)[1].text, &["remove `output.id`"]);
    assert_eq!(world.alerts().len(), 0);

    std::fs::remove_file(world.path("state/app")).unwrap();
    let_an_hour_pass(world).await;
    assert_has(&world.alerts()[0].text, &["Drift", "2 to add"]);
}
