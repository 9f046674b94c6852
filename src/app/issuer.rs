//! Signs OIDC tokens, and keeps the keys for that in the database, where replicas share them.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::shared::Shared;
use crate::config::OidcSettings;
use crate::domain::oidc::claims::Claims;
use crate::domain::oidc::keys::{OVERLAP, PublicKey, SigningKey, published, signer};
use crate::domain::{Timestamp, later};
use crate::store::new_id;
use crate::util::redact::OWN_TOKEN_HEADER;

pub const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";
pub const KEYS_PATH: &str = "/.well-known/jwks.json";

pub struct Issuer<'a> {
    pub settings: &'a OidcSettings,
    pub shared: &'a Shared,
}

impl Issuer<'_> {
    /// Sees to it that there is a key which this server can sign with.
    pub async fn prepare(&self) -> Result<()> {
        let Shared { store, keys } = self.shared;
        let mut tx = store.write().await?;
        let stored = tx.signing_keys().await?;
        for key in &stored {
            if let Some(private) = keys.open(&key.sealed) {
                let sealed = keys.current.seal(&private);
                tx.reseal_signing_key(key.generation, &sealed).await?;
            }
        }
        let now = tx.now;
        tx.commit().await?;
        let can_sign = |key: &SigningKey| keys.open(&key.sealed).is_some();
        let is_ready =
            signer(&stored, now).is_some_and(can_sign) && stored.last().is_some_and(can_sign);
        if is_ready {
            return Ok(());
        }
        if !stored.is_empty() {
            tracing::warn!(
                "the plan key has changed, so OIDC tokens get a new signing key; publish it if `oidc.issuer` is a static host"
            );
        }
        self.add_key(&stored, now).await.map(drop)
    }

    /// Adds a key, and returns when it begins to sign. With `is_urgent` that is at once, and the
    /// other keys are withdrawn.
    pub async fn rotate(&self, is_urgent: bool) -> Result<Timestamp> {
        let (stored, now) = self.stored().await?;
        let signs_from = if is_urgent { now } else { later(now, OVERLAP) };
        let added = self.add_key(&stored, signs_from).await?;
        let added = added.context("another key was added just now")?;
        let oldest = published(&stored, now).first().filter(|_| !is_urgent);
        let mut tx = self.shared.store.write().await?;
        tx.delete_signing_keys_before(oldest.map_or(added, |key| key.generation))
            .await?;
        tx.commit().await?;
        Ok(signs_from)
    }

    pub async fn sign(&self, claims: &Claims) -> Result<String> {
        let (stored, now) = self.stored().await?;
        let key = signer(&stored, now).context("there is no signing key yet; start the server")?;
        let private = self.shared.keys.open(&key.sealed);
        let private = private.context("the signing key was sealed with another plan key")?;
        let pair = RsaKeyPair::from_pkcs8(&BASE64.decode(private)?)?;

        let mut payload = claims.payload(now, self.settings.token_lifetime.0);
        payload["iss"] = json!(self.settings.issuer);
        payload["aud"] = json!(self.settings.audience);
        payload["jti"] = json!(new_id());
        let id = &key.public.kid;
        let header = format!(r#"{{"kid":"{id}","alg":"RS256","typ":"JWT"}}"#);
        ensure!(
            header.starts_with(OWN_TOKEN_HEADER),
            "the token could not be masked"
        );
        let signed = [header, payload.to_string()].map(|part| BASE64.encode(part));
        let signed = signed.join(".");
        let mut signature = vec![0; pair.public_modulus_len()];
        let random = SystemRandom::new();
        pair.sign(
            &RSA_PKCS1_SHA256,
            &random,
            signed.as_bytes(),
            &mut signature,
        )?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }

    /// Returns the document at `DISCOVERY_PATH`.
    pub fn discovery(&self) -> Value {
        let issuer = &self.settings.issuer;
        json!({
            "issuer": issuer,
            "jwks_uri": format!("{issuer}{KEYS_PATH}"),
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "scopes_supported": ["openid"],
            "claims_supported": [
                "iss", "sub", "aud", "iat", "nbf", "exp", "jti", "repo", "project", "phase",
                "pull", "commit", "approvers", "verdict", "destroys",
            ],
        })
    }

    /// Returns the document at `KEYS_PATH`.
    pub async fn key_set(&self) -> Result<Value> {
        let (stored, now) = self.stored().await?;
        let describe = |key: &SigningKey| {
            let PublicKey { kid, n, e } = &key.public;
            json!({"kty": "RSA", "use": "sig", "alg": "RS256", "kid": kid, "n": n, "e": e})
        };
        let keys = published(&stored, now).iter().map(describe);
        Ok(json!({"keys": Vec::from_iter(keys)}))
    }

    async fn stored(&self) -> Result<(Vec<SigningKey>, Timestamp)> {
        let mut tx = self.shared.store.read().await?;
        Ok((tx.signing_keys().await?, tx.now))
    }

    /// Adds the key that follows those in `stored`, and returns its generation. `None` if another
    /// server was first.
    async fn add_key(&self, stored: &[SigningKey], signs_from: Timestamp) -> Result<Option<i64>> {
        let pair = tokio::task::spawn_blocking(|| RsaKeyPair::generate(KeySize::Rsa2048)).await??;
        let public = pair.public_key();
        let id = hex::encode(&Sha256::digest(public.as_ref())[..8]);
        let private = BASE64.encode(pair.as_der()?.as_ref());
        let key = SigningKey {
            generation: stored.last().map_or(1, |key| key.generation + 1),
            public: PublicKey {
                kid: format!("planwire-{id}"),
                n: BASE64.encode(public.modulus().big_endian_without_leading_zero()),
                e: BASE64.encode(public.exponent().big_endian_without_leading_zero()),
            },
            sealed: self.shared.keys.current.seal(&private),
            signs_from,
        };
        let mut tx = self.shared.store.write().await?;
        let is_added = tx.add_signing_key(&key).await?;
        tx.commit().await?;
        Ok(is_added.then_some(key.generation))
    }
}
