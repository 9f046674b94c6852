//! The real engine, with each apply kept waiting until the history says how it ends. And the states
//! that it writes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;
use testkit::world::World;
use testkit::{tools, until};

use super::outside::{Change, PROJECTS, Value, resource};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Applies,
    Fails,
    Dies,
}

/// An apply that has started, and waits.
#[derive(Debug)]
pub struct Apply {
    /// Through which it and the history talk.
    folder: PathBuf,
    pub change: Change,
    /// The steps whose edits are in its code.
    pub steps: BTreeSet<usize>,
}

pub fn install(world: &mut World) {
    let applies = world.path("applies");
    std::fs::create_dir(&applies).unwrap();
    let script = format!(
        r#"[ "$1" = apply ] || exec $engine "$@"
folder=$(mktemp -d {applies}/XXXXXXXX)
$engine show -json "${{@: -1}}" >$folder/plan.json
ls >$folder/files
touch $folder/waiting
while [ -d $folder ] && [ ! -s $folder/ending ]; do sleep 0.1; done
ending=$(<$folder/ending)
[ $ending = Applies ] && $engine "$@"
status=$?
rm $folder/waiting
[ $ending = Dies ] && kill -KILL $$
exit $status"#
    );
    wrap_engine(world, &script);
}

/// In the order of their projects.
pub fn waiting(world: &World) -> Vec<Apply> {
    let folders = std::fs::read_dir(world.path("applies")).unwrap();
    let mut applies: Vec<Apply> = folders
        .map(|entry| entry.unwrap().path())
        .filter(|folder| folder.join("waiting").exists())
        .map(Apply::read)
        .collect();
    applies.sort_by_key(|apply| apply.change.project());
    applies
}

impl Apply {
    fn read(folder: PathBuf) -> Self {
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
        let plan: serde_json::Value = serde_json::from_str(&read("plan.json")).unwrap();
        let input = |side: &str| {
            let value = &plan["resource_changes"][0]["change"][side]["input"];
            value.as_u64().unwrap() as Value
        };
        let change = Change {
            from: input("before"),
            to: input("after"),
        };
        let steps = read("files")
            .lines()
            .filter_map(|file| file.strip_suffix("_override.tf")?.parse().ok())
            .collect();
        Self {
            folder,
            change,
            steps,
        }
    }

    /// Whether this is the first time that the history has looked at it.
    pub fn is_new(&self) -> bool {
        std::fs::File::create_new(self.folder.join("seen")).is_ok()
    }

    pub async fn end(self, ending: Ending) {
        std::fs::write(self.folder.join("ending"), format!("{ending:?}")).unwrap();
        until("the apply to end", async || {
            (!self.folder.join("waiting").exists()).then_some(())
        })
        .await;
    }
}

/// Gives each project a state that is in line with its first code.
pub fn create_states(world: &World) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.tf"), resource(0)).unwrap();
    succeed(bare(tools::find("tofu"), folder.path()).args(["apply", "-auto-approve"]));
    std::fs::create_dir(world.path("state")).unwrap();
    for project in 0..PROJECTS.len() {
        std::fs::copy(
            folder.path().join("terraform.tfstate"),
            state_file(world, project),
        )
        .unwrap();
        set_value(world, project, project);
    }
}

pub fn value(world: &World, project: usize) -> Value {
    let state = state(world, project);
    let input = &state["resources"][0]["instances"][0]["attributes"]["input"];
    input["value"].as_u64().unwrap() as Value
}

/// Changes a project behind Planwire's back.
pub fn set_value(world: &World, project: usize, value: Value) {
    let mut state = state(world, project);
    state["serial"] = json!(state["serial"].as_u64().unwrap() + 1);
    for name in ["input", "output"] {
        state["resources"][0]["instances"][0]["attributes"][name]["value"] = json!(value);
    }
    std::fs::write(state_file(world, project), state.to_string()).unwrap();
}

fn state(world: &World, project: usize) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(state_file(world, project)).unwrap()).unwrap()
}

fn state_file(world: &World, project: usize) -> String {
    world.path(&format!("state/{}", PROJECTS[project].0))
}
