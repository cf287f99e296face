//! The plain rule, on the same messages: OFFLINE when now − last_seen > k × T, or on any will.

use std::ops::Range;

use stillup_presence::{DEFAULT, Message};
use stillup_protocol::{Moment, Span, Status};

use super::ledger::Ledger;
use super::truth::{Verdict, merged};
use crate::scenario::{FaultKind, Scenario, Site};

pub struct Plain {
    /// Each gateway, followed by its sensors.
    devices: Vec<Device>,
    gateways: Vec<usize>,
    /// When no process is there to apply the rule.
    asleep: Vec<Range<Moment>>,
}

struct Device {
    timeout: Span,
    first_heard: Moment,
    /// When it truly gave its last sign that arrived, and when the rule will give it up.
    last_sign: Moment,
    expires: Moment,
    verdicts: Vec<Verdict>,
}

impl Plain {
    pub fn new(scenario: &Scenario, sites: &[Site<'_>]) -> Self {
        let device = |period: Span, profile: &str| Device {
            timeout: period.scale(scenario.settings.profiles[profile].k),
            first_heard: Moment::NEVER,
            last_sign: Moment(-1),
            expires: Moment::NEVER,
            verdicts: Vec::new(),
        };
        let (mut devices, mut gateways) = (Vec::new(), Vec::new());
        for Site { field, .. } in sites {
            gateways.push(devices.len());
            devices.push(device(field.period, &field.profile));
            devices.extend(
                (0..field.sensors).map(|_| device(field.period.max(field.sensor_period), DEFAULT)),
            );
        }
        let stops = scenario
            .faults
            .iter()
            .filter(|it| it.is_in_cloud() && it.kind != FaultKind::BrokerRestart);
        Self { devices, gateways, asleep: merged(stops.map(|fault| fault.during.clone())) }
    }

    pub fn last_sign(&self, device: usize) -> Moment {
        self.devices[device].last_sign
    }

    pub fn first_heard(&self) -> Vec<Moment> {
        self.devices.iter().map(|device| device.first_heard).collect()
    }

    pub fn hear(&mut self, now: Moment, gateway: usize, ledger: &Ledger, message: Message<'_>) {
        let place = self.gateways[gateway];
        match message {
            Message::Status(Status::Will(_) | Status::Goodbye(_)) => {
                let device = &mut self.devices[place];
                if device.first_heard <= now {
                    device.expires = device.expires.min(now);
                }
            }
            Message::ConfigAck(_) => {}
            _ => self.sign(place, now, now, now),
        }
        let Message::Report(report) = message else { return };
        for (place, sensor) in
            (place + 1..).zip(&report.sensors).filter(|(_, sensor)| !sensor.unheard)
        {
            let answered = ledger.true_time(report.boot, report.up - sensor.age);
            if answered > self.devices[place].last_sign {
                self.sign(place, now, answered, now - sensor.age);
            }
        }
    }

    fn sign(&mut self, place: usize, now: Moment, truly: Moment, last_seen: Moment) {
        self.judge(place, now);
        let device = &mut self.devices[place];
        device.first_heard = device.first_heard.min(now);
        (device.last_sign, device.expires) = (truly, (last_seen + device.timeout).max(now));
    }

    /// Notes the verdict, if any, that fell before `now`.
    fn judge(&mut self, place: usize, now: Moment) {
        let device = &mut self.devices[place];
        if device.expires <= now {
            let asleep = self.asleep.iter().find(|span| span.contains(&device.expires));
            let from = asleep.map_or(device.expires, |span| span.end);
            let verdict =
                Verdict { during: from..now, last_sign: device.last_sign, blames_probe: false };
            device.verdicts.extend((from < now).then_some(verdict));
        }
    }

    pub fn finish(&mut self, now: Moment) -> Vec<Vec<Verdict>> {
        (0..self.devices.len()).for_each(|place| self.judge(place, now));
        self.devices.iter_mut().map(|device| std::mem::take(&mut device.verdicts)).collect()
    }
}
