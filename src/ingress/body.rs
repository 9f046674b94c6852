//! Reads the body of a request that nobody has vouched for yet, within limits on its size, its time, and all of them.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

const PATIENCE: Duration = Duration::from_secs(30);
/// Every request may have this much, so that large ones cannot shut ordinary ones out.
const ALLOWANCE: usize = 256 << 10;
/// Beyond their allowances, for all requests at once.
static BYTES_IN_FLIGHT: Semaphore = Semaphore::const_new(128 << 20);

pub struct Received {
    pub bytes: Vec<u8>,
    _share: Vec<SemaphorePermit<'static>>,
}

pub async fn receive(body: Body, most: usize) -> Result<Received, (StatusCode, String)> {
    let refuse = |status, why: &str| (status, format!("{why}\n"));
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, &format!("the body is over {} MiB", most >> 20));
    let reading = async {
        let (mut chunks, mut bytes, mut share) = (body.into_data_stream(), Vec::new(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| refuse(StatusCode::BAD_REQUEST, "the body broke off"))?;
            if bytes.len() + chunk.len() > most {
                return Err(too_large());
            }
            bytes.extend(&chunk);
            if bytes.len() > ALLOWANCE {
                let permit = BYTES_IN_FLIGHT.try_acquire_many(chunk.len() as u32);
                share.push(permit.map_err(|_| refuse(StatusCode::SERVICE_UNAVAILABLE, "too busy; send it again"))?);
            }
        }
        Ok(Received { bytes, _share: share })
    };
    let late = |_| Err(refuse(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive"));
    tokio::time::timeout(PATIENCE, reading).await.unwrap_or_else(late)
}
