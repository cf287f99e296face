//! A gateway in the field: what the agent does with sockets and clocks, done with events.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use stillup_gateway::{Action, Gateway, Polls, Settings, Spool, Uplink};
use stillup_protocol::{Fault, FaultCause, Moment, Span, Status, Values};

use super::World;
use super::ledger::Ledger;
use super::queue::{Down, Event, Up, Wire};
use crate::link::{Direction, Fate, Flow, Link};
use crate::report::Records;
use crate::scenario::{Scenario, Site, sensor_name};

/// An MQTT header, and a topic without its id.
const PUBLISH_BYTES: usize = 24;
const CONNECT_BYTES: usize = 130;
const HELLO_BYTES: usize = 250;
/// Encoding every message would take most of a run, so one in this many of each shape is measured.
const MEASURE_EVERY: u32 = 64;
/// A few readings that differ as real ones do, so that a backlog compresses no better than it should.
const DISTINCT_READINGS: usize = 61;

pub struct Node<'s> {
    pub site: Site<'s>,
    pub link: Link,
    /// The connection that the gateway has, or is making.
    pub flow: Option<Flow>,
    pub ledger: Ledger,
    pub bytes_by_the_end: u64,
    power: Power,
    power_cuts: u32,
    connection: u32,
    /// When each connection that the gateway gave up was reset.
    abandoned: BTreeMap<u32, Moment>,
    connecting: Option<(u16, Status)>,
    wake_at: Moment,
    /// Each probe's name, and how many faults are upon it.
    probes: Vec<(Arc<str>, u32)>,
    readings: Vec<Values>,
    sizes: BTreeMap<(usize, usize), (usize, u32)>,
    rng: Xoshiro256PlusPlus,
    jitter: bool,
}

enum Power {
    Off(Option<Box<Spool>>),
    On(Box<(Gateway, Polls)>),
}

impl<'s> Node<'s> {
    pub fn new(scenario: &Scenario, site: Site<'s>, seed: u64, jitter: bool) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(!site.seed(seed));
        let mut reading = |_| {
            let mut tenths = |range| json!(f64::from(rng.random_range::<u16, _>(range)) / 10.0);
            let (moisture, temperature, ph) = (tenths(300..500), tenths(150..250), tenths(60..70));
            let ec = json!(rng.random_range(800..1100));
            Values::from_iter([
                ("ec", ec),
                ("moisture", moisture),
                ("ph", ph),
                ("temperature", temperature),
            ])
        };
        Self {
            link: site.link(scenario, seed),
            flow: None,
            ledger: Ledger::new(site.field),
            bytes_by_the_end: 0,
            power: Power::Off(None),
            power_cuts: 0,
            connection: 0,
            abandoned: BTreeMap::new(),
            connecting: None,
            wake_at: Moment::NEVER,
            probes: (0..site.field.sensors).map(|index| (sensor_name(index).into(), 0)).collect(),
            readings: (0..DISTINCT_READINGS * site.field.sensors.min(1))
                .map(&mut reading)
                .collect(),
            sizes: BTreeMap::new(),
            rng,
            jitter,
            site,
        }
    }

    pub fn wire(&self) -> Wire {
        Wire { gateway: self.site.index, run: self.ledger.run(), connection: self.connection }
    }

    /// Whether the gateway was still transmitting on a connection at this time.
    pub fn was_sending(&self, wire: Wire, at: Moment) -> bool {
        self.ledger.was_running(wire.run, at)
            && self.abandoned.get(&wire.connection).is_none_or(|reset| at <= *reset)
    }

    pub fn set_dead(&mut self, probe: Option<usize>, dead: bool) {
        let struck = self
            .probes
            .iter_mut()
            .enumerate()
            .filter(|(index, _)| probe.is_none_or(|it| it == *index));
        struck.for_each(|(_, (_, faults))| *faults = if dead { *faults + 1 } else { *faults - 1 });
    }

    fn gateway(&self) -> Option<&Gateway> {
        if let Power::On(running) = &self.power { Some(&running.0) } else { None }
    }

    /// Whether every record made by `end` has left the gateway.
    pub fn has_handed_over(&self, now: Moment, end: Moment) -> bool {
        let overview = self.gateway().map(|gateway| gateway.overview(self.ledger.uptime(now)));
        overview
            .is_some_and(|it| it.healthy && it.spool.waiting == 0 && now - end > it.commit_interval)
    }

    pub fn audit(&self, now: Moment, scenario: &Scenario, records: &mut Records) -> Vec<String> {
        let dropped =
            self.gateway().map_or(0, |it| it.overview(self.ledger.uptime(now)).spool.dropped);
        let faults = self.ledger.audit(scenario, dropped, records);
        faults.into_iter().map(|fault| format!("{}: {fault}", self.site.id)).collect()
    }

    fn size_of(&mut self, message: &Uplink) -> usize {
        let records = match message {
            Uplink::Report(report) => report.records.len(),
            Uplink::Backlog(backlog) => backlog.records.len(),
            _ => 0,
        };
        let (size, uses) = self.sizes.entry((message.channel() as usize, records)).or_default();
        if *uses % MEASURE_EVERY == 0 {
            *size = message.encode().len();
        }
        *uses += 1;
        PUBLISH_BYTES + self.site.id.len() + *size
    }
}

impl World<'_> {
    pub(super) fn power_on(&mut self, index: usize) {
        let (now, node) = (self.now, &mut self.nodes[index]);
        let Power::Off(spool) = &mut node.power else { return };
        let field = node.site.field;
        let spool =
            spool.take().map_or_else(|| Spool::in_memory(field.spool_bytes), |spool| *spool);
        let (clock, jitter) = (node.rng.random(), node.jitter);
        let settings = Settings {
            period: field.period,
            commit_interval: None,
            firmware: "0.1.0".into(),
            clock,
            jitter,
        };
        let mut gateway = Gateway::new(Moment(0), settings, spool, node.rng.random());
        gateway.set_rssi(Some(-71));
        node.probes
            .iter()
            .for_each(|(name, _)| _ = gateway.watch(Moment(0), name, field.sensor_period));
        node.ledger.start(now, gateway.boot());
        node.power = Power::On(Box::new((
            gateway,
            Polls::new(Moment(0), vec![field.sensor_period; field.sensors]),
        )));
        node.wake_at = now;
        self.queue.push(now, Event::Wake { gateway: index });
    }

    pub(super) fn switch_power(&mut self, index: usize, off: bool) {
        let node = &mut self.nodes[index];
        node.power_cuts = if off { node.power_cuts + 1 } else { node.power_cuts - 1 };
        if node.power_cuts == 0 {
            self.power_on(index);
        } else if node.gateway().is_some()
            && let Power::On(running) = std::mem::replace(&mut node.power, Power::Off(None))
        {
            (node.power, node.flow) = (Power::Off(Some(running.0.into_spool().into())), None);
            node.ledger.cut(self.now);
        }
    }

    pub(super) fn wake(&mut self, index: usize) {
        let (now, node) = (self.now, &mut self.nodes[index]);
        let Power::On(running) = &mut node.power else { return };
        if node.wake_at != now {
            return;
        }
        node.wake_at = Moment::NEVER;
        let ((gateway, polls), up) = (&mut **running, node.ledger.uptime(now));
        while let Some(probe) = polls.due(up) {
            let (name, faults) = &node.probes[probe];
            let outcome = if *faults > 0 {
                Fault::new(FaultCause::NoReply, "").into()
            } else {
                node.readings[node.ledger.take(up, probe) % DISTINCT_READINGS].clone().into()
            };
            polls.done(up, probe, &outcome);
            gateway.observe(up, name, outcome);
        }
        self.act(index);
    }

    pub(super) fn reach_gateway(&mut self, wire: Wire, packet: Down) {
        let node = &mut self.nodes[wire.gateway];
        let (is_current, up) =
            (wire == node.wire() && node.flow.is_some(), node.ledger.uptime(self.now));
        let (Power::On(running), true) = (&mut node.power, is_current) else { return };
        let gateway = &mut running.0;
        gateway.broker_answered();
        match packet {
            Down::Handshake(0) => {
                if let Some((keep_alive_secs, will)) = node.connecting.take() {
                    self.send_up(
                        wire.gateway,
                        CONNECT_BYTES,
                        Up::Connect { keep_alive_secs, will: will.into() },
                    );
                }
            }
            Down::Handshake(left) => {
                self.send_up(wire.gateway, HELLO_BYTES, Up::Handshake(left - 1))
            }
            Down::Connected => gateway.connected(up),
            Down::Answer => {}
            Down::Ack(ack) => gateway.acknowledged(up, &ack),
            Down::Reset => {
                node.flow = None;
                gateway.disconnected(up);
            }
        }
        self.act(wire.gateway);
    }

    /// Carries out what the gateway has decided, and sets its next wake.
    fn act(&mut self, index: usize) {
        loop {
            let (now, node) = (self.now, &mut self.nodes[index]);
            let (up, Power::On(running)) = (node.ledger.uptime(now), &mut node.power) else {
                return;
            };
            match running.0.poll(up) {
                Some(Action::Connect { keep_alive_secs, will }) => {
                    let flow = node.link.open(now);
                    (node.connection, node.flow) = (node.connection + 1, Some(flow));
                    node.connecting = Some((keep_alive_secs, will));
                    if flow.resets != Moment::NEVER {
                        self.queue.push(flow.resets, Event::Reset { wire: node.wire() });
                    }
                    self.send_up(index, 0, Up::Handshake(1));
                }
                Some(Action::Publish(message)) => {
                    let bytes = node.size_of(&message);
                    self.send_up(index, bytes, Up::Publish(message.into()));
                }
                Some(Action::Ping) => self.send_up(index, 2, Up::Ping),
                Some(Action::Abandon) => {
                    let wire = node.wire();
                    node.abandoned.insert(wire.connection, now);
                    if let Some(at) = node.flow.take().and_then(|flow| node.link.reset(&flow, now))
                    {
                        self.queue.push(
                            at,
                            Event::AtBroker {
                                wire,
                                left: now,
                                packet: Up::Close { fires_will: true },
                            },
                        );
                    }
                }
                Some(Action::Close | Action::Exit) => {
                    self.send_up(index, 0, Up::Close { fires_will: false });
                    self.nodes[index].flow = None;
                }
                None => {
                    let wait = running.0.next_deadline().min(running.1.next_deadline()) - up;
                    if running.0.next_deadline() <= up {
                        let id = &node.site.id;
                        let violation =
                            format!("{id} names a deadline that has passed, and would spin");
                        return self.violate(violation);
                    } else if now + wait < node.wake_at {
                        node.wake_at = now + wait.max(Span::ZERO);
                        self.queue.push(node.wake_at, Event::Wake { gateway: index });
                    }
                    return;
                }
            }
        }
    }

    fn send_up(&mut self, index: usize, bytes: usize, packet: Up) {
        let wire = self.nodes[index].wire();
        match self.send(wire, Direction::Up, bytes) {
            Fate::Arrives { left, at } => {
                self.queue.push(at, Event::AtBroker { wire, left, packet })
            }
            Fate::Refused { at } => {
                self.queue.push(at, Event::AtGateway { wire, packet: Down::Reset })
            }
            Fate::Vanishes => {}
        }
    }

    /// Bytes for a connection that the gateway has left go nowhere.
    pub(super) fn send(&mut self, wire: Wire, direction: Direction, bytes: usize) -> Fate {
        let node = &mut self.nodes[wire.gateway];
        let (true, Some(flow)) = (wire == node.wire(), &mut node.flow) else {
            return Fate::Vanishes;
        };
        let fate = node.link.send(flow, self.now, direction, bytes);
        if self.now <= self.scenario.end() {
            node.bytes_by_the_end = node.link.bytes;
        }
        fate
    }
}
