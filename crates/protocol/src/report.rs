//! A gateway's heartbeat with its evidence about sensors, and the aggregator's answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::record::{check_version, parse};
use crate::time::{millis, optional_secs};
use crate::{BootId, DecodeError, Fault, Heartbeat, Moment, Record, SeqRanges, Span, Timestamp};

/// Sensors per gateway. With every one faulty, a report still fits in one payload.
pub const MAX_SENSORS: usize = 512;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub v: u32,
    #[serde(flatten, skip_deserializing)]
    pub heartbeat: Heartbeat,
    pub boot: BootId,
    /// The gateway's monotonic clock when it made the report.
    pub up: Moment,
    /// Server time, in milliseconds since 1970, at which `up` was 0, once the gateway knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
    /// Every configured sensor. One that is missing has been removed, unless `discovers` it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensors: Vec<SensorEvidence>,
    /// Sensors whose names start with one of these are listed only once they have spoken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discovers: Vec<Arc<str>>,
    /// How long they have been listened for.
    #[serde(default, skip_serializing_if = "is_zero", with = "millis")]
    pub discovering: Span,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<Record>,
    /// Records waiting in the spool.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub backlog: u64,
    /// Records ever dropped because the spool was full.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub dropped: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SensorEvidence {
    pub name: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "optional_secs")]
    pub period: Option<Span>,
    /// How long ago it last answered or, if `unheard`, how long it has been watched.
    #[serde(with = "millis")]
    pub age: Span,
    /// It has not answered in this boot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unheard: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

/// Says that a report or backlog is committed. Only this lets a gateway forget a record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ack {
    pub boot: BootId,
    #[serde(default, skip_serializing_if = "SeqRanges::is_empty")]
    pub seqs: SeqRanges,
    /// The `up` of the report that this answers. Absent for a backlog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up: Option<Moment>,
    /// Server time of arrival, in milliseconds since 1970.
    pub at: i64,
}

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Report {
    pub fn decode(payload: &[u8]) -> Result<Self, DecodeError> {
        let mut report: Self = parse(payload)?;
        check_version(report.v)?;
        if report.sensors.len() > MAX_SENSORS {
            return Err(DecodeError::TooManySensors(report.sensors.len()));
        }
        report.heartbeat = Heartbeat::decode(payload).unwrap_or_default();
        Ok(report)
    }

    /// The server time of one of its records. Delay on the way makes both estimates late and
    /// never early, so the earlier is the better.
    pub fn time_of(&self, record: &Record, arrived: Timestamp) -> Timestamp {
        let by_age = arrived - (self.up - record.up).max(Span::ZERO);
        let by_epoch = self.epoch.map(|epoch| Timestamp(epoch.saturating_add(record.up.0)));
        by_epoch.map_or(by_age, |by_epoch| by_epoch.min(by_age))
    }
}
