//! The view of what a project's state holds.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::util::text::shorten;

/// The most characters of one output's value. An answer in Slack has room for about 30,000 in all.
const MAX_VALUE: usize = 2_000;

#[derive(Default, Serialize)]
pub struct State {
    project: String,
    /// Whether its outputs were asked for, and not its addresses.
    is_outputs: bool,
    addresses: Vec<String>,
    outputs: Vec<Output>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    /// The value as JSON. `None` if it is sensitive.
    value: Option<String>,
}

impl State {
    pub fn of_addresses(project: String, addresses: Vec<String>) -> Self {
        Self {
            project,
            addresses,
            ..Self::default()
        }
    }

    pub fn of_outputs(project: String, outputs: BTreeMap<String, Option<String>>) -> Self {
        let output = |(name, value): (String, Option<String>)| Output {
            name,
            value: value.map(|it| shorten(&it, MAX_VALUE)),
        };
        Self {
            project,
            is_outputs: true,
            outputs: outputs.into_iter().map(output).collect(),
            ..Self::default()
        }
    }
}
