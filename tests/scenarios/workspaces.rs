//! A root that goes by its workspace is planned in those that its backend has, and none is filled
//! on a guess.

use testkit::git::write_files;
use testkit::slack::Member;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    the_backends_workspaces_are_applied,
    a_variable_file_makes_no_workspace_while_default_has_resources,
    a_merge_is_not_forgotten_while_the_backend_cannot_be_listed,
);
scenarios!(terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    the_backends_workspaces_are_applied,
    a_variable_file_makes_no_workspace_while_default_has_resources,
);

fn with_workspaces(world: &World, names: &[&str]) -> String {
    names.iter().for_each(|name| {
        std::fs::create_dir_all(world.path(&format!("workspaces/{name}"))).unwrap()
    });
    let settings = format!(
        "path = {:?}\nworkspace_dir = {:?}",
        world.path("default"),
        world.path("workspaces")
    );
    format!("terraform {{\nbackend \"local\" {{\n{settings}\n}}\n}}\n")
}

fn noting_workspace(world: &World, name: &str) -> String {
    running(
        name,
        &format!(
            "echo {name} ${{terraform.workspace}} >> {}",
            world.path("journal")
        ),
    )
}

fn sorted_journal(world: &World) -> Vec<String> {
    let mut lines = journal(world);
    lines.sort();
    lines
}

async fn the_backends_workspaces_are_applied(world: &mut World) {
    world
        .begin(&[("app/backend.tf", &with_workspaces(world, &["dev", "prod"]))])
        .await;
    land(
        world,
        "First",
        &[("app/a.tf", &noting_workspace(world, "a"))],
        "success",
    )
    .await;
    assert_eq!(sorted_journal(world), ["a dev", "a prod"]);
    assert!(!std::fs::exists(world.path("default")).unwrap());

    with_workspaces(world, &["test"]);
    let (pull, _) = land(
        world,
        "After one was made by hand",
        &[("app/notes.txt", "")],
        "success",
    )
    .await;
    assert_has(&last_reply(world, &pull), &["`app@test`: 1 added"]);
}

/// The state names a provider, which listing it must not need.
async fn a_variable_file_makes_no_workspace_while_default_has_resources(world: &mut World) {
    let resource = serde_json::json!({
        "mode": "managed", "type": "random_pet", "name": "it",
        "provider": "provider[\"example.invalid/acme/random\"]",
        "instances": [{"schema_version": 0, "attributes": {"id": "pet"}}],
    });
    let state = serde_json::json!({"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "a", "resources": [resource]});
    write_files(world.path("").as_ref(), &[("default", &state.to_string())]);
    world
        .begin(&[
            ("app/backend.tf", &with_workspaces(world, &[])),
            ("app/env/prod.tfvars", ""),
        ])
        .await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["app has resources in its `default` workspace", "var_files"],
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert!(journal(world).is_empty() && !std::fs::exists(world.path("workspaces/prod")).unwrap());
}

async fn a_merge_is_not_forgotten_while_the_backend_cannot_be_listed(world: &mut World) {
    let outage = world.path("outage");
    wrap_engine(
        world,
        &format!(
            "[ ! -e {outage} ] || [ $1 = version ] || {{ echo Error: it is down >&2; exit 1; }}\nexec $engine \"$@\""
        ),
    );
    let backend = with_workspaces(world, &["dev", "prod"]);
    begin_talking(world, "", &[], &[("app/backend.tf", &backend)]).await;
    let pull = planned_pull(world, "Add", &[("app/a.tf", &noting_workspace(world, "a"))]).await;

    std::fs::write(&outage, "").unwrap();
    let commit = world.merge(&pull, "merge").await;
    expect(world, &commit, APPLY, "failure").await;
    assert_has(&world.alerts()[0].text, &["cannot be listed", "it is down"]);

    std::fs::remove_file(&outage).unwrap();
    click(world, Member::Reviewer, &world.alerts()[0], "Retry").await;
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(sorted_journal(world), ["a dev", "a prod"]);
}
