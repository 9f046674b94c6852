//! Projects that read each other's states, with no order written down anywhere. Most of these have
//! look-aheads off, so that later layers wait as they do where none can be made.

use testkit::forge::Role;
use testkit::slack::Member;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github_with_repeats!(a_project_that_needs_its_upstream_waits_and_is_confirmed_after_it,);
on_github!(
    a_mistake_is_a_failure_even_behind_an_upstream_that_changes,
    a_provisional_plan_that_comes_out_the_same_goes_on_by_itself,
    the_remaining_layers_stop_at_a_plan_that_does_more_than_create,
    an_open_pull_is_applied_layer_by_layer,
    a_layer_that_nobody_confirms_becomes_an_incident,
    a_pull_that_failed_for_want_of_an_output_is_planned_again_once_it_exists,
    a_dependent_is_planned_only_for_an_output_that_it_reads,
    one_root_is_planned_and_applied_once_for_each_backend_and_workspace,
    a_link_that_leaves_the_checkout_fails_its_project_alone,
);

fn output(name: &str, value: &str) -> String {
    format!("output \"{name}\" {{ value = \"{value}\" }}\n")
}

/// Has `upstream`'s output as `local.given`.
fn reading(world: &World, upstream: &str, output: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"up\" {{\n  backend = \"local\"\n  config = {{ path = \"{}\" }}\n}}\n\
         locals {{ given = data.terraform_remote_state.up.outputs.{output} }}\n",
        world.path(&format!("state/{upstream}"))
    )
}

/// Writes what it was given to the journal, and passes that on as its `id`.
fn link(world: &World, name: &str, upstream: &str) -> String {
    let trace = format!(
        "provisioner \"local-exec\" {{ command = \"echo ${{self.input}} >> {}\" }}",
        world.path("journal")
    );
    let resource = format!(
        "resource \"terraform_data\" \"it\" {{\n  input = \"{name}-${{local.given}}\"\n  {trace}\n}}\n"
    );
    reading(world, upstream, "id") + &resource + &output("id", "${terraform_data.it.output}")
}

async fn begin_with_two_new_layers(world: &mut World) -> Pull {
    begin_talking(world, "look_ahead = false", &["net", "app"], &[]).await;
    let files = [
        ("net/main.tf", &output("id", "net")[..]),
        ("app/main.tf", &link(world, "app", "net")),
    ];
    planned_pull(world, "Both", &files).await
}

async fn a_project_that_needs_its_upstream_waits_and_is_confirmed_after_it(world: &mut World) {
    let pull = begin_with_two_new_layers(world).await;
    assert_has(
        &last_reply(world, &pull),
        &[
            "Layer 1",
            "`net`",
            "Layer 2",
            "`app` · waiting: it can be planned only after `net`",
        ],
    );
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["```mermaid", "p0 --> p1", "```"],
    );
    let commit = world.merge(&pull, "merge").await;
    let held = until_said(world, "The next layer is planned", 1).await;
    assert!(journal(world).is_empty() && world.alerts().is_empty());

    let stamp = held.text.split("--plan ").nth(1).unwrap()[..8].to_owned();
    comment(
        world,
        Role::Reviewer,
        &pull,
        &format!("apply --plan {stamp} --remaining"),
    )
    .await
    .refused("remaining_is_off");
    click(world, Member::Reviewer, &held, "Apply")
        .await
        .done("confirmed");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app-net"]);
}

async fn a_mistake_is_a_failure_even_behind_an_upstream_that_changes(world: &mut World) {
    world.setup.repo = "look_ahead = false".into();
    begin_with(world, &["net", "typo", "app"], &[]).await;
    land(
        world,
        "Net",
        &[("net/main.tf", &output("name", "net"))],
        "success",
    )
    .await;
    let typo = reading(world, "net", "idd");
    let app = link(world, "app", "net");
    let pull = world
        .open_pull(
            "Typo",
            &[
                ("net/id.tf", &output("id", "1")),
                ("typo/main.tf", &typo),
                ("app/main.tf", &app),
            ],
        )
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &world.thread(&pull)[1].text,
        &[
            "1 of 3 projects failed",
            "`app` · waiting",
            "`typo` · failed",
        ],
    );
}

async fn a_provisional_plan_that_comes_out_the_same_goes_on_by_itself(world: &mut World) {
    world.setup.repo = "look_ahead = false".into();
    begin_with(world, &["net", "app"], &[]).await;
    land(
        world,
        "Net",
        &[("net/main.tf", &output("id", "net"))],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "More",
        &[
            ("net/more.tf", &output("more", "1")),
            ("app/main.tf", &link(world, "app", "net")),
        ],
        "success",
    )
    .await;
    assert_has(
        &world.thread(&pull)[1].text,
        &["`app`", "Provisional: it is planned afresh after `net`"],
    );
    assert_eq!(journal(world), ["app-net"]);
}

async fn the_remaining_layers_stop_at_a_plan_that_does_more_than_create(world: &mut World) {
    begin_talking(
        world,
        "apply_remaining_layers = true\nlook_ahead = false",
        &["a", "b", "c", "d"],
        &[],
    )
    .await;
    land(
        world,
        "Old",
        &[("d/old.tf", r#"resource "terraform_data" "old" {}"#)],
        "success",
    )
    .await;
    let files = [
        ("a/main.tf", &output("id", "a")[..]),
        ("b/main.tf", &link(world, "b", "a")),
        ("c/main.tf", &link(world, "c", "b")),
        ("d/old.tf", &link(world, "d", "c")),
    ];
    let pull = planned_pull(world, "Chain", &files).await;
    world.merge(&pull, "squash").await;
    let held = until_said(world, "The next layer is planned", 1).await;
    click(world, Member::Stranger, &held, "Apply remaining layers")
        .await
        .refused("no_access");
    click(world, Member::Reviewer, &held, "Apply remaining layers")
        .await
        .done("confirmed");
    let last = until_said(world, "The next layer is planned", 2).await;
    assert_has(&last.text, &["`c`: 1 added", "`d`: held", "1 to destroy"]);
    assert_eq!(journal(world), ["b-a", "c-b-a"]);
}

async fn an_open_pull_is_applied_layer_by_layer(world: &mut World) {
    let settings = "apply_before_merge = true\napply_on_merge = false\napply_remaining_layers = true\nlook_ahead = false";
    begin_talking(world, settings, &["a", "b", "c"], &[]).await;
    let files = [
        ("a/main.tf", &output("id", "a")[..]),
        ("b/main.tf", &link(world, "b", "a")),
        ("c/main.tf", &link(world, "c", "b")),
    ];
    let pull = approved_pull(world, "Chain", &files).await;
    next_second().await;
    comment(world, Role::Reviewer, &pull, "apply -p b")
        .await
        .refused("upstream_first");
    comment(world, Role::Reviewer, &pull, "apply")
        .await
        .done("applying");
    let held = until_said(world, "The next layer is planned", 1).await;
    assert_eq!(latest_state(world, &pull.head, APPLY).await, "pending");
    click(world, Member::Reviewer, &held, "Apply remaining layers")
        .await
        .refused("approved_before_plan");

    world.forge.approve(Role::Reviewer, pull.number).await;
    world.settle().await;
    comment(
        world,
        Role::Reviewer,
        &pull,
        &format!(
            "apply --remaining --plan {}",
            &held.text.split("--plan ").nth(1).unwrap()[..8]
        ),
    )
    .await
    .done("confirmed");
    expect(world, &pull.head, APPLY, "success").await;
    assert_eq!(journal(world), ["b-a", "c-b-a"]);
}

async fn a_layer_that_nobody_confirms_becomes_an_incident(world: &mut World) {
    world.setup.top = r#"overdue_after = "0s""#.into();
    let pull = begin_with_two_new_layers(world).await;
    let commit = world.merge(&pull, "merge").await;
    until_said(world, "The next layer is planned", 1).await;
    assert_has(
        &world.alerts()[0].text,
        &["Merged, and still not applied", "`app`: held"],
    );
    click(world, Member::Reviewer, &world.alerts()[0], "Apply")
        .await
        .done("confirmed");
    expect(world, &commit, APPLY, "success").await;
    assert_has(&world.alerts()[0].text, &["Resolved"]);
}

async fn a_pull_that_failed_for_want_of_an_output_is_planned_again_once_it_exists(
    world: &mut World,
) {
    begin_with(world, &["net"], &[]).await;
    let early = world
        .open_pull(
            "App",
            &[(
                "app/main.tf",
                &(backend(world, "app") + &link(world, "app", "net")),
            )],
        )
        .await;
    expect(world, &early.head, PLAN, "failure").await;
    land(
        world,
        "Net",
        &[("net/main.tf", &output("id", "net"))],
        "success",
    )
    .await;
    expect(world, &early.head, PLAN, "success").await;
}

async fn a_dependent_is_planned_only_for_an_output_that_it_reads(world: &mut World) {
    world.setup.repo = "look_ahead = false".into();
    begin_with(world, &["net", "app"], &[]).await;
    land(
        world,
        "Net",
        &[("net/main.tf", &output("id", "one"))],
        "success",
    )
    .await;
    let never_clean = reading(world, "net", "id")
        + "resource \"terraform_data\" \"it\" { input = timestamp() }\n";
    land(world, "App", &[("app/main.tf", &never_clean)], "success").await;

    land(
        world,
        "Unread",
        &[("net/more.tf", &output("more", "1"))],
        "success",
    )
    .await;
    assert!(world.alerts().is_empty());

    let (pull, _) = land(
        world,
        "Read",
        &[("net/main.tf", &output("id", "two"))],
        "failure",
    )
    .await;
    until_said(world, "`app`: held", 1).await;
    assert!(
        !world.thread(&pull)[1].text.contains("`app`"),
        "the pull itself did not plan it"
    );
}

async fn one_root_is_planned_and_applied_once_for_each_backend_and_workspace(world: &mut World) {
    world.begin(&[("README.md", "")]).await;
    let code = |backend: &str| {
        let trace = running(
            "it",
            &format!(
                "echo ${{var.size}} in ${{terraform.workspace}} >> {}",
                world.path("journal")
            ),
        );
        format!(
            "terraform {{\n  backend \"local\" {{\n{backend}\n}}\n}}\nvariable \"size\" {{}}\n{trace}"
        )
    };
    let path = |name: &str| format!("path = {:?}", world.path(&format!("state/{name}")));
    let files = [
        ("a/main.tf", &code("")[..]),
        ("a/dev.tfbackend", &path("dev")),
        ("a/dev.tfvars", "size = 1"),
        ("a/prod.tfbackend", &path("prod")),
        ("a/prod.tfvars", "size = 2"),
        (
            "b/main.tf",
            &code(&format!("workspace_dir = {:?}", world.path("state/b"))),
        ),
        ("b/env/blue.tfvars", "size = 3"),
    ];
    let (pull, _) = land(world, "All", &files, "success").await;
    assert_has(
        &last_reply(world, &pull),
        &["`a@dev`", "`a@prod`", "`b@blue`"],
    );
    let mut applied = journal(world);
    applied.sort();
    assert_eq!(applied, ["1 in default", "2 in default", "3 in blue"]);
    assert!(
        ["dev", "prod", "b/blue"]
            .iter()
            .all(|state| std::fs::exists(world.path(&format!("state/{state}"))).unwrap())
    );
}

async fn a_link_that_leaves_the_checkout_fails_its_project_alone(world: &mut World) {
    begin_with(world, &["a", "b"], &[]).await;
    std::fs::write(world.path("private"), "the server's own").unwrap();
    let files = [
        ("a/data", &format!("-> {}", world.path("private"))[..]),
        ("a/main.tf", &output("stolen", "${file(\"data\")}")),
        ("b/main.tf", &output("id", "b")),
    ];
    let pull = world.open_pull("Link", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    let comment = world.forge.comments(pull.number).await.concat();
    assert_has(
        &comment,
        &[
            "1 of 2 projects failed",
            "a/data is a link to",
            "which is outside the repository",
        ],
    );
    assert!(!comment.contains("the server's own"));
}
