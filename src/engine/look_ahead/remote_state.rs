//! Lays planned outputs over what `terraform_remote_state` blocks read. The outputs that do not
//! change still come from the real state.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;

use super::{STATES, add_locals, expression, replace_file};
use crate::domain::plan::look_ahead::Upstream;
use crate::domain::plan::outputs::PlannedOutputs;
use crate::domain::project::reads::{Instances, Reference, StateBlock};

const EMPTY_STATE: &str = r#"{"version": 4, "serial": 1, "outputs": {}, "resources": []}"#;

/// What the instances of one block are to read.
type Reads<'a> = Vec<(&'a Instances, &'a PlannedOutputs)>;

/// Rewrites the modules of `checkout` that read the state of one of `upstream`.
pub fn rewrite(checkout: &Path, scratch: &Path, upstream: &[Upstream]) -> Result<()> {
    let mut blocks = BTreeMap::<(&str, &str), Reads>::new();
    for project in upstream {
        for reference in &project.references {
            match reference {
                Reference::RemoteState(block) => blocks
                    .entry((&block.file, &block.name))
                    .or_default()
                    .push((&block.instances, &project.outputs)),
                Reference::SharedRemoteState(StateBlock { file, name, .. }) => bail!(
                    "data.terraform_remote_state.{name} in {file} may read other states than that of {}",
                    project.name
                ),
                Reference::Dependency => {}
            }
        }
    }
    for ((file, name), reads) in blocks {
        let file = checkout.join(file);
        let dir = file.parent().unwrap_or(checkout);
        STATES.rewrite(dir, &[name])?;
        add_locals(dir, &STATES.define(name, &with_planned(name, &reads)))?;
        if let [(instances, outputs)] = reads[..]
            && outputs.are_the_first
            && !matches!(instances, Instances::Keyed(_))
        {
            read_empty_state(dir, scratch, name)?;
        }
    }
    Ok(())
}

/// Returns an expression for a block as it will read once the upstream is applied.
fn with_planned(name: &str, reads: &Reads) -> String {
    let block = format!("{}{name}", STATES.original);
    let mut keyed = Vec::new();
    for (instances, outputs) in reads {
        let each = instance("state", outputs);
        match instances {
            Instances::Single => return instance(&block, outputs),
            Instances::Counted => return format!("[for state in {block} : {each}]"),
            Instances::Each => return format!("{{ for key, state in {block} : key => {each} }}"),
            Instances::Keyed(key) => {
                let one = format!("{block}[{}]", expression::of_text(key));
                keyed.push((key.as_str(), instance(&one, outputs)));
            }
        }
    }
    format!(
        "merge({block}, {})",
        expression::of_object(keyed.into_iter())
    )
}

fn instance(state: &str, outputs: &PlannedOutputs) -> String {
    let (removed, set): (Vec<_>, Vec<_>) = outputs
        .changed
        .iter()
        .partition(|(_, output)| output.is_removed());
    let removed = removed.iter().map(|(name, _)| expression::of_text(name));
    let removed = Vec::from_iter(removed).join(", ");
    let kept = format!(
        "{{ for name, value in {state}.outputs : name => value if !contains([{removed}], name) }}"
    );
    let set = expression::of_object(set.into_iter().map(|(name, output)| {
        let value = expression::of_value(&output.value, &output.unknown, &output.kind);
        (name.as_str(), value)
    }));
    format!("merge({state}, {{ outputs = merge({state}.defaults, {kept}, {set}) }})")
}

/// Has a block read a state with nothing in it, in place of one that may not exist yet.
fn read_empty_state(dir: &Path, scratch: &Path, name: &str) -> Result<()> {
    let state = scratch.join("empty.tfstate");
    replace_file(&state, EMPTY_STATE)?;
    let settings = json!({"backend": "local", "workspace": "default", "config": {"path": state}});
    let code = json!({"data": {"terraform_remote_state": {name: settings}}});
    let file = format!("planwire_look_ahead_{name}_override.tf.json");
    replace_file(&dir.join(file), &code.to_string())
}
