//! Evicts silent nodes, and claims this node's part of the shards. Every node does both.

use std::collections::BTreeMap;
use std::sync::Arc;

use stillup_mqtt::{Connection, Options};
use stillup_protocol::{Moment, Span};
use stillup_store::{Lease, Node, NodeState, Roster, StoreError};

use super::{HELD_FOR, Term};
use crate::intake::{CONNECT_TIMEOUT, KEEP_ALIVE_SECS};

/// Times how long the other nodes have been silent. As with devices, silence counts only while
/// this node could have heard otherwise, so a failure that all nodes share evicts none.
#[derive(Default)]
struct Silences {
    observed: Option<Moment>,
    nodes: BTreeMap<i64, [Silence; 2]>,
}

#[derive(Clone, Copy, Default)]
struct Silence {
    count: i64,
    length: Span,
}

pub(super) async fn run(term: Arc<Term>) {
    let (mut known, mut silences) = (term.follow_known(), Silences::default());
    while known.changed().await.is_ok() && !term.leaving.is_cancelled() {
        let known = term.known();
        let silent = silences.observe(
            known.asked,
            term.is_sound(),
            &known.roster,
            term.member.cluster.lease,
        );
        // The keeper already tells of a database that fails.
        let _ = act(&term, &known.roster, silent).await;
    }
}

async fn act(term: &Term, roster: &Roster, silent: Vec<&Node>) -> Result<(), StoreError> {
    let store = &term.member.store;
    for node in silent.into_iter().filter(|node| node.id != term.node) {
        if store.evict(node).await? {
            tracing::warn!(
                "evicted node {} ({}), which was silent for its whole lease",
                node.id,
                node.name
            );
        }
    }
    let held = roster
        .leases
        .iter()
        .filter(|(lease, by)| lease.shard != Lease::LEADER && *by == Some(term.node));
    let wanted = quota(roster, term.node).saturating_sub(held.count());
    let is_wanted = |lease: &Lease| wanted > 0 || lease.shard == Lease::LEADER;
    if term.is_sound() && roster.leases.iter().any(|(lease, by)| by.is_none() && is_wanted(lease)) {
        store.claim(term.node, wanted).await?;
    }
    for node in roster.nodes.iter().filter(|node| node.state == NodeState::Evicted) {
        if end_connection(term, node).await {
            store.remove(node.id).await?;
        }
    }
    Ok(())
}

/// Until then the broker goes on giving it a share of the heartbeats.
async fn end_connection(term: &Term, node: &Node) -> bool {
    let options = Options::new(&term.member.client_id_of(&node.name, node.id), KEEP_ALIVE_SECS, 0);
    let take_over = Connection::open_within(CONNECT_TIMEOUT, &term.member.shared.broker, options);
    let Ok(connection) = take_over.await else { return false };
    let _ = tokio::time::timeout(HELD_FOR.duration(), connection.close()).await;
    true
}

/// How many shards a node should hold: none until it has been sound once.
pub(super) fn quota(roster: &Roster, node: i64) -> usize {
    let able =
        roster.nodes.iter().filter(|it| it.state == NodeState::Member && it.sound_renewals > 0);
    let able: Vec<i64> = able.map(|it| it.id).collect();
    let shards = roster.leases.iter().filter(|(lease, _)| lease.shard != Lease::LEADER).count();
    let place = able.iter().position(|id| *id == node);
    place.map_or(0, |place| shards / able.len() + usize::from(place < shards % able.len()))
}

impl Silences {
    /// Returns the members that have not renewed for a whole lease, or not soundly.
    fn observe<'r>(
        &mut self,
        now: Moment,
        is_sound: bool,
        roster: &'r Roster,
        lease: Span,
    ) -> Vec<&'r Node> {
        let step =
            self.observed.replace(now).map(|before| now - before).filter(|it| *it < HELD_FOR);
        let steps = [step, step.filter(|_| is_sound)].map(Option::unwrap_or_default);
        self.nodes.retain(|id, _| roster.nodes.iter().any(|node| node.id == *id));
        let is_silent = |node: &&Node| {
            let counts = [node.renewals, node.sound_renewals];
            let silences =
                self.nodes.entry(node.id).or_insert([Silence { count: -1, length: Span::ZERO }; 2]);
            for ((silence, count), step) in silences.iter_mut().zip(counts).zip(steps) {
                let length =
                    if silence.count == count { silence.length + step } else { Span::ZERO };
                *silence = Silence { count, length };
            }
            node.state == NodeState::Member && silences.iter().any(|it| it.length >= lease)
        };
        roster.nodes.iter().filter(is_silent).collect()
    }
}

#[cfg(test)]
mod tests {
    use stillup_protocol::Timestamp;

    use super::*;

    fn roster(counts: &[(i64, i64)]) -> Roster {
        let node = |(id, (renewals, sound_renewals)): (i64, &(i64, i64))| Node {
            id,
            name: String::new(),
            state: NodeState::Member,
            joined: Timestamp(0),
            renewals: *renewals,
            sound_renewals: *sound_renewals,
            report: String::new(),
        };
        let leases = (-1..64).map(|shard| (Lease { shard, epoch: 1 }, None)).collect();
        Roster { nodes: (1..).zip(counts).map(node).collect(), leases, devices: 0 }
    }

    /// The first of `seconds` at which the one node is found silent.
    fn found_at(
        seconds: impl Iterator<Item = i64>,
        is_sound: bool,
        counts: fn(i64) -> (i64, i64),
    ) -> Option<i64> {
        let mut silences = Silences::default();
        seconds.into_iter().find(|at| {
            let roster = roster(&[counts(*at)]);
            !silences.observe(Moment(at * 1000), is_sound, &roster, Span::secs(8)).is_empty()
        })
    }

    #[test]
    fn a_node_is_silent_after_a_lease_without_a_renewal_or_without_a_sound_one() {
        assert_eq!(found_at(0..60, true, |at| (at, at)), None);
        assert_eq!(found_at(0..60, false, |at| (at.min(5), 0)), Some(13));
        assert_eq!(found_at(0..60, true, |at| (at, at.min(5))), Some(13));
    }

    #[test]
    fn silence_does_not_count_while_this_node_has_the_same_trouble() {
        assert_eq!(found_at(0..60, false, |at| (at, 0)), None, "nobody reaches Redis");
        assert_eq!(found_at((0..3).chain(40..60), true, |_| (1, 1)), Some(46), "nor the database");
    }

    #[test]
    fn shards_spread_evenly_over_the_nodes_that_have_been_sound() {
        let roster = roster(&[(1, 1), (1, 0), (1, 1), (1, 1)]);
        assert_eq!([1, 2, 3, 4, 5].map(|node| quota(&roster, node)), [22, 0, 21, 21, 0]);
    }
}
