//! A real PostgreSQL, started once for all the tests of a process.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::server::{Daemon, free_port};
use crate::until;

static SERVER: LazyLock<(Daemon, u16)> = LazyLock::new(|| {
    let mut daemon = Daemon::prepare("initdb");
    let port = free_port(24000);
    daemon.run(
        "initdb",
        &[
            "--pgdata=data",
            "--username=planwire",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-sync",
        ],
    );
    // `scripts/bench` sets the variable. A benchmark has to wait for the disk, as users do.
    let fsync = if std::env::var_os("PLANWIRE_BINARY").is_some() {
        "fsync=on"
    } else {
        "fsync=off"
    };
    // Each server takes up to ten connections, and scenarios with several servers run side by side.
    let settings = [
        "listen_addresses=127.0.0.1",
        "unix_socket_directories=",
        "max_connections=400",
        fsync,
    ];
    let settings = settings.map(|setting| ["-c", setting]);
    daemon.start(
        "postgres",
        &[
            &["-D", "data", "-p", &port.to_string()],
            settings.as_flattened(),
        ]
        .concat(),
        "QUIT",
    );
    (daemon, port)
});

/// The URL of a new, empty database.
pub async fn new_database() -> String {
    static CREATED: AtomicUsize = AtomicUsize::new(0);
    let server = format!("postgres://planwire@127.0.0.1:{}", SERVER.1);
    let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
    let mut admin = until("PostgreSQL to start", async || {
        PgConnection::connect(&format!("{server}/postgres"))
            .await
            .ok()
    })
    .await;
    admin
        .execute(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .await
        .unwrap();
    format!("{server}/{name}?sslmode=disable")
}
