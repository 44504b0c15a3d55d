//! The units of time, by all their names.

/// In ascending order of length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
}

impl Unit {
    /// Only the first ten letters of a name count.
    pub fn named(name: &[u8]) -> Option<Self> {
        let mut buffer = [0; 10];
        let lower = &mut buffer[..name.len().min(10)];
        lower.copy_from_slice(&name[..lower.len()]);
        lower.make_ascii_lowercase();
        Some(match &*lower {
            b"us" | b"usec" | b"usecs" | b"usecond" | b"useconds" | b"microsecon" => {
                Self::Microsecond
            }
            b"ms" | b"msec" | b"msecs" | b"msecond" | b"mseconds" | b"millisecon" => {
                Self::Millisecond
            }
            b"s" | b"sec" | b"secs" | b"second" | b"seconds" => Self::Second,
            b"m" | b"min" | b"mins" | b"minute" | b"minutes" => Self::Minute,
            b"h" | b"hr" | b"hrs" | b"hour" | b"hours" => Self::Hour,
            b"d" | b"day" | b"days" => Self::Day,
            b"w" | b"week" | b"weeks" => Self::Week,
            b"mon" | b"mons" | b"month" | b"months" => Self::Month,
            b"qtr" | b"quarter" => Self::Quarter,
            b"y" | b"yr" | b"yrs" | b"year" | b"years" => Self::Year,
            b"dec" | b"decs" | b"decade" | b"decades" => Self::Decade,
            b"c" | b"cent" | b"century" | b"centuries" => Self::Century,
            b"mil" | b"mils" | b"millennium" | b"millennia" => Self::Millennium,
            _ => return None,
        })
    }

    /// The length in microseconds up to an hour, in days up to a week, and in months above that.
    pub fn size(self) -> i64 {
        use super::{HOUR, MINUTE, SECOND};
        [1, 1000, SECOND, MINUTE, HOUR, 1, 7, 1, 3, 12, 120, 1200, 12_000][self as usize]
    }
}
