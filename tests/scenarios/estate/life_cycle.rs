//! A project's whole life from Slack: a stack's units, repairs of their states, a lock that is left
//! behind, history, and the destroy of a deleted project.

use reqwest::Method;
use testkit::slack::Member::{Author, Reviewer};
use testkit::slack::Message;
use testkit::world::World;

use super::Edit::{Add, Delete, Replace, Write};
use super::{Estate, LONGEST_MERGE};
use crate::support::*;
use crate::talk::*;

pub const STACK: &str = "platform/live/terragrunt.stack.hcl";
const PAGING: &str = "platform/live/.terragrunt-stack/paging";
const NETWORK: &str = "live/dev/network";

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn from_the_first_apply_to_the_destroy() {
    let mut estate = Estate::begin(&["dev"]).await;
    let units = ["paging", "settings"]
        .map(|it| format!("unit \"{it}\" {{\n  source = \"../{it}\"\n  path = \"{it}\"\n}}\n"));
    let units = units.concat();
    let all = [
        Add("modules/network"),
        Add(NETWORK),
        Add("platform"),
        Write(STACK, &units),
    ];
    let first = estate.merge("Add a network and a stack", &all).await;
    repair_states(&estate.world).await;
    estate.check_with_bare_engine(&first).await;
    free_a_lock(&mut estate).await;

    let history = slash(&estate.world, Author, "history $ aws_sns_topic.paging")
        .await
        .answered();
    println!("{history}\n");
    assert_has(
        &history,
        &[
            "Rename the topic",
            "approved by reviewer",
            "`import`",
            "`state rm`",
            "Add a network",
        ],
    );
    destroy_the_network(&mut estate).await;
    estate.end().await;
}

/// Waits for a reply that has `part` in it, after the first `earlier` messages.
async fn next_result(world: &World, earlier: usize, part: &str) -> Message {
    let started = std::time::Instant::now();
    loop {
        let mut later = world.slack.messages().into_iter().skip(earlier);
        if let Some(message) = later.find(|it| {
            it.thread_ts.is_some() && (it.text.contains(part) || it.text.starts_with('❌'))
        }) {
            println!("{}\n", message.text);
            assert_has(&message.text, &[part]);
            return message;
        }
        assert!(started.elapsed() < LONGEST_MERGE, "nothing says {part}");
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}

async fn repair(world: &World, command: &str) {
    let earlier = world.slack.messages().len();
    slash(world, Author, command).await.done("repairing");
    let preview = next_result(world, earlier, "waiting for confirmation").await;
    let earlier = world.slack.messages().len();
    click(world, Reviewer, &preview, "Confirm")
        .await
        .done("repair_confirmed");
    next_result(world, earlier, "*State changed*").await;
}

async fn output(world: &World, project: &str, name: &str) -> String {
    let answer = slash(world, Author, &format!("output $ -p {project} {name}"))
        .await
        .answered();
    answer.split('"').nth(1).unwrap().to_owned()
}

/// Each state ends as it began.
async fn repair_states(world: &World) {
    let vpc = "module.network.aws_vpc.this";
    let vpc_id = output(world, NETWORK, "vpc_id").await;
    repair(
        world,
        &format!("state mv $ -p {NETWORK} {vpc} module.network.aws_vpc.stray"),
    )
    .await;
    let listed = slash(world, Author, &format!("state list $ -p {NETWORK}"))
        .await
        .answered();
    assert!(
        listed.contains("aws_vpc.stray") && !listed.contains(vpc),
        "{listed}"
    );
    repair(
        world,
        &format!("state rm $ -p {NETWORK} module.network.aws_vpc.stray"),
    )
    .await;
    repair(world, &format!("import $ -p {NETWORK} {vpc} {vpc_id}")).await;

    let topic = output(world, PAGING, "topic_arn").await;
    repair(
        world,
        &format!("state rm $ -p {PAGING} aws_sns_topic.paging"),
    )
    .await;
    let earlier = world.slack.messages().len();
    slash(
        world,
        Author,
        &format!("import $ -p {PAGING} aws_sns_topic.paging {topic}-none"),
    )
    .await
    .done("repairing");
    next_result(world, earlier, "Cannot import non-existent remote object").await;
    repair(
        world,
        &format!("import $ -p {PAGING} aws_sns_topic.paging {topic}"),
    )
    .await;
}

async fn free_a_lock(estate: &mut Estate) {
    let rename = Replace(
        "platform/paging/terragrunt.hcl",
        "On call",
        "Platform on call",
    );
    let pull = estate.approved("Rename the topic", &[rename]).await;
    let world = &estate.world;
    let lock = r#"{"ID": "4f-a", "Operation": "OperationTypeApply", "Who": "kim@laptop", "Created": "2026-03-01T10:15:07Z"}"#;
    let file = "/acme-terraform-state/platform/live/.terragrunt-stack/paging.tfstate.tflock";
    estate.aws.call("s3", Method::PUT, file, lock).await;
    let commit = world.merge(&pull, "merge").await;
    estate.expect(&pull, &commit, APPLY, "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &["state lock `4f-a`", "since 2026-03-01 10:15:07 UTC"],
    );

    let earlier = world.slack.messages().len();
    click(world, Author, &world.alerts()[0], "Free state lock")
        .await
        .done("repair_confirmed");
    next_result(world, earlier, "*State lock freed*").await;
    click(world, Author, &world.alerts()[0], "Retry")
        .await
        .done("retrying");
    estate.expect(&pull, &commit, APPLY, "success").await;
    estate.tampered += 1;
    estate.check_with_bare_engine(&pull).await;
}

async fn destroy_the_network(estate: &mut Estate) {
    let files = super::files_in(NETWORK);
    let deletions = Vec::from_iter(files.iter().map(|(path, _)| Delete(path)));
    let earlier = estate.world.slack.messages().len();
    let pull = estate.merge("Retire the network", &deletions).await;
    let world = &estate.world;
    assert_has(
        &world.thread(&pull)[1].text,
        &["`live/dev/network` is deleted, and its state still holds"],
    );
    let offer = next_result(world, earlier, "Deleted from the code, and not destroyed").await;
    let has_vpc = async || {
        estate
            .by_hand("ec2", "Action=DescribeVpcs")
            .await
            .contains("10.10.0.0/16")
    };
    assert!(has_vpc().await);

    click(world, Reviewer, &offer, "Destroy")
        .await
        .done("confirmed");
    next_result(world, earlier, "*Destroyed*").await;
    assert!(!has_vpc().await);
}
