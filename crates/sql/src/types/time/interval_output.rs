//! Prints intervals, in each `IntervalStyle`.

use super::{HOUR, Interval, MINUTE, SECOND, print_fraction};
use crate::types::{IntervalStyle, append};

/// Years, months, days, hours, minutes, and what remains in microseconds. Each has its own sign.
type Parts = [i64; 6];

pub(crate) fn print(interval: Interval, style: IntervalStyle, out: &mut Vec<u8>) {
    let (months, time) = (i64::from(interval.months), interval.micros);
    let days = interval.days.into();
    let parts = [months / 12, months % 12, days, time / HOUR, time / MINUTE % 60, time % MINUTE];
    match (interval.infinite_sign(), style) {
        (1, _) => out.extend_from_slice(b"infinity"),
        (-1, _) => out.extend_from_slice(b"-infinity"),
        (_, IntervalStyle::Postgres) => postgres(parts, time, out),
        (_, IntervalStyle::Verbose) => verbose(parts, out),
        (_, IntervalStyle::Standard) => standard(parts, time, out),
        (_, IntervalStyle::Iso) => iso(parts, time, out),
    }
}

/// Appends the size of a number of microseconds, as seconds at least `width` digits wide.
fn seconds(micros: i64, width: usize, out: &mut Vec<u8>) {
    append!(out, "{:0width$}", micros.abs() / SECOND);
    print_fraction(micros.abs() % SECOND, out);
}

fn clock([.., hours, minutes, micros]: Parts, width: usize, out: &mut Vec<u8>) {
    append!(out, "{:0width$}:{:02}:", hours.abs(), minutes.abs());
    seconds(micros, 2, out);
}

fn plural(count: i64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// `1 year -2 days +03:00:00`: a plus sign is written only after a negative part.
fn postgres(parts: Parts, time: i64, out: &mut Vec<u8>) {
    let mut before: Option<i64> = None;
    let mut lead = |count: i64, out: &mut Vec<u8>| {
        out.extend(before.map(|_| b' '));
        out.extend((count < 0).then_some(b'-'));
        out.extend((count > 0 && before.is_some_and(i64::is_negative)).then_some(b'+'));
        before = Some(count);
    };
    for (count, unit) in parts.into_iter().zip(["year", "mon", "day"]).filter(|(n, _)| *n != 0) {
        lead(count, out);
        append!(out, "{} {unit}{}", count.abs(), plural(count));
    }
    if time != 0 || parts == [0; 6] {
        lead(time, out);
        clock(parts, 2, out);
    }
}

/// `@ 1 year 2 days ago`: signs are relative to that of the first part.
fn verbose(parts: Parts, out: &mut Vec<u8>) {
    let Some(sign) = parts.into_iter().map(i64::signum).find(|&sign| sign != 0) else {
        return out.extend_from_slice(b"@ 0");
    };
    let [whole @ .., micros] = parts.map(|part| part * sign);
    out.push(b'@');
    for (count, unit) in whole.into_iter().zip(["year", "mon", "day", "hour", "min"]) {
        if count != 0 {
            append!(out, " {count} {unit}{}", plural(count));
        }
    }
    if micros != 0 {
        out.extend_from_slice(if micros < 0 { b" -" } else { b" " });
        seconds(micros, 1, out);
        out.extend_from_slice(if micros.abs() == SECOND { b" sec" } else { b" secs" });
    }
    if sign < 0 {
        out.extend_from_slice(b" ago");
    }
}

/// `1-2` or `3 4:05:06`, or all three with a sign each if the standard has no form for them.
fn standard(parts: Parts, time: i64, out: &mut Vec<u8>) {
    let ([years, months, days, ..], negative) = (parts.map(i64::abs), parts.iter().any(|&n| n < 0));
    let (has_months, has_rest) = (years + months != 0, days != 0 || time != 0);
    if (negative && parts.iter().any(|&part| part > 0)) || (has_months && has_rest) {
        let [a, b, c] =
            [parts[0] + parts[1], parts[2], time].map(|n| if n < 0 { '-' } else { '+' });
        append!(out, "{a}{years}-{months} {b}{days} {c}");
        return clock(parts, 1, out);
    }
    out.extend(negative.then_some(b'-'));
    if has_months {
        append!(out, "{years}-{months}");
    } else if has_rest {
        if days != 0 {
            append!(out, "{days} ");
        }
        clock(parts, 1, out);
    } else {
        out.push(b'0');
    }
}

fn iso(parts: Parts, time: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(if parts == [0; 6] { b"PT0S" } else { b"P" });
    for (count, unit) in parts.into_iter().zip("YMDHM".chars()) {
        out.extend((unit == 'H' && time != 0).then_some(b'T'));
        if count != 0 {
            append!(out, "{count}{unit}");
        }
    }
    let micros = parts[5];
    if micros != 0 {
        out.extend((micros < 0).then_some(b'-'));
        seconds(micros, 1, out);
        out.push(b'S');
    }
}
