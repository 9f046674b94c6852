//! Tells the other servers that this one is there, and notices what they have done that concerns it.

use anyhow::Result;

use super::app::App;
use crate::domain::later;
use crate::domain::presence::Presence;
use crate::store::Tx;

/// Several go by before a server counts as silent.
pub const BEATS_IN_A_LEASE: u32 = 6;

/// Returns the names of the servers whose plans this one cannot compare with its own.
pub async fn announce(app: &App) -> Result<Vec<String>> {
    let (mut tx, host, lease) = (app.store.write().await?, &app.data_dir.host, app.lease());
    if tx.has_newer_schema().await? && !app.stopping.is_cancelled() {
        tracing::error!("a newer Planwire has written to the database; stopping once running applies have ended");
        app.stopping.cancel();
    }
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let presence = Presence::renewed(tx.presence(host).await?.as_ref(), &name, tx.now, lease);
    let key_id = app.plan_key.id();
    tx.save_presence(host, &key_id, &presence).await?;
    let strangers = tx.servers_with_other_key(&key_id, tx.now - later(0, lease)).await?;
    tx.commit().await.map(|()| strangers)
}

pub async fn keep_announcing(app: &App) -> ! {
    let mut warned_of = Vec::new();
    loop {
        tokio::time::sleep(app.lease() / BEATS_IN_A_LEASE).await;
        match announce(app).await {
            Ok(strangers) if strangers != warned_of && !strangers.is_empty() => {
                let others = strangers.join(", ");
                tracing::warn!(others, "other servers have another `plan_key`, so what they plan is held here");
                warned_of = strangers;
            }
            Ok(_) => {}
            Err(error) => tracing::error!(error = app.describe(&error), "cannot reach the database"),
        }
    }
}

/// Whether this server may take over from one that has been silent.
pub async fn can_judge(app: &App, tx: &mut Tx) -> Result<bool> {
    Ok(tx.presence(&app.data_dir.host).await?.is_some_and(|own| own.can_judge(tx.now, app.lease())))
}
