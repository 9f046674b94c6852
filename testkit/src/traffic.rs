//! Stands in front of a forge's stand-in. It records Planwire's requests, and makes chosen ones go
//! wrong.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use crate::headers::{basic_credentials, header};
use crate::tripwire::{Tripwire, guard};

#[derive(Clone, Default)]
pub struct Traffic {
    log: Arc<Mutex<Log>>,
    is_hanging: Arc<watch::Sender<bool>>,
    pub(crate) tripwire: Tripwire,
}

#[derive(Default)]
struct Log {
    seen: Vec<Seen>,
    outage: Option<&'static str>,
    faults: Vec<(&'static str, Fault)>,
    complaints: Vec<String>,
    hung: usize,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// The method, the path and the query.
    pub line: String,
    pub status: u16,
    pub is_git: bool,
    pub token: String,
    /// When it was answered.
    pub at: SystemTime,
}

#[derive(Clone)]
pub enum Fault {
    /// The request is carried out, and answered with 502 all the same.
    LostAnswer,
    /// The request gets this status, these headers and this body, and is not carried out.
    Answer(u16, Vec<(&'static str, String)>, String),
}

impl Traffic {
    pub(crate) fn watch(&self, router: Router) -> Router {
        router
            .layer(from_fn_with_state(self.clone(), pass))
            .layer(from_fn_with_state(self.tripwire.clone(), guard))
    }

    /// Requests whose line has `part` in it get 503, until this is called with `None`.
    pub fn set_outage(&self, part: Option<&'static str>) {
        self.log().outage = part;
    }

    /// While it is set, no request gets any answer.
    pub fn set_hanging(&self, is_hanging: bool) {
        self.is_hanging.send_replace(is_hanging);
    }

    /// How many requests have been kept waiting.
    pub fn hung(&self) -> usize {
        self.log().hung
    }

    /// Happens to the next request whose line has `part` in it.
    pub fn inject(&self, part: &'static str, fault: Fault) {
        self.log().faults.push((part, fault));
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.log().seen.clone()
    }

    /// What Planwire did that the real forge would have refused, or been harmed by.
    pub fn complaints(&self) -> Vec<String> {
        self.log().complaints.clone()
    }

    pub(crate) fn complain(&self, complaint: String) {
        self.log().complaints.push(complaint);
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }
}

/// Whether Planwire made this call to an API, and not the harness or git.
pub(crate) fn is_planwire(headers: &HeaderMap) -> bool {
    let agent = header(headers, "user-agent");
    agent != "testkit" && !agent.starts_with("git/")
}

async fn pass(State(traffic): State<Traffic>, request: Request, next: Next) -> Response {
    let line = format!("{} {}", request.method(), request.uri());
    let headers = request.headers();
    // People sign in to git under their own names.
    let of_git = basic_credentials(headers)
        .filter(|(user, _)| ["x-access-token", "oauth2"].contains(&user.as_str()));
    if of_git.is_none() && !is_planwire(headers) {
        return next.run(request).await;
    }
    let is_git = of_git.is_some();
    let bearer = header(headers, "authorization").trim_start_matches("Bearer ");
    let token = of_git.map_or(bearer.to_owned(), |(_, token)| token);
    traffic.log().hung += usize::from(*traffic.is_hanging.borrow());
    traffic
        .is_hanging
        .subscribe()
        .wait_for(|is_hanging| !is_hanging)
        .await
        .unwrap();

    let fault = {
        let mut log = traffic.log();
        let at = log.faults.iter().position(|(part, _)| line.contains(part));
        let outage = log
            .outage
            .filter(|part| line.contains(part))
            .map(|_| Fault::Answer(503, Vec::new(), String::new()));
        outage.or_else(|| Some(log.faults.remove(at?).1))
    };
    let response = match fault {
        Some(Fault::Answer(status, headers, body)) => {
            let response = headers
                .into_iter()
                .fold(Response::builder(), |response, (name, value)| {
                    response.header(name, value)
                });
            response.status(status).body(body.into()).unwrap()
        }
        // A task of its own, so that a request is carried out in full even if Planwire is killed
        // meanwhile.
        fault => {
            let response = tokio::spawn(next.run(request)).await.unwrap();
            if fault.is_some() {
                StatusCode::BAD_GATEWAY.into_response()
            } else {
                response
            }
        }
    };
    traffic.log().seen.push(Seen {
        line,
        status: response.status().as_u16(),
        is_git,
        token,
        at: SystemTime::now(),
    });
    response
}
