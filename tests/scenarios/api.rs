//! The API. Each answer is checked against the published OpenAPI description.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::console::Visit;
use testkit::forge::Role;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;
use testkit::traffic::Fault;

on_each_forge!(a_token_applies_a_pull_once_and_follows_it);
on_github!(
    a_token_can_do_no_more_than_its_login_and_its_verbs,
    a_token_is_held_to_the_limits_and_to_the_rule_of_two_people,
    a_list_that_cannot_be_whole_is_an_error,
    a_slow_command_is_accepted_and_its_outcome_read_later,
);
scenarios!(sqlite on GitHub => the_lists_have_the_estate_in_pages);

#[tokio::test]
async fn the_lists_have_the_estate_in_pages_on_postgres() {
    let mut world = world_on(testkit::forge::Kind::GitHub).await;
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    the_lists_have_the_estate_in_pages(&mut world).await;
    world.check_complaints().await;
}

pub fn token_of(name: &str) -> String {
    format!("secret-token-of-{name}-0123")
}

/// Adds a token that acts as `role`, with `more` keys.
pub fn add_token(world: &mut World, name: &str, role: Role, more: &str) {
    let (token, forge, login) = (token_of(name), world.forge.kind.name(), role.login());
    world.setup.tables += &format!(
        "[[api_token]]\nname = '{name}'\ntoken = '{token}'\nlogins.{forge} = '{login}'\n{more}\n"
    );
}

pub fn description() -> Value {
    serde_json::from_str(include_str!("../../schemas/openapi.json")).unwrap()
}

/// Makes a request with the token called `name`. With a body it is a POST.
async fn call(world: &World, name: &str, path: &str, body: Option<Value>) -> (u16, Value) {
    let url = format!("{}/api/v1/{path}", world.planwire.as_ref().unwrap().url);
    let bearer = format!("Bearer {}", token_of(name));
    let method = if body.is_some() {
        Method::POST
    } else {
        Method::GET
    };
    let body = body.map(|it| it.to_string()).unwrap_or_default();
    let answer = Visit::send(method.clone(), &url, &[("authorization", &bearer)], &body).await;
    let json = serde_json::from_str(&answer.text).unwrap_or_else(|_| panic!("{answer:?}"));

    let route = path.split('?').next().unwrap();
    let route = route
        .split_once('/')
        .map_or(route.to_owned(), |(list, _)| format!("{list}~1%7Bid%7D"));
    let status = if answer.status < 300 {
        answer.status.to_string()
    } else {
        "default".into()
    };
    let method = method.as_str().to_lowercase();
    let schema = format!(
        "urn:api#/paths/~1api~1v1~1{route}/{method}/responses/{status}/content/application~1json/schema"
    );
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:api", description()).unwrap();
    let schema = compiler.compile(&schema, &mut schemas).unwrap();
    schemas
        .validate(&json, schema)
        .unwrap_or_else(|error| panic!("{error:#}\n{json:#}"));
    (answer.status, json)
}

async fn read(world: &World, name: &str, path: &str) -> Value {
    let (status, body) = call(world, name, path, None).await;
    assert_eq!(status, 200, "{path}: {body}");
    body
}

/// Gives a command, and waits for its outcome. `$` stands for the repository's name.
async fn give(world: &World, name: &str, text: &str) -> Value {
    let body = json!({"command": text.replace('$', &world.forge.repo)});
    outcome_of(
        world,
        name,
        call(world, name, "commands", Some(body)).await.1,
    )
    .await
}

async fn outcome_of(world: &World, name: &str, given: Value) -> Value {
    let path = format!(
        "commands/{}",
        given["id"].as_str().unwrap_or_else(|| panic!("{given}"))
    );
    until("the outcome", async || {
        Some(read(world, name, &path).await).filter(|it| it["outcome"].is_string())
    })
    .await
}

#[track_caller]
fn assert_refused(command: &Value, kind: &str) {
    assert_eq!(
        [&command["outcome"], &command["kind"]],
        ["refused", kind],
        "{command}"
    );
}

/// Reads every page of a list, two items at a time, and returns one key of each item.
async fn all(world: &World, list: &str, key: &str) -> Value {
    let mut values = Vec::new();
    let mut cursor = String::new();
    loop {
        let separator = if list.contains('?') { '&' } else { '?' };
        let page = read(
            world,
            "ci",
            &format!("{list}{separator}limit=2&cursor={cursor}"),
        )
        .await;
        let items = page["items"].as_array().unwrap();
        assert!(items.len() <= 2);
        values.extend(items.iter().map(|item| item[key].clone()));
        match page["next_cursor"].as_str() {
            Some(next) => cursor = url::form_urlencoded::byte_serialize(next.as_bytes()).collect(),
            None => return values.into(),
        }
    }
}

async fn a_token_applies_a_pull_once_and_follows_it(world: &mut World) {
    add_token(world, "ci", Role::Reviewer, "");
    begin_talking(world, "apply_before_merge = true", &["app"], &[]).await;
    let pull = approved_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;

    let repo = &world.forge.repo;
    let request = |text: &str| Some(json!({"command": text, "idempotency_key": "build-7"}));
    let apply = format!("apply {repo}#1");
    let (first, repeat) = tokio::join!(
        call(world, "ci", "commands", request(&apply)),
        call(world, "ci", "commands", request(&apply))
    );
    assert_eq!(first.1["id"], repeat.1["id"]);
    assert_eq!(
        call(world, "ci", "commands", request("status")).await.0,
        422
    );
    let command = outcome_of(world, "ci", first.1).await;
    assert_eq!(command["outcome"], "done", "{command}");

    let path = format!("runs/{}", command["run"].as_str().unwrap());
    let run = until("the apply", async || {
        Some(read(world, "ci", &path).await).filter(|it| it["is_running"] == false)
    })
    .await;
    assert_eq!(
        json!([run["state"], run["projects"][0]["totals"]["add"]]),
        json!(["applied", 1])
    );
    assert_eq!(
        call(world, "ci", "commands", request(&apply)).await,
        (200, command)
    );
    world.settle().await;
    assert_eq!(journal(world), ["app"]);
    assert!(
        world
            .thread(&pull)
            .iter()
            .any(|it| it.text.contains("reviewer, through the API,"))
    );

    let line: Value = serde_json::from_str(&beside(world, &["audit"]).await.stdout).unwrap();
    assert_eq!(
        [&line["way"], &line["api_token"], &line["login"]],
        ["api", "ci", "reviewer"]
    );
}

async fn a_token_can_do_no_more_than_its_login_and_its_verbs(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    assert_eq!(call(world, "ci", "locks", None).await.0, 404);
    assert_eq!(get(world, "/api/v1/openapi.json").await.0, 404);
    assert_eq!(get(world, "/console").await.0, 404);

    add_token(world, "ci", Role::Reviewer, "verbs = ['lock', 'status']");
    add_token(world, "reader", Role::Stranger, "");
    world.restart_and_settle().await;
    assert_eq!(
        serde_json::from_str::<Value>(&get(world, "/api/v1/openapi.json").await.1).unwrap(),
        description()
    );
    assert_eq!(get(world, "/api/v1/locks").await.0, 401);
    assert_eq!(
        call(
            world,
            "wrong",
            "commands",
            Some(json!({"command": "status"}))
        )
        .await
        .0,
        401
    );
    for body in [
        json!({}),
        json!("status"),
        json!({"command": "status", "idempotency_key": "\0"}),
    ] {
        assert_eq!(call(world, "ci", "commands", Some(body)).await.0, 400);
    }
    assert_eq!(world.count("audit").await, 0);

    assert_refused(&give(world, "reader", "lock $").await, "no_access");
    assert_refused(
        &give(world, "reader", "link author").await,
        "token_not_allowed",
    );
    assert_refused(&give(world, "ci", "unlock $").await, "token_not_allowed");
    assert_refused(&give(world, "ci", "lokc $").await, "mistake");
    let locked = give(world, "ci", "lock $ -p app --reason R&amp;D <!channel>").await;
    assert_eq!(locked["kind"], "locked");
    assert_eq!(
        read(world, "reader", "locks").await["items"][0]["reason"],
        "R&amp;D <!channel>"
    );
    until_delivered(world).await;
    assert_has(
        &latest(world, "locked").text,
        &["R&amp;amp;D &lt;!channel&gt;"],
    );
    assert_has(
        give(world, "reader", "status").await["answer"]
            .as_str()
            .unwrap(),
        &["acme/infra", "app"],
    );
    let of_other = format!("commands/{}", locked["id"].as_str().unwrap());
    assert_eq!(call(world, "reader", &of_other, None).await.0, 404);

    let with_secret = give(
        world,
        "reader",
        "plan $ -p app -- -var=password=hunter2-hunter2",
    )
    .await;
    assert!(
        !with_secret.to_string().contains("hunter2"),
        "{with_secret}"
    );
}

async fn a_token_is_held_to_the_limits_and_to_the_rule_of_two_people(world: &mut World) {
    add_token(world, "ci", Role::Author, "");
    world.setup.limits = "commands_per_minute = 2".into();
    begin_talking(world, "", &["db"], &[]).await;
    land(
        world,
        "Add",
        &[("db/main.tf", &traced(world, "db"))],
        "success",
    )
    .await;
    slash(world, Member::Author, "plan $ -p db -- -destroy").await;
    world.settle().await;
    let confirm = format!(
        "apply $ --plan {}",
        stamp_in(&latest(world, "--plan ").text)
    );
    assert_refused(&give(world, "ci", &confirm).await, "needs_second_person");
    assert_eq!(give(world, "ci", "status").await["outcome"], "answered");
    assert_refused(&give(world, "ci", "status").await, "too_many");
}

async fn a_slow_command_is_accepted_and_its_outcome_read_later(world: &mut World) {
    add_token(world, "ci", Role::Author, "");
    begin_talking(world, "", &["app"], &[]).await;
    world.traffic.set_hanging(true);
    let (status, given) = call(
        world,
        "ci",
        "commands",
        Some(json!({"command": "lock acme/infra"})),
    )
    .await;
    assert_eq!((status, &given["outcome"]), (202, &Value::Null));
    world.stop();
    world.traffic.set_hanging(false);
    world.start().await;
    assert_eq!(outcome_of(world, "ci", given).await["kind"], "locked");
}

async fn the_lists_have_the_estate_in_pages(world: &mut World) {
    add_token(world, "ci", Role::Stranger, "");
    let order = "projects:\n  - dir: app\n    depends_on: [db]\n";
    let module = (
        "shared/main.tf",
        "resource \"terraform_data\" \"it\" {\n  count = 2\n}\n",
    );
    begin_talking(
        world,
        "",
        &["app", "db", "dns"],
        &[("planwire.yaml", order), module],
    )
    .await;
    let call_module = (
        "db/main.tf",
        "module \"queues\" {\n  source = \"../shared\"\n}\n",
    );
    land(
        world,
        "Queues",
        &[call_module, ("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    land(
        world,
        "Broken",
        &[("dns/main.tf", &running("dns", "echo no zone; exit 1"))],
        "failure",
    )
    .await;
    land(
        world,
        "New",
        &[("web/backend.tf", &backend(world, "web"))],
        "success",
    )
    .await;
    planned_pull(world, "Open", &[("app/more.tf", &traced(world, "more"))]).await;
    slash(
        world,
        Member::Reviewer,
        "lock $ -p app -p db -p web --reason Moving",
    )
    .await
    .done("locked");

    assert_eq!(
        all(world, "projects", "name").await,
        json!(["app", "db", "dns", "web"])
    );
    assert_eq!(
        all(world, "projects?around=db", "depends_on").await,
        json!([["db"], []])
    );
    let projects = read(world, "ci", "projects?repo=github:acme/infra").await["items"].take();
    let (app, dns) = (&projects[0], &projects[2]);
    assert_eq!(
        json!([
            app["layer"],
            app["last_apply"]["pull"],
            app["lock"]["reason"],
            app["open_pulls"][0]["title"],
            app["unsettled"]
        ]),
        json!([2, 1, "Moving", "Open", null])
    );
    assert_eq!(
        [&dns["last_apply"]["result"], &dns["unsettled"]["state"]],
        ["failed"; 2]
    );

    assert_eq!(
        all(world, "pulls", "title").await,
        json!(["Open", "New", "Broken", "Queues"])
    );
    assert_eq!(all(world, "pulls?state=open", "number").await, json!([4]));
    assert_eq!(
        all(world, "runs", "kind").await.as_array().unwrap().len(),
        7
    );
    assert_eq!(
        all(world, "runs?pull=2", "state").await,
        json!(["failed", "planned"])
    );
    let plan = format!(
        "runs/{}",
        all(world, "pulls?state=open", "run").await[0]
            .as_str()
            .unwrap()
    );
    assert_eq!(
        read(world, "ci", &plan).await["projects"][0]["state"],
        "changes"
    );
    assert_eq!(
        all(world, "locks", "project")
            .await
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert_has(
        &all(world, "incidents?state=open", "projects")
            .await
            .to_string(),
        &["no zone"],
    );
    assert_eq!(all(world, "incidents?state=closed", "id").await, json!([]));

    // As after an upgrade from a version that kept no terms.
    world.execute("DELETE FROM apply_terms WHERE apply_id IN (SELECT id FROM applies WHERE project = 'db')").await;
    world
        .execute("UPDATE applies SET has_terms = 0 WHERE project = 'db'")
        .await;
    world.restart_and_settle().await;
    let day = &app["last_apply"]["started_at"].as_str().unwrap()[..10];
    for (filter, expected) in [
        ("person=Reviewer", json!(["dns", "app", "db"])),
        ("person=stranger", json!([])),
        ("project=app", json!(["app"])),
        ("address=module.queues", json!(["db"])),
        (
            "address=module.queues.terraform_data.it[1]&person=author",
            json!(["db"]),
        ),
        ("address=module.queue", json!([])),
        ("address=%00", json!([])),
        ("result=failed", json!(["dns"])),
        ("result=applied&project=dns", json!([])),
        (
            &format!("project=app&since={day}&until={day}"),
            json!(["app"]),
        ),
        ("until=1d", json!([])),
        ("since=2999-01-01T00:00:00Z", json!([])),
    ] {
        assert_eq!(
            all(world, &format!("history?{filter}"), "project").await,
            expected,
            "{filter}"
        );
    }
    for path in [
        "history?since=soon",
        "history?result=fine",
        "history?cursor=x",
        "pulls?state=x",
        "runs?limit=-1",
    ] {
        assert_eq!(call(world, "ci", path, None).await.0, 400, "{path}");
    }
    assert_eq!(call(world, "ci", "runs/%00", None).await.0, 404);
}

async fn a_list_that_cannot_be_whole_is_an_error(world: &mut World) {
    add_token(world, "ci", Role::Reviewer, "");
    begin_talking(world, "", &["app"], &[("planwire.yaml", "projects: 1")]).await;
    for _ in 0..2 {
        let expired = Fault::Answer(401, Vec::new(), r#"{"message": "Bad credentials"}"#.into());
        world.traffic.inject("/repos/acme/infra", expired);
    }
    assert_eq!(call(world, "ci", "incidents", None).await.0, 503);
    assert_eq!(read(world, "ci", "incidents").await["items"], json!([]));

    let (status, answer) = call(world, "ci", "projects", None).await;
    assert_eq!(status, 503);
    assert_has(&answer.to_string(), &["acme/infra cannot be worked out"]);
}
