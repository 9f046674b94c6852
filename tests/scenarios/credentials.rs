//! What the engine is given, and what never comes out again.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use testkit::forge::Role;
use testkit::git::Git;
use testkit::github::{MODULES_REPO, MODULES_TOKEN};
use testkit::tools;
use testkit::world::World;

use crate::support::*;

on_github!(
    the_engine_gets_only_the_variables_meant_for_it,
    private_git_modules_use_a_credential_of_their_own,
    registry_tokens_reach_their_registry,
    sensitive_values_appear_nowhere,
    secrets_made_by_a_failing_apply_appear_nowhere,
);

async fn the_engine_gets_only_the_variables_meant_for_it(world: &mut World) {
    let record = format!(
        "env > {}$(basename \"$PWD\").$1.$(echo \"$PWD\" | grep -o 'plans\\|applies')",
        world.path("env.")
    );
    write_script(
        world.path("engine").as_ref(),
        &format!(
            "#!/bin/sh\n{record}\nexec {:?} \"$@\"\n",
            tools::find("tofu")
        ),
    );
    world.setup.engine_binary = Some(world.path("engine").into());
    world.setup.variables = [
        ("CLOUD_REGION", "north"),
        ("UNLISTED", "x"),
        ("WRITER", "writer"),
    ]
    .map(|(k, v)| (k.into(), v.into()))
    .into();
    world.setup.engine = r#"pass_env = ["CLOUD_*", "*_TOKEN"]"#.into();
    world.setup.repo = r#"
        plan_env."prod/**" = { CLOUD_ROLE = "reader" }
        apply_env."prod/**" = { CLOUD_ROLE = "${WRITER}" }
    "#
    .into();
    // A pull can call its project anything, so a name must not earn it credentials.
    begin_with(
        world,
        &["dev", "prod"],
        &[("planwire.yaml", "projects: [{dir: dev, name: prod/fake}]")],
    )
    .await;
    land(
        world,
        "Add",
        &[
            ("dev/main.tf", &running("a", "true")),
            ("prod/main.tf", &running("a", "true")),
        ],
        "success",
    )
    .await;

    let cases = [
        ("prod.plan.plans", "reader"),
        ("prod.plan.applies", "writer"),
        ("prod.apply.applies", "writer"),
        ("dev.apply.applies", ""),
    ];
    for (run, role) in cases {
        let seen = std::fs::read_to_string(world.path(&format!("env.{run}"))).unwrap();
        let value = |name: &str| {
            seen.lines()
                .find_map(|line| line.strip_prefix(&format!("{name}=")))
                .unwrap_or_default()
                .to_owned()
        };
        assert_eq!(
            [
                value("CLOUD_ROLE"),
                value("CLOUD_REGION"),
                value("CHECKPOINT_DISABLE")
            ],
            [role, "north", "1"],
            "{run}"
        );
        assert_eq!(
            ["UNLISTED", "WRITER", "FORGE_TOKEN", "SLACK_BOT_TOKEN"].map(value),
            [""; 4],
            "{run}"
        );
    }
}

/// Returns the module's git URL.
async fn publish_private_module(world: &World) -> String {
    let modules = Git::init(world.path("modules").as_ref(), &[]).await;
    modules
        .commit("Module", &[("main.tf", &traced(world, "private"))])
        .await;
    modules
        .run(&[
            "push",
            "--quiet",
            &world.forge.clone_url(Role::Author, MODULES_REPO),
            "main",
        ])
        .await;
    format!("{}/{MODULES_REPO}.git", world.forge.url)
}

fn call(name: &str, source: &str) -> String {
    format!("module \"{name}\" {{\n  source = \"{source}\"\n}}\n")
}

fn git_credential(url: &str, token: &str) -> String {
    format!("[[engine.git_credential]]\nurl = \"{url}\"\ntoken = \"{token}\"\n")
}

async fn private_git_modules_use_a_credential_of_their_own(world: &mut World) {
    let url = publish_private_module(world).await;
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull(
            "Use it",
            &[("app/main.tf", &call("http", &format!("git::{url}")))],
        )
        .await;
    expect(world, &pull.head, PLAN, "failure").await;

    // The wider credential comes first, and the narrower one must replace it, not be sent beside
    // it.
    world.setup.engine = git_credential(&format!("{}/acme", world.forge.url), MODULES_TOKEN)
        + &git_credential(&world.forge.url, "wrong-token");
    world.start().await;
    let over_ssh = call(
        "ssh",
        &format!("git::ssh://git@127.0.0.1/{MODULES_REPO}.git"),
    );
    expect(
        world,
        &world
            .push(
                &pull.branch,
                &pull.branch,
                "More",
                &[("app/ssh.tf", &over_ssh)],
            )
            .await,
        PLAN,
        "success",
    )
    .await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(journal(world), ["private", "private"]);
}

async fn registry_tokens_reach_their_registry(world: &mut World) {
    let source = format!("git::{}", publish_private_module(world).await);
    let refused = Arc::new(Mutex::new(0));
    let count = refused.clone();
    let answer = move |uri: Uri, headers: HeaderMap| async move {
        let status = match headers
            .get("authorization")
            .is_some_and(|value| value == "Bearer registry-token")
        {
            true if uri.path().ends_with("/download") => StatusCode::NO_CONTENT,
            true => StatusCode::OK,
            false => StatusCode::UNAUTHORIZED,
        };
        *count.lock().unwrap() += u32::from(status == StatusCode::UNAUTHORIZED);
        (
            status,
            [("x-terraform-get", source)],
            r#"{"modules": [{"versions": [{"version": "1.0.0"}]}]}"#,
        )
    };
    let registry = testkit::serve(axum::Router::new().fallback(answer)).await;
    // This tells the engine where the registry is, so that it looks up no host name.
    let services = format!(
        "host \"my-registry.example\" {{\n  services = {{ \"modules.v1\" = \"{registry}/\" }}\n}}\n"
    );
    std::fs::write(world.home(".tofurc"), services).unwrap();
    world.setup.engine = r#"registry_tokens = { "my-registry.example" = "registry-token" }"#
        .to_owned()
        + "\n"
        + &git_credential(&world.forge.url, MODULES_TOKEN);

    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Use it",
        &[(
            "app/main.tf",
            &call("m", "my-registry.example/acme/thing/null"),
        )],
        "success",
    )
    .await;
    assert_eq!(
        (journal(world), *refused.lock().unwrap()),
        (vec!["private".to_owned()], 0)
    );
}

async fn sensitive_values_appear_nowhere(world: &mut World) {
    world.setup.variables = vec![("PLANWIRE_LOG".into(), "trace".into())];
    world.setup.repo = r#"
        slack_detail = "diff"
        plan_env."**" = { TF_VAR_given = "hush-from-server", CLOUD_SECRET = "hush-1 hush-2 hush-3 hush-4 hush-5 hush-6 hush-7 hush-8 hush-9" }
    "#
    .into();
    begin_with(world, &["app", "broken", "unclosed", "vault"], &[]).await;
    let vault = |first: &str| {
        format!(
            r#"variable "given" {{ sensitive = true }}
resource "terraform_data" "a" {{ input = {{ one = sensitive("{first}"), two = var.given, lines = sensitive("hush-line-1\nhush-line-2") }} }}
output "password" {{
  value     = "hush-upstream"
  sensitive = true
}}
output "host" {{ value = "db.internal" }}
"#
        )
    };
    let mut pulls = vec![
        land(
            world,
            "Create",
            &[("vault/main.tf", &vault("hush-old"))],
            "success",
        )
        .await
        .0,
    ];

    // Each of these is a way in which an engine prints a secret in clear.
    let app = format!(
        r#"data "terraform_remote_state" "vault" {{
  backend = "local"
  config  = {{ path = {:?} }}
}}
locals {{ vault = data.terraform_remote_state.vault.outputs }}
resource "terraform_data" "a" {{
  for_each = toset([local.vault.password])
  input    = "postgres://app:${{local.vault.password}}@${{local.vault.host}}"
  provisioner "local-exec" {{ command = "echo $CLOUD_SECRET ${{local.vault.password}}; exit 1" }}
}}
"#,
        world.path("state/vault")
    );
    let broken = "variable \"pin\" {\n  type = number\n  sensitive = true\n  default = \"hush-in-source\"\n}\n";
    let pull = world
        .open_pull(
            "Leak",
            &[
                ("vault/main.tf", &vault("hush-new")),
                ("app/main.tf", &app),
                ("broken/main.tf", broken),
                ("unclosed/main.tf", "variable \"key\" { sensitive = true }"),
                (
                    "unclosed/terraform.tfvars",
                    "key = \"hush-in-a-broken-file\n",
                ),
            ],
        )
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &[
            "default = \"(sensitive value)\"",
            "postgres://app:(sensitive value)@db.internal",
        ],
    );
    assert_has(
        &last_reply(world, &pull),
        &[
            "(sensitive value)",
            "`vault`: 1 changed",
            "(sensitive value)",
        ],
    );
    pulls.push(pull);

    let mut everything = format!("{}{:?}", world.log(), world.slack.messages());
    for pull in &pulls {
        everything += &world.forge.comments(pull.number).await.concat();
    }
    everything += &stored_in_data_dir(world);
    for secret in ["hush-", testkit::slack::TOKEN, world.forge.token(Role::Bot)] {
        let found = everything
            .find(secret)
            .map(|at| &everything[everything.floor_char_boundary(at.saturating_sub(200))..at]);
        assert_eq!(found, None, "{secret} follows this");
    }
}

async fn secrets_made_by_a_failing_apply_appear_nowhere(world: &mut World) {
    begin_with(world, &["marked", "unmarked"], &[]).await;
    let made = "resource \"terraform_data\" \"seed\" {}\n\
                resource \"terraform_data\" \"password\" { input = sensitive(\"hush-${terraform_data.seed.id}\") }\n";
    let marked = made.to_owned()
        + &running(
            "use",
            "echo ${sensitive(upper(terraform_data.password.input))}; exit 1",
        );
    let unmarked = made.to_owned()
        + &running(
            "use",
            "echo ${nonsensitive(terraform_data.password.input)}; exit 1",
        );
    let (pull, _) = land(
        world,
        "Rotate",
        &[("marked/main.tf", &marked), ("unmarked/main.tf", &unmarked)],
        "failure",
    )
    .await;

    let result = world.forge.comments(pull.number).await.remove(1);
    assert_has(
        &result,
        &[
            "`marked`",
            "It and its output are left out",
            "`unmarked`",
            "echo (sensitive value)",
        ],
    );
    assert!(!result.to_lowercase().contains("hush-"), "{result}");
}
