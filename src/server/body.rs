//! Reads the body of a request that has not been verified yet. It limits the body's size, the time
//! that it takes, and the memory of all bodies together.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The bytes that every request may have without drawing on `BYTES_IN_FLIGHT`, so that large
/// requests cannot shut ordinary ones out.
const ALLOWANCE: usize = 256 << 10;
/// The bytes that all requests together may hold beyond their allowances.
static BYTES_IN_FLIGHT: Semaphore = Semaphore::const_new(128 << 20);

/// A request's body, which holds its share of `BYTES_IN_FLIGHT` until it is dropped.
pub struct Received {
    pub bytes: Vec<u8>,
    _share: SemaphorePermit<'static>,
}

/// Reads a body of at most `most` bytes. The error is the HTTP answer to give.
pub async fn receive(body: Body, most: usize) -> Result<Received, (StatusCode, String)> {
    let refuse = |status, why: &str| (status, format!("{why}\n"));
    let too_large = || {
        refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            &format!("the body is over {} MiB", most >> 20),
        )
    };
    let reading = async {
        let busy = |_| refuse(StatusCode::SERVICE_UNAVAILABLE, "too busy; send it again");
        let take = |bytes: usize| BYTES_IN_FLIGHT.try_acquire_many(bytes as u32).map_err(busy);
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let mut share = take(0)?;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| refuse(StatusCode::BAD_REQUEST, "the body broke off"))?;
            if bytes.len() + chunk.len() > most {
                return Err(too_large());
            }
            bytes.extend(&chunk);
            if bytes.len() > ALLOWANCE {
                share.merge(take(chunk.len())?);
            }
        }
        Ok(Received {
            bytes,
            _share: share,
        })
    };
    let late = |_| {
        Err(refuse(
            StatusCode::REQUEST_TIMEOUT,
            "the body took too long to arrive",
        ))
    };
    tokio::time::timeout(TIMEOUT, reading)
        .await
        .unwrap_or_else(late)
}
