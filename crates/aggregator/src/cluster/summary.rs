//! What each node says of itself, and the picture of the cluster that those reports make.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stillup_presence::{Census, Scope};
use stillup_protocol::{Moment, Span, Timestamp, words};
use stillup_store::{Lease, NodeState, Roster, StoreError};

use super::keeper::Known;
use super::{HELD_FOR, LONGEST_ROUND_TRIP, MARK_PATIENCE, Member, Term};
use crate::Shared;
use crate::views::Updates;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    pub nodes: Vec<NodeSummary>,
    pub shards: Vec<ShardSummary>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NodeSummary {
    /// New each time it joins.
    pub id: i64,
    pub name: String,
    pub condition: NodeCondition,
    /// `None` on one machine.
    pub joined: Option<Timestamp>,
    pub is_leader: bool,
    /// It is the one that answers.
    pub is_self: bool,
    pub version: String,
    pub problem: Option<String>,
}

words! {
    pub enum NodeCondition {
        Member = "member",
        /// It has not renewed its lease lately.
        Silent = "silent",
        Evicted = "evicted",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ShardSummary {
    pub shard: i16,
    pub node: Option<i64>,
    pub epoch: i64,
    pub is_listening: bool,
    pub is_in_grace: bool,
    /// How far its verdicts are behind. `None` until its owner has listened.
    pub lag: Option<Span>,
    /// `None` until its owner has loaded it.
    pub devices: Option<u64>,
}

/// How a shard of this node stands.
pub(super) struct ShardSigns {
    pub probed: Option<Moment>,
    pub listening_until: Option<Moment>,
    pub is_in_grace: bool,
    pub devices: u64,
    pub census: Census,
    pub updates: Arc<Updates>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    version: String,
    problem: Option<String>,
    /// Why it cannot tell of deaths.
    alerting_problem: Option<String>,
    shards: BTreeMap<i16, ShardReport>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ShardReport {
    listening: bool,
    in_grace: bool,
    lag_ms: Option<i64>,
    devices: u64,
    census: Option<Census>,
}

impl Report {
    pub fn of(term: &Term) -> Self {
        let (now, signs) = (term.now(), term.member.shared.health.signs());
        let problems = [&signs.broker_error, &signs.stream_error, &signs.store_error];
        let problem = problems.into_iter().flatten().next().cloned();
        drop(signs);
        let shard = |(lease, it): (&Lease, &ShardSigns)| {
            let report = ShardReport {
                listening: it.listening_until.is_some_and(|until| now < until),
                in_grace: it.is_in_grace,
                lag_ms: it.probed.map(|probed| (now - probed).0),
                devices: it.devices,
                census: Some(it.census),
            };
            (lease.shard, report)
        };
        let shards = term.shards().iter().map(shard).collect();
        let findings = term.member.shared.health.supervisor.findings(now);
        Self {
            version: VERSION.to_owned(),
            problem: problem.or(term.load_problem()),
            alerting_problem: findings.problems.into_iter().next(),
            shards,
        }
    }

    /// The devices of a shard that reports no census count as heard.
    pub fn census(roster: &Roster) -> Census {
        let reports = roster.nodes.iter().flat_map(|it| serde_json::from_str::<Self>(&it.report));
        let shards: Vec<_> = reports.flat_map(|report| report.shards.into_values()).collect();
        let counted = || shards.iter().filter_map(|it| Some((it.devices, it.census?)));
        let heard = roster.devices.saturating_sub(counted().map(|(devices, _)| devices).sum());
        counted().map(|(_, census)| census).chain([Census { heard, silent: 0 }]).sum()
    }

    /// `None` on the leader itself, which knows its own.
    pub fn leader_problem(roster: &Roster, own: i64) -> Option<String> {
        let leader = roster.leases.first()?.1.filter(|leader| *leader != own)?;
        let leader = roster.nodes.iter().find(|node| node.id == leader)?;
        let problem = serde_json::from_str::<Self>(&leader.report).ok()?.alerting_problem?;
        Some(format!("node {}: {problem}", leader.name))
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Member {
    pub async fn summary(&self) -> Result<Summary, StoreError> {
        let (roster, term) = (self.store.roster().await?, self.term());
        let known = term.as_ref().map(|term| term.known()).unwrap_or_default();
        Ok(Summary::of(&roster, &known, term.map(|term| term.node), self.shared.clock.now().moment))
    }
}

impl Summary {
    pub(super) fn of(roster: &Roster, known: &Known, own: Option<i64>, now: Moment) -> Self {
        let (mut nodes, mut reports) = (Vec::new(), BTreeMap::new());
        for node in &roster.nodes {
            let Report { version, problem, alerting_problem, shards } =
                serde_json::from_str(&node.report).unwrap_or_default();
            let same = known.renewed.get(&node.id).filter(|(count, _)| *count == node.renewals);
            let silence = same.map_or(Span::ZERO, |(_, since)| now - *since);
            nodes.push(NodeSummary {
                id: node.id,
                name: node.name.clone(),
                condition: match node.state {
                    NodeState::Evicted => NodeCondition::Evicted,
                    NodeState::Member if silence >= HELD_FOR => NodeCondition::Silent,
                    NodeState::Member => NodeCondition::Member,
                },
                joined: Some(node.joined),
                is_leader: roster
                    .leases
                    .first()
                    .is_some_and(|(_, holder)| *holder == Some(node.id)),
                is_self: own == Some(node.id),
                version,
                problem: problem.or(alerting_problem),
            });
            reports.insert(node.id, (silence, shards));
        }
        let shard = |&(Lease { shard, epoch }, node): &(Lease, Option<i64>)| {
            let (silence, report) = node
                .and_then(|it| reports.get(&it))
                .map(|it| (it.0, it.1.get(&shard)))
                .unwrap_or_default();
            let lag = report.and_then(|it| it.lag_ms).map(|lag| Span(lag) + silence);
            ShardSummary {
                shard,
                node,
                epoch,
                is_listening: report.is_some_and(|it| it.listening)
                    && silence < HELD_FOR
                    && lag.is_some_and(|it| it < LONGEST_ROUND_TRIP + MARK_PATIENCE),
                is_in_grace: report.is_some_and(|it| it.in_grace),
                lag,
                devices: report.map(|it| it.devices),
            }
        };
        Self {
            nodes,
            shards: roster
                .leases
                .iter()
                .filter(|it| it.0.shard != Lease::LEADER)
                .map(shard)
                .collect(),
        }
    }

    pub(crate) async fn alone(shared: &Shared) -> Result<Self, StoreError> {
        let devices = Some(shared.store.counts(&Scope::All).await?.total());
        let readiness = shared.health.readiness(shared.clock.now().moment);
        let node = NodeSummary {
            id: 1,
            name: shared.client_id.clone(),
            condition: NodeCondition::Member,
            joined: None,
            is_leader: true,
            is_self: true,
            version: VERSION.to_owned(),
            problem: readiness.problems.into_iter().next(),
        };
        let (is_listening, is_in_grace) = (readiness.listening, readiness.in_grace);
        let lag = is_listening.then(|| shared.health.signs().lag);
        let shard = ShardSummary {
            shard: 0,
            node: Some(node.id),
            epoch: 0,
            is_listening,
            is_in_grace,
            lag,
            devices,
        };
        Ok(Self { nodes: vec![node], shards: vec![shard] })
    }

    pub fn shards_of(&self, node: &NodeSummary) -> impl Iterator<Item = &ShardSummary> {
        let id = Some(node.id);
        self.shards.iter().filter(move |shard| shard.node == id)
    }

    pub fn devices_of(&self, node: &NodeSummary) -> u64 {
        self.shards_of(node).filter_map(|shard| shard.devices).sum()
    }

    /// That of its slowest shard.
    pub fn lag_of(&self, node: &NodeSummary) -> Option<Span> {
        self.shards_of(node).filter_map(|shard| shard.lag).max()
    }

    /// `None` if every shard is listening.
    pub fn problem(&self) -> Option<String> {
        let paused = self.shards.iter().filter(|it| !it.is_listening).count();
        let cause = self.nodes.iter().find_map(|node| match node.condition {
            NodeCondition::Member => {
                Some(format!("node {}: {}", node.name, node.problem.as_ref()?))
            }
            _ => Some(format!("node {} is silent", node.name)),
        });
        let cause = cause
            .as_deref()
            .unwrap_or("they are changing hands, or a node's listening marks are late");
        (paused > 0).then(|| {
            format!("verdicts are paused in {paused} of {} shards: {cause}", self.shards.len())
        })
    }
}
