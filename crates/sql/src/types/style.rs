//! What reading, printing and converting values takes from the session.

use super::time::Zone;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub zone: Zone,
    pub date_order: DateOrder,
    pub intervals: IntervalStyle,
    /// Above zero, a float is printed in the fewest digits that read back as it.
    pub extra_float_digits: i8,
    /// Whether `bytea` is printed with octal escapes, rather than in hexadecimal.
    pub escapes_bytes: bool,
    /// When the transaction began. It is there only for a statement that may ask.
    pub now: Option<i64>,
}

impl Style {
    pub const DEFAULT: Self = Self {
        zone: Zone::UTC,
        date_order: DateOrder::MonthFirst,
        intervals: IntervalStyle::Postgres,
        extra_float_digits: 1,
        escapes_bytes: false,
        now: None,
    };
}

/// How to read a date such as `01/02/03`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "`Day` alone would not name an order")]
pub(crate) enum DateOrder {
    MonthFirst,
    DayFirst,
    YearFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IntervalStyle {
    Postgres,
    Verbose,
    Standard,
    Iso,
}
