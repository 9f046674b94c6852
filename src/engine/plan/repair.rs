//! Finds out what a repair would do to a state, and writes nothing to it.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::state::OpenState;
use super::{Planned, Planner, SavedPlan, lock_flag};
use crate::domain::plan::address::ResourceAddress;
use crate::domain::plan::outputs::PlannedOutputs;
use crate::domain::plan::repair::{Repair, StateLock};
use crate::domain::plan::{Action, Change, Class, Effects, PlanDetails, PlanOutcome, Report};
use crate::engine::files;
use crate::engine::init::new_workspace::EmptyState;
use crate::engine::init::working_data::backend_record;
use crate::engine::variable_args::appended;
use crate::util::redact::Secrets;

const NO_LOCK: &str = "-lock=false";

/// What a repair would do.
struct Preview {
    /// The repair, with the id of the lock that was found.
    repair: Repair,
    changes: Vec<Change>,
    text: String,
    /// What the state was like. A confirmation lapses once this differs.
    state: Value,
}

impl Planner {
    pub(super) async fn preview(
        &self,
        state: OpenState,
        repair: &Repair,
        secrets: &mut Secrets,
    ) -> Result<Planned> {
        let mut preview = match repair {
            Repair::Import { address, .. } => {
                self.import_into_copy(&state, repair, address, secrets)
                    .await?
            }
            Repair::Remove { .. } | Repair::Move { .. } => {
                self.dry_run(&state, repair, secrets).await?
            }
            Repair::Unlock { id } => self.find_lock(&state, id.as_deref()).await?,
        };
        let id = state.id();
        let facts = json!([preview.repair, preview.state]).to_string();
        let redactor = secrets.redactor();
        for change in &mut preview.changes {
            for address in change.moved_from.iter_mut().chain([&mut change.address]) {
                *address = redactor.redact_address(address);
            }
        }
        let report = Report {
            class: Class::StateOnly,
            changes: preview.changes,
            throwaway_state: state.backend.is_throwaway(
                &state.workspace,
                &state.engine.dir,
                &self.scratch,
            ),
            // Only an import reads the unit's inputs.
            used_mocks: state.used_mocks && matches!(repair, Repair::Import { .. }),
            ..Report::failed(redactor.redact(&preview.text))
        };
        let details = PlanDetails {
            effects: Effects::of_repair(&self.key, &id.current, &facts),
            backend: id,
            local_state: None,
            outputs: PlannedOutputs::default(),
            refreshed: 0,
        };
        let saved = SavedPlan {
            repair: Some(command(
                &state,
                &preview.repair,
                &[&lock_flag(self.lock_timeout)],
            )),
            engine: state.engine,
            wrapper: None,
            json: Arc::default(),
            workspace: state.workspace,
            variables: state.variables,
            secrets: secrets.clone(),
            masks: self.masks(),
        };
        Ok(Planned {
            outcome: PlanOutcome {
                report,
                details: Some(details),
            },
            saved: Some(saved),
            state: None,
        })
    }

    /// Returns the state as it is stored, and its serial and resources. An empty state may get a
    /// new lineage each time, so that is left out.
    async fn pull(&self, state: &OpenState) -> Result<(Vec<u8>, Value)> {
        let pull = appended(&["state", "pull", "-no-color"], &state.variables.read);
        let stored = self.output_of(state, &pull).await?;
        let version = match stored.trim_ascii() {
            [] => Value::Null,
            json => {
                let Ok(json) = serde_json::from_slice::<Value>(json) else {
                    bail!("cannot read what `state pull` printed");
                };
                json!([json["serial"], json["resources"]])
            }
        };
        Ok((stored, version))
    }

    async fn run_repair(
        &self,
        state: &OpenState,
        repair: &Repair,
        flags: &[&str],
    ) -> Result<String> {
        let args = command(state, repair, flags);
        let printed = self.output_of(state, &appended(&[], &args)).await?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    async fn dry_run(
        &self,
        state: &OpenState,
        repair: &Repair,
        secrets: &mut Secrets,
    ) -> Result<Preview> {
        let (_, version) = self.pull(state).await?;
        // Its secrets are for masking the keys of instances. A state that cannot be shown, as when a
        // provider has dropped a type, is the very one that needs this repair.
        self.show_state(state, secrets).await.ok();
        let text = self
            .run_repair(state, repair, &[NO_LOCK, "-dry-run"])
            .await?;
        let changes = Vec::from_iter(text.lines().filter_map(change_in));
        if let Repair::Remove { addresses } = repair {
            // The engine passes over an address that matches nothing, as long as another does.
            for address in addresses {
                let is_found = changes.iter().any(|it| address.contains(&it.address));
                ensure!(is_found, "The state has nothing at {}.", address.as_str());
            }
        }
        ensure!(
            !changes.is_empty(),
            "The state has nothing at that address."
        );
        Ok(Preview {
            repair: repair.clone(),
            changes,
            text: text.trim().to_owned(),
            state: version,
        })
    }

    /// An import has no dry run, so it is tried on a local copy of the state. That shows whether
    /// the address is declared and free, and whether the object exists.
    async fn import_into_copy(
        &self,
        state: &OpenState,
        repair: &Repair,
        address: &ResourceAddress,
        secrets: &mut Secrets,
    ) -> Result<Preview> {
        let OpenState {
            engine, variables, ..
        } = state;
        let (stored, version) = self.pull(state).await?;
        let record = backend_record(engine);
        let real_backend = files::read(&record).ok();
        let local =
            EmptyState::switch_to(engine, state.backend.clone(), variables, &self.cancel).await?;
        if !version.is_null() {
            let copy = engine.scratch.join("copy.tfstate");
            std::fs::write(&copy, stored)?;
            let copy = copy.to_string_lossy();
            let mut push = appended(
                &["state", "push", "-no-color", "-force", NO_LOCK],
                &variables.read,
            );
            push.push(&copy);
            self.output_of(state, &push).await?;
        }
        let imported = self.run_repair(state, repair, &[NO_LOCK]).await;
        // The id itself may turn out to be a secret, as that of a `random_password` is.
        self.show_state(state, secrets).await?;
        imported?;
        drop(local);
        match real_backend {
            Some(contents) => std::fs::write(record, contents)?,
            None => std::fs::remove_file(record)?,
        }
        let change = Change {
            imported: true,
            ..Change::new(address.as_str().to_owned(), Action::Import)
        };
        Ok(Preview {
            repair: repair.clone(),
            changes: vec![change],
            text: format!("import {}", operands(repair).join(" ")),
            state: version,
        })
    }

    /// An engine tells of a lock only when it cannot take it, so this tries to, with a dry run.
    async fn find_lock(&self, state: &OpenState, wanted: Option<&str>) -> Result<Preview> {
        let mut probe = appended(
            &["state", "rm", "-no-color", "-dry-run", "-lock-timeout=0s"],
            &state.variables.read,
        );
        probe.push("terraform_data.planwire_lock_probe");
        let tried = self.run_on(state, &probe).await?;
        let errors = tried.errors();
        let Some(StateLock { id, who, since }) = StateLock::in_error(&errors) else {
            let has_taken_it = tried.succeeded()
                || ["No state file was found", "Invalid target address"]
                    .iter()
                    .any(|it| errors.contains(it));
            ensure!(has_taken_it, errors);
            bail!("The state is not locked.");
        };
        let text = format!("ID:      {id}\nWho:     {who}\nCreated: {since}");
        ensure!(
            wanted.is_none_or(|wanted| wanted == id) && !id.starts_with('-'),
            "The state has another lock now:\n{text}"
        );
        Ok(Preview {
            repair: Repair::Unlock { id: Some(id) },
            changes: Vec::new(),
            text,
            state: Value::Null,
        })
    }
}

/// Returns the engine's arguments for a repair. `force-unlock` takes none of the `flags`.
fn command(state: &OpenState, repair: &Repair, flags: &[&str]) -> Vec<String> {
    let (verb, flags, variables): (&[&str], _, _) = match repair {
        Repair::Import { .. } => (&["import", "-input=false"], flags, &state.plan_variables),
        Repair::Remove { .. } => (&["state", "rm"], flags, &state.variables.read),
        Repair::Move { .. } => (&["state", "mv"], flags, &state.variables.read),
        Repair::Unlock { .. } => (
            &["force-unlock", "-force"],
            &[][..],
            &state.variables.workspace,
        ),
    };
    let options = [verb, &["-no-color"], flags].concat();
    let words = [appended(&options, variables), operands(repair)].concat();
    words.into_iter().map(str::to_owned).collect()
}

fn operands(repair: &Repair) -> Vec<&str> {
    match repair {
        Repair::Import { address, id } => vec![address.as_str(), id],
        Repair::Remove { addresses } => addresses.iter().map(ResourceAddress::as_str).collect(),
        Repair::Move { from, to } => vec![from.as_str(), to.as_str()],
        Repair::Unlock { id } => id.as_deref().into_iter().collect(),
    }
}

/// Reads a line of a dry run: `Would remove a.b`, or `Would move "a.b" to "a.c"`.
fn change_in(line: &str) -> Option<Change> {
    if let Some(address) = line.strip_prefix("Would remove ") {
        return Some(Change::new(address.to_owned(), Action::Forget));
    }
    let (from, to) = line
        .strip_prefix("Would move \"")?
        .strip_suffix('"')?
        .split_once("\" to \"")?;
    let [from, to] = [from, to].map(|quoted| quoted.replace("\\\"", "\""));
    Some(Change {
        moved_from: Some(from),
        ..Change::new(to, Action::Move)
    })
}
