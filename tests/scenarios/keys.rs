//! The key of the stored plans and of the links, where replicas share it through PostgreSQL.

use testkit::world::World;

use crate::support::*;

on_github!(rotating_the_slack_token_holds_no_pull);

async fn rotating_the_slack_token_holds_no_pull(world: &mut World) {
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    world.setup.link_to_runs();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let link = world.outcome(&pull.head, PLAN).await.url;

    // As with a container, which keeps nothing from one start to the next.
    world.lose_data_dir();
    world.slack.rotate_token("xoxb-1111-stand-in");
    world.restart_and_settle().await;
    assert_eq!(
        testkit::forge::http()
            .get(link)
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!((journal(world).len(), world.alerts().len()), (1, 0));
}
