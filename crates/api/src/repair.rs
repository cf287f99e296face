//! What a gateway's own records say about an outage. They explain a verdict and never change it.

use serde::Serialize;
use stillup_presence::{DeviceKey, Reason, Transition};
use stillup_protocol::{Event, FaultCause, Span, Timestamp};
use stillup_store::{FeedEntry, Observation, Period, Result, Store};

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
    /// The agent was held up, and went on at this time.
    GatewayStalled,
    /// The link went down while the gateway ran, and the sensor did not fail.
    UplinkDown,
}

/// `ended` is the time of the device's next transition.
pub async fn explain(
    store: &dyn Store,
    gateway: DeviceKey,
    FeedEntry { id, transition: outage }: &FeedEntry,
    ended: Option<Timestamp>,
) -> Result<Option<Repair>> {
    let (Some(reason), Some(mut last_seen)) = (outage.reason, outage.last_seen) else {
        return Ok(None);
    };
    let to = ended.map_or(Period::ALWAYS.to, |ended| ended + DATING_ERROR);
    if reason == Reason::Manual {
        return Ok(None);
    } else if outage.key != gateway {
        let during = Period { from: last_seen - DATING_ERROR, to };
        if let Some(failure) = lasting_failure(store, gateway, outage, during).await? {
            return Ok(Some(Repair::new(Finding::SensorFailed, &failure)));
        }
        // The gateway's own verdict is the one just before.
        match store.history(gateway, *id, 1).await?.pop().and_then(|it| it.transition.last_seen) {
            Some(its) if reason == Reason::Gateway => last_seen = its,
            _ => return Ok(None),
        }
    }
    let during = Period { from: last_seen + Span::millis(1), to };
    let seen = store.observations(gateway, during, MAX_OBSERVATIONS).await?;
    Ok(seen.iter().find_map(|it| match it.event {
        Event::Started => Some(Repair::new(Finding::GatewayRestarted, it)),
        Event::Stalled => Some(Repair::new(Finding::GatewayStalled, it)),
        Event::UplinkDown => Some(Repair::new(Finding::UplinkDown, it)),
        _ => None,
    }))
}

/// The first failure `during` the outage after which the gateway saw no answer for a timeout.
async fn lasting_failure(
    store: &dyn Store,
    gateway: DeviceKey,
    outage: &Transition,
    during: Period,
) -> Result<Option<Observation>> {
    let and_after = Period { to: during.to + outage.timeout, ..during };
    let mut seen = store.observations(outage.key, and_after, MAX_OBSERVATIONS).await?;
    if seen.is_empty() {
        return Ok(None);
    }
    // A run of the agent that ends has not watched to the end. The next one reports afresh.
    let gateways = store.observations(gateway, and_after, MAX_OBSERVATIONS).await?;
    seen.extend(
        gateways.into_iter().filter(|it| matches!(it.event, Event::Stopped | Event::Started)),
    );
    seen.sort_by_key(|it| it.at);
    let mut silent_since: Option<Observation> = None;
    for it in seen {
        if it.fault.as_ref().is_some_and(|fault| !fault.proves_life()) {
            silent_since = silent_since.or(Some(it));
        } else if let Some(failure) = silent_since.take()
            && it.at - failure.at >= outage.timeout
            // Before a power cut the gateway may have watched for no time at all.
            && (it.event != Event::Started || !answers_after(store, outage, it.at).await?)
        {
            silent_since = Some(failure);
            break;
        }
    }
    Ok(silent_since.filter(|failure| failure.at <= during.to))
}

async fn answers_after(store: &dyn Store, outage: &Transition, from: Timestamp) -> Result<bool> {
    let soon = Period { from, to: from + outage.timeout };
    Ok(!store.readings(outage.key, soon, i64::MAX, 1).await?.is_empty())
}

impl Repair {
    fn new(finding: Finding, seen: &Observation) -> Self {
        let fault = seen.fault.as_ref().map(|fault| fault.cause);
        Self { finding, at: seen.at, fault, time_uncertain: seen.uncertain }
    }
}
