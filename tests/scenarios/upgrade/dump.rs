//! Writes a database as SQL that another world can load.

use regex::{Captures, Regex};
use sqlx::migrate::Migrator;
use sqlx::{AssertSqlSafe, Column, Row};
use testkit::tools;
use testkit::world::World;

/// Each before those that refer to it.
const TABLES: &[&str] = &[
    "events",
    "jobs",
    "repos",
    "pulls",
    "runs",
    "plans",
    "projects",
    "rollouts",
    "targets",
    "attempts",
    "incidents",
    "messages",
    "locks",
    "audit",
    "links",
    "link_codes",
    "thread_replies",
    "no_ops",
    "servers",
    "waivers",
    "logs",
];

/// What differs from one world to the next, each with the name that stands for it in a file.
pub struct Names {
    values: Vec<(String, String)>,
    now: i64,
}

impl Names {
    pub fn of(world: &World, commits: &[String]) -> Self {
        let mut values = vec![
            (
                "OUTSIDE".to_owned(),
                world.path("").trim_end_matches('/').to_owned(),
            ),
            (
                "HOME".to_owned(),
                world.home("").trim_end_matches('/').to_owned(),
            ),
            (
                "ENGINE".to_owned(),
                tools::find("tofu").display().to_string(),
            ),
            ("SLACK".to_owned(), world.slack.api_url()),
            ("FORGE".to_owned(), world.forge.url.clone()),
        ];
        values.extend(
            world
                .setup
                .database_url
                .clone()
                .map(|url| ("DATABASE".to_owned(), url)),
        );
        for (number, commit) in commits.iter().enumerate() {
            values.push((format!("COMMIT {number}"), commit.clone()));
            values.push((format!("SHORT COMMIT {number}"), commit[..7].to_owned()));
        }
        let mut messages = world.slack.messages();
        messages.sort_by_key(|message| message.thread_ts.is_some());
        let roots = messages
            .into_iter()
            .take_while(|message| message.thread_ts.is_none());
        values.extend(
            roots
                .enumerate()
                .map(|(number, root)| (format!("ROOT {number}"), root.ts)),
        );
        Self {
            values,
            now: chrono::Utc::now().timestamp_millis(),
        }
    }

    /// A time becomes its distance from now, or the rows would one day be older than the history
    /// that is kept.
    pub fn put_in(&self, text: &str) -> String {
        let named = self
            .values
            .iter()
            .fold(text.to_owned(), |text, (name, value)| {
                text.replace(value, &format!("<{name}>"))
            });
        let distance =
            |time: &Captures| format!("<NOW {:+}>", time[0].parse::<i64>().unwrap() - self.now);
        Regex::new(r"\b[12]\d{12}\b")
            .unwrap()
            .replace_all(&named, distance)
            .into_owned()
    }

    /// The rows are an hour old, so that they come before all that this world's forge has seen.
    pub fn fill(&self, text: &str) -> String {
        let filled = self
            .values
            .iter()
            .fold(text.to_owned(), |text, (name, value)| {
                text.replace(&format!("<{name}>"), value)
            });
        let time = |distance: &Captures| {
            (self.now - 3_600_000 + distance[1].parse::<i64>().unwrap()).to_string()
        };
        Regex::new(r"<NOW ([+-]\d+)>")
            .unwrap()
            .replace_all(&filled, time)
            .into_owned()
    }
}

pub async fn write(world: &World) -> String {
    let mut database = world.database().await;
    let mut statements = String::new();
    for table in TABLES {
        for row in sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}")))
            .fetch_all(&mut database)
            .await
            .unwrap()
        {
            let literal = |at: usize| match row.try_get::<Option<i64>, _>(at) {
                Ok(number) => number.map(|number| number.to_string()),
                Err(_) => row
                    .get::<Option<String>, _>(at)
                    .map(|text| format!("'{}'", text.replace('\'', "''"))),
            };
            let set = row
                .columns()
                .iter()
                .filter_map(|column| Some((column.name(), literal(column.ordinal())?)));
            let (names, values): (Vec<&str>, Vec<String>) = set.unzip();
            statements += &format!(
                "INSERT INTO {table} ({}) VALUES ({});\n",
                names.join(", "),
                values.join(", ")
            );
        }
    }
    statements
}

/// Puts a database with these rows, and only the first `schema` migrations, in the place of the
/// world's own.
pub async fn restore(world: &World, schema: usize, statements: &str) {
    match world.setup.database_url {
        Some(_) => {
            world.execute("DROP SCHEMA public CASCADE").await;
            world.execute("CREATE SCHEMA public").await;
        }
        None => {
            for ending in ["", "-wal", "-shm"] {
                std::fs::write(
                    world.home(&format!("planwire-data/planwire.db{ending}")),
                    "",
                )
                .unwrap();
            }
        }
    }

    let released =
        Migrator::with_migrations(sqlx::migrate!().iter().take(schema).cloned().collect());
    let mut database = world.database().await;
    released.run(&mut database).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statements))
        .execute(&mut database)
        .await
        .unwrap();
}
