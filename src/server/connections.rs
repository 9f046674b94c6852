//! Serves HTTP on a limited number of connections, so that no client can use up the file
//! descriptors that applies need.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tower_service::Service;

const MAX_CONNECTIONS: u64 = 512;
/// How long a connection may take to send the headers of its first request.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// How long a connection may take to send the headers of each later request. A load balancer
/// usually closes an idle connection after a minute, and should be the first to do so.
const NEXT_REQUEST: Duration = Duration::from_secs(75);
/// The time within which a request is usually answered.
const ANSWER: Duration = Duration::from_secs(5);

struct Connection {
    opened_at: Instant,
    last_request: Arc<Mutex<Option<Instant>>>,
    task: JoinHandle<()>,
}

/// Accepts and serves connections for ever. At the limit, the stalest connection is closed to make
/// room. Refusing the new one would let silent connections shut every webhook out.
pub async fn serve(mut listener: TcpListener, router: Router) -> ! {
    let most = getrlimit(Resource::Nofile)
        .current
        .map_or(MAX_CONNECTIONS, |files| (files / 4).min(MAX_CONNECTIONS)) as usize;
    let mut open: Vec<Connection> = Vec::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= most
            && let Some(stalest) = (0..open.len()).min_by_key(|at| open[*at].of_use_until())
        {
            open.swap_remove(stalest).close().await;
        }
        open.push(Connection::open(stream, router.clone()));
    }
}

impl Connection {
    fn open(stream: TcpStream, router: Router) -> Self {
        let last_request = Arc::new(Mutex::new(None));
        let task = tokio::spawn(answer_requests(stream, router, last_request.clone()));
        Self {
            opened_at: Instant::now(),
            last_request,
            task,
        }
    }

    fn of_use_until(&self) -> Instant {
        self.last_request
            .lock()
            .map_or(self.opened_at, |at| at + ANSWER)
    }

    /// Closes the connection, and returns once its file descriptor is free.
    async fn close(self) {
        self.task.abort();
        let _ = self.task.await;
    }
}

async fn answer_requests(
    stream: TcpStream,
    router: Router,
    last_request: Arc<Mutex<Option<Instant>>>,
) {
    let service = service_fn(|request| {
        *last_request.lock() = Some(Instant::now());
        router.clone().call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(NEXT_REQUEST);
    let mut serving = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    let is_open = tokio::time::timeout(FIRST_REQUEST, &mut serving)
        .await
        .is_err();
    if is_open && last_request.lock().is_some() {
        // Whatever went wrong was the client's doing.
        let _ = serving.await;
    }
}
