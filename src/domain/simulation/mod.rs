//! Random histories, played against the decision code, with the promises checked after every step.
//!
//! `outside` is what really happens: the forge, the infrastructure, and what people have seen. `server` strings the
//! decisions together as the workflows do, and hears of the outside late, twice or never. `checks` trusts only the
//! outside. The stringing itself is a model, so the real workflows are for the scenarios to test.

mod checks;
mod outside;
mod server;

use fastrand::Rng;

use self::outside::{Outside, PROJECTS};
use self::server::{Ending, Server};
use super::rollout::target::TargetState;

const STEPS: usize = 120;

#[derive(Clone, Copy, Debug)]
enum Event {
    Open {
        project: usize,
        also: usize,
    },
    Push {
        pull: usize,
        project: usize,
        reverts: bool,
    },
    Approve(usize),
    Merge(usize),
    PushDirectly(usize),
    Drift(usize),
    /// Any pull, at any time, any number of times. For most changes none ever comes.
    Webhook(usize),
    Poll,
    Plan(usize),
    Show(usize),
    Prepare(usize),
    Start(usize),
    End(usize, Ending),
    Crash,
    GoSilent(usize),
    Lock(usize),
    Unlock,
    Retry(usize),
    Resolve(usize),
}

struct History {
    outside: Outside,
    server: Server,
}

impl Event {
    fn random(random: &mut Rng) -> Self {
        let any = random.usize(..);
        let project = random.usize(0..PROJECTS.len());
        match random.usize(0..100) {
            0..5 => Self::Open {
                project,
                also: any % PROJECTS.len(),
            },
            5..8 => Self::Push {
                pull: any,
                project,
                reverts: random.bool(),
            },
            8..12 => Self::Approve(any),
            12..18 => Self::Merge(any),
            18 => Self::PushDirectly(project),
            19 => Self::Drift(project),
            20..28 => Self::Webhook(any),
            28..34 => Self::Poll,
            34..46 => Self::Plan(any),
            46..56 => Self::Show(any),
            56..66 => Self::Prepare(any),
            66..76 => Self::Start(any),
            76..83 => Self::End(any, Ending::Applied),
            83..85 => Self::End(any, Ending::Failed),
            85 => Self::End(any, Ending::Died),
            86..88 => Self::Crash,
            88..90 => Self::GoSilent(any),
            90 => Self::Lock(project),
            91..93 => Self::Unlock,
            93..98 => Self::Retry(any),
            _ => Self::Resolve(any),
        }
    }
}

impl History {
    fn play(&mut self, event: Event) {
        let Self { outside, server } = self;
        outside.now += 1;
        match event {
            Event::Open { project, also } => outside.open(&[project, also]),
            Event::Push {
                pull,
                project,
                reverts,
            } => outside.push(pull, project, reverts),
            Event::Approve(pull) => outside.approve(pull),
            Event::Merge(pull) => outside.merge(pull),
            Event::PushDirectly(project) => outside.push_directly(project),
            Event::Drift(project) => outside.drift(project),
            Event::Webhook(pull) => server.hear_of(outside, pull),
            Event::Poll => server.poll(outside),
            Event::Plan(pull) => server.plan(outside, pull),
            Event::Show(pull) => server.show(outside, pull),
            Event::Prepare(target) => server.prepare(outside, target),
            Event::Start(target) => server.start(outside, target),
            Event::End(engine, ending) => server.end(outside, engine, ending),
            Event::Crash => server.crash(),
            Event::GoSilent(engine) => server.give_up_on(outside, engine),
            Event::Lock(project) => server.lock(outside, project),
            Event::Unlock => server.unlock(outside),
            Event::Retry(target) => server.retry(outside, target),
            Event::Resolve(target) => server.resolve(outside, target),
        }
        checks::always(outside, server);
    }

    /// Goes round until a round changes nothing. With `people`, whatever waits for one gets its answer.
    fn come_to_rest(&mut self, people: bool) {
        let work = [
            Event::Poll,
            Event::Prepare(0),
            Event::Start(0),
            Event::End(0, Ending::Applied),
        ];
        let answers = [Event::Unlock, Event::Resolve(0), Event::Retry(0)];
        self.outside.now += outside::GRACE;
        for _ in 0..STEPS {
            let before = self.server.states();
            work.iter()
                .chain(answers.iter().filter(|_| people))
                .for_each(|event| self.play(*event));
            if before == self.server.states() && !before.contains(&TargetState::Running) {
                return;
            }
        }
        panic!("it never comes to rest");
    }
}

/// Returns how many changes were applied, and every state that a target was in.
fn play_history(seed: u64) -> (usize, Vec<&'static str>) {
    let mut random = Rng::with_seed(seed);
    let mut history = History {
        outside: Outside::new(),
        server: Server::default(),
    };
    let mut states = Vec::new();
    for _ in 0..STEPS {
        let event = Event::random(&mut random);
        history.play(event);
        states.extend(
            history
                .server
                .targets
                .iter()
                .map(|target| target.state.word()),
        );
    }
    history.come_to_rest(false);
    checks::at_rest(&history.outside, &history.server);
    history.come_to_rest(true);
    checks::once_mended(&history.outside, &history.server);
    (history.outside.applies, states)
}

#[test]
fn the_promises_hold_in_random_histories() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |number| number.parse().unwrap());
    let first: u64 = setting("PLANWIRE_SEED", 0);
    let count: u64 = setting("PLANWIRE_HISTORIES", 2_000);
    let mut applies = 0;
    let mut reached = std::collections::BTreeSet::new();
    for seed in first..first + count {
        let played = std::panic::catch_unwind(|| play_history(seed));
        let (applied, states) = played
            .unwrap_or_else(|_| panic!("PLANWIRE_SEED={seed} PLANWIRE_HISTORIES=1 repeats it"));
        applies += applied;
        reached.extend(states);
    }
    println!("{count} histories, in which {applies} changes were applied");
    let wanted = [
        "applied",
        "deferred",
        "failed",
        "held",
        "resolved",
        "superseded",
        "unchanged",
        "unknown",
        "waiting",
    ];
    assert!(
        count < 1_000 || wanted.iter().all(|state| reached.contains(state)),
        "only {reached:?} were reached"
    );
}
