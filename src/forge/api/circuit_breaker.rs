//! Fails calls fast while a forge gives no answer: one call at a time waits for it, and the others
//! fail at once. Otherwise each would keep a worker, and perhaps a person, waiting for the whole of
//! its timeout.

use parking_lot::Mutex;

use crate::domain::remote::{RemoteError, RemoteResult};

#[derive(Default)]
pub struct CircuitBreaker {
    /// Why the last call got no answer, if it got none.
    cause: Mutex<Option<String>>,
    probe: tokio::sync::Mutex<()>,
}

impl CircuitBreaker {
    /// Runs `call`, unless the last call got no answer and another is already waiting for one.
    /// `call` must fail as `Unavailable` only if there was no answer at all.
    pub async fn guard<T>(&self, call: impl Future<Output = RemoteResult<T>>) -> RemoteResult<T> {
        let cause = self.cause.lock().clone();
        let _probing = cause
            .map(|cause| {
                self.probe
                    .try_lock()
                    .map_err(|_| RemoteError::Unavailable(cause))
            })
            .transpose()?;
        let outcome = call.await;
        *self.cause.lock() = match &outcome {
            Err(RemoteError::Unavailable(cause)) => Some(cause.clone()),
            _ => None,
        };
        outcome
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn after_no_answer_only_one_call_waits_until_there_is_one() {
        let silence = CircuitBreaker::default();
        let while_one_waits = || {
            let mut waiting = Box::pin(silence.guard(pending::<RemoteResult<()>>()));
            assert!((&mut waiting).now_or_never().is_none());
            silence
                .guard(ready(Ok(())))
                .now_or_never()
                .unwrap()
                .map_err(|error| error.to_string())
        };
        assert_eq!(while_one_waits(), Ok(()));
        silence
            .guard(ready(Err::<(), _>(RemoteError::Unavailable(
                "timed out".into(),
            ))))
            .await
            .unwrap_err();
        assert_eq!(while_one_waits(), Err("timed out".into()));
        silence.guard(ready(Ok(()))).await.unwrap();
        assert_eq!(while_one_waits(), Ok(()));
    }
}
