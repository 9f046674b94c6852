//! The view of what plans add up to.

use serde::Serialize;

use crate::domain::plan::{Action, Totals};

#[derive(Clone, Default, Serialize)]
pub(super) struct Tally {
    #[serde(flatten)]
    pub totals: Totals,
    /// Destroys and replacements together.
    pub destructive: usize,
    /// The counts that are not zero.
    counts: Vec<Count>,
}

#[derive(Clone, Serialize)]
struct Count {
    action: Action,
    count: usize,
}

impl From<Totals> for Tally {
    fn from(totals: Totals) -> Self {
        let counts = [
            (Action::Add, totals.add),
            (Action::Change, totals.change),
            (Action::Replace, totals.replace),
            (Action::Destroy, totals.destroy),
            (Action::Import, totals.import),
            (Action::Move, totals.moves),
            (Action::Forget, totals.forget),
            (Action::Other, totals.other),
            (Action::Output, totals.output),
        ];
        let counts = counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(action, count)| Count { action, count });
        Self {
            totals,
            destructive: totals.destructive(),
            counts: counts.collect(),
        }
    }
}
