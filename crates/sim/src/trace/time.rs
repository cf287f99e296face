//! Times as exports and spreadsheets write them. How to read them is decided once for a column.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use stillup_protocol::{Moment, words};

words! {
    pub enum DateOrder {
        DayFirst = "dmy",
        MonthFirst = "mdy",
    }
}

words! {
    pub enum TimeUnit {
        Seconds = "s",
        Millis = "ms",
        Micros = "us",
        Nanos = "ns",
        /// A spreadsheet's serial dates.
        Days = "days",
    }
}

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell {
    Number(f64),
    Date(Date),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Date {
    year: i16,
    /// The other two parts, as they are written, and their order if the writing shows it.
    parts: [i8; 2],
    order: Option<DateOrder>,
    millis_of_day: i64,
    offset_secs: Option<i32>,
}

/// The place in the column of a cell that cannot be read, and why.
pub type Unclear = (usize, String);

impl Cell {
    pub fn parse(text: &str) -> Option<Self> {
        let exact = || scientific(text).filter(|(_, is_whole)| *is_whole).map(|(number, _)| number);
        number(text)
            .or_else(exact)
            .map(Self::Number)
            .or_else(|| date(&text.to_lowercase()).map(Self::Date))
    }
}

/// A number such as 1.74E+12, and whether it still has all of its whole digits.
pub fn scientific(text: &str) -> Option<(f64, bool)> {
    let text = text.to_lowercase().replace(',', ".");
    let (mantissa, exponent) = text.split_once("e+")?;
    let is_whole = mantissa.chars().filter(char::is_ascii_digit).count() > exponent.parse().ok()?;
    Some((text.parse().ok()?, is_whole))
}

/// With a decimal point or comma, or with groups of thousands.
fn number(text: &str) -> Option<f64> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts: Vec<&str> = text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let marks: Vec<char> = text.chars().filter(|c| !c.is_ascii_digit()).collect();
    let has_fraction = marks
        .last()
        .is_some_and(|last| ",.".contains(*last) && (marks.len() == 1 || marks[0] != *last));
    let (whole, fraction) = parts.split_at(parts.len() - usize::from(has_fraction));
    let fits = parts.iter().all(|part| is_digits(part))
        && whole.iter().skip(1).all(|group| group.len() == 3);
    fits.then(|| format!("{}.{}0", whole.concat(), fraction.concat()).parse().ok())?
}

fn date(text: &str) -> Option<Date> {
    let colon = text.find(':')?;
    let clock_at = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let (day, rest) = text.split_at(clock_at);
    let (clock, tail) = rest.split_at(
        rest.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(rest.len()),
    );
    let mut clock = clock.split(':');
    let (mut hour, minute): (i64, i64) = (clock.next()?.parse().ok()?, clock.next()?.parse().ok()?);
    let second: f64 =
        clock.next().map_or(Some(0.0), |second| second.replace(',', ".").parse().ok())?;
    let mut zone = tail.trim();
    for (words, from) in [(["am", "上午"], 0), (["pm", "下午"], 12)] {
        if zone.starts_with(words[0]) || day.contains(words[1]) {
            (hour, zone) = (hour % 12 + from, zone.trim_start_matches(words[0]).trim());
        }
    }
    let offset_secs =
        match zone.trim_start_matches("utc").trim_start_matches("gmt").trim_end_matches(" utc") {
            _ if zone.is_empty() => None,
            "" | "z" => Some(0),
            offset => {
                let (sign, digits) =
                    offset.split_at_checked(1).filter(|(sign, _)| "+-".contains(*sign))?;
                let (hours, minutes) = digits
                    .split_once(':')
                    .or_else(|| digits.split_at_checked(digits.len().min(2)))?;
                let minutes: u8 = if minutes.is_empty() { 0 } else { minutes.parse().ok()? };
                let secs = i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes) * 60;
                Some(if sign == "-" { -secs } else { secs })
            }
        };
    let numbers: Vec<&str> =
        day.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
    let named =
        MONTHS.iter().position(|month| day.contains(month)).map(|index| (index + 1).to_string());
    let (year, parts, order) = match (&*numbers, named.as_deref()) {
        ([year, day], Some(month)) if year.len() == 4 => {
            (year, [month, *day], Some(DateOrder::MonthFirst))
        }
        ([day, year], Some(month)) => (year, [month, *day], Some(DateOrder::MonthFirst)),
        ([year, month, day], None) if year.len() == 4 => {
            (year, [*month, *day], Some(DateOrder::MonthFirst))
        }
        ([a, b, year], None) => (year, [*a, *b], day.contains('.').then_some(DateOrder::DayFirst)),
        _ => return None,
    };
    let year = year.parse::<i16>().ok().map(|year| if year < 100 { year + 2000 } else { year })?;
    let millis_of_day = (hour.checked_mul(60)?.checked_add(minute)?)
        .checked_mul(60_000)?
        .checked_add((second * 1000.0).round() as i64)?;
    let parts = [parts[0].parse().ok()?, parts[1].parse().ok()?];
    (hour < 24 && minute < 60 && second <= 60.0).then_some(Date {
        year,
        parts,
        order,
        millis_of_day,
        offset_secs,
    })
}

/// `named` is the unit that the column's name gives, and the others are the user's word.
pub fn resolve(
    cells: &[Cell],
    named: Option<TimeUnit>,
    unit: Option<TimeUnit>,
    order: Option<DateOrder>,
) -> Result<Vec<Moment>, Unclear> {
    let numbers: Vec<f64> = cells
        .iter()
        .map_while(|it| if let Cell::Number(n) = it { Some(*n) } else { None })
        .collect();
    let dates: Vec<Date> = cells
        .iter()
        .map_while(|it| if let Cell::Date(date) = it { Some(*date) } else { None })
        .collect();
    match numbers.len().max(dates.len()) {
        alike if alike < cells.len() => {
            Err((alike, "numbers and dates are mixed; write every time one way".to_owned()))
        }
        _ if dates.is_empty() => resolve_numbers(&numbers, named, unit),
        _ => resolve_dates(&dates, order),
    }
}

fn resolve_numbers(
    numbers: &[f64],
    named: Option<TimeUnit>,
    unit: Option<TimeUnit>,
) -> Result<Vec<Moment>, Unclear> {
    // From 2001 to 2286 since 1970, or from 1982 to 2119 in a spreadsheet.
    let by_size = |number: f64| match number {
        1e9..1e10 => Some(TimeUnit::Seconds),
        1e12..1e13 => Some(TimeUnit::Millis),
        1e15..1e16 => Some(TimeUnit::Micros),
        1e18..1e19 => Some(TimeUnit::Nanos),
        3e4..8e4 if named.is_none() => Some(TimeUnit::Days),
        _ => None,
    };
    let sized = numbers.first().and_then(|first| by_size(*first));
    let odd = numbers.iter().position(|number| by_size(*number) != sized);
    let is_whole = numbers.iter().all(|number| number.fract() == 0.0);
    let has_epoch = numbers.iter().any(|number| *number >= 1e12)
        || (named.is_none() && sized == Some(TimeUnit::Seconds));
    let unit = match (unit, odd, sized.filter(|unit| *unit != TimeUnit::Days || !is_whole), named) {
        (Some(unit), ..) | (_, None, Some(unit), _) => unit,
        (_, Some(odd), ..) if has_epoch => {
            return Err((
                odd,
                "its unit is not that of the first row; write every time in one unit".to_owned(),
            ));
        }
        (.., Some(unit)) => unit,
        _ => {
            return Err((
                0,
                "its unit is not clear; give --time-unit s, ms, us, ns or days".to_owned(),
            ));
        }
    };
    let millis = match unit {
        TimeUnit::Seconds => 1e3,
        TimeUnit::Millis => 1.0,
        TimeUnit::Micros => 1e-3,
        TimeUnit::Nanos => 1e-6,
        TimeUnit::Days => 8.64e7,
    };
    let at_1970 = if unit == TimeUnit::Days { 25_569.0 } else { 0.0 };
    let moment = |(place, number): (usize, &f64)| match ((number - at_1970) * millis).round() {
        millis @ ..1e15 => Ok(Moment(millis as i64)),
        _ => Err((place, format!("it is too large for a time in {unit}"))),
    };
    numbers.iter().enumerate().map(moment).collect()
}

fn resolve_dates(dates: &[Date], order: Option<DateOrder>) -> Result<Vec<Moment>, Unclear> {
    let shown =
        dates.iter().filter(|date| date.order.is_none()).find_map(|date| match date.parts {
            [first, _] if first > 12 => Some(DateOrder::DayFirst),
            [_, second] if second > 12 => Some(DateOrder::MonthFirst),
            _ => None,
        });
    // Within one day, no gap depends on the order.
    let one_day = dates.iter().all(|date| {
        date.order.is_none() && (date.year, date.parts) == (dates[0].year, dates[0].parts)
    });
    let order = order.or(shown).or(one_day.then_some(DateOrder::DayFirst));
    let moment = |(place, date): (usize, &Date)| {
        let unclear = |why: &str| (place, why.to_owned());
        if date.offset_secs.is_some() != dates[0].offset_secs.is_some() {
            return Err(unclear("only some times have a time zone; give one to all, or to none"));
        }
        let (month, day) = match (date.order.or(order), date.parts) {
            (Some(DateOrder::DayFirst), [day, month])
            | (Some(DateOrder::MonthFirst), [month, day]) => (month, day),
            (None, _) => {
                return Err(unclear(
                    "it could be day or month first; give --date-order dmy or mdy",
                ));
            }
        };
        let midnight = DateTime::new(date.year, month, day, 0, 0, 0, 0)
            .and_then(|it| Offset::UTC.to_timestamp(it));
        let midnight = midnight.map_err(|_| {
            unclear("there is no such date, with day and month as in the other rows")
        })?;
        Ok(Moment(
            midnight.as_millisecond() + date.millis_of_day
                - 1000 * i64::from(date.offset_secs.unwrap_or(0)),
        ))
    };
    dates.iter().enumerate().map(moment).collect()
}
