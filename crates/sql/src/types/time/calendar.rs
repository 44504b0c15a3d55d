//! The proleptic Gregorian calendar. Year 0 is 1 BC, and day 0 is 2000-01-01.
//!
//! The arithmetic is here because PostgreSQL's range, 4714 BC to 5874897 AD, is wider than that of
//! the date libraries.

/// The calendar repeats every 400 years.
pub(super) const DAYS_PER_ERA: i64 = 146_097;

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn from_days(days: i64) -> Self {
        let (era, day) =
            ((days - 60).div_euclid(DAYS_PER_ERA), (days - 60).rem_euclid(DAYS_PER_ERA));
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (year * 365 + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        let (year, day) = (2000 + era * 400 + year, day - (153 * month + 2) / 5 + 1);
        match month {
            ..10 => Self { year, month: month + 3, day },
            _ => Self { year: year + 1, month: month - 9, day },
        }
    }

    pub fn first_of(year: i64, month: i64) -> Self {
        Self { year, month, day: 1 }
    }

    /// Counting years from March puts the leap day last.
    pub fn days(self) -> i64 {
        let Self { year, month, day } = self;
        let (year, month) =
            if month > 2 { (year - 2000, month - 3) } else { (year - 2001, month + 9) };
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
        era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + (153 * month + 2) / 5 + day + 59
    }

    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month) && (1..=self.month_length()).contains(&self.day)
    }

    pub fn month_length(self) -> i64 {
        Self::first_of(self.year, self.month + 1).days() - Self { day: 1, ..self }.days()
    }

    /// A day that the new month lacks becomes its last.
    pub fn add_months(self, months: i64) -> Self {
        let months = self.year * 12 + self.month - 1 + months;
        let first = Self::first_of(months.div_euclid(12), months.rem_euclid(12) + 1);
        Self { day: self.day.min(first.month_length()), ..first }
    }

    /// From 0 for Sunday.
    pub fn weekday(self) -> i64 {
        (self.days() + 6).rem_euclid(7)
    }

    /// From 1 for Monday.
    pub fn iso_weekday(self) -> i64 {
        (self.weekday() + 6) % 7 + 1
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - Self::first_of(self.year, 1).days() + 1
    }

    /// The year and the number of the week, which belongs to the year that its Thursday is in.
    pub fn iso_week(self) -> (i64, i64) {
        let thursday = Self::from_days(self.days() + 4 - self.iso_weekday());
        (thursday.year, (thursday.day_of_year() + 6) / 7)
    }

    /// The year as it is written before `AD` or `BC`.
    pub fn year_of_era(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }
}
