//! ISO 8601 for any int64 of milliseconds, in the proleptic Gregorian calendar.

use crate::text::Output;

const DAYS_IN_400_YEARS: i64 = 146_097;
const DAYS_FROM_MARCH_0000_TO_1970: i64 = 719_468;

pub fn write_iso(out: &mut Output, ms: i64, with_fraction: bool) {
    write_seconds(out, ms, 7);
    if with_fraction {
        padded::<3>(out, ".", ms.rem_euclid(1000));
    }
    out.put("Z");
}

/// Java pads a signed year less, and drops a fraction's trailing zeros.
pub fn write_java_iso(out: &mut Output, ms: i64) {
    write_seconds(out, ms, 5);
    match ms.rem_euclid(1000) {
        0 => {}
        fraction if fraction % 100 == 0 => padded::<1>(out, ".", fraction / 100),
        fraction if fraction % 10 == 0 => padded::<2>(out, ".", fraction / 10),
        fraction => padded::<3>(out, ".", fraction),
    }
    out.put("Z");
}

fn write_seconds(out: &mut Output, ms: i64, signed_year_width: usize) {
    let (year, month, day) = civil(ms.div_euclid(86_400_000));
    if (0..=9999).contains(&year) {
        padded::<4>(out, "", year);
    } else {
        out.put(&format!("{year:+0signed_year_width$}"));
    }
    let of_day = ms.rem_euclid(86_400_000);
    padded::<2>(out, "-", month);
    padded::<2>(out, "-", day);
    padded::<2>(out, "T", of_day / 3_600_000);
    padded::<2>(out, ":", of_day / 60_000 % 60);
    padded::<2>(out, ":", of_day / 1000 % 60);
}

/// Year, month and day. Years are counted from March, which puts the leap day last.
fn civil(days_since_1970: i64) -> (i64, i64, i64) {
    let days = days_since_1970 + DAYS_FROM_MARCH_0000_TO_1970;
    let (cycle, of_cycle) = (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
    let year = (of_cycle - of_cycle / 1460 + of_cycle / 36_524 - of_cycle / 146_096) / 365;
    let of_year = of_cycle - (365 * year + year / 4 - year / 100);
    let since_march = (5 * of_year + 2) / 153;
    let day = of_year - (153 * since_march + 2) / 5 + 1;
    let month = (since_march + 2) % 12 + 1;
    (cycle * 400 + year + i64::from(month <= 2), month, day)
}

#[inline(always)]
fn padded<const WIDTH: usize>(out: &mut Output, separator: &str, mut number: i64) {
    let mut digits = [b'0'; WIDTH];
    for digit in digits.iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    out.put(separator);
    out.bytes.extend_from_slice(&digits);
}
