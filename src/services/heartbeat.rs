//! Tells the other servers that this one is there, and notices what they have done that concerns
//! it.

use anyhow::Result;

use crate::app::App;
use crate::domain::earlier;
use crate::domain::queue::heartbeat::Heartbeat;
use crate::store::ReadTx;

/// The names of the servers that are set up wrongly beside this one.
#[derive(Default, PartialEq)]
pub struct Others {
    /// Their plans cannot be compared with this one's.
    with_other_key: Vec<String>,
    /// It was the last to speak for this `data_dir`. At the start that is only an earlier
    /// container.
    twin: Option<String>,
}

pub async fn beat(app: &App) -> Result<Others> {
    let mut tx = app.store.write().await?;
    let host = &app.data_dir.host;
    let lease = app.lease();
    if tx.has_newer_schema().await? && !app.stopping.is_cancelled() {
        tracing::error!(
            "a newer Planwire has written to the database; stopping once running applies have ended"
        );
        app.stopping.cancel();
    }
    let name = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let last = tx.heartbeat(host).await?;
    let key_id = app.keys.current.id();
    let heartbeat = Heartbeat::renewed(last.as_ref(), &name, tx.now, lease);
    tx.save_heartbeat(host, &key_id, &heartbeat).await?;
    let since = earlier(tx.now, lease);
    let with_other_key = tx.servers_with_other_key(&key_id, since).await?;
    tx.commit().await?;
    Ok(Others {
        with_other_key,
        twin: last.map(|last| last.name).filter(|last| *last != name),
    })
}

impl Others {
    fn warn(&self) {
        if !self.with_other_key.is_empty() {
            let others = self.with_other_key.join(", ");
            tracing::warn!(
                others,
                "other servers have another `plan_key`, so what they plan is held here"
            );
        }
        if let Some(other) = &self.twin {
            tracing::error!(
                other,
                "another server has a copy of this `data_dir`; stop one, and delete its file `host`"
            );
        }
    }
}

pub async fn keep_beating(app: &App) -> ! {
    let mut warned_of = Others::default();
    loop {
        tokio::time::sleep(app.heartbeat_interval()).await;
        match beat(app).await {
            Ok(others) if others != warned_of => {
                others.warn();
                warned_of = others;
            }
            Ok(_) => {}
            Err(error) => {
                tracing::error!(error = app.describe(&error), "cannot reach the database")
            }
        }
        if let Err(error) = app.store.clear_abandoned().await {
            tracing::debug!(
                error = app.describe(&error),
                "cannot look for abandoned transactions"
            );
        }
    }
}

/// Returns whether this server may take over from one that has been silent.
pub async fn may_take_over(app: &App, tx: &mut ReadTx) -> Result<bool> {
    Ok(tx
        .heartbeat(&app.data_dir.host)
        .await?
        .is_some_and(|own| own.may_take_over(tx.now, app.lease())))
}
