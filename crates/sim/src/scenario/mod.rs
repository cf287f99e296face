//! What a simulation consists of: fields of gateways, their links, and a timeline of faults.

mod file;

use std::ops::Range;
use std::path::Path;

use stillup_presence::Settings;
use stillup_protocol::{DeviceId, Moment, Span, words};
use stillup_shell::{ConfigError, Source, suggest};

use crate::link::{Link, LinkModel};

macro_rules! built_in {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),+] };
}

pub const BUILT_IN: &[(&str, &str)] = built_in!(
    "greenhouse",
    "remote-valley",
    "tower-outage",
    "cloud-restart",
    "reconnect-storm",
    "large-farm",
    "demo"
);

#[derive(Debug, Clone)]
pub struct Scenario {
    pub name: String,
    pub description: String,
    pub duration: Span,
    pub settings: Settings,
    pub fields: Vec<Field>,
    /// In order of time, with repeats spelt out.
    pub faults: Vec<Fault>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub gateways: usize,
    /// For each gateway.
    pub sensors: usize,
    pub profile: String,
    pub period: Span,
    pub sensor_period: Span,
    pub link: LinkModel,
    pub spool_bytes: u64,
}

/// One gateway of a scenario.
#[derive(Debug, Clone)]
pub struct Site<'s> {
    pub id: DeviceId,
    pub field: &'s Field,
    /// Its place among all of the scenario's gateways.
    pub index: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    /// It ends with the scenario at the latest.
    pub during: Range<Moment>,
    /// The gateways that it strikes, by index. None if it strikes the cloud.
    pub gateways: Range<usize>,
    pub sensor: Option<usize>,
    /// How far a clock is stepped.
    pub step: Span,
    /// Whom it strikes, in words.
    pub target: String,
}

words! {
    pub enum FaultKind {
        PowerCut = "power-cut",
        DeadProbe = "dead-probe",
        TowerOutage = "tower-outage",
        MassReconnect = "mass-reconnect",
        ClockStep = "clock-step",
        BrokerRestart = "broker-restart",
        AggregatorRestart = "aggregator-restart",
        AggregatorCrash = "aggregator-crash",
        AggregatorFreeze = "aggregator-freeze",
    }
}

pub fn sensor_name(index: usize) -> String {
    format!("soil-{}", index + 1)
}

pub fn sensor_index(name: &str) -> Option<usize> {
    name.strip_prefix("soil-")?.parse::<usize>().ok()?.checked_sub(1)
}

impl Site<'_> {
    pub fn seed(&self, run_seed: u64) -> u64 {
        run_seed.rotate_left(24) ^ self.index as u64
    }

    /// The same seed gives the same weather, in virtual and in real time.
    pub fn link(&self, scenario: &Scenario, run_seed: u64) -> Link {
        let outages = scenario.spans(FaultKind::TowerOutage, self.index);
        Link::new(self.field.link, self.seed(run_seed), outages, scenario.end())
    }
}

impl Scenario {
    /// A built-in name, or a file.
    pub fn load(name: &str) -> Result<Self, ConfigError> {
        match BUILT_IN.iter().find(|(known, _)| *known == name) {
            Some((_, text)) => Self::parse(name, &Source::new(name, text)),
            None if name.contains(['.', '/']) || Path::new(name).is_file() => {
                Self::parse(name, &Source::read(Path::new(name))?)
            }
            None => {
                let hint = suggest(name, BUILT_IN.iter().map(|(known, _)| *known));
                Err(ConfigError(format!(
                    "`{name}` is neither a file nor a built-in scenario; {hint}"
                )))
            }
        }
    }

    pub fn gateways(&self) -> Vec<Site<'_>> {
        let mut sites = Vec::new();
        for field in &self.fields {
            for number in 1..=field.gateways {
                let id = format!("{}-{number}", field.name).parse().expect("a checked name");
                sites.push(Site { id, field, index: sites.len() });
            }
        }
        sites
    }

    pub fn end(&self) -> Moment {
        Moment(0) + self.duration
    }

    /// When faults of this kind are upon a gateway.
    pub fn spans(&self, kind: FaultKind, gateway: usize) -> Vec<Range<Moment>> {
        let strikes = |fault: &&Fault| fault.kind == kind && fault.gateways.contains(&gateway);
        self.faults.iter().filter(strikes).map(|fault| fault.during.clone()).collect()
    }

    /// Every beginning (true) and end of a fault, in order of time.
    pub fn timeline(&self) -> Vec<(Moment, bool, &Fault)> {
        let edges = self
            .faults
            .iter()
            .flat_map(|it| [(it.during.start, true, it), (it.during.end, false, it)]);
        let mut edges: Vec<_> = edges.collect();
        edges.sort_by_key(|(at, begins, _)| (*at, !begins));
        edges
    }
}

impl Fault {
    /// Whether it keeps the aggregator from listening.
    pub fn is_in_cloud(&self) -> bool {
        self.gateways.is_empty() && self.kind != FaultKind::ClockStep
    }

    /// What happens when it begins, or ends.
    pub fn narrate(&self, begins: bool) -> Option<String> {
        let (begin, end) = match self.kind {
            FaultKind::PowerCut => ("loses power", "has power again"),
            FaultKind::DeadProbe => ("dies", "is repaired"),
            FaultKind::TowerOutage => ("loses its uplink", "has its uplink again"),
            FaultKind::MassReconnect => ("has every connection reset", ""),
            FaultKind::ClockStep => ("has its clock stepped", ""),
            FaultKind::BrokerRestart | FaultKind::AggregatorRestart => ("stops", "starts again"),
            FaultKind::AggregatorCrash => ("is killed", "starts again"),
            FaultKind::AggregatorFreeze => ("freezes", "wakes"),
        };
        let what = if begins { begin } else { end };
        (!what.is_empty()).then(|| format!("{} {what}", self.target))
    }
}
