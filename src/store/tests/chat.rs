//! What commands keep.

use super::*;
use crate::domain::actor::CommandSource;
use crate::domain::command::button::About;
use crate::domain::command::request::{Request, Sender, SlackSender};
use crate::domain::pull::comment::ThreadReply;
use crate::domain::rollout::lock::Lock;

on_both_databases!(
    a_request_is_stored_and_finished_once,
    a_link_code_works_once_for_one_account_and_for_a_while,
    a_lock_keeps_its_place_in_the_queue,
    an_older_version_of_a_reply_never_wins,
    a_thread_leads_to_its_owner,
);

async fn a_request_is_stored_and_finished_once(store: Store) -> Result<()> {
    let tx = &mut store.write().await?;
    let response_url = Some("https://hooks.example/1".into());
    let sender = Sender::Slack(SlackSender {
        user: "U1".into(),
        channel: "C1".into(),
        thread_ts: None,
        response_url,
    });
    let request = |text: &str| Request {
        way: CommandSource::Slash,
        sealed_text: None,
        sender: sender.clone(),
        text: text.into(),
        sent_at: 1,
        binding: None,
        is_edited: false,
    };
    assert!(
        tx.add_request("a", &request("nul\0byte")).await?
            && tx.add_request("b", &request("second")).await?
    );
    assert!(!tx.add_request("a", &request("again")).await?);
    assert_eq!(tx.last_request("slack/U1").await?, Some(request("second")));

    let first = tx.next_request("slack/U1").await?.unwrap();
    assert_eq!(first.request, request("nul\0byte"));
    assert!(
        tx.finish_request(&first.id, &AuditEntry::default(), Outcome::Refused, "{}")
            .await?
    );
    assert!(
        !tx.finish_request(
            &first.id,
            &AuditEntry {
                pull: Some(1),
                ..AuditEntry::default()
            },
            Outcome::Done,
            "{}"
        )
        .await?
    );
    let second = tx.next_request("slack/U1").await?.unwrap();
    tx.delete_request(&second.id).await?;
    assert_eq!(tx.next_request("slack/U1").await?, None);

    tx.set_answer(&first, &[vec!["No".into()]]).await?;
    assert_eq!(
        tx.answer(&first.id).await?,
        Some((first.clone(), vec![vec!["No".into()]]))
    );
    tx.set_answer(&first, &[]).await?;
    assert_eq!(tx.answer(&first.id).await?, None);
    assert_eq!(
        tx.last_request("slack/U1")
            .await?
            .unwrap()
            .slack_sender()
            .unwrap()
            .response_url,
        None
    );
    Ok(())
}

async fn a_link_code_works_once_for_one_account_and_for_a_while(store: Store) -> Result<()> {
    let tx = &mut store.write().await?;
    let request = |user: &str| LinkRequest {
        slack_user: user.into(),
        slack_name: "Name".into(),
        forge: "github".into(),
        login: "ann".into(),
    };
    tx.add_link_code(&request("U1"), "replaced", tx.now + 10)
        .await?;
    tx.add_link_code(&request("U1"), "code", tx.now + 10)
        .await?;
    for (forge, login, code) in [
        ("gitea", "ann", "code"),
        ("github", "bob", "code"),
        ("github", "ann", "replaced"),
    ] {
        assert_eq!(tx.take_link_code(forge, login, code).await?, None);
    }
    assert_eq!(
        tx.take_link_code("github", "Ann", "CODE").await?,
        Some(request("U1"))
    );
    assert_eq!(tx.take_link_code("github", "ann", "code").await?, None);
    tx.add_link_code(&request("U1"), "late", tx.now + 10)
        .await?;
    tx.now += 10;
    assert_eq!(tx.take_link_code("github", "ann", "late").await?, None);

    tx.add_link(&request("U1")).await?;
    tx.add_link(&request("U2")).await?;
    assert_eq!(
        (
            tx.linked_login("github", "U1").await?,
            tx.linked_slack_user("github", "ANN").await?
        ),
        (None, Some("U2".into()))
    );
    assert!(tx.remove_link("github", "U2").await? && !tx.remove_link("github", "U2").await?);
    Ok(())
}

async fn a_lock_keeps_its_place_in_the_queue(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let project = Some(
        tx.project_id(&repo.id, &Project::named("net", &[]).key)
            .await?,
    );
    let pull = Some(tx.save_pull(&repo.id, &Pull::opened(1), None).await?.id);
    let waiting = Lock {
        project,
        pull,
        ..Lock::sample("net", "#1", false)
    };
    let freeze = Lock::sample("", "ann", true);
    let held = Lock {
        is_held: true,
        ..waiting.clone()
    };
    for lock in [&waiting, &freeze, &held] {
        tx.save_lock(&repo.id, lock).await?;
    }
    assert_eq!(tx.locks(&repo.id).await?, [held.clone(), freeze.clone()]);
    assert!(tx.ended_pulls_with_locks(&repo.id).await?.is_empty());
    tx.save_pull(
        &repo.id,
        &Pull {
            state: PullState::Closed,
            ..Pull::opened(1)
        },
        None,
    )
    .await?;
    assert_eq!(tx.ended_pulls_with_locks(&repo.id).await?.len(), 1);
    tx.remove_lock(&held.id).await?;
    assert_eq!(tx.locks(&repo.id).await?, [freeze]);
    Ok(())
}

async fn an_older_version_of_a_reply_never_wins(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let pull = tx.save_pull(&repo.id, &Pull::opened(1), None).await?.id;
    let first = ThreadReply {
        channel: Default::default(),
        thread_ts: Default::default(),
        ts: Default::default(),
        user: Default::default(),
        version: 1,
        text: Some("First".into()),
    };
    let deleted = ThreadReply {
        version: 2,
        text: None,
        ..first.clone()
    };
    assert!(tx.add_reply(&pull, &first).await? && tx.add_reply(&pull, &deleted).await?);
    tx.finish_reply(&pull, &first).await?;
    assert_eq!(tx.next_reply(&pull).await?.as_ref(), Some(&deleted));
    tx.finish_reply(&pull, &deleted).await?;
    assert!(!tx.add_reply(&pull, &first).await? && tx.next_reply(&pull).await?.is_none());
    Ok(())
}

async fn a_thread_leads_to_its_owner(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let pull = tx.save_pull(&repo.id, &Pull::opened(7), None).await?.id;
    let rollout = RolloutId("rollout".into());
    tx.add_rollout(
        &repo.id,
        &Rollout::new(
            rollout.clone(),
            Trigger::Branch,
            repo.cursor.clone(),
            None,
            0,
        ),
    )
    .await?;
    let incident = tx.open_incident(&repo.id, &Subject::Stalled).await?.id;
    let owners = [
        (pull.0, Some(About::Pull(7))),
        (rollout.0.clone(), Some(About::Rollout(rollout))),
        (incident.0.clone(), Some(About::Incident(incident))),
        (repo.id.0, None),
    ];
    for (id, about) in owners {
        let message = Message::Comment(Comment {
            pull: 1,
            body: String::new(),
            shows: None,
        });
        tx.put_message(
            &name(),
            &Lane {
                name: id.clone(),
                owner: id.clone(),
            },
            &format!("{id}:root"),
            &message,
        )
        .await?;
        let due = tx.next_due(&id, true).await?.unwrap();
        tx.mark_sent(&due, Some(&id)).await?;
        assert_eq!(
            tx.thread_owner(&id).await?,
            about.map(|about| ThreadOwner {
                repo: name(),
                about
            })
        );
    }
    Ok(())
}
