use serde::Deserialize;

/// Bytes, written `64MiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let units = [
            ("kib", 1 << 10),
            ("mib", 1 << 20),
            ("gib", 1 << 30),
            ("kb", 1_000),
            ("mb", 1_000_000),
            ("gb", 1_000_000_000),
        ];
        let unit = units.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
        match (number.trim().parse::<u32>(), unit) {
            (Ok(number), Some((_, bytes))) => Ok(Self(u64::from(number) * bytes)),
            _ => Err(format!("\"{text}\" is not a size; write it as \"512KiB\" or \"64MiB\"")),
        }
    }
}
