//! What is kept of a plan in order to apply it or to check its policies.

use std::sync::Arc;

use crate::engine::environment::roles::RoleVariables;
use crate::engine::files;
use crate::engine::files::UNSAVED_STATE_FILE;
use crate::engine::process::Engine;
use crate::engine::variable_args::VariableArgs;
use crate::engine::wrapper::Wrapper;
use crate::util::redact::Secrets;

/// A plan file, with all that is needed to apply it. One that was made for an apply can be applied
/// for as long as the run's folder exists. The file of a speculative plan is deleted at once.
pub struct SavedPlan {
    pub(in crate::engine) engine: Engine,
    pub(in crate::engine) wrapper: Option<Wrapper>,
    /// The output of `show -json`, with its secrets in clear. Empty unless `Planner::keeps_json`
    /// was set.
    pub(in crate::engine) json: Arc<Vec<u8>>,
    pub(in crate::engine) workspace: String,
    pub(in crate::engine) variables: VariableArgs,
    pub(in crate::engine) secrets: Secrets,
    /// The patterns that its workflow keeps out of messages.
    pub(in crate::engine) masks: Vec<String>,
    /// The engine's arguments for a repair, which has no plan file.
    pub(in crate::engine) repair: Option<Vec<String>>,
}

impl SavedPlan {
    /// Returns the state that the apply could not write to its backend, if there is one.
    pub fn unsaved_state(&self) -> Option<String> {
        let file = self.engine.dir.join(UNSAVED_STATE_FILE);
        let state = files::read_record(&file, self.engine.limits.most_output).ok()?;
        Some(String::from_utf8_lossy(&state).into_owned())
    }

    /// Gives the apply other roles than its plan had.
    pub fn assume(&mut self, roles: &RoleVariables) {
        let of_wrapper = self.wrapper.as_mut().map(|wrapper| &mut wrapper.engine);
        for engine in of_wrapper.into_iter().chain([&mut self.engine]) {
            engine.environment.assume(roles);
        }
        self.secrets.extend(&roles.secrets);
    }

    pub fn drop_json(&mut self) {
        self.json = Arc::default();
    }
}
