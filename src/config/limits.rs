//! The settings of the `[limits]` table. Each default is well above real use.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::values::{Interval, count};

const DAY: u64 = 24 * 3600;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub plan_time: Interval,
    pub apply_time: Interval,
    engine_output_mib: NonZeroUsize,
    pub projects_per_pull: NonZeroUsize,
    pub commands_per_minute: NonZeroUsize,
    pub free_disk_mib: usize,
    pub keep_history: Interval,
    pub keep_audit: Interval,
    pub recheck_access: Interval,
}

impl Limits {
    pub fn engine_output_bytes(&self) -> u64 {
        (self.engine_output_mib.get() as u64).saturating_mul(1 << 20)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            plan_time: Interval::seconds::<3600>(),
            apply_time: Interval::seconds::<{ 6 * 3600 }>(),
            engine_output_mib: count::<256>(),
            projects_per_pull: count::<2_000>(),
            commands_per_minute: count::<60>(),
            free_disk_mib: 64,
            keep_history: Interval::seconds::<{ 90 * DAY }>(),
            keep_audit: Interval::seconds::<{ 365 * DAY }>(),
            recheck_access: Interval::seconds::<60>(),
        }
    }
}
