//! The units of `terragrunt.stack.hcl`, with the real Terragrunt.

use testkit::slack::Member::Reviewer;
use testkit::world::World;

use crate::look_ahead::terragrunt::{first_unit, root_file};
use crate::support::*;
use crate::talk::*;

on_github!(
    units_are_found_ordered_applied_and_destroyed,
    a_stack_that_cannot_be_generated_fails_the_plan,
);

const NET: &str = r#"variable "name" {}
resource "terraform_data" "net" { input = var.name }
output "id" { value = terraform_data.net.id }
"#;
const APP: &str = r#"variable "net" {}
resource "terraform_data" "app" { input = var.net }
"#;
const NESTED: &str = r#"unit "app" {
  source = "${get_repo_root()}/catalog/units/app"
  path   = "app"
  values = { net = values.net }
}
"#;
const SERVICES: &str = r#"stack "services" {
  source = "../catalog/stacks/services"
  path   = "services"
  values = { net = "${get_repo_root()}/live/.terragrunt-stack/net" }
}
"#;

fn net_unit(name: &str) -> String {
    format!(
        "unit \"net\" {{\n  source = \"../catalog/units/net\"\n  path = \"net\"\n  values = {{ name = {name:?} }}\n}}\n"
    )
}

/// Starts with a catalog that no stack uses yet.
async fn begin(world: &mut World) {
    let root = root_file(world);
    let net = format!("{}inputs = {{ name = values.name }}\n", first_unit());
    let app = format!(
        "{}dependency \"net\" {{\n  config_path = values.net\n}}\ninputs = {{ net = dependency.net.outputs.id }}\n",
        first_unit()
    );
    let files = [
        ("root.hcl", root.as_str()),
        ("catalog/units/net/terragrunt.hcl", &net),
        ("catalog/units/net/main.tf", NET),
        ("catalog/units/app/terragrunt.hcl", &app),
        ("catalog/units/app/main.tf", APP),
        ("catalog/stacks/services/terragrunt.stack.hcl", NESTED),
    ];
    begin_talking(world, "", &[], &files).await;
}

async fn units_are_found_ordered_applied_and_destroyed(world: &mut World) {
    let stack = "live/terragrunt.stack.hcl";
    let net = "`live/.terragrunt-stack/net`";
    let app = "`live/.terragrunt-stack/services/.terragrunt-stack/app`";
    begin(world).await;
    let (pull, _) = land(
        world,
        "Add a stack",
        &[(stack, &(net_unit("one") + SERVICES))],
        "success",
    )
    .await;
    let plan = world.thread(&pull).remove(1).text;
    assert_has(
        &plan,
        &[
            &format!("*Layer 1*\n🟡 {net}"),
            &format!("*Layer 2*\n🟡 {app}"),
        ],
    );
    assert!(!plan.contains("catalog"), "{plan}");
    assert_has(
        &last_reply(world, &pull),
        &[&format!("{net}: 1 added"), &format!("{app}: 1 added")],
    );

    let more = [(
        "catalog/units/app/more.tf",
        "resource \"terraform_data\" \"more\" {}",
    )];
    let (pull, _) = land(world, "Change the catalog", &more, "success").await;
    let plan = world.thread(&pull).remove(1).text;
    assert!(plan.contains(app) && !plan.contains(net), "{plan}");

    let (pull, _) = land(
        world,
        "Drop the services",
        &[(stack, &net_unit("two"))],
        "success",
    )
    .await;
    world.settle().await;
    let plan = world.thread(&pull).remove(1).text;
    assert_has(
        &plan,
        &[
            "change `terraform_data.net`",
            &format!("{app} is deleted, and its state still holds 2"),
        ],
    );
    click(
        world,
        Reviewer,
        &world.thread(&pull).pop().unwrap(),
        "Destroy",
    )
    .await
    .done("confirmed");
    world.settle().await;
    assert_has(&last_reply(world, &pull), &[&format!("{app}: 2 destroyed")]);
}

async fn a_stack_that_cannot_be_generated_fails_the_plan(world: &mut World) {
    begin(world).await;
    let broken = net_unit("one").replace("units/net", "units/none");
    let pull = world
        .open_pull("Add", &[("live/terragrunt.stack.hcl", &broken)])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["cannot generate the stack in live", "units/none"],
    );
}
