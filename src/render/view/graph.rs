//! The dependency graph of a repository. To stay readable, it gathers projects by layer and folder.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::picture::{Picture, Tone};
use crate::domain::project::listed::ListedProject;
use crate::domain::project::{Project, ProjectKey};

const MAX_BOXES: usize = 40;

#[derive(Serialize)]
pub struct Graph {
    picture: Picture,
    /// What each box stands for, by its `index`.
    groups: Vec<Group>,
    /// Whether any box stands for several projects.
    is_gathered: bool,
}

#[derive(Serialize)]
struct Group {
    /// Set if it is one project.
    project: Option<String>,
    folder: String,
    count: usize,
}

/// The places of the projects in each box, by their layer and the start of their directory.
type Boxes = BTreeMap<(usize, String), Vec<usize>>;

impl Graph {
    /// Draws the projects at these places in `all`. `None` if there are none.
    pub fn of(all: &[ListedProject], chosen: &BTreeMap<usize, Tone>) -> Option<Self> {
        let boxes = finest_boxes(all, chosen);
        let members = Vec::from_iter(boxes.values());
        let box_of: BTreeMap<usize, usize> = (0..)
            .zip(&members)
            .flat_map(|(index, places)| places.iter().map(move |place| (*place, index)))
            .collect();

        // Each box stands in as a project. They come layer by layer, so all before one are known by then.
        let mut stand_ins: Vec<(Project, Tone)> = Vec::new();
        let mut groups = Vec::new();
        for (index, places) in members.iter().enumerate() {
            let group = Group::of(all, places);
            let key = ProjectKey::in_default_workspace(&index.to_string());
            let mut project = Project::new(group.label(), key, Vec::new());
            let direct = places.iter().flat_map(|place| &all[*place].after);
            for before in BTreeSet::from_iter(direct.filter_map(|place| box_of.get(place))) {
                let (before, _) = stand_ins.get(*before)?;
                project
                    .upstream
                    .extend(before.upstream.iter().chain([&before.key]).cloned());
            }
            stand_ins.push((project, places.iter().map(|place| chosen[place]).max()?));
            groups.push(group);
        }
        Some(Self {
            picture: Picture::of(&Vec::from_iter(
                stand_ins.iter().map(|(it, tone)| (it, *tone)),
            ))?,
            is_gathered: groups.iter().any(|group| group.count > 1),
            groups,
        })
    }
}

/// Gives each project a box if there is room, and otherwise gathers them by the deepest folders that fit.
fn finest_boxes(all: &[ListedProject], chosen: &BTreeMap<usize, Tone>) -> Boxes {
    let gathered = |name_of: &dyn Fn(&ListedProject) -> String| {
        let mut boxes = Boxes::new();
        for &place in chosen.keys() {
            let project = &all[place];
            boxes
                .entry((project.layer, name_of(project)))
                .or_default()
                .push(place);
        }
        boxes
    };
    if chosen.len() <= MAX_BOXES {
        return gathered(&|project| project.name.clone());
    }
    let by_depth =
        |depth| gathered(&|it| Vec::from_iter(it.key.dir.split('/').take(depth)).join("/"));
    let deepest = chosen
        .keys()
        .map(|place| all[*place].key.dir.split('/').count())
        .max();
    let finer = (1..=deepest.unwrap_or(0)).map(by_depth);
    finer
        .take_while(|boxes| boxes.len() <= MAX_BOXES)
        .last()
        .unwrap_or_else(|| by_depth(0))
}

impl Group {
    fn of(all: &[ListedProject], places: &[usize]) -> Self {
        let first = &all[places[0]];
        let mut folder = Vec::from_iter(first.key.dir.split('/'));
        for place in places {
            let pairs = folder.iter().zip(all[*place].key.dir.split('/'));
            folder.truncate(pairs.take_while(|(a, b)| *a == b).count());
        }
        Self {
            project: (places.len() == 1).then(|| first.name.clone()),
            folder: folder.join("/"),
            count: places.len(),
        }
    }

    fn label(&self) -> String {
        self.project
            .clone()
            .unwrap_or_else(|| format!("{}/ × {}", self.folder, self.count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::project::listed::listed;

    #[test]
    fn hundreds_of_projects_become_a_few_boxes_that_keep_their_order_and_their_worst_state() {
        let mut projects = Vec::new();
        for stage in ["dev", "prod"] {
            let network = format!("{stage}/network");
            projects.extend(
                (0..300).map(|at| Project::named(&format!("{stage}/apps/{at}"), &[&network])),
            );
            projects.push(Project::named(&network, &[]));
        }
        let all = listed(projects);
        let tone = |at: usize| {
            if all[at].name == "prod/apps/7" {
                Tone::Danger
            } else {
                Tone::Done
            }
        };
        let graph = serde_json::json!(Graph::of(
            &all,
            &(0..all.len()).map(|at| (at, tone(at))).collect()
        ));
        let boxes = graph["picture"]["boxes"].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(
                boxes.map(|it| [&it["name"], &it["tone"]].map(|it| it.as_str().unwrap()))
            ),
            [
                ["dev/network", "done"],
                ["prod/network", "done"],
                ["dev/apps/ × 300", "done"],
                ["prod/apps/ × 300", "danger"]
            ]
        );
        assert_eq!(graph["picture"]["lines"].as_array().unwrap().len(), 2);
    }
}
