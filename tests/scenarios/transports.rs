//! How Slack reaches Planwire: signatures, acknowledgements, repeats and sockets.

use serde_json::{Value, json};
use sqlx::Executor;
use testkit::forge::http;
use testkit::setup::Transport;
use testkit::slack::Member::*;
use testkit::slack::{self, Envelope, Kind};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    only_a_fresh_signature_opens_the_routes,
    a_repeat_or_a_double_click_acts_once,
    a_command_is_acknowledged_while_the_database_is_busy,
    a_socket_is_opened_again_and_loses_nothing,
    a_bad_app_token_is_a_clear_error,
    recorded_payloads_are_understood,
);

async fn post(
    world: &World,
    route: &str,
    body: &str,
    signature: Option<(i64, &str)>,
) -> (u16, String) {
    let mut request = http()
        .post(format!("{}{route}", world.planwire.as_ref().unwrap().url))
        .body(body.to_owned());
    if let Some((age, signed)) = signature {
        let at = chrono::Utc::now().timestamp() - age;
        request = request
            .header("x-slack-request-timestamp", at)
            .header("x-slack-signature", slack::sign(at, signed));
    }
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn only_a_fresh_signature_opens_the_routes(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let (route, _, body) = world.slack.slash(Author, "lock acme/infra").over_http();
    assert_eq!(
        post(world, route, &body, Some((0, &body))).await.0,
        404,
        "there is no signing secret"
    );

    world.setup.listen(Transport::Http);
    world.start().await;
    for route in ["/slack/commands", "/slack/interactions", "/slack/events"] {
        for signature in [None, Some((0, "another body")), Some((400, &*body))] {
            assert_eq!(post(world, route, &body, signature).await.0, 401);
        }
    }
    let challenge = r#"{"type": "url_verification", "challenge": "abc"}"#;
    assert_eq!(
        post(world, "/slack/events", challenge, Some((0, challenge))).await,
        (200, "abc".into())
    );
    assert_eq!(
        post(world, "/slack/events", "{", Some((0, "{"))).await.0,
        400
    );
    for (route, body) in [
        ("/slack/commands", "ssl_check=1"),
        ("/slack/events", "[]"),
        ("/slack/interactions", "payload=7"),
    ] {
        assert_eq!(
            post(world, route, body, Some((0, body))).await,
            (200, String::new())
        );
    }
    assert_eq!(world.count("audit").await, 0);
}

async fn a_repeat_or_a_double_click_acts_once(world: &mut World) {
    begin_talking(world, "apply_before_merge = true", &["app"], &[]).await;
    let pull = approved_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let mention = world
        .slack
        .say(Reviewer, Some(&root(world, &pull)), "@planwire plan")
        .1;
    deliver(world, [mention.clone(), mention].concat()).await;
    world.settle().await;
    assert_eq!(
        (world.count("audit").await, world.count("runs").await),
        (1, 2)
    );

    let root = root(world, &pull);
    deliver(
        world,
        [Reviewer, Reviewer, Author]
            .map(|member| world.slack.click(member, &root, "Apply").unwrap())
            .into(),
    )
    .await;
    world.settle().await;
    assert_eq!(
        (journal(world), world.count("rollouts").await),
        (vec!["app".to_owned()], 1)
    );
    let told: Vec<_> = [Reviewer, Author]
        .into_iter()
        .flat_map(|member| world.slack.whispers(member))
        .collect();
    let [slower] = &told[..] else {
        panic!("only the slower of the two people is told: {told:#?}")
    };
    assert_has(&slower.text, &["out of date"]);
}

async fn a_command_is_acknowledged_while_the_database_is_busy(world: &mut World) {
    world.setup.listen(Transport::Http);
    begin_with(world, &["app"], &[]).await;
    let mut database = world.database().await;
    database.execute("BEGIN IMMEDIATE").await.unwrap();
    let command = world.slack.slash(Author, "lock acme/infra");
    let event = world.slack.say(Reviewer, None, "@planwire help").1;
    // Slack sends an event again, and never a command.
    assert_eq!(
        tokio::join!(
            world.slack.deliver(&command),
            world.slack.deliver(&event[0])
        ),
        (true, false)
    );
    assert_has(
        &until("a word", async || world.slack.whispers(Author).pop())
            .await
            .text,
        &["could not store"],
    );

    database.execute("COMMIT").await.unwrap();
    deliver(world, event).await;
    until("the freeze", async || {
        (world.count("locks").await == 1).then_some(())
    })
    .await;
    world.settle().await;
    assert_eq!(world.slack.whispers(Reviewer).len(), 1);
}

async fn a_socket_is_opened_again_and_loses_nothing(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    slash(world, Author, "help").await.answered();
    world.slack.warn_of_disconnect();
    until("a second socket", async || {
        (world.slack.open_sockets() == 2).then_some(())
    })
    .await;
    slash(world, Author, "help").await.answered();

    world.slack.set_down(true);
    world.slack.drop_sockets();
    until("a failed try", async || {
        world
            .log()
            .contains("cannot connect to Slack")
            .then_some(())
    })
    .await;
    world.slack.set_down(false);
    slash(world, Author, "help").await.answered();
    assert!(!world.log().contains("ticket"));
}

async fn a_bad_app_token_is_a_clear_error(world: &mut World) {
    world.expects_complaints = true;
    begin_talking(world, "", &["app"], &[]).await;
    let settings = std::fs::read_to_string(world.home("planwire.toml")).unwrap();
    std::fs::write(
        world.home("planwire.toml"),
        settings.replace(slack::APP_TOKEN, "xapp-wrong"),
    )
    .unwrap();
    world.planwire = None;
    world.launch().await;
    let line = until("the error", async || {
        world
            .log()
            .lines()
            .find(|line| line.contains("ERROR"))
            .map(str::to_owned)
    })
    .await;
    assert_has(
        &line,
        &[
            "no command can arrive from Slack",
            "invalid_auth",
            "`slack.app_token`",
            "connections:write",
        ],
    );
    land(
        world,
        "It still applies",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
}

/// `PLANWIRE_SLACK_PAYLOADS` names a folder of deliveries that Slack really made, to another app.
/// Each is sent as it is, and then with this workspace's ids and words in place of that app's.
async fn recorded_payloads_are_understood(world: &mut World) {
    let Some(folder) = recordings("PLANWIRE_SLACK_PAYLOADS") else {
        return;
    };
    world.slack.subscribe_to_messages();
    world.setup.listen(Transport::Http);
    world.setup.repo = r#"mirror = "both""#.into();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let root = root(world, &pull);
    let recorded = |name: &str, kind, changes: &[(&str, Value)]| {
        let file = folder.join(format!("{name}.json"));
        let mut payload: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        if let Some(url) = payload.get_mut("response_url") {
            *url = json!(world.slack.response_url(Reviewer));
        }
        changes
            .iter()
            .for_each(|(pointer, value)| *payload.pointer_mut(pointer).unwrap() = value.clone());
        vec![Envelope { kind, payload }]
    };
    let user = json!(Reviewer.id());
    let channel = json!(root.channel);

    for name in [
        "block_actions",
        "block_actions_ephemeral",
        "view_submission",
    ] {
        deliver(world, recorded(name, Kind::Interaction, &[])).await;
    }
    for name in ["app_mention", "message_in_thread"] {
        deliver(world, recorded(name, Kind::Event, &[])).await;
    }
    world.settle().await;
    assert_eq!(world.count("audit").await, 0);
    assert_has(
        &send(
            world,
            Reviewer,
            recorded("slash_command", Kind::Command, &[]),
        )
        .await
        .refused("unknown_verb"),
        &["`some`"],
    );

    let now = || {
        json!(format!(
            "{:.6}",
            chrono::Utc::now().timestamp_micros() as f64 / 1e6
        ))
    };
    let said = [
        ("/event/user", user.clone()),
        ("/event/channel", channel.clone()),
        ("/event/ts", now()),
    ];
    let mention = [
        &said[..],
        &[("/event/text", json!(format!("<@{}> status", slack::BOT)))],
    ]
    .concat();
    assert_has(
        &send(
            world,
            Reviewer,
            recorded("app_mention", Kind::Event, &mention),
        )
        .await
        .answered(),
        &["1 open pull"],
    );
    let reply = [&said[..], &[("/event/thread_ts", json!(root.ts))]].concat();
    deliver(world, recorded("message_in_thread", Kind::Event, &reply)).await;
    world.settle().await;
    assert_has(
        &world.forge.comments(pull.number).await.pop().unwrap(),
        &["**reviewer** wrote", "Hi"],
    );

    for (name, member) in [
        ("block_actions", Reviewer),
        ("block_actions_ephemeral", Author),
    ] {
        let own = world
            .slack
            .click(member, &root, "Show plan")
            .unwrap()
            .payload;
        let click = [
            ("/user/id", json!(member.id())),
            ("/container/channel_id", channel.clone()),
            ("/actions", own["actions"].clone()),
        ];
        assert_has(
            &send(world, member, recorded(name, Kind::Interaction, &click))
                .await
                .answered(),
            &["will be created"],
        );
    }
}
