//! What becomes of the resources of a project that a pull deletes.

use testkit::git::DELETED;
use testkit::slack::Member::{Author, Reviewer};
use testkit::slack::Message;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    a_second_person_destroys_deleted_projects_dependents_first,
    an_orphan_is_in_the_status_until_it_is_kept,
    a_project_that_is_renamed_ignored_or_imported_is_not_offered,
    the_press_checks_again_who_has_the_objects,
    a_project_whose_outputs_are_still_read_is_not_destroyed,
    a_deleted_workspace_is_offered,
    a_state_that_other_code_still_uses_is_not_offered,
    the_second_person_is_needed_after_a_cancel_and_after_retention,
);

/// A resource that writes to the journal when it is destroyed.
pub fn traced_on_destroy(world: &World, name: &str) -> String {
    traced(world, name).replace("    command", "    when = destroy\n    command")
}

fn reading_net(world: &World) -> String {
    format!(
        r#"data "terraform_remote_state" "net" {{
  backend = "local"
  config  = {{ path = {:?} }}
}}
resource "terraform_data" "link" {{ input = data.terraform_remote_state.net.outputs.id }}
"#,
        world.path("state/net")
    )
}

/// `app` reads an output of `net`.
async fn begin(world: &mut World) {
    begin_talking(world, "", &["net", "app", "other"], &[]).await;
    let net = traced_on_destroy(world, "net") + "output \"id\" { value = \"net-1\" }\n";
    let app = traced_on_destroy(world, "app") + &reading_net(world);
    land(
        world,
        "Create",
        &[("net/main.tf", &net), ("app/main.tf", &app)],
        "success",
    )
    .await;
}

async fn delete(world: &World, projects: &[&str], more: &[(&str, &str)]) -> Pull {
    let paths = Vec::from_iter(
        projects
            .iter()
            .flat_map(|it| [format!("{it}/main.tf"), format!("{it}/backend.tf")]),
    );
    let mut files = Vec::from_iter(paths.iter().map(|path| (path.as_str(), DELETED)));
    files.extend(more);
    let (pull, _) = land(
        world,
        &format!("Delete {}", projects.join(" and ")),
        &files,
        "success",
    )
    .await;
    world.settle().await;
    pull
}

fn last(world: &World, pull: &Pull) -> Message {
    world.thread(pull).pop().unwrap()
}

/// Code that imports the object of `app`'s own resource.
fn importing_app(world: &World) -> String {
    let state = std::fs::read(world.path("state/app")).unwrap();
    let state: serde_json::Value = serde_json::from_slice(&state).unwrap();
    let resources = state["resources"].as_array().unwrap();
    let own = resources.iter().find(|it| it["name"] == "app").unwrap();
    let id = &own["instances"][0]["attributes"]["id"];
    format!(
        "import {{\n  to = terraform_data.heir\n  id = {id}\n}}\nresource \"terraform_data\" \"heir\" {{}}\n"
    )
}

async fn a_second_person_destroys_deleted_projects_dependents_first(world: &mut World) {
    begin(world).await;
    let pull = delete(world, &["net", "app"], &[]).await;
    let shown = [
        "`app` is deleted, and its state still holds 2 resources",
        "`terraform_data.net`",
    ];
    assert_has(&world.thread(&pull)[1].text, &shown);
    assert_has(&said_on(world, &pull).await, &shown);

    let offer = last(world, &pull);
    assert_eq!(offer.button_labels(), ["Destroy", "Keep", "Show plan"]);
    assert_has(
        offer.dialog_of("Destroy").unwrap(),
        &["3 resources", "terraform_data.app"],
    );
    click(world, Author, &offer, "Destroy")
        .await
        .refused("needs_second_person");
    slash(world, Reviewer, &format!("apply $#{}", pull.number))
        .await
        .refused("nothing_to_retry");
    assert_eq!(journal(world), [""; 0]);

    click(world, Reviewer, &offer, "Destroy")
        .await
        .done("confirmed");
    world.settle().await;
    assert_eq!(journal(world), ["app", "net"]);
    assert_has(
        &last(world, &pull).text,
        &["*Destroyed*", "`app`: 2 destroyed"],
    );
    assert_has(
        &slash(world, Author, "status $").await.answered(),
        &["Nothing is waiting"],
    );
    assert_eq!(world.alerts().len(), 0);
}

async fn an_orphan_is_in_the_status_until_it_is_kept(world: &mut World) {
    begin(world).await;
    let pull = delete(world, &["app"], &[]).await;
    // Neither a change upstream nor `cancel` makes the question go away.
    land(
        world,
        "Grow",
        &[("net/more.tf", "resource \"terraform_data\" \"more\" {}")],
        "success",
    )
    .await;
    slash(world, Author, "cancel $")
        .await
        .refused("nothing_to_cancel");
    let status = slash(world, Author, "status $").await.answered();
    assert_has(
        &status,
        &[
            "Deleted from the code, and not destroyed",
            "`app`: 2 to destroy",
        ],
    );

    let offer = last(world, &pull);
    click(world, Author, &offer, "Keep").await.done("kept");
    click(world, Reviewer, &offer, "Destroy")
        .await
        .refused("out_of_date");
    slash(world, Reviewer, "destroy $ -p app")
        .await
        .refused("no_orphans");
    assert_has(
        &last(world, &pull).text,
        &["*Kept*", "`app`: kept by author"],
    );
    assert_has(
        &slash(world, Author, "status $").await.answered(),
        &["Nothing is waiting"],
    );
    assert_eq!(journal(world), [""; 0]);
}

async fn a_project_that_is_renamed_ignored_or_imported_is_not_offered(world: &mut World) {
    begin(world).await;
    let imported = delete(world, &["app"], &[("other/main.tf", &importing_app(world))]).await;
    assert_has(
        &world.thread(&imported)[1].text,
        &["`other` takes over its state or its objects"],
    );
    assert_has(
        &last(world, &imported).text,
        &["`app`: not to be destroyed", "`other`"],
    );

    let code = backend(world, "net") + &traced_on_destroy(world, "net");
    let renamed = delete(world, &["net"], &[("network/main.tf", &code)]).await;
    assert_has(&world.thread(&renamed)[1].text, &["`network` takes over"]);

    let (ignored, _) = land(
        world,
        "Ignore",
        &[("planwire.yaml", "ignore: [network]")],
        "success",
    )
    .await;
    world.settle().await;
    assert_has(
        &last(world, &ignored).text,
        &["`network`: no longer a project"],
    );
    assert!(
        world
            .slack
            .messages()
            .iter()
            .all(|it| !it.button_labels().contains(&"Destroy"))
    );
    assert_has(
        &slash(world, Author, "status $").await.answered(),
        &["Nothing is waiting"],
    );
}

async fn the_press_checks_again_who_has_the_objects(world: &mut World) {
    begin(world).await;
    let pull = delete(world, &["app"], &[]).await;
    let offer = last(world, &pull);
    land(
        world,
        "Adopt",
        &[("other/main.tf", &importing_app(world))],
        "success",
    )
    .await;
    click(world, Reviewer, &offer, "Destroy")
        .await
        .done("confirmed");
    world.settle().await;
    assert_has(
        &last(world, &pull).text,
        &["`app`: not to be destroyed", "`other`"],
    );
    assert_eq!(journal(world), [""; 0]);
}

async fn a_project_whose_outputs_are_still_read_is_not_destroyed(world: &mut World) {
    begin(world).await;
    let pull = delete(world, &["net"], &[]).await;
    let refusal = last(world, &pull);
    assert_has(&refusal.text, &["`app` still reads its outputs"]);
    assert_eq!(refusal.button_labels(), ["Retry", "Keep"]);

    land(
        world,
        "Let go",
        &[("app/main.tf", &traced_on_destroy(world, "app"))],
        "success",
    )
    .await;
    slash(world, Author, "destroy $ -p net")
        .await
        .done("rechecking");
    world.settle().await;
    let stamp = stamp_in(&last(world, &pull).text);
    slash(world, Reviewer, &format!("destroy $ --plan {stamp}"))
        .await
        .done("confirmed");
    world.settle().await;
    assert_eq!(journal(world), ["net"]);
}

async fn a_deleted_workspace_is_offered(world: &mut World) {
    let backend = format!(
        "terraform {{\n  backend \"local\" {{\n    workspace_dir = {:?}\n  }}\n}}\n",
        world.path("state")
    );
    let declared = |workspaces: &[&str]| {
        let projects = workspaces
            .iter()
            .map(|it| format!("  - {{dir: app, workspace: {it}}}\n"));
        format!("projects:\n{}", String::from_iter(projects))
    };
    let files = [
        ("app/backend.tf", backend.as_str()),
        ("planwire.yaml", &declared(&["dev", "prod"])),
    ];
    begin_talking(world, "", &[], &files).await;
    land(
        world,
        "Create",
        &[("app/main.tf", &traced_on_destroy(world, "app"))],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Drop dev",
        &[("planwire.yaml", &declared(&["prod"]))],
        "success",
    )
    .await;
    world.settle().await;
    click(world, Reviewer, &last(world, &pull), "Destroy")
        .await
        .done("confirmed");
    world.settle().await;
    let has_resource = |workspace| {
        let state =
            std::fs::read_to_string(world.path(&format!("state/{workspace}/terraform.tfstate")));
        state.unwrap().contains("terraform_data")
    };
    assert_eq!(["dev", "prod"].map(has_resource), [false, true]);
}

async fn a_state_that_other_code_still_uses_is_not_offered(world: &mut World) {
    let twin = backend(world, "app") + &traced_on_destroy(world, "app");
    let files = [
        ("twin/main.tf", twin.as_str()),
        ("planwire.yaml", "ignore: [archive/**]"),
    ];
    begin_talking(world, "", &["app", "net"], &files).await;
    let [app, net] = ["app", "net"].map(|name| traced_on_destroy(world, name));
    land(
        world,
        "Create",
        &[("app/main.tf", &app), ("net/main.tf", &net)],
        "success",
    )
    .await;

    // Planwire has never run `twin`, and the pull does not touch it.
    let shared = delete(world, &["app"], &[]).await;
    assert_has(
        &last(world, &shared).text,
        &["`app`: not to be destroyed", "`twin`"],
    );
    let moved = delete(
        world,
        &["net"],
        &[("archive/net/main.tf", &(backend(world, "net") + &net))],
    )
    .await;
    assert_has(&last(world, &moved).text, &["`net`: no longer a project"]);
}

async fn the_second_person_is_needed_after_a_cancel_and_after_retention(world: &mut World) {
    begin(world).await;
    let pull = delete(world, &["app"], &[]).await;
    slash(world, Author, "lock $").await.done("locked");
    click(world, Reviewer, &last(world, &pull), "Destroy")
        .await
        .done("confirmed");
    slash(world, Reviewer, "cancel $").await.done("cancelled");
    slash(world, Author, "unlock $").await.done("unlocked");

    land(world, "Later", &[("README.md", "Later")], "success").await;
    world.execute("UPDATE rollouts SET created_at = 1").await;
    world.execute("UPDATE pulls SET ended_at = 1").await;
    world.restart_and_settle().await;
    let landing =
        "rollouts JOIN pulls ON pulls.id = pull_id WHERE cause = 'landing' AND pulls.number = 2";
    until_rows(world, landing, 0).await;

    click(
        world,
        Author,
        &latest(world, "cancelled by reviewer"),
        "Retry",
    )
    .await
    .done("retrying");
    world.settle().await;
    click(world, Author, &last(world, &pull), "Destroy")
        .await
        .refused("needs_second_person");
    assert_eq!(journal(world), [""; 0]);
}
