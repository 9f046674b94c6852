//! Look-aheads through Terragrunt's `dependency` blocks.

use testkit::tools;
use testkit::world::World;

use super::{network, summary};
use crate::support::*;

on_github!(
    planned_outputs_take_the_place_of_mocks_in_every_layer,
    a_secret_that_is_to_be_replaced_by_an_unknown_stays_hidden
);
scenarios!(over_terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    planned_outputs_take_the_place_of_mocks_in_every_layer,
);

const INCLUDE: &str = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n";

/// Takes its upstream's `id` in a list inside an object, and in a string. `size` has a default.
const MODULE: &str = r#"variable "place" {
  type = object({ ids = list(string), size = optional(number, 3) })
  validation {
    condition     = length(var.place.ids[0]) == 36
    error_message = "It is no id."
  }
}
variable "label" { type = string }
resource "terraform_data" "it" {
  triggers_replace = var.place.ids
  input            = var.place.size
  provisioner "local-exec" { command = "true ${var.label}" }
}
output "id" { value = terraform_data.it.id }
"#;

pub fn root_file(world: &mut World) -> String {
    world.setup.engine = format!("terragrunt = {:?}", tools::find("terragrunt"));
    format!(
        r#"remote_state {{
  backend  = "local"
  generate = {{ path = "backend.tf", if_exists = "overwrite" }}
  config   = {{ path = "{}/${{path_relative_to_include()}}" }}
}}
"#,
        world.path("state")
    )
}

/// A unit whose dependency `up` is `upstream`.
pub fn unit(upstream: &str, rest: &str) -> String {
    format!(
        "{INCLUDE}dependency \"up\" {{\n  config_path = \"../{upstream}\"\n  mock_outputs = {{ id = \"mock\" }}\n}}\n{rest}\n"
    )
}

pub fn first_unit() -> &'static str {
    INCLUDE
}

async fn planned_outputs_take_the_place_of_mocks_in_every_layer(world: &mut World) {
    let root = root_file(world);
    world.begin(&[("root.hcl", &root)]).await;
    let rest = r#"terraform { source = "../modules//it" }
inputs = {
  place = { ids = [dependency.up.outputs.id] }
  label = "in-${upper(dependency.up.outputs.id)}"
}"#;
    let files = [
        ("net/terragrunt.hcl", INCLUDE),
        ("net/main.tf", &network(1)),
        ("modules/it/main.tf", MODULE),
        ("db/terragrunt.hcl", &unit("net", rest)),
        ("app/terragrunt.hcl", &unit("db", rest)),
    ];
    let (pull, _) = land(world, "From nothing", &files, "success").await;
    let shown = summary(world, &pull);
    assert_has(
        &shown,
        &[
            "3 to add",
            "2 projects by look-ahead",
            "`db`",
            "`input` = 3",
            "`app`",
        ],
    );
    assert!(!shown.contains("mock"), "{shown}");

    let (pull, _) = land(world, "Replace", &[("net/main.tf", &network(2))], "success").await;
    assert_has(
        &summary(world, &pull),
        &["3 to replace", "2 projects by look-ahead"],
    );
    assert_has(
        &last_reply(world, &pull),
        &["`db`: 1 replaced", "`app`: 1 replaced"],
    );
    assert!(world.alerts().is_empty());
}

async fn a_secret_that_is_to_be_replaced_by_an_unknown_stays_hidden(world: &mut World) {
    let root = root_file(world);
    world.begin(&[("root.hcl", &root)]).await;
    let vault = |edition| {
        let output = "value = \"${terraform_data.vpc.id}-hunter\"\n  sensitive = true";
        network(edition) + &format!("output \"password\" {{\n  {output}\n}}\n")
    };
    let files = [
        ("vault/terragrunt.hcl", INCLUDE),
        ("vault/main.tf", &vault(1)),
        (
            "app/terragrunt.hcl",
            &unit(
                "vault",
                "inputs = { given = dependency.up.outputs.password }",
            ),
        ),
        (
            "app/main.tf",
            "variable \"given\" {}\nresource \"terraform_data\" \"it\" { input = var.given }",
        ),
    ];
    land(world, "Both", &files, "success").await;
    let pull = planned_pull(world, "Rotate", &[("vault/main.tf", &vault(2))]).await;
    let said = said_on(world, &pull).await;
    assert_has(
        &said,
        &[
            "<code>app</code>",
            "(sensitive value)",
            "-> (known after apply)",
        ],
    );
    assert!(!said.contains("-hunter"), "{said}");
}
