//! What a project's state holds, with the secrets taken out.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::identity::object_id;
use super::{PlanJson, PlanKey};
use crate::util::redact::Redactor;

#[derive(Debug, Serialize, Deserialize)]
pub struct StateContents {
    /// The identity of the state, which is the same for every project that uses it.
    pub state_id: String,
    pub addresses: Vec<String>,
    /// Each output's value as JSON. `None` if it is sensitive.
    pub outputs: BTreeMap<String, Option<String>>,
    /// A keyed hash of what identifies each managed object.
    objects: BTreeSet<String>,
}

impl StateContents {
    /// Reads what `show -json` has printed of a state.
    pub fn of(state_id: String, shown: Value, redactor: &Redactor, key: &PlanKey) -> Self {
        let output = |(name, output): (&String, &Value)| {
            let mut value = output["value"].clone();
            redactor.redact_json(&mut value);
            let is_plain = output["sensitive"] == false;
            (name.clone(), is_plain.then(|| value.to_string()))
        };
        let outputs = shown["values"]["outputs"].as_object().into_iter().flatten();
        let outputs = outputs.map(output).collect();

        let state = PlanJson::of_state(shown);
        let mut addresses = Vec::new();
        let mut objects = BTreeSet::new();
        for resource in state.prior_resources() {
            let address = redactor.redact_address(resource["address"].as_str().unwrap_or_default());
            if let Some(id) = object_id(resource).filter(|_| resource["mode"] == "managed") {
                objects.insert(key.hash(&id));
            }
            addresses.push(address);
        }
        addresses.sort();
        addresses.dedup();
        Self {
            state_id,
            addresses,
            outputs,
            objects,
        }
    }

    /// Whether `other` is the same state, or has one of this one's objects too.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.state_id == other.state_id || !self.objects.is_disjoint(&other.objects)
    }
}
