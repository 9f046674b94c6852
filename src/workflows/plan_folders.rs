//! Gives the projects of one pull, or of one check for drift, a checkout for each `plan_env` among them.
//!
//! A run can read and write all of its folder. In a shared one, a project could read what another's credentials have
//! left there, or put code where those credentials will run it.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::hooks;
use super::scope::Scope;
use super::survey::Untouched;
use crate::domain::commit::CommitId;
use crate::domain::occasion::Occasion;
use crate::domain::project::ProjectKey;
use crate::engine::RunFolder;
use crate::git::{Checkout, Merged, Missing};

/// It is made when the first of its projects needs it, and removed once the last has dropped it.
pub type SharedFolder = Arc<OnceCell<RunFolder>>;

/// How to make another checkout like the first.
pub struct Source<'a> {
    pub scope: Scope<'a>,
    pub occasion: &'a Occasion,
    pub base: &'a CommitId,
    pub head: Option<&'a CommitId>,
    /// What the first lacks. The projects that need any of it are not planned.
    pub missing: &'a [Missing],
    pub cancel: &'a CancellationToken,
}

impl Source<'_> {
    /// A folder for each project in turn. `first` has the checkout that they were found in.
    pub fn share_out(&self, first: &SharedFolder, projects: &[&ProjectKey]) -> Vec<SharedFolder> {
        // The hooks that follow a plan run in the first, with the `plan_env` of the repository's root.
        let root = ProjectKey::in_default_workspace(".");
        let owner = projects.first().copied().filter(|_| self.scope.config.after.is_empty()).unwrap_or(&root);
        let mut folders = HashMap::from([(self.scope.digest_of_plan_env(owner), first.clone())]);
        projects
            .iter()
            .map(|project| folders.entry(self.scope.digest_of_plan_env(project)).or_default().clone())
            .collect()
    }

    pub async fn open<'f>(&self, folder: &'f SharedFolder) -> Result<&'f RunFolder> {
        folder.get_or_try_init(|| self.check_out()).await
    }

    async fn check_out(&self) -> Result<RunFolder> {
        let folder = self.scope.app.data_dir.new_plan_folder()?;
        let checkout = Checkout::create(&folder.checkout(), &self.scope.mirror().objects, self.base).await?;
        let merged = match self.head {
            Some(head) => checkout.merge(head).await?,
            None => Merged::Cleanly(self.base.clone()),
        };
        let Merged::Cleanly(commit) = merged else { bail!("the head no longer merges into its base") };
        let fresh = Untouched { checkout: &checkout, folder: folder.path(), commit: &commit, cancel: self.cancel };
        let missing = self.scope.complete(&fresh, self.occasion.pull.as_ref()).await?.missing;
        if let Some(missing) = missing.iter().find(|now| self.missing.iter().all(|known| known.path != now.path)) {
            bail!("{missing}");
        }
        hooks::before(self.scope, &fresh, self.occasion).await??;
        Ok(folder)
    }
}
