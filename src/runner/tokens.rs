//! Keeps each run's OIDC token in a file, and renews it for as long as the run goes on.
//!
//! A token has a folder of its own, which its run can read and no run can write to. The claims are
//! kept there too, so that a restarted server can go on renewing the token of an apply.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use super::host::Host;
use super::vault;
use crate::config::Roles;
use crate::domain::oidc::claims::Claims;
use crate::engine::{
    ApplyFolder, Environment, Planner, RoleFiles, RoleVariables, RunLimits, google_credentials,
};

const CLAIMS_FILE: &str = "claims.json";
/// A link to the folder of the apply that has the token.
const APPLY_LINK: &str = "apply";
const RENEWALS_IN_A_LIFETIME: u32 = 3;

/// What a run's token says, and the roles that are assumed with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub claims: Claims,
    pub roles: Roles,
}

/// The tokens of the runs on this machine.
pub struct Tokens {
    parent: PathBuf,
    /// Held while a token is replaced, so that a renewal never puts a plan's token back.
    replacing: Arc<Mutex<()>>,
}

/// Where a run is to get its token.
pub struct TokenSource<'a> {
    pub tokens: &'a Tokens,
    pub host: &'a dyn Host,
    pub grant: Grant,
}

/// The folder of one run's token. Dropping it deletes it, unless an apply is using it.
pub struct TokenFolder {
    path: PathBuf,
    replacing: Arc<Mutex<()>>,
}

impl Tokens {
    /// Opens the folder, and deletes the tokens that a killed server has left in it.
    pub fn open(parent: PathBuf) -> Result<Self> {
        for entry in std::fs::read_dir(&parent)? {
            delete_unless_applying(&entry?.path());
        }
        Ok(Self {
            parent,
            replacing: Arc::default(),
        })
    }

    /// Renews each token well within its `lifetime`, which is `None` if Planwire is no issuer.
    pub async fn keep_renewing(&self, host: &dyn Host, lifetime: Option<Duration>) -> ! {
        let Some(lifetime) = lifetime else {
            match std::future::pending::<std::convert::Infallible>().await {}
        };
        loop {
            for entry in std::fs::read_dir(&self.parent)
                .into_iter()
                .flatten()
                .flatten()
            {
                let folder = entry.path();
                if folder.join(APPLY_LINK).is_symlink() {
                    delete_unless_applying(&folder);
                }
                // A run can end, and its folder go, at any moment.
                if let Err(error) = self.renew(host, &folder).await
                    && folder.join(CLAIMS_FILE).exists()
                {
                    tracing::warn!(error = host.describe(&error), "cannot renew an OIDC token");
                }
            }
            tokio::time::sleep(lifetime / RENEWALS_IN_A_LIFETIME).await;
        }
    }

    async fn renew(&self, host: &dyn Host, folder: &Path) -> Result<()> {
        let _turn = self.replacing.lock().await;
        let claims = serde_json::from_slice(&std::fs::read(folder.join(CLAIMS_FILE))?)?;
        write(&files_in(folder).token, &host.sign(&claims).await?)
    }
}

impl TokenSource<'_> {
    /// Gives a run its token: it sets the variables, and lets the sandbox read the file.
    pub async fn issue(
        &self,
        environment: &mut Environment,
        limits: &mut RunLimits,
    ) -> Result<(TokenFolder, RoleVariables)> {
        let folder = TokenFolder {
            path: tempfile::tempdir_in(&self.tokens.parent)?.keep(),
            replacing: self.tokens.replacing.clone(),
        };
        let roles = folder.replace(self.host, &self.grant).await?;
        environment.assume(&roles);
        if let Some(sandbox) = &mut limits.sandbox {
            sandbox.readable.push(folder.path.clone());
        }
        Ok((folder, roles))
    }

    /// Does as `issue` does, for a plan.
    pub async fn issue_to(&self, planner: &mut Planner) -> Result<TokenFolder> {
        let (folder, roles) = self
            .issue(&mut planner.environment, &mut planner.limits)
            .await?;
        for (name, value) in roles.per_run() {
            planner.server_variables.add_per_run(name, value);
        }
        planner.plan_roles = self.grant.roles.plan_role_names();
        // A plan's role need not be able to write. The apply takes the lock, and its engine refuses
        // a plan whose state has changed since.
        planner.takes_lock &= self.grant.claims.review.is_some();
        Ok(folder)
    }
}

impl TokenFolder {
    /// Puts the token of the apply in `run_folder` in the place of its plan's.
    pub async fn turn_to_apply(
        &self,
        host: &dyn Host,
        grant: &Grant,
        run_folder: &Path,
    ) -> Result<RoleVariables> {
        std::os::unix::fs::symlink(run_folder, self.path.join(APPLY_LINK))?;
        self.replace(host, grant).await
    }

    async fn replace(
        &self,
        host: &dyn Host,
        Grant { claims, roles }: &Grant,
    ) -> Result<RoleVariables> {
        let files = files_in(&self.path);
        let token = host.sign(claims).await?;
        let vault_token = match &roles.vault {
            Some(vault) => Some(vault::sign_in(vault, claims, &token).await?),
            None => None,
        };
        if let Some(credentials) = google_credentials(roles, claims, &files) {
            write(&files.google, &credentials.to_string())?;
        }
        let _turn = self.replacing.lock().await;
        write(&files.token, &token)?;
        write(
            &self.path.join(CLAIMS_FILE),
            &serde_json::to_string(claims)?,
        )?;
        let mut variables = RoleVariables::new(roles, claims, &files, vault_token.as_deref());
        variables.secrets.add(&token);
        Ok(variables)
    }
}

impl Drop for TokenFolder {
    fn drop(&mut self) {
        delete_unless_applying(&self.path);
    }
}

fn files_in(folder: &Path) -> RoleFiles {
    RoleFiles {
        token: folder.join("token"),
        google: folder.join("google.json"),
    }
}

fn delete_unless_applying(folder: &Path) {
    let apply = folder.join(APPLY_LINK).read_link();
    if !apply.is_ok_and(|apply| ApplyFolder(&apply).is_running()) {
        // What is left goes at the next start.
        let _ = std::fs::remove_dir_all(folder);
    }
}

/// Replaces a file in one step, as an engine may be reading it.
fn write(path: &Path, text: &str) -> Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
