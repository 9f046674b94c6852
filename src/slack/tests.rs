//! The client against an emulator of Slack by others.

use testkit::emulator::Emulator;

use super::errors::refusal;
use super::*;

const TOKEN: &str = "xoxb-planwire";

fn client(emulator: &Emulator, token: &str) -> Slack {
    let settings = format!(
        "bot_token = '{token}'\nchannel = 'C1'\napi_url = '{}/api'",
        emulator.url
    );
    Slack::new(&toml::from_str(&settings).unwrap()).unwrap()
}

#[tokio::test]
async fn every_call_works_on_the_emulator() {
    let scopes = [
        "chat:write",
        "channels:history",
        "channels:read",
        "users:read",
        "users:read.email",
    ];
    let tokens = json!([
        {"token": TOKEN, "user": "planwire", "scopes": scopes},
        {"token": "xoxb-lacking", "user": "planwire", "scopes": ["chat:write"]},
    ]);
    let users = json!([{"name": "planwire"}, {"name": "author", "real_name": "The Author"}]);
    let seed = json!({"slack": {"users": users, "channels": [{"name": "plans"}], "tokens": tokens, "strict_scopes": true}});
    let emulator = Emulator::start("slack", &seed).await;
    let ask = async |method: &str, request: Value| {
        emulator
            .call(TOKEN, &format!("/api/{method}"), request)
            .await
    };
    let id_of = |list: &Value, name: &str| {
        list.as_array()
            .unwrap()
            .iter()
            .find(|item| item["name"] == name)
            .unwrap()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let channel = id_of(
        &ask("conversations.list", json!({})).await["channels"],
        "plans",
    );
    let members = ask("users.list", json!({})).await["members"].take();
    let slack = client(&emulator, TOKEN);
    let author = id_of(&members, "author");
    // The emulator takes any token it does not know for someone else's.
    assert_eq!(slack.own_user().await.unwrap(), id_of(&members, "planwire"));
    let member = slack.member(&author).await.unwrap();
    assert_eq!(
        (member.name.as_str(), member.is_outsider),
        ("The Author", false)
    );

    let saying = |text: &str| SlackMessage {
        channel: channel.clone(),
        parent: None,
        broadcast: false,
        sections: vec![text.to_owned()],
        thread_link: None,
        buttons: Vec::new(),
    };
    let root = slack.post("root", &saying("Planning"), None).await.unwrap();
    let reply = slack
        .post("reply", &saying("A plan"), Some(&root))
        .await
        .unwrap();
    slack
        .update("root", &saying("Planned"), &root)
        .await
        .unwrap();
    let thread = ask("conversations.replies", json!(root)).await["messages"].take();
    let texts: Vec<&Value> = thread
        .as_array()
        .unwrap()
        .iter()
        .map(|message| &message["blocks"][0]["text"]["text"])
        .collect();
    assert_eq!(texts, ["Planned", "A plan"]);
    assert!(
        slack
            .permalink(&root)
            .await
            .unwrap()
            .unwrap()
            .contains(&root.ts.replace('.', ""))
    );

    let find = async |key, parent| {
        slack
            .find(key, &channel, parent, 0)
            .await
            .unwrap()
            .map(|found| found.ts)
    };
    assert_eq!(
        (find("root", None).await, find("reply", Some(&root)).await),
        (Some(root.ts.clone()), Some(reply.ts.clone()))
    );
    slack.delete(&reply).await.unwrap();
    assert_eq!(find("reply", Some(&root)).await, None);
    assert!(matches!(
        slack.update("reply", &saying("Gone"), &reply).await,
        Err(RemoteError::NotFound(_))
    ));

    let sender = SlackSender {
        user: author.clone(),
        channel: channel.clone(),
        thread_ts: Some(root.ts),
        response_url: None,
    };
    slack
        .post_ephemeral(CommandSource::Button, &sender, &["For you".to_owned()])
        .await
        .unwrap();
    let refusal = client(&emulator, "xoxb-lacking")
        .member(&author)
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        refusal.contains("add the scope users:read to the Slack app"),
        "{refusal}"
    );
}

#[test]
fn an_error_that_will_last_is_not_taken_for_an_outage() {
    let refused = |code| refusal("chat.postMessage", code, None);
    for code in [
        "no_permission",
        "access_denied",
        "ekm_access_denied",
        "org_login_required",
        "messages_tab_disabled",
    ] {
        assert!(matches!(refused(code), RemoteError::Denied(_)), "{code}");
    }
    for code in ["cannot_reply_to_message", "user_not_visible"] {
        assert!(matches!(refused(code), RemoteError::NotFound(_)), "{code}");
    }
    assert!(matches!(
        refused("rate_limited"),
        RemoteError::RateLimited(_)
    ));
    assert!(matches!(
        refused("internal_error"),
        RemoteError::Unavailable(_)
    ));
}
