//! What the gateway knows of each sensor.

use std::sync::Arc;

use stillup_protocol::{Entry, Event, Fault, MAX_SENSORS, Moment, SensorEvidence, Span, Values};

/// What one poll of a sensor, or one message from it, gave.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    pub answered: bool,
    /// The good values, which one implausible value does not spoil.
    pub values: Values,
    pub fault: Option<Fault>,
}

impl From<Values> for Outcome {
    fn from(values: Values) -> Self {
        Self { answered: true, values, fault: None }
    }
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self { answered: fault.proves_life(), values: Values::default(), fault: Some(fault) }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    sensors: Vec<Sensor>,
}

#[derive(Debug)]
struct Sensor {
    name: Arc<str>,
    period: Span,
    watched_from: Moment,
    answered: Option<Moment>,
    fault: Option<Fault>,
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        self.sensors.is_empty()
    }

    pub fn watch(&mut self, now: Moment, name: &Arc<str>, period: Span) -> bool {
        if let Some(known) = self.sensors.iter_mut().find(|sensor| sensor.name == *name) {
            known.period = period;
        } else if self.sensors.len() < MAX_SENSORS {
            let name = name.clone();
            self.sensors.push(Sensor {
                name,
                period,
                watched_from: now,
                answered: None,
                fault: None,
            });
        } else {
            return false;
        }
        true
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.sensors.retain(|sensor| keep(&sensor.name));
    }

    /// Returns the records that this makes: a status change, a reading, both or neither.
    pub fn observe(&mut self, now: Moment, name: &str, outcome: Outcome) -> [Option<Entry>; 2] {
        let Some(sensor) = self.sensors.iter_mut().find(|sensor| *sensor.name == *name) else {
            return [None, None];
        };
        let Outcome { answered, values, fault } = outcome;
        if answered {
            sensor.answered = Some(now);
        }
        let changed = sensor.fault.as_ref().map(|it| it.cause) != fault.as_ref().map(|it| it.cause);
        sensor.fault = fault;
        let of_sensor = || Entry { sensor: Some(sensor.name.clone()), ..Entry::default() };
        let event =
            if sensor.fault.is_some() { Event::SensorFailed } else { Event::SensorRecovered };
        [
            changed.then(|| Entry {
                event: Some(event),
                fault: sensor.fault.clone(),
                ..of_sensor()
            }),
            (!values.is_empty()).then(|| Entry { values: Some(values), ..of_sensor() }),
        ]
    }

    pub fn testify(&self, now: Moment) -> Vec<SensorEvidence> {
        let testify = |sensor: &Sensor| SensorEvidence {
            name: sensor.name.clone(),
            period: Some(sensor.period),
            age: now - sensor.answered.unwrap_or(sensor.watched_from),
            unheard: sensor.answered.is_none(),
            fault: sensor.fault.clone(),
        };
        self.sensors.iter().map(testify).collect()
    }
}
