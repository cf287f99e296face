//! Sensors that publish to a broker on the gateway, such as ChirpStack's or Zigbee2MQTT's.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stillup_gateway::Outcome;
use stillup_mqtt::{Broker, BrokerUrl, Connection, Error, Incoming, Message, Options};
use stillup_protocol::{DeviceId, Fault, FaultCause, MAX_ID_LEN, MAX_SENSORS, Span};
use tokio::sync::mpsc;

use super::Observation;
use super::value::Reading;
use crate::config::{Config, ID_PLACEHOLDER, Sensor, SensorSource};

const MAX_MESSAGE_BYTES: usize = 64 * 1024;
const PING_INTERVAL: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Listener {
    broker: Broker,
    client_id: String,
    sensors: Vec<Sensor>,
    max_name_len: usize,
    /// Those that hear of it when the broker goes and comes back, with their periods.
    known: BTreeMap<Arc<str>, Span>,
    broker_gone: bool,
}

impl Listener {
    pub fn new(config: &Config, bus: &str, url: &BrokerUrl, sensors: Vec<Sensor>) -> Self {
        let named = sensors.iter().filter(|sensor| sensor.discovers().is_none());
        Self {
            broker: Broker::plain(url.clone()),
            client_id: format!("{}-{bus}", config.client_id),
            max_name_len: MAX_ID_LEN - config.id.len() - 1,
            known: named.map(|sensor| (sensor.name.clone(), sensor.period)).collect(),
            sensors,
            broker_gone: false,
        }
    }

    pub async fn run(mut self, observations: mpsc::Sender<Observation>) {
        while !observations.is_closed() {
            let Err(error) = self.listen(&observations).await;
            if !std::mem::replace(&mut self.broker_gone, true) {
                let detail = format!("{}: {error}", self.broker.url);
                if self.known.is_empty() {
                    tracing::warn!("bus gone: {detail}");
                }
                self.tell_all(Fault::new(FaultCause::BusGone, detail).into(), &observations).await;
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn tell_all(&self, outcome: Outcome, observations: &mpsc::Sender<Observation>) {
        for (sensor, period) in &self.known {
            let observation =
                Observation { sensor: sensor.clone(), period: *period, outcome: outcome.clone() };
            let _ = observations.send(observation).await;
        }
    }

    async fn listen(
        &mut self,
        observations: &mpsc::Sender<Observation>,
    ) -> Result<Infallible, Error> {
        let options =
            Options::new(&self.client_id, 2 * PING_INTERVAL.as_secs() as u16, MAX_MESSAGE_BYTES);
        let mut connection =
            Connection::open_within(CONNECT_TIMEOUT, &self.broker, options).await?;
        connection.subscribe(
            self.sensors.iter().map(|sensor| pattern(sensor).replace(ID_PLACEHOLDER, "+")),
        )?;
        let (mut pings, mut answered) = (tokio::time::interval(PING_INTERVAL), true);
        pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let incoming = tokio::select! {
                incoming = connection.next() => incoming?,
                _ = pings.tick() => {
                    if !std::mem::take(&mut answered) {
                        return Err(Error::Timeout);
                    }
                    connection.ping()?;
                    continue;
                }
            };
            answered = true;
            match incoming {
                Incoming::Subscribed if std::mem::take(&mut self.broker_gone) => {
                    self.tell_all(Outcome::default(), observations).await;
                }
                // What is retained may be years old.
                Incoming::Message(message) if !message.retained => {
                    for observation in self.observe(&message) {
                        let _ = observations.send(observation).await;
                    }
                }
                _ => {}
            }
        }
    }

    fn observe(&mut self, message: &Message) -> Vec<Observation> {
        let json = message.payload.as_deref().map_or(Value::Null, |payload| {
            serde_json::from_slice(payload)
                .unwrap_or_else(|_| String::from_utf8_lossy(payload).trim().into())
        });
        // An empty payload clears a retained message, and does not come from the sensor.
        let senders = self.sensors.iter().filter(|_| json != "").filter_map(|sensor| {
            let id = matching(pattern(sensor), &message.topic)?;
            let name =
                sensor.discovers().map(|prefix| name_for(prefix, id, self.max_name_len).into());
            let mut reading = Reading::from_json(&json, &sensor.values);
            if message.payload.is_none() {
                reading.reject(format!("its message is over {MAX_MESSAGE_BYTES} bytes"));
            }
            let (name, outcome) = (name.unwrap_or_else(|| sensor.name.clone()), reading.finish());
            Some(Observation { sensor: name, period: sensor.period, outcome })
        });
        let observations: Vec<_> = senders.collect();
        if self.known.len() < MAX_SENSORS {
            self.known.extend(observations.iter().map(|it| (it.sensor.clone(), it.period)));
        }
        observations
    }
}

fn pattern(sensor: &Sensor) -> &str {
    if let SensorSource::Mqtt { topic, .. } = &sensor.source { topic } else { "" }
}

/// If the topic matches: the level at `{id}`, or nothing if the pattern has none.
fn matching<'t>(pattern: &str, topic: &'t str) -> Option<&'t str> {
    let (mut levels, mut id) = (topic.split('/'), "");
    for expected in pattern.split('/') {
        match (expected, levels.next()) {
            ("#", _) => return Some(id),
            (ID_PLACEHOLDER, Some(level)) => id = level,
            (expected, Some(level)) if expected == "+" || expected == level => {}
            _ => return None,
        }
    }
    levels.next().is_none().then_some(id)
}

/// An id that cannot stand in a device id is reduced, and kept apart from others by a checksum.
fn name_for(prefix: &str, id: &str, max_len: usize) -> String {
    let name = format!("{prefix}{id}");
    if DeviceId::validate(id).is_ok() && name.len() <= max_len {
        return name;
    }
    let words = id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem: String = words.flat_map(|word| [word, "-"]).collect();
    stem.truncate(max_len.saturating_sub(prefix.len() + 8));
    let checksum = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(id.as_bytes());
    format!("{prefix}{stem}{checksum:08x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_levels() {
        assert_eq!(matching("app/+/device/{id}/up", "app/7/device/a1/up"), Some("a1"));
        assert_eq!(matching("z/{id}/#", "z/a/b/c"), Some("a"));
        assert_eq!(matching("z/{id}", "z/bridge/state"), None);
        assert_eq!(matching("z/{id}/up", "z/a"), None);
    }

    #[test]
    fn any_topic_level_gives_a_valid_and_distinct_name() {
        assert_eq!(name_for("zb-", "0x00158d", 20), "zb-0x00158d");
        let names = ["一号棚", "二号棚", "north bed", "north/bed", "", &"x".repeat(99)]
            .map(|id| name_for("zb-", id, 24));
        assert!(names.iter().all(|name| name.len() <= 24 && DeviceId::validate(name).is_ok()));
        assert_eq!(std::collections::BTreeSet::from(names).len(), 6);
    }
}
