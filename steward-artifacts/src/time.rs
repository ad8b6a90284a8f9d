//! Points in time and lengths of time. Nothing here reads a clock.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Datelike, Timelike};
use serde::{Serialize, Serializer};

use crate::ArtifactError;
use crate::error::quote;
use crate::field::text_field;

/// A point in time, to the millisecond, in the years 0 to 9999.
///
/// It is read as RFC 3339 with an offset, and written in UTC.
///
/// ```
/// let noon: steward_artifacts::Timestamp = "2030-01-01T14:00:00+02:00".parse()?;
/// assert_eq!(noon.to_string(), "2030-01-01T12:00:00Z");
/// # Ok::<(), steward_artifacts::ArtifactError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of 1970, in UTC.
    pub const EPOCH: Self = Self(0);
    /// The last millisecond of 9999: the latest time that RFC 3339 can write.
    pub const MAX: Self = Self(253_402_300_799_999);
    const MIN: Self = Self(-62_167_219_200_000);

    /// The time that many milliseconds after [`EPOCH`](Self::EPOCH), or the nearest that can be
    /// written.
    pub const fn from_millis(millis: i64) -> Self {
        if millis > Self::MAX.0 {
            Self::MAX
        } else if millis < Self::MIN.0 {
            Self::MIN
        } else {
            Self(millis)
        }
    }

    /// Milliseconds since [`EPOCH`](Self::EPOCH).
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The time that much later, and at most [`MAX`](Self::MAX).
    #[must_use]
    pub fn saturating_add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(duration)))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn saturating_duration_since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// Every record carries a time, so it is written without allocating.
    fn with_text<T>(self, then: impl FnOnce(&str) -> T) -> T {
        let time = DateTime::from_timestamp_millis(self.0).unwrap_or_default().naive_utc();
        let fraction = time.nanosecond() / 1_000_000;
        let mut text = *b"0000-00-00T00:00:00.000Z";
        for (digits, mut number) in [
            (0..4, time.year().unsigned_abs()),
            (5..7, time.month()),
            (8..10, time.day()),
            (11..13, time.hour()),
            (14..16, time.minute()),
            (17..19, time.second()),
            (20..23, fraction),
        ] {
            for digit in text[digits].iter_mut().rev() {
                *digit += (number % 10) as u8;
                number /= 10;
            }
        }
        let len = if fraction == 0 { 20 } else { 24 };
        text[len - 1] = b'Z';
        then(str::from_utf8(&text[..len]).unwrap_or_default())
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => millis(after),
            Err(before) => -millis(before.duration()),
        })
    }
}

impl FromStr for Timestamp {
    type Err = ArtifactError;

    fn from_str(text: &str) -> Result<Self, ArtifactError> {
        DateTime::parse_from_rfc3339(text)
            // As `date +%z` writes it, the offset has no colon.
            .or_else(|_| DateTime::parse_from_str(text, "%Y-%m-%dT%H:%M:%S%.f%z"))
            .map(|time| Self::from_millis(time.timestamp_millis()))
            .map_err(|_| ArtifactError::Timestamp(quote(text)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.with_text(|text| f.pad(text))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.with_text(|text| to.serialize_str(text))
    }
}

text_field!(Timestamp, "a time with an offset, such as `2030-01-01T12:00:00Z`", {
    "type": "string",
    "format": "date-time"
});

/// A length of time, written with its unit: `200ms`, `10m`, `1h 30m`, `2days`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(Duration);

impl Span {
    /// The same length as a [`Duration`].
    pub const fn as_duration(self) -> Duration {
        self.0
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

impl FromStr for Span {
    type Err = ArtifactError;

    fn from_str(text: &str) -> Result<Self, ArtifactError> {
        let refuse = |help| ArtifactError::Span { text: quote(text), help };
        // To `humantime`, `10M` is ten months: a deadline 43,830 times later than its author meant.
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(refuse("`M` is ambiguous; write `m` for minutes or `months`"));
        }
        if !text.contains(char::is_alphabetic) {
            return Err(refuse("it needs a unit, as in `30s`, `10m` or `2h`"));
        }
        humantime::parse_duration(text).map(Self).map_err(|error| match error {
            humantime::DurationError::NumberOverflow => refuse("it is too long or too fine"),
            _ => refuse("write numbers with lowercase units, as in `200ms`, `10m` or `1h 30m`"),
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&humantime::format_duration(self.0).to_string())
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_duration(self.0))
    }
}

text_field!(Span, "a length of time with its unit, such as `10m`", {
    "type": "string",
    "pattern": "^ *[0-9].*[a-z] *$",
    "examples": ["200ms", "10m", "1h 30m"]
});
