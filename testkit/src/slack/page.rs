//! A plain page that draws the workspace, and lets a person type and click in it. It needs no
//! script.

use std::time::Duration;

use axum::Router;
use axum::extract::{Form, Query, State};
use axum::response::{Html, Redirect};
use axum::routing::get;
use serde::Deserialize;
use serde_json::Value;

use super::mrkdwn::to_html;
use super::{ALERTS, CHANNEL, Member, Message, Slack};

/// Long enough for most answers to be there when the page is drawn again.
const ANSWER_TIME: Duration = Duration::from_millis(1500);

#[derive(Deserialize)]
struct Place {
    #[serde(rename = "as")]
    name: Option<String>,
    channel: Option<String>,
    thread: Option<String>,
}

/// Either some text, or a button and the message that it is on.
#[derive(Deserialize)]
struct UserAction {
    text: Option<String>,
    button: Option<String>,
    ts: Option<String>,
}

pub fn router() -> Router<Slack> {
    Router::new().route("/", get(draw).post(act))
}

impl Place {
    fn member(&self) -> Member {
        Member::ALL
            .into_iter()
            .find(|member| Some(member.name()) == self.name)
            .unwrap_or(Member::Reviewer)
    }

    fn channel(&self) -> &'static str {
        if self.channel.as_deref() == Some(ALERTS) {
            ALERTS
        } else {
            CHANNEL
        }
    }

    fn root(&self, slack: &Slack) -> Option<Message> {
        slack
            .messages()
            .into_iter()
            .find(|message| Some(&message.ts) == self.thread.as_ref())
    }
}

fn address(member: Member, channel: &str, root: Option<&Message>) -> String {
    format!(
        "/?as={}&channel={channel}{}",
        member.name(),
        root.map(|root| format!("&thread={}", root.ts))
            .unwrap_or_default()
    )
}

async fn act(
    State(slack): State<Slack>,
    Query(place): Query<Place>,
    Form(action): Form<UserAction>,
) -> Redirect {
    let member = place.member();
    let root = place.root(&slack);
    let clicked = slack
        .messages()
        .into_iter()
        .find(|message| Some(&message.ts) == action.ts.as_ref());
    let text = action.text.unwrap_or_default().replace("\r\n", "\n");
    // Slack has no slash commands of apps in threads.
    let envelopes = match (
        clicked.zip(action.button),
        text.strip_prefix("/planwire").filter(|_| root.is_none()),
    ) {
        (Some((message, label)), _) => slack.click(member, &message, &label).into_iter().collect(),
        (None, Some(command)) => vec![slack.slash(member, command.trim())],
        (None, None) if text.trim().is_empty() => Vec::new(),
        (None, None) => slack.say(member, root.as_ref(), &text).1,
    };
    for envelope in &envelopes {
        slack.deliver(envelope).await;
    }
    tokio::time::sleep(ANSWER_TIME).await;
    Redirect::to(&format!(
        "{}#end",
        address(member, place.channel(), root.as_ref())
    ))
}

async fn draw(State(slack): State<Slack>, Query(place): Query<Place>) -> Html<String> {
    let member = place.member();
    let channel = place.channel();
    let root = place.root(&slack);
    let link = |is_current: bool, to: String, label: &str| {
        format!(
            r#"<a href="{to}"{}>{label}</a>"#,
            if is_current {
                r#" class="current""#
            } else {
                ""
            }
        )
    };
    let channels = [(CHANNEL, "#plans"), (ALERTS, "#alerts")]
        .map(|(id, name)| link(id == channel, address(member, id, None), name));
    let members = Member::ALL.map(|other| {
        link(
            other == member,
            address(other, channel, root.as_ref()),
            &other.name(),
        )
    });

    let public = slack.messages().into_iter().map(|message| (message, false));
    let mut shown: Vec<(Message, bool)> = public
        .chain(
            slack
                .whispers(member)
                .into_iter()
                .map(|message| (message, true)),
        )
        .collect();
    shown.retain(|(message, _)| match &root {
        Some(root) => message.ts == root.ts || message.thread_ts.as_ref() == Some(&root.ts),
        None => message.channel == channel && (message.thread_ts.is_none() || message.is_broadcast),
    });
    shown.sort_by(|(a, _), (b, _)| a.ts.cmp(&b.ts));
    let article = |(message, is_private): &(Message, bool)| {
        let thread = (root.is_none() && !is_private && message.thread_ts.is_none()).then(|| {
            link(
                false,
                address(member, channel, Some(message)),
                &format!("Thread ({})", slack.replies(message).len()),
            )
        });
        format!(
            r#"<article{}><header>{}</header>{}<div class="buttons">{}</div><footer>{}</footer></article>"#,
            if *is_private {
                r#" class="private""#
            } else {
                ""
            },
            message.author.map_or("planwire".to_owned(), Member::name),
            to_html(&message.text),
            message
                .buttons()
                .map(|button| button_form(message, button))
                .collect::<String>(),
            thread.unwrap_or_default(),
        )
    };
    let page = include_str!("page.html")
        .replace("@CHANNELS@", &channels.concat())
        .replace("@MEMBERS@", &members.concat())
        .replace(
            "@HINT@",
            if root.is_some() {
                "@planwire help, or a reply"
            } else {
                "/planwire help"
            },
        )
        .replace("@MESSAGES@", &shown.iter().map(article).collect::<String>());
    Html(page)
}

fn button_form(message: &Message, button: &Value) -> String {
    let text = |value: &Value| {
        value["text"]
            .as_str()
            .unwrap_or_default()
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('"', "&quot;")
    };
    let label = text(&button["text"]);
    let style = button["style"].as_str().unwrap_or_default();
    let form = format!(
        r#"<form method="post"><input type="hidden" name="ts" value="{}"><button class="{style}" name="button" value="{label}">{label}</button></form>"#,
        message.ts
    );
    match &button["confirm"] {
        Value::Null => form,
        confirm => format!(
            r#"<details><summary class="{style}">{label}</summary><div>{}{form}</div></details>"#,
            text(&confirm["text"])
        ),
    }
}
