//! Finds or makes the key for stored plans and for links.
//!
//! Replicas share no disk, so theirs is in the database. It is sealed there, as whoever has the
//! plans' hashes must not have their key too. Any one of several secrets opens it, so that each of
//! those can be rotated.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::config::Settings;
use crate::data_dir::{DataDir, random_text, stored_plan_key};
use crate::domain::plan::{Keys, PlanKey};
use crate::store::{Store, StoredKey};

/// The row id of a key that a server made from the Slack token. It is never the one in use.
const FROM_SLACK_TOKEN: i64 = 0;
const OF_A_SERVER: &str = "server ";

/// The secrets that can open the stored key, by name.
type Openers = BTreeMap<String, PlanKey>;

pub async fn open(settings: &Settings, data_dir: &DataDir, store: &Store) -> Result<Keys> {
    let own = match &settings.plan_key {
        Some(key) => Some(key_of(key.expose())),
        None if store.is_shared() && !data_dir.has_plan_key() => None,
        None => Some(key_of(&data_dir.generated_plan_key()?)),
    };
    match own {
        Some(current) if !store.is_shared() => Ok(Keys {
            current,
            former: Vec::new(),
        }),
        own => open_shared(settings, data_dir, store, own).await,
    }
}

/// Finds the key that the servers use, for a command that runs beside them.
pub async fn existing(settings: &Settings, store: &Store) -> Result<Keys> {
    let secret = match (&settings.plan_key, stored_plan_key(&settings.data_dir)?) {
        (Some(key), _) => Some(key.expose().to_owned()),
        (None, Some(key)) => Some(key),
        (None, None) => {
            let stored = store.read().await?.plan_keys().await?;
            let openers = token_openers(settings);
            stored.last().and_then(|key| unseal(key, &openers))
        }
    };
    let secret = secret.context("cannot find the plan key; run this where the server runs")?;
    Ok(Keys {
        current: key_of(&secret),
        former: Vec::new(),
    })
}

async fn open_shared(
    settings: &Settings,
    data_dir: &DataDir,
    store: &Store,
    own: Option<PlanKey>,
) -> Result<Keys> {
    let openers = openers(settings, data_dir)?;
    let mut tx = store.write().await?;
    let mut stored = tx.lock_plan_keys().await?;
    let token = settings.slack.bot_token.expose();
    if stored.is_empty() && tx.has_server_with_key(&key_of(token).id()).await? {
        stored.push(new_key(FROM_SLACK_TOKEN, token, &openers));
    }

    let latest = stored
        .last()
        .filter(|key| key.generation != FROM_SLACK_TOKEN);
    let current = match own.or_else(|| Some(key_of(&unseal(latest?, &openers)?))) {
        Some(current) => current,
        None => {
            if latest.is_some() {
                tracing::warn!(
                    "every token has changed and `data_dir` is new, so pulls planned earlier will be held"
                );
            }
            let secret = random_text()?;
            stored.push(new_key(
                latest.map_or(1, |key| key.generation + 1),
                &secret,
                &openers,
            ));
            key_of(&secret)
        }
    };

    let mut former = Vec::new();
    for mut key in stored {
        let is_current = key.key_id == current.id();
        if !is_current
            && !tx.has_server_with_key(&key.key_id).await?
            && !tx.has_plan_with_key(&key.key_id).await?
        {
            tx.delete_plan_key(&key).await?;
        } else if let Some(secret) = unseal(&key, &openers) {
            key.sealed.retain(|name, _| name.starts_with(OF_A_SERVER));
            key.sealed.extend(seal(&secret, &openers));
            tx.save_plan_key(&key).await?;
            former.extend((!is_current).then(|| key_of(&secret)));
        }
    }
    tx.commit().await?;
    Ok(Keys { current, former })
}

/// Collects the secrets that can open the stored key. The tokens are for a new replica, and the
/// file is for a server whose tokens have all changed at once.
fn openers(settings: &Settings, data_dir: &DataDir) -> Result<Openers> {
    let mut openers = token_openers(settings);
    openers.insert(
        format!("{OF_A_SERVER}{}", data_dir.host),
        key_of(&data_dir.server_key()?),
    );
    Ok(openers)
}

fn token_openers(settings: &Settings) -> Openers {
    let of_forges = settings
        .forges
        .iter()
        .filter_map(|forge| Some((format!("forge {}", forge.name), key_of(forge.credential()?))));
    let of_slack = (
        "slack".to_owned(),
        key_of(settings.slack.bot_token.expose()),
    );
    of_forges.chain([of_slack]).collect()
}

fn new_key(generation: i64, secret: &str, openers: &Openers) -> StoredKey {
    StoredKey {
        generation,
        key_id: key_of(secret).id(),
        sealed: seal(secret, openers),
    }
}

fn seal(secret: &str, openers: &Openers) -> BTreeMap<String, String> {
    openers
        .iter()
        .map(|(name, opener)| (name.clone(), opener.seal(secret)))
        .collect()
}

fn unseal(key: &StoredKey, openers: &Openers) -> Option<String> {
    key.sealed
        .values()
        .find_map(|sealed| openers.values().find_map(|opener| opener.open(sealed)))
}

fn key_of(secret: &str) -> PlanKey {
    PlanKey::new(secret.as_bytes())
}
