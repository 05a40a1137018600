//! A time of day that comes every day or every week, and stays put when the clocks change.

use chrono::{NaiveTime, Timelike, Weekday};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::error::{Code, Error, Result};
use super::time::Time;

/// The times of `--daily` or `--weekly`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Calendar {
    /// `None` for every day.
    pub weekday: Option<Weekday>,
    pub time: NaiveTime,
    /// The name of its author's zone, which a clock's environment may lack. `None` if that zone has no name.
    pub time_zone: Option<String>,
}

impl Calendar {
    /// Reads `HH:MM`.
    pub fn daily(text: &str) -> Result<Self, String> {
        let time = NaiveTime::parse_from_str(text.trim(), "%H:%M");
        Ok(Self {
            weekday: None,
            time: time.map_err(|_| "write a time of day such as 03:00 or 21:30")?,
            time_zone: TimeZone::system().iana_name().map(str::to_owned),
        })
    }

    /// Reads a day and a time, such as `mon 03:00`.
    pub fn weekly(text: &str) -> Result<Self, String> {
        let read = || {
            let (day, time) = text.trim().split_once([' ', ',', '@'])?;
            Some(Self {
                weekday: Some(day.parse().ok()?),
                ..Self::daily(time).ok()?
            })
        };
        read().ok_or_else(|| "write a day and a time, such as 'mon 03:00'".into())
    }

    /// The first of its times that is later than `time`.
    pub fn next_after(&self, time: Time) -> Result<Time> {
        let zone = match &self.time_zone {
            Some(name) => TimeZone::get(name),
            None => Ok(TimeZone::system()),
        };
        let next =
            zone.and_then(|zone| self.next_in(&zone, Timestamp::from_second(time.timestamp())?));
        let next = next.map_err(|fault| {
            Error::new(
                Code::InvalidInput,
                format!("its next time cannot be found: {fault}"),
            )
        })?;
        Ok(Time::from_timestamp(next.as_second(), 0).unwrap_or(Time::MAX_UTC))
    }

    /// A time that the clocks skip comes as much later as they skip. One that they repeat comes the first time only.
    fn next_in(&self, zone: &TimeZone, after: Timestamp) -> Result<Timestamp, jiff::Error> {
        let time = jiff::civil::Time::new(self.time.hour() as i8, self.time.minute() as i8, 0, 0)?;
        let mut date = zone.to_datetime(after).date();
        loop {
            let from_monday = date.weekday().to_monday_zero_offset() as u32;
            let is_its_day = self
                .weekday
                .is_none_or(|day| day.num_days_from_monday() == from_monday);
            let candidate = zone.to_timestamp(date.to_datetime(time))?;
            if is_its_day && candidate > after {
                return Ok(candidate);
            }
            date = date.tomorrow()?;
        }
    }
}

impl std::fmt::Display for Calendar {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let days = self
            .weekday
            .map_or("daily".into(), |day| format!("every {day}"));
        write!(out, "{days} at {}", self.time.format("%H:%M"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In 2030, Berlin's clocks skip 02:00 to 03:00 on 31 March, and repeat it on 27 October.
    fn next_in_berlin(calendar: &Calendar, after: &str) -> String {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        calendar
            .next_in(&zone, after.parse().unwrap())
            .unwrap()
            .to_string()
    }

    #[test]
    fn a_daily_time_comes_once_on_the_days_when_the_clocks_change() {
        let calendar = Calendar::daily("2:30").unwrap();
        for (after, next) in [
            ("2030-03-30T01:30:00Z", "2030-03-31T01:30:00Z"),
            ("2030-03-31T01:30:00Z", "2030-04-01T00:30:00Z"),
            ("2030-10-26T00:30:00Z", "2030-10-27T00:30:00Z"),
            ("2030-10-27T00:30:00Z", "2030-10-28T01:30:00Z"),
        ] {
            assert_eq!(next_in_berlin(&calendar, after), next);
        }
    }

    #[test]
    fn a_weekly_time_keeps_its_day_and_its_local_hour() {
        let calendar = Calendar::weekly("Monday, 09:00").unwrap();
        assert_eq!(
            next_in_berlin(&calendar, "2030-03-25T08:00:00Z"),
            "2030-04-01T07:00:00Z"
        );
        for text in ["09:00", "mon", "mon 25:00", "someday 09:00"] {
            assert!(Calendar::weekly(text).is_err(), "{text}");
        }
    }
}
