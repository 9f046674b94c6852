//! Several forges, repositories and channels in one server.

use testkit::forge::{Kind, Role, WEBHOOK_SECRET};
use testkit::setup::ON_CALL;
use testkit::slack::Member::*;
use testkit::slack::{CHANNEL, OTHER_CHANNELS};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    a_forge_that_hangs_delays_only_its_own_repositories,
    projects_have_channels_of_their_own,
    a_wrong_channel_loses_no_alert
);

const PROD: &str = OTHER_CHANNELS[0];
const PROD_ALERTS: &str = OTHER_CHANNELS[1];
const OTHER: &str = OTHER_CHANNELS[2];

async fn a_forge_that_hangs_delays_only_its_own_repositories(world: &mut World) {
    // Only its forge and its clone are used.
    let other = world_on(Kind::GitLab).await;
    other
        .clone
        .commit("Start", &[("app/backend.tf", &backend(&other, "app"))])
        .await;
    other
        .clone
        .run(&["push", "--quiet", "origin", "main"])
        .await;
    let url = &other.forge.url;
    let token = other.forge.token(Role::Bot);
    let repo = &other.forge.repo;
    let forge = format!(
        "name = 'lab'\nkind = 'gitlab'\nurl = '{url}'\ntoken = '{token}'\nwebhook_secret = '{WEBHOOK_SECRET}'"
    );
    let more_repos: String = (0..10)
        .map(|number| format!("[[repo]]\nforge = 'lab'\nname = 'acme/gone-{number}'\n"))
        .collect();
    let tables = format!(
        "[[forge]]\n{forge}\nlink_by_email = true\n[[repo]]\nforge = 'lab'\nname = '{repo}'\nchannel = '{OTHER}'\n"
    );

    // More jobs wait for it than it has workers, from the very start. No call to it ends before the
    // merge is applied.
    other.traffic.set_hanging(true);
    world.setup.listen(testkit::setup::Transport::Socket);
    world.setup.repo = format!("{tables}{more_repos}");
    world.setup.writable.push(other.path("").into());
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    world.start().await;
    until("its workers to be taken", async || {
        let taken = world
            .count("jobs WHERE forge = 'lab' AND claim IS NOT NULL")
            .await;
        (taken == 8 && world.count("repos").await == 1).then_some(())
    })
    .await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    world.until_status(&pull.head, PLAN, "success").await;
    slash(world, Reviewer, "status $#1").await.answered();
    world
        .until_status(&world.merge(&pull, "merge").await, APPLY, "success")
        .await;
    assert_eq!(
        world
            .count("jobs WHERE forge = 'lab' AND claim IS NOT NULL")
            .await,
        8
    );
    assert!(
        (1..=8).contains(&other.traffic.hung()),
        "nothing else has called it"
    );

    let waiting = other
        .open_pull("Elsewhere", &[("app/main.tf", &traced(&other, "other"))])
        .await;
    other
        .relay
        .forward_to(Some(world.webhook_url().replace("/github", "/lab")));
    other.traffic.set_hanging(false);
    other.until_status(&waiting.head, PLAN, "success").await;
    other
        .until_status(&other.merge(&waiting, "merge").await, APPLY, "success")
        .await;
    until_delivered(world).await;
    assert_eq!(
        (journal(world), journal(&other)),
        (vec!["app".to_owned()], vec!["other".to_owned()])
    );
    let roots = |channel| {
        world
            .slack
            .roots(channel)
            .into_iter()
            .map(|root| root.text)
            .collect::<Vec<_>>()
    };
    assert!(
        matches!(&roots(OTHER)[..], [only] if only.contains("acme/platform/infra!1 Elsewhere"))
    );
    assert!(matches!(&roots(CHANNEL)[..], [only] if only.contains("acme/infra#1 Add")));
}

async fn projects_have_channels_of_their_own(world: &mut World) {
    let routes = format!(
        "route.'prod/**' = {{ channel = '{PROD}', alerts_channel = '{PROD_ALERTS}', alerts_mention = 'S0PROD' }}\n\
         route.'prod/other' = {{ channel = '{OTHER}' }}"
    );
    begin_talking(world, &routes, &["dev", "prod/db", "prod/other"], &[]).await;
    let broken = running("broken", &format!("test -e {}", world.path("released")));

    let pull = planned_pull(world, "Prod", &[("prod/db/main.tf", &traced(world, "db"))]).await;
    assert_eq!(
        (
            world.thread_in(PROD, &pull).len(),
            world.slack.messages().len()
        ),
        (2, 2)
    );
    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "Spread",
            &[("prod/other/main.tf", &broken), ("dev/clean.tf", "")],
        )
        .await;
    expect(world, &head, PLAN, "success").await;
    let thread = world.thread_in(PROD, &pull);
    let pointer = world.thread_in(OTHER, &pull);
    assert_eq!(
        (thread.len(), pointer.len(), world.thread(&pull).len()),
        (3, 1, 0),
        "the thread stays, and dev is clean"
    );
    assert_has(
        &pointer[0].text,
        &[
            "changes `prod/other`",
            &format!("/{PROD}/p{}|Thread>", thread[0].ts.replace('.', "")),
        ],
    );

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    let [alert] = &world.slack.roots(PROD_ALERTS)[..] else {
        panic!("expected one alert")
    };
    assert!(
        alert.first_text.contains("<!subteam^S0PROD>")
            && !alert.text.contains(ON_CALL)
            && world.alerts().is_empty()
    );

    let (both, _) = land(
        world,
        "Both",
        &[("dev/main.tf", &broken), ("prod/db/more.tf", &broken)],
        "failure",
    )
    .await;
    assert_eq!(
        (
            world.thread(&both).len(),
            world.thread_in(PROD, &both).len()
        ),
        (3, 1)
    );
    let copies = || {
        [
            world.alerts().remove(0),
            world.slack.roots(PROD_ALERTS).remove(1),
        ]
    };
    assert_eq!(copies()[0].text, copies()[1].text);
    assert_has(&copies()[0].text, &[ON_CALL, "S0PROD"]);
    release(world);
    click(world, Reviewer, &copies()[1], "Retry")
        .await
        .done("retrying");
    world.settle().await;
    for copy in copies() {
        assert!(copy.text.contains("*Resolved*") && !copy.text.contains("subteam"));
        assert_eq!(
            world.slack.replies(&copy).len(),
            2,
            "who retried, and that it is over"
        );
    }
}

async fn a_wrong_channel_loses_no_alert(world: &mut World) {
    world.setup.repo = "route.app = { channel = 'C0NOSUCH', alerts_channel = 'C0NOSUCH' }".into();
    begin_with(world, &["app"], &[]).await;
    let (pull, _) = land(
        world,
        "Break",
        &[("app/main.tf", &running("app", "exit 1"))],
        "failure",
    )
    .await;
    assert_eq!((world.thread(&pull).len(), world.alerts().len()), (3, 1));
    assert_has(
        &until_logged(world, "in the repository's channel instead").await,
        &["C0NOSUCH", "channel_not_found"],
    );
    world.expects_complaints = true;
}
