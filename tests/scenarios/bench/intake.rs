//! Acknowledging webhooks about one pull, while the plans of another have the machine.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use testkit::relay::Webhook;

use super::{measured_world, sharing_a_module};
use crate::support::*;

const PER_SECOND: u32 = 500;
const TOTAL: u32 = 10 * PER_SECOND;
const CONNECTIONS: u32 = 50;

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn of_500_a_second() {
    for (name, database) in [
        ("SQLite", None),
        ("PostgreSQL", Some(testkit::postgres::new_database().await)),
    ] {
        let mut world = measured_world().await;
        world.setup.database_url = database;
        world.begin(&borrowed(&sharing_a_module(&world, 400))).await;
        let pull = planned_pull(&world, "One", &[("apps/0/more.tf", &running("it", "true"))]).await;
        world
            .open_pull("All", &[("shared/main.tf", &running("it", "true"))])
            .await;
        until_there_are(&world, 2, "plans WHERE report IS NOT NULL").await;

        let webhook = world.relay.wait_for("opened", pull.number).await;
        let url = world.webhook_url();
        let earlier = world.count("events").await;
        let mut waits = tokio::task::spawn_blocking(move || send_all(&webhook, &url))
            .await
            .unwrap();
        assert!(
            world.count("plans WHERE report IS NULL").await > 0,
            "the plans ended first"
        );
        world.planwire = None;
        let lost = i64::from(TOTAL) - (world.count("events").await - earlier);
        waits.sort();
        let [p50, p99, most] =
            [50, 99, 100].map(|percent| waits[(waits.len() - 1) * percent / 100]);
        report(&format!(
            "{TOTAL} webhooks on {name}: p50 {p50:.1?}, p99 {p99:.1?}, most {most:.1?}; {lost} lost to a kill"
        ));
        assert_eq!(lost, 0);
    }
}

/// A wait counts from when its request was due, so a slow answer cannot hide those that it holds
/// up.
fn send_all(webhook: &Webhook, url: &str) -> Vec<Duration> {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let kept = webhook
        .headers
        .iter()
        .filter(|(name, _)| *name != "x-github-delivery");
    let headers: String = kept
        .map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()))
        .collect();
    let head = format!(
        "POST /{path} HTTP/1.1\r\nhost: {address}\r\ncontent-length: {}\r\n{headers}",
        webhook.body.len()
    );
    let start = Instant::now() + Duration::from_millis(200);
    let send = |first: u32| {
        let mut stream = TcpStream::connect(address).unwrap();
        let mut answer = [0; 1024];
        let wait = |number: u32| {
            let due = start + Duration::from_secs(1) * number / PER_SECOND;
            let request = [
                format!("{head}x-github-delivery: load-{number}\r\n\r\n").as_bytes(),
                &webhook.body,
            ]
            .concat();
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            stream.write_all(&request).unwrap();
            let length = stream.read(&mut answer).unwrap();
            assert!(
                answer[..length].ends_with(b"\r\n\r\naccepted\n"),
                "{}",
                answer[..length].escape_ascii()
            );
            due.elapsed()
        };
        (first..TOTAL)
            .step_by(CONNECTIONS as usize)
            .map(wait)
            .collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let senders: Vec<_> = (0..CONNECTIONS)
            .map(|first| scope.spawn(move || send(first)))
            .collect();
        senders
            .into_iter()
            .flat_map(|sender| sender.join().unwrap())
            .collect()
    })
}
