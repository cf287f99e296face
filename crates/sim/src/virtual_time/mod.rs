//! A scenario in virtual time: the real `gateway` and `presence` code, with modelled links, broker
//! and store between them.

mod broker;
mod cloud;
mod gateway;
mod ledger;
mod plain;
mod queue;
mod truth;
mod untold;

use stillup_presence::State;
use stillup_protocol::{Moment, Span};

use self::broker::Session;
use self::cloud::Cloud;
use self::gateway::Node;
use self::queue::{Event, Queue};
use self::truth::Truth;
use crate::report::{Records, Report};
use crate::scenario::{Fault, FaultKind, Scenario};

/// How often a healed field is looked at, and how long it may take beyond its timeouts.
const SETTLE_CHECK: Span = Span::secs(10);
const SETTLE_TIME: Span = Span::hours(1);
/// An unstable device settles after ten timeouts, of up to ten periods each.
const SETTLE_PERIODS: i64 = 120;
const MAX_VIOLATIONS: usize = 20;
const PROGRESS_STEPS: i64 = 100;

struct World<'s> {
    scenario: &'s Scenario,
    now: Moment,
    queue: Queue,
    nodes: Vec<Node<'s>>,
    /// The broker's side of each gateway's connection.
    sessions: Vec<Option<Session>>,
    cloud: Cloud,
    /// Heartbeats and reports that reached the broker, for each second.
    arrivals: Vec<u32>,
    violations: Vec<String>,
}

/// `progress` is told each hundredth of the work.
pub fn run(scenario: &Scenario, seed: u64, mut progress: impl FnMut()) -> Report {
    let mut steps = 0;
    let mut half_step = || {
        steps += 1;
        (steps % 2 == 0).then(&mut progress);
    };
    let mut world = World::new(scenario, seed, true);
    world.play(&mut half_step);
    world.settle();

    // Sensors change nothing about when beats arrive, so the comparison leaves them out.
    let mut bare = scenario.clone();
    bare.fields.iter_mut().for_each(|field| field.sensors = 0);
    let mut unjittered = World::new(&bare, seed, false);
    unjittered.play(&mut half_step);
    world.report(seed, unjittered.arrivals)
}

impl<'s> World<'s> {
    fn new(scenario: &'s Scenario, seed: u64, jitter: bool) -> Self {
        let sites = scenario.gateways();
        let mut world = Self {
            scenario,
            now: Moment(0),
            queue: Queue::default(),
            sessions: sites.iter().map(|_| None).collect(),
            cloud: Cloud::new(scenario, &sites),
            nodes: sites.into_iter().map(|site| Node::new(scenario, site, seed, jitter)).collect(),
            arrivals: vec![0; (scenario.duration.0 / 1000 + 1) as usize],
            violations: Vec::new(),
        };
        (0..world.nodes.len()).for_each(|gateway| world.power_on(gateway));
        world.queue.push(Moment(0), Event::Scan);
        world
    }

    fn play(&mut self, mut progress: impl FnMut()) {
        let mut timeline = self.scenario.timeline().into_iter().peekable();
        for step in 1..=PROGRESS_STEPS {
            let until = Moment(0) + self.scenario.duration * step / PROGRESS_STEPS;
            while let Some((at, begins, fault)) = timeline.next_if(|(at, ..)| *at <= until) {
                self.run_until(at);
                self.suffer(fault, begins);
            }
            self.run_until(until);
            if let Err(violation) = self.cloud.check_counts() {
                self.violate(violation);
            }
            progress();
        }
    }

    fn run_until(&mut self, until: Moment) {
        while let Some((at, event)) = self.queue.pop_before(until) {
            self.now = at;
            match event {
                Event::Scan => {
                    self.cloud.scan(at);
                    self.queue.push(at + self.scenario.settings.scan_interval, Event::Scan);
                }
                Event::Wake { gateway } => self.wake(gateway),
                Event::AtGateway { wire, packet } => self.reach_gateway(wire, packet),
                Event::AtBroker { wire, left, packet } => self.reach_broker(wire, left, packet),
                Event::KeepAlive { wire } => self.check_keep_alive(wire),
                Event::Reset { wire } => self.reset(wire),
            }
        }
        self.now = until;
    }

    fn suffer(&mut self, fault: &Fault, begins: bool) {
        for gateway in fault.gateways.clone() {
            match fault.kind {
                FaultKind::PowerCut => self.switch_power(gateway, begins),
                FaultKind::DeadProbe => self.nodes[gateway].set_dead(fault.sensor, begins),
                FaultKind::MassReconnect if begins => self.reset(self.nodes[gateway].wire()),
                // A link knows its outages, and a gateway's wall clock is an input to nothing.
                _ => {}
            }
        }
        if fault.gateways.is_empty() {
            self.suffer_in_cloud(fault, begins);
        }
    }

    /// With every fault over and every link flawless, all must come right.
    fn settle(&mut self) {
        let slowest = self.scenario.fields.iter().map(|it| it.period.max(it.sensor_period)).max();
        let patience = self.now + SETTLE_TIME + slowest.unwrap_or_default() * SETTLE_PERIODS;
        while let Some(unsettled) = self.unsettled() {
            if self.now > patience {
                return self.violate(format!("the field did not converge: {unsettled}"));
            }
            self.run_until(self.now + SETTLE_CHECK);
        }
    }

    fn unsettled(&self) -> Option<String> {
        let waiting =
            self.nodes.iter().find(|node| !node.has_handed_over(self.now, self.scenario.end()));
        let astray = || self.cloud.devices().find(|it| it.status.state != State::Online);
        let open = self.cloud.incidents.open_incidents().count();
        let counted = self.cloud.devices().count();
        let expected: usize = self.nodes.iter().map(|node| 1 + node.site.field.sensors).sum();
        (waiting.map(|node| format!("{} still has records", node.site.id)))
            .or_else(|| astray().map(|it| format!("{} is {}", it.id, it.status.state)))
            .or_else(|| {
                (counted != expected).then(|| format!("{counted} of {expected} devices are known"))
            })
            .or_else(|| (open > 0).then(|| format!("{open} incidents are open")))
    }

    fn violate(&mut self, violation: String) {
        if self.violations.len() < MAX_VIOLATIONS {
            self.violations.push(violation);
        }
    }

    fn report(mut self, seed: u64, unjittered_arrivals: Vec<u32>) -> Report {
        let mut records = Records::default();
        let mut violations = std::mem::take(&mut self.cloud.violations);
        for node in &self.nodes {
            violations.extend(node.audit(self.now, self.scenario, &mut records));
        }
        let plain_verdicts = self.cloud.plain.finish(self.now);
        let truth = Truth::new(self.scenario, self.cloud.plain.first_heard());
        let (mut ours, faults) = truth.score(&self.cloud.verdicts);
        let (mut plain, _) = truth.score(&plain_verdicts);
        violations.into_iter().chain(faults).for_each(|violation| self.violate(violation));
        (ours.incidents, ours.notifications) =
            (self.cloud.announced_incidents, self.cloud.notifications);
        // It has no notion of a group or a wait: each verdict is an alert, and then a recovery.
        (plain.incidents, plain.notifications) =
            (plain.offline_verdicts, 2 * plain.offline_verdicts);
        let bytes: u64 = self.nodes.iter().map(|node| node.bytes_by_the_end).sum();
        Report {
            scenario: self.scenario.name.clone(),
            description: self.scenario.description.clone(),
            seed,
            duration: self.scenario.duration,
            gateways: self.nodes.len(),
            devices: self.cloud.verdicts.len(),
            stillup: ours,
            plain,
            records,
            bytes_per_gateway: bytes / self.nodes.len() as u64,
            peak_arrivals_per_s: self.arrivals.iter().copied().max().unwrap_or(0),
            peak_arrivals_per_s_without_jitter: unjittered_arrivals
                .iter()
                .copied()
                .max()
                .unwrap_or(0),
            violations: self.violations,
            arrivals: [self.arrivals, unjittered_arrivals],
            timelines: truth.timelines(self.cloud.verdicts, plain_verdicts),
            transitions: self.cloud.transitions,
        }
    }
}
