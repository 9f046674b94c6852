//! The `cloud` and `remote` backends, with both engines, against a stand-in for HCP Terraform.

use testkit::hcp::{Hcp, ORGANIZATION, TOKEN};
use testkit::world::World;

use crate::support::*;

on_github!(
    workspaces_that_run_locally_are_applied,
    remote_execution_is_refused_before_anything_runs
);
scenarios!(terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    workspaces_that_run_locally_are_applied,
    remote_execution_is_refused_before_anything_runs,
);

const REMOTE: &str = "backend \"remote\"";

async fn begin(world: &mut World) -> Hcp {
    let hcp = Hcp::start().await;
    std::fs::write(world.home("authority.pem"), &hcp.authority).unwrap();
    let credentials = format!(
        "credentials {:?} {{\n  token = {TOKEN:?}\n}}\n",
        hcp.hostname
    );
    std::fs::write(world.home(".terraformrc"), credentials).unwrap();
    world
        .setup
        .variables
        .push(("SSL_CERT_FILE".into(), world.home("authority.pem")));
    world.setup.engine = format!("terragrunt = {:?}", testkit::tools::find("terragrunt"));
    world.begin(&[("README.md", "")]).await;
    hcp
}

fn root(hcp: &Hcp, block: &str, workspaces: &str) -> String {
    let settings = format!(
        "hostname = {:?}\norganization = {ORGANIZATION:?}\nworkspaces {{ {workspaces} }}",
        hcp.hostname
    );
    format!(
        "terraform {{\n{block} {{\n{settings}\n}}\n}}\nresource \"terraform_data\" \"it\" {{}}\n"
    )
}

async fn workspaces_that_run_locally_are_applied(world: &mut World) {
    let hcp = begin(world).await;
    let workspaces = [
        ("shop", ""),
        ("old", ""),
        ("web-dev", "web"),
        ("web-prod", "web"),
        ("db-dev", ""),
        ("db-prod", ""),
    ];
    workspaces
        .iter()
        .for_each(|(name, tag)| hcp.add_workspace(name, tag, "local"));
    let files = [
        ("shop/main.tf", &*root(&hcp, "cloud", "name = \"shop\"")),
        ("old/main.tf", &root(&hcp, REMOTE, "name = \"old\"")),
        ("web/main.tf", &root(&hcp, "cloud", "tags = [\"web\"]")),
        ("db/main.tf", &root(&hcp, REMOTE, "prefix = \"db-\"")),
    ];
    let (pull, _) = land(world, "Add", &files, "success").await;
    assert_has(
        &last_reply(world, &pull),
        &[
            "`db@dev`",
            "`db@prod`",
            "`old`",
            "`shop`",
            "`web@web-dev`",
            "`web@web-prod`",
        ],
    );
    for (name, _) in workspaces {
        assert_has(&hcp.state_of(name), &["terraform_data"]);
    }
}

async fn remote_execution_is_refused_before_anything_runs(world: &mut World) {
    let hcp = begin(world).await;
    hcp.add_workspace("far", "", "remote");
    let [cloud, remote] = ["cloud", REMOTE].map(|block| root(&hcp, block, "name = \"far\""));
    let files = [
        ("a/main.tf", &*cloud),
        ("b/main.tf", &remote),
        ("c/main.tf", &cloud),
        ("c/terragrunt.hcl", ""),
    ];
    let pull = world.open_pull("Add", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    let said = said_on(world, &pull).await;
    assert_eq!(
        said.matches("Set its execution mode to Local").count(),
        3,
        "{said}"
    );
    assert_eq!(hcp.runs_asked_for(), 0);
}
