//! Runners that a command starts: what they are given, and that all works there as it does here.

mod crashes;
mod kubernetes;

use serde_json::{Value, json};
use testkit::forge::Role;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    layers_are_planned_and_applied_with_hooks_and_policies,
    a_runner_has_none_of_the_servers_secrets_and_its_engine_no_token,
    a_runner_that_is_started_twice_applies_once,
    a_file_that_only_the_runner_has_is_hidden_from_plans,
    an_outcome_is_recorded_after_the_plan_key_has_changed,
    a_runner_is_given_nothing_but_what_its_own_plan_needs,
    a_held_plan_waits_on_its_runner,
    an_apply_shows_its_progress_and_can_be_cancelled,
    projects_with_the_same_credentials_share_a_runner,
    a_state_that_cannot_be_saved_comes_back_to_the_server,
    a_runner_that_cannot_start_says_why,
);

/// Puts a shell script around the command that starts a runner, which is `$start` there.
fn wrap_start(world: &mut World, script: &str) {
    let [outer, inner] = ["start-runner", "start-inner"].map(|name| world.home(name));
    std::fs::rename(&outer, &inner).unwrap();
    std::fs::write(outer, format!("start='sh {inner}'\n{script}\n")).unwrap();
}

async fn until_no_runner_is_left(world: &World) {
    until_rows(world, "runner_tasks", 0).await;
}

async fn layers_are_planned_and_applied_with_hooks_and_policies(world: &mut World) {
    world.use_runners("");
    let policy = write_policy(world);
    world.setup.repo = format!(
        "before = ['git fsck --no-dangling && echo made > app/made.txt']\n\
         [[repo.policy]]\nname = 'names'\npath = {policy:?}"
    );
    let reader = format!(
        "data \"terraform_remote_state\" \"net\" {{\n  backend = \"local\"\n  config = {{ path = {:?} }}\n}}\n\
         resource \"terraform_data\" \"app\" {{\n  input = \"${{data.terraform_remote_state.net.outputs.id}} ${{file(\"made.txt\")}}\"\n}}\n",
        world.path("state/net")
    );
    begin_with(world, &["app", "net"], &[]).await;
    let net = traced(world, "net") + "output \"id\" {\n  value = \"vpc-1\"\n}\n";
    land(
        world,
        "Layers",
        &[("net/main.tf", &net), ("app/main.tf", &reader)],
        "success",
    )
    .await;
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["vpc-1 made"],
    );
    assert_eq!(
        world.runner_phases(),
        ["plan", "plan", "plan", "apply", "apply"]
    );

    let pull = world
        .open_pull("Forbidden", &[("net/more.tf", &traced(world, "forbidden"))])
        .await;
    expect(world, &pull.head, "planwire/policy", "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["terraform_data.forbidden is not allowed"],
    );
    until_no_runner_is_left(world).await;
}

async fn a_runner_has_none_of_the_servers_secrets_and_its_engine_no_token(world: &mut World) {
    world.use_runners("");
    let given = world.home("given");
    wrap_start(world, &format!("env >> {given}; exec $start"));
    world.setup.top = format!("plan_key = '{}'", "the plan key ".repeat(3).trim());
    world.setup.repo =
        "plan_env.'**' = { ROLE = 'for-plans' }\napply_env.'**' = { ROLE = 'for-applies' }".into();
    let files = format!(
        "{} {}",
        world.home("planwire.toml"),
        world.home("planwire-data/planwire.db")
    );
    let look = format!(
        "(echo $1 $ROLE; env; cat /proc/*/environ {files}) >> {} 2>/dev/null",
        world.path("found")
    );
    wrap_engine(
        world,
        &format!("case $1 in plan | apply) {look} ;; esac\nexec $engine \"$@\""),
    );
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;

    let given = std::fs::read_to_string(given).unwrap();
    let found = String::from_utf8_lossy(&std::fs::read(world.path("found")).unwrap()).into_owned();
    assert_has(
        &found,
        &["plan for-plans", "plan for-applies", "apply for-applies"],
    );
    assert!(
        !found
            .split("plan for-applies")
            .next()
            .unwrap()
            .contains("for-applies")
    );
    for secret in [
        world.slack.token(),
        world.forge.token(Role::Bot),
        "the plan key",
    ] {
        assert!(
            !given.contains(secret) && !found.contains(secret),
            "{secret}"
        );
    }
    let tokens = Vec::from_iter(
        given
            .lines()
            .filter_map(|line| line.strip_prefix("PLANWIRE_RUNNER_TOKEN=")),
    );
    assert_eq!(tokens.len(), 2);
    for token in tokens {
        assert!(!found.contains(token));
        let call = testkit::forge::http().post(format!("{}/runner/next", world.balancer.url));
        let call = call
            .bearer_auth(token)
            .header("planwire-runner-instance", "a thief");
        assert_eq!(call.json("0.1.0").send().await.unwrap().status(), 410);
    }
}

/// The test makes the calls, in the place of two runners.
async fn a_runner_is_given_nothing_but_what_its_own_plan_needs(world: &mut World) {
    world.use_runners("env = { NOMAD_TOKEN = '${NOMAD_TOKEN}' }");
    world
        .setup
        .variables
        .push(("NOMAD_TOKEN".into(), "starts-runners".into()));
    let file = world.home("tokens");
    wrap_start(world, &format!("echo $PLANWIRE_RUNNER_TOKEN >> {file}"));
    world.setup.top = format!("plan_key = '{}'", "the plan key ".repeat(3).trim());
    world.setup.oidc = format!("[oidc]\nissuer = '{}'\naudience = 'it'", world.balancer.url);
    world.setup.engine = "pass_env = ['*']".into();
    world.setup.repo =
        "plan_env.'**' = { ROLE = 'for-plans' }\napply_env.'**' = { ROLE = 'for-applies', DB_PASSWORD = '/like-a-path' }".into();
    begin_with(world, &["a", "b"], &[]).await;
    world
        .open_pull("Add", &[("a/main.tf", "# New"), ("b/main.tf", "# New")])
        .await;
    let tokens = until("two runners", async || {
        let text = std::fs::read_to_string(&file).ok()?;
        <[String; 2]>::try_from(Vec::from_iter(text.lines().map(str::to_owned))).ok()
    })
    .await;
    let call = async |token: &str, path: &str, body: &Value| {
        let call = testkit::forge::http().post(format!("{}/runner/{path}", world.balancer.url));
        let call = call
            .bearer_auth(token)
            .header("planwire-runner-instance", "it");
        let answer = call.json(body).send().await.unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    };
    let [own, other] = &tokens;
    let (_, order) = call(own, "next", &json!(env!("CARGO_PKG_VERSION"))).await;
    assert_has(&order, &["for-plans"]);
    for secret in [
        world.slack.token(),
        world.forge.token(Role::Bot),
        "the plan key",
        "for-applies",
        "starts-runners",
        "like-a-path",
    ] {
        assert!(!order.contains(secret), "{secret}");
    }

    let order: Value = serde_json::from_str(&order).unwrap();
    let path = |end: &str| format!("tasks/{}/{end}", order["task"].as_str().unwrap());
    let claims = &order["work"]["credentials"]["grant"]["claims"];
    assert_eq!(call(own, &path("token"), claims).await.0, 200);
    let review = json!({"pull": 1, "commit": "abc", "approvers": [], "checked": ["same", 0]});
    for (claim, forged) in [("project", json!("prod")), ("review", review)] {
        let mut claims = claims.clone();
        claims[claim] = forged;
        let (status, said) = call(own, &path("token"), &claims).await;
        assert_eq!(
            (status, said.as_str()),
            (422, "this run may not have such a token")
        );
    }
    let waiting = json!({"event": "AwaitingVerdict"});
    assert_eq!(call(own, &path("report"), &waiting).await.1, r#""Stop""#);
    for end in ["code", "token", "report"] {
        assert_eq!(call(other, &path(end), claims).await.0, 410);
        assert_eq!(call("a guess", &path(end), claims).await.0, 410);
    }

    call(other, "next", &json!("0.0.1")).await;
    until_rows(world, "plans WHERE report LIKE '%it is Planwire 0.0.1%'", 1).await;
}

async fn a_runner_that_is_started_twice_applies_once(world: &mut World) {
    world.use_runners("");
    wrap_start(world, "$start & $start & wait");
    record_commands(world, "");
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert_eq!(world.runner_phases(), ["plan", "plan", "apply", "apply"]);
    assert_eq!(commands_run(world).matches("plan").count(), 2);
    assert_eq!(journal(world), ["app"]);
}

async fn a_file_that_only_the_runner_has_is_hidden_from_plans(world: &mut World) {
    world.use_runners("env = { ON_RUNNER = 'yes' }");
    let file = world.home("keys/id");
    world.setup.writable.push(world.home("keys").into());
    world.setup.repo = format!("apply_env.'**' = {{ GIT_SSH_COMMAND = 'ssh -i {file}' }}");
    let seen = world.path("seen");
    wrap_engine(
        world,
        &format!("[ $1 != plan ] || (cat {file} || echo hidden) >> {seen}\nexec $engine \"$@\""),
    );
    // The file appears only after the server has given its order, as if it were on another machine.
    world.setup.repo +=
        &format!("\nbefore = ['[ -z \"$ON_RUNNER\" ] || [ -e {file} ] || echo key > {file}']");
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert_eq!(std::fs::read_to_string(seen).unwrap(), "hidden\nkey\n");
}

async fn an_outcome_is_recorded_after_the_plan_key_has_changed(world: &mut World) {
    world.use_runners("");
    world.setup.top = format!("public_url = '{}'", world.balancer.url);
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    world.setup.top += &format!("\nplan_key = '{}'", "another ".repeat(5).trim());
    world.start().await;
    release(world);
    expect(world, &commit, APPLY, "success").await;
}

async fn a_held_plan_waits_on_its_runner(world: &mut World) {
    world.use_runners("");
    begin_with(world, &["app"], &[]).await;
    // It is new in every plan, so only the very file that was confirmed can be applied.
    let code = traced(world, "app")
        + "resource \"terraform_data\" \"now\" {\n  input = plantimestamp()\n}\n";
    let pull = planned_pull(world, "Stamp", &[("app/main.tf", &code)]).await;
    next_second().await;
    let commit = world.merge(&pull, "merge").await;
    expect(world, &commit, APPLY, "failure").await;
    next_second().await;
    let stamp = stamp_in(&said_on(world, &pull).await);
    comment(
        world,
        Role::Reviewer,
        &pull,
        &format!("apply --plan {stamp}"),
    )
    .await;
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app"]);
    assert_eq!(world.runner_phases(), ["plan", "apply"]);
}

async fn an_apply_shows_its_progress_and_can_be_cancelled(world: &mut World) {
    world.use_runners("");
    world.setup.top = format!("public_url = '{}'", world.balancer.url);
    begin_with(world, &["app"], &[]).await;
    let (pull, commit) = start_slow_apply(world).await;
    until_rows(world, "logs WHERE progress LIKE '%slow: Creating%'", 1).await;
    comment(world, Role::Author, &pull, "cancel").await;
    expect(world, &commit, APPLY, "failure").await;
    assert_has(&said_on(world, &pull).await, &["the apply was cancelled"]);
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["tainted"],
    );
    until_no_runner_is_left(world).await;
}

async fn projects_with_the_same_credentials_share_a_runner(world: &mut World) {
    world.use_runners("projects_per_runner = 5");
    // A pod takes a while to start. These wait until each project has its task.
    wrap_start(world, &format!("{}; exec $start", wait_for_release(world)));
    world.setup.repo = "plan_env.prod = { ROLE = 'prod' }".into();
    let projects = ["a", "b", "c", "prod"];
    begin_with(world, &projects, &[]).await;
    let files = projects.map(|name| (format!("{name}/main.tf"), traced(world, name)));
    let pull = world.open_pull("Add", &borrowed(&files)).await;
    until_rows(world, "runner_tasks", 4).await;
    release(world);
    assert_has(
        &expect(world, &pull.head, PLAN, "success").await.description,
        &["4 to add"],
    );
    assert_eq!(world.runner_phases(), ["plan", "plan"]);
}

async fn a_state_that_cannot_be_saved_comes_back_to_the_server(world: &mut World) {
    world.use_runners("");
    let fail =
        r#"echo '{"serial": 7}' > errored.tfstate; echo 'Error: Failed to save state' >&2; exit 1"#;
    wrap_engine(
        world,
        &format!("if [ $1 = apply ]; then {fail}; fi\nexec $engine \"$@\""),
    );
    begin_with(world, &["app"], &[]).await;
    let (pull, _) = land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "failure",
    )
    .await;
    let [file] = &left_in(world, "recovered")[..] else {
        panic!("one state is kept")
    };
    let file = world.home(&format!("planwire-data/recovered/{file}"));
    assert_has(&said_on(world, &pull).await, &["recover it from", &file]);
    assert_eq!(
        std::fs::read_to_string(file).unwrap().trim(),
        r#"{"serial": 7}"#
    );
}

async fn a_runner_that_cannot_start_says_why(world: &mut World) {
    world.use_runners("");
    let broken = world.home("broken");
    wrap_start(
        world,
        &format!(
            "[ -e {broken} ] || exec $start\necho no such image, $PLANWIRE_RUNNER_TOKEN >&2; exit 125"
        ),
    );
    world.write_configuration();
    assert_has(
        &beside(world, &["doctor"]).await.stdout,
        &["warning runner local: it is not tried"],
    );
    begin_with(world, &["app"], &[]).await;
    let said = beside(world, &["doctor", "--plan"]).await.stdout;
    assert_has(
        &said,
        &[
            "ok      runner local",
            "OpenTofu",
            "ok      plan",
            "0 faults",
        ],
    );

    std::fs::write(broken, "").unwrap();
    let cause = ["could not start", "125", "no such image, (its token)"];
    assert_has(&beside(world, &["doctor"]).await.stdout, &cause);
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    until("the cause", async || {
        said_on(world, &pull).await.contains(cause[2]).then_some(())
    })
    .await;
}
