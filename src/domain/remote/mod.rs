//! The ways in which a call to Slack or a forge fails.

pub mod git_remote;
pub mod rate_limit;

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("{0}")]
    NotFound(String),
    /// The service will never take this request as it is.
    #[error("{0}")]
    Invalid(String),
    /// The token lacks something that an administrator can give it.
    #[error("{0}")]
    Denied(String),
    /// The thing is not in a state to allow it.
    #[error("{0}")]
    Declined(String),
    #[error("rate limited for {} s", .0.as_secs_f64().ceil())]
    RateLimited(Duration),
    /// The service may or may not have acted.
    #[error("{0}")]
    Unavailable(String),
}

pub type RemoteResult<T> = Result<T, RemoteError>;

/// Turns the error for something that does not exist, or no longer does, into `None`.
pub fn unless_gone<T>(result: RemoteResult<T>) -> RemoteResult<Option<T>> {
    match result {
        Err(RemoteError::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}
