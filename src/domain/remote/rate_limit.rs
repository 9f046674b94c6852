//! How soon a service may be called again. Every job shares this, so one that hears of a limit
//! holds back the rest.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::{RemoteError, RemoteResult};

/// The first pause after a rate limit that names no time. It is what GitHub asks for.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_secs(3600);

/// Returns how often a run of this many projects shows its progress. Slack takes about one edit a
/// second, and each showing costs in proportion to the run.
pub fn progress_interval(projects: usize) -> Duration {
    Duration::from_millis(20).saturating_mul(projects.clamp(100, 3_000) as u32)
}

/// The rate limits that have been hit, by whatever the service counts separately.
#[derive(Default)]
pub struct Pauses(HashMap<String, Pause>);

struct Pause {
    until: Instant,
    length: Duration,
}

impl Pauses {
    pub fn check(&self, quota: &str, now: Instant) -> RemoteResult<()> {
        match self.0.get(quota).filter(|pause| pause.until > now) {
            Some(pause) => Err(RemoteError::RateLimited(pause.until - now)),
            None => Ok(()),
        }
    }

    /// Starts a pause, and returns how long it is. With no time `asked`, one that follows hard on
    /// another is twice as long.
    pub fn begin(&mut self, quota: &str, asked: Option<Duration>, now: Instant) -> Duration {
        let length = match (asked, self.0.get(quota)) {
            (Some(asked), _) => asked,
            // This call was already on its way when the pause began.
            (None, Some(last)) if last.until > now => return last.until - now,
            (None, Some(last)) if last.until + FIRST_PAUSE > now => {
                (last.length * 2).max(FIRST_PAUSE)
            }
            (None, _) => FIRST_PAUSE,
        };
        let length = length.clamp(Duration::from_secs(1), MAX_PAUSE);
        let until = self
            .0
            .get(quota)
            .map_or(now + length, |last| last.until.max(now + length));
        self.0.insert(quota.to_owned(), Pause { until, length });
        until - now
    }
}

/// Lets a burst of writes through at once, and after that one in each `gap`.
pub struct Throttle {
    burst: u32,
    gap: Duration,
    /// When the writes so far would have ended, had each waited its gap.
    booked_until: Option<Instant>,
}

impl Throttle {
    pub const fn new(burst: u32, gap: Duration) -> Self {
        Self {
            burst,
            gap,
            booked_until: None,
        }
    }

    /// Books a write, and returns how long it has to wait.
    pub fn book(&mut self, now: Instant) -> Duration {
        let until = self.booked_until.map_or(now, |until| until.max(now)) + self.gap;
        self.booked_until = Some(until);
        (until - now).saturating_sub(self.gap * self.burst)
    }
}

/// A sliding window, which lets so many through in any period. Whoever has to wait is given a turn,
/// in order.
pub struct Window {
    most: usize,
    period: Duration,
    /// The last `most` turns that were given, oldest first.
    given: VecDeque<Instant>,
    waiting: HashMap<String, Instant>,
}

impl Window {
    pub fn new(most: usize, period: Duration) -> Self {
        Self {
            most,
            period,
            given: VecDeque::new(),
            waiting: HashMap::new(),
        }
    }

    /// Returns how long `asker` has to wait. Zero uses up its turn. Until then, asking again keeps
    /// its place.
    pub fn wait(&mut self, asker: &str, now: Instant) -> Duration {
        let turn = self
            .waiting
            .remove(asker)
            .filter(|turn| *turn + self.period > now);
        let turn = turn.unwrap_or_else(|| self.next_turn(now));
        if turn > now {
            self.waiting.insert(asker.to_owned(), turn);
        }
        turn.saturating_duration_since(now)
    }

    fn next_turn(&mut self, now: Instant) -> Instant {
        self.waiting.retain(|_, turn| *turn + self.period > now);
        let oldest = if self.given.len() < self.most {
            None
        } else {
            self.given.pop_front()
        };
        let turn = oldest.map_or(now, |oldest| now.max(oldest + self.period));
        self.given.push_back(turn);
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_pause_holds_back_its_own_quota_and_grows_if_no_time_is_named() {
        let mut pauses = Pauses::default();
        let start = Instant::now();
        assert_eq!(pauses.begin("core", Some(SECOND * 7), start), SECOND * 7);
        assert_eq!(
            pauses.begin("core", Some(SECOND), start),
            SECOND * 7,
            "a pause is never cut short"
        );
        assert_eq!(
            pauses
                .check("core", start + SECOND)
                .unwrap_err()
                .to_string(),
            "rate limited for 6 s"
        );
        assert!(
            pauses.check("search", start).is_ok()
                && pauses.check("core", start + SECOND * 7).is_ok()
        );

        let lengths = [10, 20, 70, 190, 9000]
            .map(|at| pauses.begin("other", None, start + SECOND * at).as_secs());
        assert_eq!(lengths, [60, 50, 120, 240, 60]);
        assert_eq!(
            pauses.begin("other", Some(Duration::MAX), start + SECOND * 9000),
            MAX_PAUSE
        );
    }

    #[test]
    fn a_window_gives_turns_in_order_and_keeps_each_askers_place() {
        let mut window = Window::new(2, SECOND * 10);
        let start = Instant::now();
        let asked = [
            ("a", 0),
            ("a", 1),
            ("a", 2),
            ("b", 2),
            ("c", 2),
            ("b", 5),
            ("a", 10),
            ("a", 10),
            ("b", 11),
        ];
        let waits = asked.map(|(asker, at)| window.wait(asker, start + SECOND * at).as_secs());
        assert_eq!(waits, [0, 0, 8, 9, 18, 6, 0, 11, 0]);
    }

    #[test]
    fn a_larger_run_shows_its_progress_less_often() {
        assert_eq!(
            [0, 100, 1_500, usize::MAX].map(|projects| progress_interval(projects).as_secs()),
            [2, 2, 30, 60]
        );
    }

    #[test]
    fn writes_go_at_once_until_the_burst_is_spent() {
        let mut throttle = Throttle::new(2, SECOND);
        let start = Instant::now();
        let waits = [0, 0, 0, 1, 60, 60, 60].map(|at| throttle.book(start + SECOND * at).as_secs());
        assert_eq!(waits, [0, 0, 1, 1, 0, 0, 1]);
    }
}
