//! The histogram of how long plans and applies take.

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

const SECONDS: [f64; 12] = [
    0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 1800.0, 3600.0,
];

type Labels = [(&'static str, &'static str); 2];
pub type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub struct RunTimes(pub Histograms);

impl Default for RunTimes {
    fn default() -> Self {
        let times = Self(Family::new_with_constructor(|| Histogram::new(SECONDS)));
        // A series that begins only with its first value has no increase to alert on.
        for (kind, has_failed) in [
            ("plan", false),
            ("plan", true),
            ("apply", false),
            ("apply", true),
        ] {
            drop(times.0.get_or_create(&labels(kind, has_failed)));
        }
        times
    }
}

impl RunTimes {
    pub fn observe(&self, kind: &'static str, has_failed: bool, time: Duration) {
        self.0
            .get_or_create(&labels(kind, has_failed))
            .observe(time.as_secs_f64());
    }
}

fn labels(kind: &'static str, has_failed: bool) -> Labels {
    [
        ("kind", kind),
        ("outcome", if has_failed { "failure" } else { "success" }),
    ]
}
