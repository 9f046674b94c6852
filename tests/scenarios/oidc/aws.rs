//! The real AWS provider and S3 backend assume their roles with Planwire's token. The mock takes any
//! token, so this shows the wiring and not the trust.

use testkit::moto::{Moto, READER_ROLE, REGION, WRITER_ROLE};
use testkit::world::World;

use super::issue_tokens;
use crate::estate::write_provider_settings;
use crate::support::*;

on_github!(a_read_only_plan_role_does_and_its_identity_is_never_written);

/// The call that assumes a role with a token does not heed `AWS_ENDPOINT_URL`, so the mock is named
/// in the code.
fn root(mock: &str) -> String {
    format!(
        r#"terraform {{
  required_providers {{
    aws = {{ source = "hashicorp/aws" }}
  }}
  backend "s3" {{
    bucket         = "state"
    key            = "app"
    region         = "{REGION}"
    use_lockfile   = true
    use_path_style = true
    endpoints      = {{ sts = "{mock}" }}
  }}
}}
provider "aws" {{
  region = "{REGION}"
  endpoints {{
    sts = "{mock}"
  }}
}}
data "aws_caller_identity" "current" {{}}
"#
    )
}

fn parameter(name: &str, attribute: &str) -> String {
    format!(
        r#"resource "aws_ssm_parameter" "{name}" {{
  name           = "{name}"
  type           = "String"
  insecure_value = data.aws_caller_identity.current.{attribute}
}}
"#
    )
}

async fn a_read_only_plan_role_does_and_its_identity_is_never_written(world: &mut World) {
    let aws = Moto::start().await;
    aws.create_bucket("state").await;
    write_provider_settings(world);
    issue_tokens(world, "");
    world.setup.variables.extend(aws.variables());
    // A call that was meant for the real AWS ends here.
    let dead_end = testkit::serve(axum::Router::new()).await;
    world.setup.variables.push(("HTTPS_PROXY".into(), dead_end));
    world.setup.engine = "pass_env = ['AWS_E*']".into();
    world.setup.repo =
        format!("roles.'**'.aws = {{ plan_role = '{READER_ROLE}', apply_role = '{WRITER_ROLE}' }}");
    world.begin(&[("app/root.tf", &root(&aws.url))]).await;
    land(
        world,
        "Account",
        &[("app/account.tf", &parameter("account", "account_id"))],
        "success",
    )
    .await;

    let (pull, _) = land(
        world,
        "Caller",
        &[("app/caller.tf", &parameter("caller", "arn"))],
        "failure",
    )
    .await;
    assert_has(
        &said_on(world, &pull).await,
        &[
            "identity of the plan's role into `aws_ssm_parameter.caller`",
            "held, as it would write",
        ],
    );
    assert_eq!(aws.denied(), [""; 0]);
}
