//! Renews the node's place in the cluster, and learns of the others in the same step.

use std::collections::BTreeMap;
use std::sync::Arc;

use stillup_protocol::Moment;
use stillup_store::{NodeState, Roster};

use super::summary::{Report, Summary};
use super::{HELD_FOR, RENEW_INTERVAL, Term};
use crate::intake::every;

/// The cluster, as of the latest renewal.
#[derive(Default)]
pub(super) struct Known {
    pub roster: Roster,
    /// When that renewal began.
    pub asked: Moment,
    /// Each node's count of renewals, and since when it has been that.
    pub renewed: BTreeMap<i64, (i64, Moment)>,
}

pub(super) async fn renew_until_evicted(term: Arc<Term>) {
    let (health, mut renewals) = (&term.member.shared.health, every(RENEW_INTERVAL));
    loop {
        renewals.tick().await;
        let asked = term.now();
        health.signs().renewing_since.get_or_insert(asked);
        let renewed =
            term.member.store.renew(term.node, term.is_sound(), Report::of(&term).json()).await;
        let problem = renewed.as_ref().err().map(ToString::to_string);
        let before = std::mem::replace(&mut health.signs().renewal_error, problem);
        let roster = match renewed {
            Ok(roster) => roster,
            Err(_) if before.is_some() => continue,
            Err(error) => {
                tracing::warn!("cannot renew this node's lease, and will keep trying: {error}");
                continue;
            }
        };
        health.signs().renewing_since = None;
        if !roster.nodes.iter().any(|it| it.id == term.node && it.state == NodeState::Member) {
            return;
        }
        let earlier = term.known();
        let renewed = roster.nodes.iter().map(|node| {
            let same = earlier.renewed.get(&node.id).filter(|(count, _)| *count == node.renewals);
            (node.id, same.copied().unwrap_or((node.renewals, asked)))
        });
        term.member.shared.changed.send_if_modified(|()| roster.leases != earlier.roster.leases);
        let known = Known { renewed: renewed.collect(), roster, asked };
        let summary = Summary::of(&known.roster, &known, Some(term.node), asked);
        let census = Report::census(&known.roster);
        let leader_problem = Report::leader_problem(&known.roster, term.node);
        term.set_known(known);
        let (problem, mut signs) = (summary.problem(), health.signs());
        signs.listening_until = problem.is_none().then_some(asked + HELD_FOR);
        signs.census = census;
        signs.leader_problem = leader_problem;
        signs.in_grace = summary.shards.iter().any(|shard| shard.is_in_grace);
        if std::mem::replace(&mut signs.cluster_problem, problem).is_some()
            && signs.cluster_problem.is_none()
        {
            tracing::info!("every shard is listening, on {} nodes", summary.nodes.len());
        }
    }
}
