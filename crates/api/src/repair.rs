//! What a gateway's own records say about an outage. They explain a verdict and never change it.

use serde::Serialize;
use stillup_presence::{DeviceKey, Reason, Transition};
use stillup_protocol::{Event, FaultCause, Span, Timestamp};
use stillup_store::{Observation, Period, Result, Store};

/// How far a record's time may be off, from delay on the way.
const DATING_ERROR: Span = Span::millis(500);
const MAX_OBSERVATIONS: usize = 10_000;

#[derive(Debug, PartialEq, Serialize)]
pub struct Repair {
    finding: Finding,
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<FaultCause>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    time_uncertain: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    /// The sensor stopped answering at this time, for a timeout or more.
    SensorFailed,
    /// The gateway was off, or its agent stopped, and started again at this time.
    GatewayRestarted,
    /// The device worked throughout, and only the link was down.
    UplinkDown,
}

/// `ended` is the time of the device's next transition.
pub async fn explain(
    store: &dyn Store,
    gateway: DeviceKey,
    outage: &Transition,
    ended: Option<Timestamp>,
) -> Result<Option<Repair>> {
    let (Some(reason), Some(last_seen)) = (outage.reason, outage.last_seen) else {
        return Ok(None);
    };
    if reason == Reason::Manual {
        return Ok(None);
    }
    let to = ended.map_or(Period::ALWAYS.to, |ended| ended + DATING_ERROR);
    let during = Period { from: last_seen - DATING_ERROR, to };
    if outage.key != gateway {
        let own = store.observations(outage.key, during, MAX_OBSERVATIONS).await?;
        if let Some(failure) = lasting_failure(&own, outage.timeout) {
            return Ok(Some(Repair::new(Finding::SensorFailed, failure)));
        } else if reason != Reason::Gateway {
            return Ok(None);
        }
    }
    // What the gateway did just before it was last heard is no part of the outage.
    let during = Period { from: last_seen + Span::millis(1), to };
    let seen = store.observations(gateway, during, MAX_OBSERVATIONS).await?;
    let first = |event| seen.iter().find(|it| it.event == event);
    if let Some(started) = first(Event::Started) {
        return Ok(Some(Repair::new(Finding::GatewayRestarted, started)));
    }
    Ok(first(Event::UplinkDown).map(|down| Repair::new(Finding::UplinkDown, down)))
}

/// The first silence that lasted a timeout, or had not ended.
fn lasting_failure(observations: &[Observation], timeout: Span) -> Option<&Observation> {
    let mut silent_since: Option<&Observation> = None;
    for seen in observations {
        if seen.fault.as_ref().is_some_and(|fault| !fault.proves_life()) {
            silent_since = silent_since.or(Some(seen));
        } else if let Some(failure) = silent_since.take().filter(|it| seen.at - it.at >= timeout) {
            return Some(failure);
        }
    }
    silent_since
}

impl Repair {
    fn new(finding: Finding, seen: &Observation) -> Self {
        let fault = seen.fault.as_ref().map(|fault| fault.cause);
        Self { finding, at: seen.at, fault, time_uncertain: seen.uncertain }
    }
}

#[cfg(test)]
mod tests {
    use stillup_protocol::Fault;

    use super::*;

    #[test]
    fn a_blip_is_not_a_death() {
        let seen = |(secs, cause): (i64, Option<FaultCause>)| Observation {
            key: DeviceKey(1),
            tenant: "t".into(),
            at: Timestamp(secs * 1000),
            uncertain: false,
            event: if cause.is_some() { Event::SensorFailed } else { Event::SensorRecovered },
            fault: cause.map(|cause| Fault::new(cause, "")),
        };
        let died = |timeline: &[(i64, Option<FaultCause>)]| {
            let timeline: Vec<_> = timeline.iter().copied().map(seen).collect();
            lasting_failure(&timeline, Span::secs(90)).map(|it| it.at.0 / 1000)
        };
        let (silent, garbled) = (Some(FaultCause::NoReply), Some(FaultCause::BadCrc));
        assert_eq!(died(&[(10, garbled), (40, None)]), None);
        assert_eq!(died(&[(10, Some(FaultCause::Exception))]), None);
        assert_eq!(died(&[(10, garbled), (40, None), (70, garbled), (100, silent)]), Some(70));
        assert_eq!(died(&[(10, silent), (100, None)]), Some(10));
    }
}
