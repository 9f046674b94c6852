//! Seeded histories of merges, played against the real server and engine, with the promises checked
//! after every step.
//!
//! `events` picks what happens next, and `history` does it. `outside` records what has really
//! happened, and `checks` goes by that record alone. Each apply waits in `engines` until the
//! history says how it ends.

mod checks;
mod engines;
mod events;
mod history;
mod outside;

use std::collections::BTreeSet;

use fastrand::Rng;
use testkit::forge::Kind;

use self::events::Event;
use self::history::History;
use crate::support::*;

const STEPS: usize = 50;
/// Its history has a failure, a hold and an engine that dies.
const USUAL_SEED: u64 = 5;

#[tokio::test]
async fn the_promises_hold_in_seeded_histories() {
    let first = setting("PLANWIRE_SEED", USUAL_SEED);
    let count = setting("PLANWIRE_HISTORIES", 1);
    let mut applied = 0;
    let mut states = BTreeSet::new();
    for seed in first..first + count {
        println!("PLANWIRE_SEED={seed} repeats this history:");
        let mut world = world_on(Kind::GitHub).await;
        let mut history = History::begin(&mut world).await;
        let mut random = Rng::with_seed(seed);
        for _ in 0..STEPS {
            let event = Event::random(&mut random, history.is_server_down());
            history.play(event).await;
            states.extend(history.target_states().await);
        }
        history.come_to_rest().await;
        history.mend().await;
        applied += history.outside.changes_applied;
        world.check_complaints().await;
    }
    report(&format!(
        "{count} histories applied {applied} changes, and had projects that were {states:?}"
    ));
    assert!(applied > 0, "nothing was applied, so nothing was checked");
}
