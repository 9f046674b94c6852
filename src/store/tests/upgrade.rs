//! A database in an earlier format opens whole.

use sqlx::Row;
use sqlx::migrate::Migrator;

use super::*;
use crate::domain::command::button::About;
use crate::domain::plan::{Verdict, compare};
use crate::domain::rollout::target::{Failure, FailureKind};
use crate::store::columns::Columns;
use crate::store::schema::MIGRATIONS;

#[tokio::test]
async fn the_first_format_opens_on_sqlite() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("old.db");
    write_first_format(&format!("sqlite://{}?mode=rwc", file.display()))
        .await
        .unwrap();
    check_first_format(Store::sqlite(&file).await.unwrap())
        .await
        .unwrap();
}

#[tokio::test]
async fn the_first_format_opens_on_postgres() {
    let url = testkit::postgres::new_database().await;
    write_first_format(&url).await.unwrap();
    check_first_format(Store::postgres(&url, MINUTE).await.unwrap())
        .await
        .unwrap();
}

#[tokio::test]
async fn work_that_waits_in_the_second_format_is_taken_up() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("old.db");
    let postgres = testkit::postgres::new_database().await;
    for url in [&format!("sqlite://{}?mode=rwc", file.display()), &postgres] {
        write_format(url, 2, include_str!("format_2.sql")).await?;
    }
    for store in [
        Store::sqlite(&file).await?,
        Store::postgres(&postgres, MINUTE).await?,
    ] {
        let (mut tx, repo) = store.lock_repo(&name()).await?;
        assert_eq!(
            (
                tx.merge_queue(&repo.id).await?,
                claim(&mut tx).await?.unwrap().job
            ),
            (Vec::new(), job(1))
        );
        let request = tx.next_request("asker").await?.unwrap().request;
        assert_eq!(
            (request.text.as_str(), request.is_edited),
            ("planwire lock", false)
        );
    }
    Ok(())
}

#[tokio::test]
async fn no_migration_loses_or_changes_a_value_of_the_first_format() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let url = format!("sqlite://{}?mode=rwc", dir.path().join("old.db").display());
    write_first_format(&url).await?;
    let pool = AnyPool::connect(&url).await?;
    let first = values_by_row(&pool).await?;
    assert!(first.len() > 20);
    for count in 2..=MIGRATIONS.iter().len() {
        first_migrations(count).run(&pool).await?;
        let now = values_by_row(&pool).await?;
        for row in &first {
            assert!(
                now.iter().any(|grown| grown.starts_with(row)),
                "migration {count} loses {row:?}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn messages_that_the_fourth_format_gave_up_on_are_counted() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("old.db");
    let postgres = testkit::postgres::new_database().await;
    for url in [&format!("sqlite://{}?mode=rwc", file.display()), &postgres] {
        write_format(url, 4, include_str!("format_4.sql")).await?;
    }
    for store in [
        Store::sqlite(&file).await?,
        Store::postgres(&postgres, MINUTE).await?,
    ] {
        let (mut tx, repo) = store.lock_repo(&name()).await?;
        assert_eq!(
            tx.undelivered(&repo.id).await?,
            [Undelivered {
                count: 3,
                error: "no".into(),
                is_refused: true
            }]
        );
    }
    Ok(())
}

#[tokio::test]
async fn relations_that_the_eighth_format_had_in_keys_and_json_get_columns() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("old.db");
    let postgres = testkit::postgres::new_database().await;
    for url in [&format!("sqlite://{}?mode=rwc", file.display()), &postgres] {
        write_format(url, 8, include_str!("format_8.sql")).await?;
    }
    let id = |number: u32| format!("{number:032}");
    let expected = [
        (
            "SELECT owner_id AS value FROM messages ORDER BY message_key",
            vec![id(2), id(2), id(1)],
        ),
        (
            "SELECT rollout_id AS value FROM incidents WHERE rollout_id IS NOT NULL",
            vec![id(3)],
        ),
        (
            "SELECT repo_forge || ':' || repo_path AS value FROM jobs WHERE queue <> 'command'",
            vec!["github:acme/infra".into(); 2],
        ),
        (
            "SELECT pull_id AS value FROM jobs WHERE pull_id IS NOT NULL",
            vec![id(2)],
        ),
        (
            "SELECT state_kind AS value FROM targets ORDER BY id",
            vec!["held".into(), "queued".into()],
        ),
        ("SELECT key_id AS value FROM plans", vec![id(9)]),
        (
            "SELECT repo_id || comment_id AS value FROM seen_comments",
            vec![id(1) + "comment-17"],
        ),
        (
            "SELECT delivery_id AS value FROM events",
            vec!["a-webhook".into()],
        ),
        (
            "SELECT merge_tried_at_head AS value FROM pulls",
            vec!["abc".into()],
        ),
    ];
    for store in [
        Store::sqlite(&file).await?,
        Store::postgres(&postgres, MINUTE).await?,
    ] {
        let mut tx = store.read().await?;
        for (sql, values) in &expected {
            assert_eq!(
                &tx.all(sqlx::query(*sql), |row| row.text::<String>("value"))
                    .await?,
                values,
                "{sql}"
            );
        }
    }
    Ok(())
}

/// Every row of every table.
async fn values_by_row(pool: &AnyPool) -> Result<Vec<Vec<String>>> {
    let tables =
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> '_sqlx_migrations'";
    let mut rows = Vec::new();
    for table in sqlx::query_scalar::<_, String>(tables)
        .fetch_all(pool)
        .await?
    {
        let columns = sqlx::query_scalar::<_, String>(
            "SELECT 'quote(' || name || ')' FROM pragma_table_info($1)",
        );
        let select = format!(
            "SELECT {} FROM {table}",
            columns.bind(&table).fetch_all(pool).await?.join(", ")
        );
        for row in sqlx::query(sqlx::AssertSqlSafe(select))
            .fetch_all(pool)
            .await?
        {
            rows.push((0..row.len()).map(|at| row.get(at)).collect());
        }
    }
    Ok(rows)
}

fn first_migrations(count: usize) -> Migrator {
    Migrator::with_migrations(MIGRATIONS.iter().take(count).cloned().collect())
}

async fn write_first_format(url: &str) -> Result<()> {
    write_format(url, 1, include_str!("format_1.sql")).await
}

async fn write_format(url: &str, migrations: usize, rows: &'static str) -> Result<()> {
    sqlx::any::install_default_drivers();
    let pool = AnyPool::connect(url).await?;
    first_migrations(migrations).run(&pool).await?;
    sqlx::raw_sql(rows).execute(&pool).await?;
    pool.close().await;
    Ok(())
}

async fn check_first_format(store: Store) -> Result<()> {
    let (mut tx, repo) = store
        .lock_repo(&RepoName::new("gitea", "author/infra").unwrap())
        .await?;
    let pull = tx.pull_numbered(&repo.id, 2).await?.unwrap();
    let run = tx.runs(&pull.id).await?.remove(0);
    assert_eq!(
        (&run.scope, tx.results(&run).await?.plans.len()),
        (&RunScope::Whole, 2)
    );
    assert_eq!(
        (&run.changed_files, tx.no_op(&pull.id).await?),
        (&None, None)
    );

    let landing = tx.last_landing(&repo.id).await?.unwrap();
    let [failed, waiting] = &tx.live_targets(&repo.id).await?[..] else {
        panic!("expected two targets")
    };
    assert!(matches!(
        failed.state,
        TargetState::Failed(Failure {
            stage: FailureKind::Apply,
            stop: None,
            ..
        })
    ));
    assert_eq!(
        (waiting.cause, &waiting.order, &waiting.rollout),
        (Trigger::Landing, &None, &landing.id)
    );
    let reviewed = failed.reviewed_plan.as_ref().unwrap();
    let fresh = failed.fresh_plan.as_ref().unwrap();
    assert_eq!(
        compare(
            &tx.effects(reviewed).await?.unwrap(),
            &tx.effects(fresh).await?.unwrap()
        ),
        Verdict::Same
    );
    assert!(
        tx.has_failed_under(reviewed).await?,
        "a retry must know of the failure"
    );

    let incident = tx
        .current_incident(&repo.id, &Subject::Rollout(landing.id))
        .await?
        .unwrap();
    let stored = sqlx::query("SELECT * FROM messages");
    let messages = tx.all(stored, |row| {
        Ok((
            row.text::<String>("body")?,
            row.json::<Message>("body")?,
            row.text::<Option<String>>("remote_id")?,
        ))
    });
    let mut owners = Vec::new();
    for (body, message, remote_id) in messages.await? {
        assert_eq!(
            serde_json::to_string(&message)?,
            body,
            "it would be sent again"
        );
        if let (Message::Slack(message), Some(remote_id)) = (message, remote_id) {
            let posted: crate::slack::Posted = serde_json::from_str(&remote_id)?;
            owners.extend(
                tx.thread_owner(&posted.remote_id())
                    .await?
                    .filter(|_| message.parent.is_none())
                    .map(|owner| owner.about),
            );
        }
    }
    assert!(
        owners.contains(&About::Pull(2)) && owners.contains(&About::Incident(incident.id)),
        "{owners:?}"
    );
    Ok(())
}
