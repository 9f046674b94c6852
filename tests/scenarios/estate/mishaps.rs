//! A restore, a lost `data_dir` and a destroy by one person, with the real provider and a state in
//! S3.

use testkit::forge::Role;
use testkit::world::World;

use super::Edit::{Add, Delete, Write};
use super::Estate;
use crate::support::*;
use crate::talk::{comment, stamp_in};

const FIREWALL: &str = "live/dev/network/firewall.tf";
const OPEN_TO_ALL: &str = r#"resource "aws_ssm_parameter" "allowed" {
  name  = "/dev/allowed"
  type  = "String"
  value = "0.0.0.0/0"
}

resource "aws_security_group" "open" {
  name   = "open-to-all"
  vpc_id = module.network.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = 5432
    to_port     = 5432
    cidr_blocks = ["0.0.0.0/0"]
  }
}
"#;

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn no_mishap_changes_the_cloud() {
    let mut estate = Estate::begin(&["dev"]).await;
    estate
        .merge(
            "Add networks",
            &[Add("modules/network"), Add("live/ENV/network")],
        )
        .await;
    let open = estate
        .approved("Open up", &[Write(FIREWALL, OPEN_TO_ALL)])
        .await;
    assert_has(
        &said_on(&estate.world, &open).await,
        &["cidr_blocks", "\"0.0.0.0/0\"", "aws_ssm_parameter"],
    );
    estate.world.back_up().await;
    estate.land(&open).await;
    let close = estate.merge("Close again", &[Delete(FIREWALL)]).await;

    for (lose, times) in [World::restore, World::lose_data_dir].into_iter().zip(1..) {
        lose(&mut estate.world);
        estate.world.restart_and_settle().await;
        assert_eq!(
            (losses_told(&estate.world), estate.world.alerts().len()),
            (times, times)
        );
        estate.check_with_bare_engine(&close).await;
    }

    let world = &estate.world;
    let pull = world.open_pull("Talk", &[("README.md", "Nothing")]).await;
    let destroy = format!("plan {} -d live/dev/network -- -destroy", world.forge.repo);
    comment(world, Role::Author, &pull, &destroy)
        .await
        .done("planning_branch");
    let held = until_said(world, "waiting for confirmation", 1).await;
    assert_has(&held.text, &["aws_vpc", "someone other than author"]);
    let confirm = format!("apply {} --plan {}", world.forge.repo, stamp_in(&held.text));
    comment(world, Role::Author, &pull, &confirm)
        .await
        .refused("needs_second_person");
    let vpcs = async || {
        estate
            .by_hand("ec2", "Action=DescribeVpcs&Version=2016-11-15")
            .await
    };
    assert!(vpcs().await.contains("10.10.0.0/16"));
    comment(world, Role::Reviewer, &pull, &confirm)
        .await
        .done("confirmed");
    until_rows(world, "attempts WHERE finished_at IS NOT NULL", 1).await;
    assert!(!vpcs().await.contains("10.10.0.0/16"));
    world.check_complaints().await;
}
