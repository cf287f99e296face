//! A trace file, as people export it.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use stillup_protocol::{Moment, Span, truncate};
use stillup_shell::{ConfigError, decode_text};

use super::time::{self, Cell, DateOrder, TimeUnit};

const MAX_BYTES: u64 = 1 << 30;
const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];
/// The first arrival must be among these, below any title and header.
const OPENING_ROWS: usize = 50;
const DEVICE_WORDS: [&str; 11] = [
    "device",
    "deviceid",
    "dev",
    "deveui",
    "node",
    "sensor",
    "station",
    "gateway",
    "mote",
    "设备",
    "设备编号",
];
const TIME_WORDS: [&str; 9] =
    ["received", "arrival", "arrived", "time", "timestamp", "datetime", "ts", "at", "时间"];

#[derive(Debug, PartialEq)]
pub struct Trace {
    /// Each device's arrivals, in order. None is empty.
    pub devices: Vec<Vec<Moment>>,
}

/// What settles a file that could be read in several ways. A column is a name, or a number from 1.
#[derive(Debug, Default)]
pub struct Hints {
    pub device_column: Option<String>,
    pub time_column: Option<String>,
    pub time_unit: Option<TimeUnit>,
    pub date_order: Option<DateOrder>,
}

/// A row's line, and its cells.
type Row = (u64, Vec<String>);

struct Layout {
    header: Vec<String>,
    first_line: u64,
    width: usize,
    device: usize,
    time: usize,
    /// A date that has a column of its own.
    date: Option<usize>,
}

impl Trace {
    pub fn read(path: &Path, hints: &Hints) -> Result<Self, ConfigError> {
        let load = || {
            let mut bytes = limited(std::fs::File::open(path)?)?;
            if bytes.starts_with(&[0x1f, 0x8b]) {
                bytes = limited(flate2::read::MultiGzDecoder::new(&*bytes))?;
            }
            Ok::<_, std::io::Error>(bytes)
        };
        let bytes = load()
            .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
        Self::parse(&bytes, hints).map_err(|why| ConfigError(format!("{}: {why}", path.display())))
    }

    pub fn parse(bytes: &[u8], hints: &Hints) -> Result<Self, String> {
        if bytes.starts_with(b"PK\x03\x04") {
            return Err("it is a workbook or a zip archive; export the sheet as CSV".to_owned());
        }
        // Names need only be told apart, which any old encoding allows when read byte by byte.
        let text =
            decode_text(bytes).unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect());
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let layouts = SEPARATORS.map(|separator| {
            Layout::find(rows(&text, separator).take(OPENING_ROWS).collect(), hints)
        });
        let Some((separator, layout)) =
            SEPARATORS.into_iter().zip(layouts).find_map(|(separator, it)| Some((separator, it?)))
        else {
            return Err(format!(
                "none of its first {OPENING_ROWS} rows has a device and a time of arrival"
            ));
        };
        let layout = layout?;

        let (mut lines, mut cells, mut senders, mut ids) =
            (Vec::new(), Vec::new(), Vec::new(), BTreeMap::new());
        for (line, row) in rows(&text, separator)
            .filter(|(line, row)| *line >= layout.first_line && *row != layout.header)
        {
            let (device, cell) = layout.read(&row).map_err(|why| format!("line {line}: {why}"))?;
            let next = ids.len();
            senders.push(*ids.entry(device.to_owned()).or_insert(next));
            lines.push(line);
            cells.push(cell);
        }
        let times = time::resolve(&cells, layout.named_unit(), hints.time_unit, hints.date_order)
            .map_err(|(place, why)| {
            let row = rows(&text, separator)
                .find(|(line, _)| *line == lines[place])
                .unwrap_or_default()
                .1;
            format!("line {}: {:?}: {why}", lines[place], layout.time_text(&row))
        })?;
        let mut devices = vec![Vec::new(); ids.len()];
        senders.into_iter().zip(times).for_each(|(device, at)| devices[device].push(at));
        devices.iter_mut().for_each(|arrivals| arrivals.sort_unstable());
        Ok(Self {
            devices: ids.into_values().map(|device| std::mem::take(&mut devices[device])).collect(),
        })
    }

    /// The gap that half of all gaps are shorter than.
    pub fn median_gap(&self) -> Option<Span> {
        let mut gaps: Vec<_> = self
            .devices
            .iter()
            .flat_map(|it| it.windows(2).map(|pair| pair[1] - pair[0]))
            .collect();
        let middle = gaps.len() / 2;
        (!gaps.is_empty()).then(|| *gaps.select_nth_unstable(middle).1)
    }
}

fn limited(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        0..=MAX_BYTES => Ok(bytes),
        _ => Err(std::io::Error::other("it holds more than 1 GiB; score a part of it")),
    }
}

/// Without blank rows and comments, and without empty cells at their ends.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    let records = reader
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records();
    let rows = records.flatten().map(move |record| {
        let cells = record
            .iter()
            .map(|cell| cell.trim().trim_matches(['"', '\0']).trim_start_matches('\'').to_owned());
        let mut cells: Vec<String> =
            cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        // The reader's position is where it began to look, before any empty lines.
        let line = record.position().map_or(0, |at| {
            at.line()
                + text.bytes().skip(at.byte() as usize).take_while(|byte| *byte == b'\n').count()
                    as u64
        });
        (line, cells)
    });
    rows.filter(|(_, cells)| cells.first().is_some_and(|first| !first.starts_with("# ")))
}

/// The words of a column's name: "receivedAt (ms)" has received, at and ms.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        let starts_word = c.is_uppercase() && spaced.ends_with(char::is_lowercase);
        spaced.extend(starts_word.then_some(' ').into_iter().chain([c]));
    }
    spaced.to_lowercase().split(|c: char| !c.is_alphanumeric()).map(str::to_owned).collect()
}

fn is_rounded(cell: &str) -> bool {
    time::scientific(cell).is_some_and(|(_, is_whole)| !is_whole)
}

impl Layout {
    /// `None` if these rows hold no table of arrivals.
    fn find(rows: Vec<Row>, hints: &Hints) -> Option<Result<Self, String>> {
        let is_time = |cell: &String| {
            is_rounded(cell)
                || Cell::parse(cell).is_some()
                || Cell::parse(&format!("2000-01-01 {cell}")).is_some()
        };
        let is_arrival = |row: &[String]| {
            row.iter().filter(|cell| !cell.is_empty()).count() >= 2 && row.iter().any(is_time)
        };
        let is_header = |row: &[String]| row.len() >= 2 && !row.iter().any(is_time);
        // A title may hold a date too, so a header that names the columns is looked for first.
        let names_columns = |row: &[String]| {
            let has = |known: &[&str]| {
                row.iter().position(|name| words(name).iter().any(|word| known.contains(&&**word)))
            };
            is_header(row)
                && has(&TIME_WORDS)
                    .zip(has(&DEVICE_WORDS))
                    .is_some_and(|(time, device)| time != device)
        };
        let named = rows.iter().position(|(_, row)| names_columns(row));
        let below = named.map_or(0, |header| header + 1);
        let first = below + rows[below..].iter().position(|(_, row)| is_arrival(row))?;
        let row = &rows[first].1;
        // Of the rows between a header and the first arrival, none is passed over in silence.
        let above = named
            .or(first.checked_sub(1))
            .filter(|at| is_header(&rows[*at].1) && rows[*at].1.len() + 1 >= row.len());
        let (header, first_line) =
            above.map_or((Vec::new(), rows[first].0), |at| (rows[at].1.clone(), rows[at + 1].0));
        Some(Self::choose(header, first_line, row, hints))
    }

    fn choose(
        header: Vec<String>,
        first_line: u64,
        row: &[String],
        hints: &Hints,
    ) -> Result<Self, String> {
        let filled: Vec<usize> = (0..row.len()).filter(|column| !row[*column].is_empty()).collect();
        let named = |known: &[&str]| -> Vec<usize> {
            let has_word = |column: &usize| {
                header
                    .get(*column)
                    .is_some_and(|name| words(name).iter().any(|it| known.contains(&&**it)))
            };
            filled.iter().copied().filter(has_word).collect()
        };
        // The first list of candidates that has exactly one decides.
        let pick = |what: &str, hint: &Option<String>, candidates: &[Vec<usize>]| {
            match hint {
            Some(hint) => (header.iter().position(|name| name.eq_ignore_ascii_case(hint)))
                .or_else(|| hint.parse::<usize>().ok()?.checked_sub(1))
                .ok_or_else(|| format!("it has no column {hint:?}; its header is {header:?}")),
            None => (candidates.iter().find(|it| it.len() == 1).map(|it| it[0])).ok_or_else(|| {
                format!("line {first_line}: it is not clear which column is the {what}; give --{what}-column, by name or number")
            }),
        }
        };
        let holding = |test: fn(Cell) -> bool| -> Vec<usize> {
            filled
                .iter()
                .copied()
                .filter(|column| Cell::parse(&row[*column]).is_some_and(test))
                .collect()
        };
        let clocks = filled
            .iter()
            .copied()
            .filter(|column| row[*column].contains(':') && row[*column].len() < 16);
        let clocks: Vec<_> = clocks
            .filter(|column| Cell::parse(&format!("2000-01-01 {}", row[*column])).is_some())
            .collect();
        let instants = holding(|cell| !matches!(cell, Cell::Number(..1e9)));
        let time = pick(
            "time",
            &hints.time_column,
            &[named(&TIME_WORDS[..3]), named(&TIME_WORDS), instants, clocks, holding(|_| true)],
        )?;
        let joins = |column: &usize| {
            row.get(time)
                .is_some_and(|clock| Cell::parse(&format!("{} {clock}", row[*column])).is_some())
        };
        let is_whole = row.get(time).is_some_and(|cell| Cell::parse(cell).is_some());
        let date = filled.iter().copied().filter(|_| !is_whole).find(joins);
        let rest = |columns: Vec<usize>| -> Vec<usize> {
            columns.into_iter().filter(|it| *it != time && Some(*it) != date).collect()
        };
        let (devices, ids) =
            (rest(named(&DEVICE_WORDS)), rest(named(&["id", "eui", "deveui", "deviceid"])));
        // A column of measurements, such as -70.5, is never the device just because it is left.
        let is_measure = |cell: &str| {
            cell.contains(['-', '.', ',']) && cell.replace(',', ".").parse::<f64>().is_ok()
        };
        let could_be_ids =
            filled.iter().copied().filter(|column| !is_measure(&row[*column])).collect();
        let both = devices.iter().copied().filter(|column| ids.contains(column)).collect();
        let ids = if devices.is_empty() { ids } else { Vec::new() };
        let device =
            pick("device", &hints.device_column, &[both, devices, ids, rest(could_be_ids)])?;
        Ok(Self {
            width: header.len().max(if header.is_empty() { row.len() } else { 0 }),
            header,
            first_line,
            device,
            time,
            date,
        })
    }

    fn named_unit(&self) -> Option<TimeUnit> {
        words(self.header.get(self.time)?).iter().find_map(|word| match word.as_str() {
            "sec" | "secs" | "seconds" => Some(TimeUnit::Seconds),
            "millis" | "milliseconds" => Some(TimeUnit::Millis),
            word => word.parse().ok(),
        })
    }

    fn time_text(&self, row: &[String]) -> String {
        let cells = self
            .date
            .into_iter()
            .chain([self.time])
            .filter_map(|column| row.get(column).map(|it| truncate(it, 80)));
        cells.collect::<Vec<_>>().join(" ")
    }

    fn read<'r>(&self, row: &'r [String]) -> Result<(&'r str, Cell), String> {
        let (device, time) = (row.get(self.device).map_or("", String::as_str), self.time_text(row));

        if let Some(cell) = [device, &time].into_iter().find(|cell| is_rounded(cell)) {
            Err(format!("a spreadsheet has rounded {cell}; export that column as text"))
        } else if row.len() > self.width {
            Err(format!(
                "it has {} cells, not {}; quote any that hold the separator",
                row.len(),
                self.width
            ))
        } else if device.contains(char::is_control) {
            Err(format!("the device {device:?} holds a control character"))
        } else if device.is_empty() {
            Err("it has no device".to_owned())
        } else {
            let why = || {
                format!(
                    "{time:?} is not a time; write 2026-03-01T08:30:00Z or seconds since 1970, or remove the row"
                )
            };
            Cell::parse(&time).map(|cell| (device, cell)).ok_or_else(why)
        }
    }
}
