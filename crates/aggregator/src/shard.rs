//! From messages to decisions, and to the work of storing them. It does no I/O.

use std::mem::take;
use std::sync::Arc;

use stillup_presence::{Changes, Ignored, Message, Presence};
use stillup_protocol::{
    Ack, Backlog, BootId, Channel, DecodeError, Heartbeat, Moment, Record, Report, SeqRanges, Span,
    Stamp, Status, Timestamp, TopicError, Topics, Values, to_json, truncate,
};
use stillup_store::{Batch, Observation, Origin, Reading};

use crate::{Metrics, Reject};

/// Past this many uncommitted bytes, records are refused. Their gateways send them again.
const MAX_RECORD_BYTES: usize = 64 * 1024 * 1024;
/// Past this many uncommitted transitions or acknowledgements, no more input is taken.
const MAX_WAITING: usize = 500_000;
const LOG_INTERVAL: Span = Span::secs(10);

pub struct Shard {
    pub presence: Presence,
    topics: Topics,
    metrics: Arc<Metrics>,
    work: Work,
    record_bytes: usize,
    last_batch: i64,
    next_log: Option<Moment>,
}

/// A batch to commit, and what to send once it is.
#[derive(Debug, Default)]
pub struct Work {
    /// `None` if there is nothing to store.
    pub batch: Option<Batch>,
    pub acks: Vec<Outgoing>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outgoing {
    pub topic: String,
    pub payload: Vec<u8>,
}

impl Shard {
    pub fn new(presence: Presence, topics: Topics, metrics: Arc<Metrics>, last_batch: i64) -> Self {
        let work = Work::default();
        Self { presence, topics, metrics, work, record_bytes: 0, last_batch, next_log: None }
    }

    /// Takes any message at all from the broker.
    pub fn receive(&mut self, now: Stamp, message: &stillup_mqtt::Message) {
        if message.retained {
            return self.metrics.reject(Reject::Retained, 1);
        }
        let outcome = match self.topics.parse(&message.topic) {
            Ok((id, channel)) => self.take(now, id, channel, message.payload.as_deref()),
            Err(TopicError::Id(_)) => Err(Ignored::BadId),
            Err(TopicError::Foreign) => return self.metrics.reject(Reject::BadTopic, 1),
        };
        if let Err(why) = outcome {
            self.metrics.ignore(why);
            if matches!(why, Ignored::BadId | Ignored::DeviceLimit) {
                self.log(now, &message.topic, &why);
            }
        }
    }

    /// `payload` is `None` if it was oversized.
    pub fn take(
        &mut self,
        now: Stamp,
        id: &str,
        channel: Channel,
        payload: Option<&[u8]>,
    ) -> Result<(), Ignored> {
        self.metrics.message(channel);
        let flaw = if payload.is_some() { Reject::Unreadable } else { Reject::Oversized };
        let bytes = payload.unwrap_or_default();
        let readable = match channel {
            Channel::Heartbeat => {
                let heartbeat = Heartbeat::decode(bytes);
                let readable = heartbeat.is_some();
                self.presence.hear(now, id, Message::Heartbeat(&heartbeat.unwrap_or_default()))?;
                readable
            }
            Channel::Telemetry => self.take_telemetry(now, id, bytes)?,
            Channel::Status => match Status::decode(bytes) {
                Some(status) => {
                    self.presence.hear(now, id, Message::Status(&status)).map(|_| true)?
                }
                None => false,
            },
            Channel::ConfigAck => match serde_json::from_slice(bytes) {
                Ok(ack) => self.presence.hear(now, id, Message::ConfigAck(ack)).map(|_| true)?,
                Err(_) => false,
            },
            Channel::Report => match Report::decode(bytes) {
                Ok(report) => self.take_report(now, id, &report).map(|()| true)?,
                Err(error) => self.take_unreadable_report(now, id, bytes, &error)?,
            },
            Channel::Backlog => match Backlog::decode(bytes) {
                Ok(backlog) => self.take_backlog(now, id, &backlog).map(|()| true)?,
                Err(error) => {
                    self.log(now, id, &error);
                    false
                }
            },
            Channel::Config | Channel::Ack => false,
        };
        if !readable {
            self.metrics.reject(flaw, 1);
        }
        Ok(())
    }

    /// Its keys are all readings: a `period` here is not the heartbeat's.
    fn take_telemetry(&mut self, now: Stamp, id: &str, payload: &[u8]) -> Result<bool, Ignored> {
        let device = self.presence.hear(now, id, Message::Heartbeat(&Heartbeat::default()))?;
        let (key, tenant) = (device.key, device.registration.tenant.clone());
        let Ok(values) = serde_json::from_slice::<Values>(payload) else { return Ok(false) };
        if !values.is_empty() && self.has_room() {
            let values = self.encode(&values);
            let reading = Reading { key, tenant, at: now.wall, uncertain: false, values };
            self.work.batch.get_or_insert_default().readings.push((None, reading));
        }
        Ok(true)
    }

    pub fn take_report(&mut self, now: Stamp, id: &str, report: &Report) -> Result<(), Ignored> {
        self.presence.hear(now, id, Message::Report(report))?;
        for why in self.presence.take_refused_sensors() {
            self.metrics.ignore(why);
            self.log(now, id, &format_args!("a sensor was passed over: {why}"));
        }
        let dated = report.records.iter().map(|record| (record, report.time_of(record, now.wall)));
        let seqs = self.keep(now, id, report.boot, false, dated)?;
        self.acknowledge(id, &Ack { boot: report.boot, seqs, up: Some(report.up), at: now.wall.0 });
        Ok(())
    }

    /// It is a heartbeat, with no newer answer from any sensor.
    fn take_unreadable_report(
        &mut self,
        now: Stamp,
        id: &str,
        payload: &[u8],
        error: &DecodeError,
    ) -> Result<bool, Ignored> {
        self.log(now, id, error);
        let heartbeat = Heartbeat::decode(payload).unwrap_or_default();
        self.presence.hear(now, id, Message::Heartbeat(&heartbeat)).map(|_| false)
    }

    pub fn take_backlog(&mut self, now: Stamp, id: &str, backlog: &Backlog) -> Result<(), Ignored> {
        let dated =
            backlog.records.iter().map(|record| (record, backlog.time_of(record).min(now.wall)));
        let seqs = self.keep(now, id, backlog.boot, backlog.uncertain, dated)?;
        self.acknowledge(id, &Ack { boot: backlog.boot, seqs, up: None, at: now.wall.0 });
        Ok(())
    }

    /// Queues a gateway's records for the store, and returns those that it may forget.
    fn keep<'r>(
        &mut self,
        now: Stamp,
        id: &str,
        boot: BootId,
        uncertain: bool,
        records: impl Iterator<Item = (&'r Record, Timestamp)>,
    ) -> Result<SeqRanges, Ignored> {
        let gateway = self.presence.owner(now, id, None)?.key;
        let mut settled = Vec::new();
        for (Record { seq, entry, .. }, at) in records {
            if !self.has_room() {
                break;
            }
            let (key, tenant) = match self.presence.owner(now, id, entry.sensor.as_deref()) {
                Ok(owner) => (owner.key, owner.registration.tenant.clone()),
                Err(why) => {
                    self.metrics.ignore(why);
                    // Room can be made for a device, but a bad name would block the spool for ever.
                    settled.extend((why != Ignored::DeviceLimit).then_some(*seq));
                    continue;
                }
            };
            let origin = Origin { gateway, boot, seq: *seq };
            if let Some(values) = &entry.values {
                let reading = Reading { key, tenant, at, uncertain, values: self.encode(values) };
                self.work.batch.get_or_insert_default().readings.push((Some(origin), reading));
            } else if let Some(event) = entry.event {
                self.record_bytes += size_of::<Observation>();
                let seen =
                    Observation { key, tenant, at, uncertain, event, fault: entry.fault.clone() };
                self.work.batch.get_or_insert_default().observations.push((origin, seen));
            } else {
                self.metrics.reject(Reject::Unreadable, 1);
            }
            settled.push(*seq);
        }
        Ok(settled.into_iter().collect())
    }

    fn has_room(&self) -> bool {
        let has_room = self.record_bytes < MAX_RECORD_BYTES;
        self.metrics.reject(Reject::Overload, usize::from(!has_room));
        has_room
    }

    fn encode(&mut self, values: &Values) -> String {
        let json = String::from_utf8(to_json(values)).unwrap_or_default();
        self.record_bytes += size_of::<Reading>() + json.len();
        json
    }

    fn acknowledge(&mut self, id: &str, ack: &Ack) {
        let topic = self.topics.device(id, Channel::Ack);
        self.work.acks.push(Outgoing { topic, payload: to_json(ack) });
    }

    /// At a pace that a flood of bad messages cannot raise.
    fn log(&mut self, now: Stamp, source: &str, why: &dyn std::fmt::Display) {
        if self.next_log.is_none_or(|next| now.moment >= next) {
            self.next_log = Some(now.moment + LOG_INTERVAL);
            let (source, why) = (truncate(source, 120), why.to_string());
            let why = truncate(&why, 200);
            tracing::warn!("bad message from {source:?}: {why:?}; /metrics counts them all");
        }
    }

    pub fn has_work(&self) -> bool {
        self.work.batch.is_some() || !self.work.acks.is_empty() || self.presence.has_changes()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.presence.pending_transitions() + self.work.acks.len() > MAX_WAITING
    }

    pub fn take_work(&mut self) -> Work {
        let stores = self.work.batch.is_some() || self.presence.has_changes();
        let changes = stores.then(|| self.presence.take_changes());
        self.finish(changes)
    }

    pub fn take_final_work(&mut self) -> Work {
        let changes = self.presence.take_final_changes();
        self.finish(Some(changes))
    }

    fn finish(&mut self, changes: Option<Changes>) -> Work {
        if let Some(changes) = changes {
            self.last_batch += 1;
            let batch = self.work.batch.get_or_insert_default();
            (batch.number, batch.changes) = (self.last_batch, changes);
        }
        self.record_bytes = 0;
        take(&mut self.work)
    }
}
