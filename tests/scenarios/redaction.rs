//! What is masked, wherever it would come out, and what stays readable.

use testkit::forge::Role;
use testkit::slack::Member;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    no_outlet_has_a_secret_in_any_spelling,
    another_states_secret_is_masked_whatever_init_is_given,
    what_is_under_review_can_be_read,
    the_outputs_of_an_encrypted_state_can_be_read,
);

/// Each secret has this in it, in any spelling but base64.
const CANARY: &str = "hush";
const LOGIN: &str = "hush&up<it's \\\"1\\\"";

/// The text of each place that Planwire writes to.
async fn outlets(world: &World, pulls: u64, commits: &[&str]) -> Vec<(&'static str, String)> {
    world.settle().await;
    let mut comments = String::new();
    let mut statuses = String::new();
    let mut pages = String::new();
    for pull in 1..=pulls {
        comments += &world.forge.comments(pull).await.concat();
    }
    for (commit, context) in commits
        .iter()
        .flat_map(|commit| [(commit, PLAN), (commit, APPLY)])
    {
        statuses += &format!("{:?}", world.forge.statuses(commit, context).await);
    }
    let slack = format!(
        "{:?}{:?}",
        world.slack.messages(),
        world.slack.whispers(Member::Author)
    );
    let link = regex::Regex::new(r"/runs/\w+/\w+\?expires=\d+&amp;signature=\w+").unwrap();
    for path in std::collections::BTreeSet::from_iter(link.find_iter(&slack).map(|it| it.as_str()))
    {
        pages += &get(world, &path.replace("&amp;", "&")).await.1;
    }
    let stored = stored_in_data_dir(world);
    vec![
        ("Slack", slack),
        ("comments", comments),
        ("statuses", statuses),
        ("pages", pages),
        ("log", world.log()),
        ("metrics", get(world, "/metrics").await.1),
        ("data_dir", stored),
    ]
}

#[track_caller]
fn assert_lacks(outlet: &str, text: &str, secret: &str) {
    let before = text
        .find(secret)
        .map(|at| &text[text.floor_char_boundary(at.saturating_sub(300))..at]);
    assert_eq!(before, None, "in {outlet}, {secret} follows this");
}

async fn no_outlet_has_a_secret_in_any_spelling(world: &mut World) {
    world.setup.link_to_runs();
    world.setup.variables = vec![("PLANWIRE_LOG".into(), "trace".into())];
    std::fs::write(
        world.home("pgpass"),
        "db.internal:5432:shop:admin:hush-in-pgpass\n",
    )
    .unwrap();
    let repo = format!(
        "slack_detail = 'diff'\napply_env.'**' = {{ PGPASSFILE = {:?} }}",
        world.home("pgpass")
    );
    begin_talking(world, &repo, &["spelled", "module", "local", "typed"], &[]).await;

    let spelled = format!(
        r#"variable "login" {{
  sensitive = true
  default   = "{LOGIN}"
}}
locals {{ login = nonsensitive(var.login) }}
resource "terraform_data" "a" {{
  input = [for it in [jsonencode(local.login), urlencode(local.login), base64encode("user:${{local.login}}")] : "is ${{it}}"]
  provisioner "local-exec" {{
    interpreter = ["bash", "-c"]
    command     = "set -x; : \"$LOGIN\"; printf %q \"$LOGIN\"; cat $PGPASSFILE; exit 1"
    environment = {{ LOGIN = local.login }}
  }}
}}
"#
    );
    let call = "module \"db\" {\n  source = \"./db\"\n  pin = \"hush-for-a-module\"\n}\n";
    let files = [
        ("spelled/main.tf", spelled.as_str()),
        ("module/main.tf", call),
        (
            "module/db/main.tf",
            "variable \"pin\" {\n  type = number\n  sensitive = true\n}\n",
        ),
        ("local/main.tf", "module \"db\" { source = \"./db\" }"),
        (
            "local/db/main.tf",
            "locals { pin = sensitive(\"hush-in-a-local\") + 1 }",
        ),
        (
            "typed/main.tf",
            "variable \"password\" { default = \"\" }\nresource \"terraform_data\" \"a\" { input = var.password }",
        ),
    ];
    let pull = world.open_pull("Leak", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    slash(
        world,
        Member::Author,
        "plan $#1 -p typed -- -var password=hush-typed",
    )
    .await
    .done("planning");
    world.settle().await;
    slash(
        world,
        Member::Author,
        "plna $#1 -- -var=password=hush-mistyped",
    )
    .await;
    slash(world, Member::Author, "show $#1").await.answered();
    let commit = world.merge(&pull, "merge").await;
    expect(world, &commit, APPLY, "failure").await;
    slash(
        world,
        Member::Author,
        "plan $ -p typed -- -var 'password=hush on the branch'",
    )
    .await;
    world.settle().await;
    slash(world, Member::Author, "status $").await.answered();

    let outlets = outlets(world, 1, &[&pull.head, &commit]).await;
    // The middle of the login in base64, after `user:`.
    let secrets = [
        CANARY,
        "dXNoJnVwPGl0",
        world.slack.token(),
        world.forge.token(Role::Bot),
    ];
    for (outlet, text) in &outlets {
        assert!(text.contains("plan"), "{outlet} was not read: {text}");
        secrets
            .iter()
            .for_each(|secret| assert_lacks(outlet, text, secret));
    }
    for shown in [
        "Invalid value for input variable",
        "Invalid operand",
        "-var",
        "local-exec provisioner error",
    ] {
        assert_has(&outlets[1].1, &[shown]);
    }
}

async fn another_states_secret_is_masked_whatever_init_is_given(world: &mut World) {
    let init = format!("-backend-config=path={}", world.path("state/app"));
    world.setup.repo = format!(
        "plan_env.app = {{ TF_CLI_ARGS_init = {init:?} }}\napply_env.app = {{ TF_CLI_ARGS_init = {init:?} }}"
    );
    begin_with(
        world,
        &["db"],
        &[("app/backend.tf", "terraform {\n  backend \"local\" {}\n}\n")],
    )
    .await;
    let db = "output \"password\" {\n  value = \"hush-upstream\"\n  sensitive = true\n}\noutput \"host\" { value = \"db.internal\" }";
    land(
        world,
        "Outputs",
        &[
            ("db/main.tf", db),
            ("app/name.tf", "output \"name\" { value = \"app\" }"),
        ],
        "success",
    )
    .await;

    let reader = remote_state(world, "db")
        + "resource \"terraform_data\" \"a\" { input = \"${local.it.password}@${local.it.host}\" }";
    let pull = planned_pull(world, "Read", &[("app/main.tf", &reader)]).await;
    assert_has(
        &said_on(world, &pull).await,
        &["\"(sensitive value)@db.internal\""],
    );
}

/// Its outputs are `local.it`.
fn remote_state(world: &World, name: &str) -> String {
    let path = world.path(&format!("state/{name}"));
    format!(
        "data \"terraform_remote_state\" \"it\" {{\n  backend = \"local\"\n  config = {{ path = {path:?} }}\n}}\n\
         locals {{ it = data.terraform_remote_state.it.outputs }}\n"
    )
}

async fn what_is_under_review_can_be_read(world: &mut World) {
    let key = r#"{"type":"service_account","project_id":"acme-prod","private_key":"hush-private","universe_domain":"googleapis.com"}"#;
    world.setup.repo = format!("plan_env.'**' = {{ GOOGLE_CREDENTIALS = '{key}' }}");
    begin_with(world, &["app"], &[]).await;
    let code = r#"variable "allowed" {
  sensitive = true
  default   = "0.0.0.0/0"
}
resource "terraform_data" "parameter" { input = var.allowed }
resource "terraform_data" "rule" { input = { cidr = "0.0.0.0/0" } }
resource "terraform_data" "copy" { input = { copied = nonsensitive(var.allowed) } }
resource "terraform_data" "service" {
  input = { api = "compute.googleapis.com", kind = "google_service_account", project = "acme-prod" }
}
"#;
    let pull = planned_pull(world, "Open", &[("app/main.tf", code)]).await;
    let shown = [
        r#"copied = "(sensitive value)""#,
        r#"cidr = "0.0.0.0/0""#,
        r#""compute.googleapis.com""#,
        r#""google_service_account""#,
        r#""acme-prod""#,
    ];
    assert_has(&said_on(world, &pull).await, &shown);
}

async fn the_outputs_of_an_encrypted_state_can_be_read(world: &mut World) {
    let encryption = |target: &str| {
        format!(
            r#"terraform {{
  encryption {{
    key_provider "pbkdf2" "it" {{
      passphrase = "a passphrase for this test"
      iterations = 200000
    }}
    method "aes_gcm" "it" {{ keys = key_provider.pbkdf2.it }}
    {target}
  }}
}}
"#
        )
    };
    begin_with(world, &["app", "network"], &[]).await;
    let network = encryption("state { method = method.aes_gcm.it }")
        + "output \"stage\" { value = \"production\" }\noutput \"key\" {\n  value = \"hush-upstream\"\n  sensitive = true\n}\n";
    land(
        world,
        "Network",
        &[("network/main.tf", &network)],
        "success",
    )
    .await;

    let reader = encryption(
        "remote_state_data_sources {\n default { method = method.aes_gcm.it }\n}",
    ) + &remote_state(world, "network")
        + "resource \"terraform_data\" \"a\" { input = \"api-${local.it.stage}:${local.it.key}\" }";
    let pull = planned_pull(world, "Read", &[("app/main.tf", &reader)]).await;
    assert_has(
        &said_on(world, &pull).await,
        &["\"api-production:(sensitive value)\""],
    );
}
