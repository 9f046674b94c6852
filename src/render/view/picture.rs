//! Lays projects out as a picture: a column for each layer, and a line to what is applied later.

use serde::Serialize;

use crate::domain::project::{Project, in_layers, nearest_upstream};

const MAX_DRAWN: usize = 200;
/// The longest label, in characters. A longer name loses its start, as the names in one repository
/// tend to differ at their ends.
const MAX_LABEL: usize = 24;
const BOX: (usize, usize) = (200, 32);
const GAP: (usize, usize) = (56, 12);
const HEADING: usize = 24;

/// How a project is coloured, from the least to the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Idle,
    Done,
    Busy,
    Changes,
    Danger,
}

#[derive(Serialize)]
pub struct Picture {
    width: usize,
    height: usize,
    box_width: usize,
    box_height: usize,
    layers: Vec<Heading>,
    boxes: Vec<Position>,
    /// The lines between boxes, each as the `d` attribute of an SVG path.
    lines: Vec<String>,
}

#[derive(Serialize)]
struct Heading {
    number: usize,
    x: usize,
    /// Its boxes, for a screen that is too narrow for columns.
    members: Vec<Position>,
}

#[derive(Clone, Serialize)]
struct Position {
    x: usize,
    y: usize,
    name: String,
    label: String,
    /// The place of its project among those that were given.
    index: usize,
    tone: Tone,
}

impl Picture {
    /// Lays out projects, each given with its tone. Returns `None` if there are none, or too many
    /// to make out.
    pub fn of(projects: &[(&Project, Tone)]) -> Option<Self> {
        if projects.is_empty() || projects.len() > MAX_DRAWN {
            return None;
        }
        let layered = in_layers(
            projects.iter().enumerate().collect(),
            |(_, (project, _))| project,
        );
        let mut layers = Vec::new();
        let mut boxes = Vec::new();
        for (column, members) in layered.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let x = 1 + column * (BOX.0 + GAP.0);
            for (row, (_, (index, (project, tone)))) in members.iter().enumerate() {
                let y = HEADING + row * (BOX.1 + GAP.1);
                let name = project.name.clone();
                boxes.push(Position {
                    x,
                    y,
                    label: label(&name),
                    name,
                    index: *index,
                    tone: *tone,
                });
            }
            layers.push(Heading {
                number: column + 1,
                x,
                members: boxes[boxes.len() - members.len()..].to_vec(),
            });
        }
        let upstream = nearest_upstream(
            &layered
                .iter()
                .map(|(_, (_, (project, _)))| *project)
                .collect::<Vec<_>>(),
        );
        let pairs = upstream
            .iter()
            .zip(&boxes)
            .flat_map(|(before, to)| before.iter().map(move |from| (*from, to)));
        Some(Self {
            width: boxes.iter().map(|place| place.x + BOX.0 + 1).max()?,
            height: boxes.iter().map(|place| place.y + BOX.1 + GAP.1).max()?,
            box_width: BOX.0,
            box_height: BOX.1,
            lines: pairs.map(|(from, to)| curve(&boxes[from], to)).collect(),
            layers,
            boxes,
        })
    }
}

/// The line from one box to another. It crosses the layers between them in the gap below the first
/// box's row, as a line that passed behind a box would seem to start there.
fn curve(from: &Position, to: &Position) -> String {
    let (x1, y1) = (from.x + BOX.0, from.y + BOX.1 / 2);
    let (x2, y2) = (to.x, to.y + BOX.1 / 2);
    let across_gap = |x: usize, y_start: usize, y_end: usize| {
        let (middle, end) = (x + GAP.0 / 2, x + GAP.0);
        format!("C{middle} {y_start} {middle} {y_end} {end} {y_end}")
    };
    if x2 <= x1 + GAP.0 {
        return format!("M{x1} {y1} {}", across_gap(x1, y1, y2));
    }
    let between_rows = from.y + BOX.1 + GAP.1 / 2;
    let last_gap = x2 - GAP.0;
    format!(
        "M{x1} {y1} {} H{last_gap} {}",
        across_gap(x1, y1, between_rows),
        across_gap(last_gap, between_rows, y2)
    )
}

fn label(name: &str) -> String {
    match name.chars().count().checked_sub(MAX_LABEL) {
        None | Some(0) => name.to_owned(),
        Some(excess) => std::iter::once('…')
            .chain(name.chars().skip(excess + 1))
            .collect(),
    }
}
