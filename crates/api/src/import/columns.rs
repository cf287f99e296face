//! From a header and the rows beneath it to edits.

use stillup_presence::Edit;
use stillup_protocol::{DeviceId, Span, truncate};

use super::Fault;
use crate::spreadsheet::unguard;

/// Rows that are not blank.
pub const HEADER_WITHIN: usize = 20;

/// Each field's headers, without case, spaces or punctuation. An earlier one is preferred.
const FIELDS: [(&str, &[&str]); 7] = [
    ("id", &["deviceid", "设备编号", "设备id", "設備編號", "id", "编号"]),
    ("name", &["devicename", "设备名称", "name", "名称"]),
    ("tenant", &["tenant", "租户"]),
    ("region", &["region", "区域"]),
    ("type", &["devicetype", "设备类型", "type", "类型"]),
    ("profile", &["profile", "监测方案"]),
    ("period_s", &["periods", "心跳周期秒"]),
];

pub struct Columns {
    /// By field.
    places: [Option<usize>; FIELDS.len()],
    header: Vec<String>,
}

impl Columns {
    pub const NAMES: [&str; FIELDS.len()] = {
        let (mut names, mut at) = ([""; FIELDS.len()], 0);
        while at < names.len() {
            names[at] = FIELDS[at].0;
            at += 1;
        }
        names
    };

    /// `None` if the row has no id column, and so is no header.
    pub fn of(header: &[String]) -> Option<Result<Self, Fault>> {
        let plain = |cell: &String| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let words: Vec<String> = header.iter().map(plain).collect();
        let place = |names: &[&str]| {
            names.iter().find_map(|name| words.iter().position(|word| word == name))
        };
        let places = FIELDS.map(|(_, names)| place(names));
        places[0]?;
        let twice = places.into_iter().flatten().find(|at| words[at + 1..].contains(&words[*at]));
        Some(match twice {
            Some(at) => Err(Fault::ColumnTwice(header[at].clone())),
            None => Ok(Self { places, header: header.to_vec() }),
        })
    }

    pub fn known(&self) -> usize {
        self.places.iter().flatten().count()
    }

    pub fn ignored(&self) -> Vec<String> {
        let unknown = self
            .header
            .iter()
            .enumerate()
            .filter(|(at, it)| !it.is_empty() && !self.places.contains(&Some(*at)));
        unknown.take(50).map(|(_, name)| truncate(name, 100).to_owned()).collect()
    }

    /// As where two files were joined.
    pub fn is_repeated_by(&self, cells: &[String]) -> bool {
        self.header.len() > 1 && cells == self.header
    }

    /// A blank cell leaves its field as it is.
    pub fn read(&self, cells: &[String]) -> Result<(DeviceId, Edit), Fault> {
        if cells.len() > self.header.len() {
            return Err(Fault::ExtraCells);
        }
        let cell = |place: Option<usize>| {
            Some(unguard(cells.get(place?)?).to_owned()).filter(|it| !it.is_empty())
        };
        let [id, name, tenant, region, kind, profile, period] = self.places.map(cell);
        let id = id.ok_or(Fault::NoId)?;
        let id = id.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(&id);
        if is_rounded(id) {
            return Err(Fault::Rounded(id.to_owned()));
        }
        let id = id.parse().map_err(|_| Fault::BadId(truncate(id, 80).to_owned()))?;
        let seconds = |text: String| {
            text.replace(',', ".").parse().map(Span::from_secs_f64).map_err(|_| Fault::BadPeriod)
        };
        let period = period.map(seconds).transpose()?.map(Some);
        let [name, tenant, region, kind, profile] =
            [name, tenant, region, kind, profile].map(|it| it.map(Some));
        Ok((id, Edit { name, tenant, region, kind, profile, period }))
    }
}

/// As 8.6E+14 is. A hexadecimal id such as 1E14 is not.
fn is_rounded(id: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((mantissa, exponent)) = id.split_once(['E', 'e']) else { return false };
    match (mantissa.split_once(['.', ',']), exponent.strip_prefix('+')) {
        (Some((whole, fraction)), power) => {
            whole.len() == 1
                && [whole, fraction, power.unwrap_or(exponent)].into_iter().all(is_digits)
        }
        (None, Some(power)) => is_digits(mantissa) && is_digits(power),
        (None, None) => false,
    }
}
