//! The result of planning a project.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::outputs::PlannedOutputs;
use super::{Effects, Report};
use crate::domain::project::backend::StateId;

/// The answer to a `PlanRequest`, with the secrets taken out of all that may be stored or shown.
#[derive(Serialize, Deserialize)]
pub struct PlanOutcome {
    pub report: Report,
    /// The plan's effects and the state that it was made against. `None` if the plan failed.
    pub details: Option<PlanDetails>,
}

#[derive(Serialize, Deserialize)]
pub struct PlanDetails {
    #[serde(with = "super::effects::with_names")]
    pub effects: Effects,
    /// The identity of the state that the plan was made against.
    pub backend: StateId,
    /// The path where an apply would write that state, if it is on the runner's machine.
    pub local_state: Option<PathBuf>,
    /// The outputs that the plan changes. Unlike the rest, they may be secret.
    pub outputs: PlannedOutputs,
    /// How many resources it refreshed.
    pub refreshed: usize,
}

impl PlanOutcome {
    pub fn failed(why: String) -> Self {
        Self {
            report: Report::failed(why),
            details: None,
        }
    }

    pub fn effects(&self) -> Option<&Effects> {
        self.details.as_ref().map(|details| &details.effects)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::compare::{Verdict, compare};
    use crate::domain::plan::testing::{change, effects_of, outcome_of};

    #[test]
    fn an_answer_that_was_serialised_still_names_what_differs() {
        let tagged = |team: &str| {
            let after = json!({"tags": {"Cost Centre": team}});
            [change("a.x", &["create"], json!(null), after)]
        };
        let sent = outcome_of(&tagged("fresh"));
        let text = serde_json::to_string(&sent).unwrap();
        let received: PlanOutcome = serde_json::from_str(&text).unwrap();
        assert_eq!(received.report, sent.report);
        assert_eq!(received.effects(), sent.effects());

        let fresh = received.effects().unwrap();
        let Verdict::Differs(found) = compare(&effects_of(&tagged("reviewed")), fresh) else {
            panic!("the tags differ");
        };
        let mentions_the_key = |text: String| text.contains("Cost Centre");
        assert!(mentions_the_key(serde_json::to_string(&found).unwrap()));
        assert!(
            !mentions_the_key(serde_json::to_string(fresh).unwrap()),
            "the stored form has no names"
        );
    }
}
