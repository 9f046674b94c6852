//! Freezes that come back every week.

use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, TimeDelta, Weekday};
use chrono_tz::Tz;
use serde::{Deserialize, Deserializer};

use crate::domain::Timestamp;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct WeeklyFreeze {
    #[cfg_attr(test, schemars(with = "String"))]
    from: TimeOfWeek,
    #[cfg_attr(test, schemars(with = "String"))]
    until: TimeOfWeek,
    #[cfg_attr(test, schemars(with = "String"))]
    #[serde(deserialize_with = "time_zone")]
    time_zone: Tz,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct TimeOfWeek(Weekday, NaiveTime);

/// One week's freeze.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FreezeWindow {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl TryFrom<String> for TimeOfWeek {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = || {
            let (day, time) = text.trim().split_once(' ')?;
            Some(Self(day.parse().ok()?, time.trim().parse().ok()?))
        };
        read().ok_or("write a day and a time on the 24-hour clock, such as \"Fri 18:00\"")
    }
}

fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tz, D::Error> {
    let mistake = "write the name of a time zone, such as \"Europe/Berlin\" or \"UTC\"";
    let name = String::deserialize(deserializer)?;
    name.parse().map_err(|_| serde::de::Error::custom(mistake))
}

impl WeeklyFreeze {
    /// Returns the window that `now` is in, or else the next one.
    pub fn window_at(&self, now: Timestamp) -> Option<FreezeWindow> {
        let today = DateTime::from_timestamp_millis(now)?
            .with_timezone(&self.time_zone)
            .date_naive();
        let TimeOfWeek(first_day, start) = self.from;
        let TimeOfWeek(last_day, end) = self.until;
        let days = match last_day.days_since(first_day) {
            0 if end <= start => 7,
            days => days,
        };
        let window = |day: NaiveDate| {
            Some(FreezeWindow {
                start: self.moment(day, start)?,
                end: self.moment(day + Days::new(days.into()), end)?,
            })
        };
        let candidates = (today - Days::new(7)).iter_days().take(15);
        let mut windows = candidates
            .filter(|day| day.weekday() == first_day)
            .filter_map(window);
        windows.find(|window| window.end > now)
    }

    /// A time that the clocks pass twice is the first of them, and one that they skip is an hour later.
    fn moment(&self, day: NaiveDate, time: NaiveTime) -> Option<Timestamp> {
        let local = day.and_time(time);
        let moment = [local, local + TimeDelta::hours(1)]
            .iter()
            .find_map(|it| it.and_local_timezone(self.time_zone).earliest());
        Some(moment?.timestamp_millis())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn window(from: &str, until: &str, now: &str) -> [String; 2] {
        let freeze = json!({"from": from, "until": until, "time_zone": "Europe/Berlin"});
        let freeze: WeeklyFreeze = serde_json::from_value(freeze).unwrap();
        let now = DateTime::parse_from_rfc3339(now)
            .unwrap()
            .timestamp_millis();
        let FreezeWindow { start, end } = freeze.window_at(now).unwrap();
        [start, end].map(|it| {
            DateTime::from_timestamp_millis(it)
                .unwrap()
                .format("%d %R")
                .to_string()
        })
    }

    #[test]
    fn a_window_follows_the_local_clock() {
        // Berlin's clocks go from 02:00 to 03:00 on Sunday 29 March 2026.
        let weekend = |now| window("Fri 18:00", "monday 8:00", now);
        assert_eq!(weekend("2026-03-25T12:00:00Z"), ["27 17:00", "30 06:00"]);
        assert_eq!(weekend("2026-03-30T05:59:59Z"), ["27 17:00", "30 06:00"]);
        assert_eq!(weekend("2026-03-30T06:00:00Z"), ["03 16:00", "06 06:00"]);

        let now = "2026-03-28T12:00:00Z";
        assert_eq!(
            window("Sun 02:30", "Sun 09:00", now),
            ["29 01:30", "29 07:00"]
        );
        assert_eq!(
            window("Sat 20:00", "Sat 19:00", now),
            ["21 19:00", "28 18:00"]
        );
    }
}
