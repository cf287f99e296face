use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use stillup_presence::Census;
use stillup_presence::space::Budget;
use stillup_protocol::{Moment, Span};

use crate::supervisor::{Findings, Supervisor};

/// A shard that hears of its probes later than this is behind, and so is a commit that takes it.
const BEHIND: Span = Span::secs(5);

#[derive(Debug, Default)]
pub(crate) struct Health {
    signs: Mutex<Signs>,
    pub supervisor: Supervisor,
}

#[derive(Debug, Default)]
pub(crate) struct Signs {
    pub subscribed: bool,
    pub broker_error: Option<String>,
    pub store_error: Option<String>,
    /// Why each shard's views are not whole.
    pub broken_views: BTreeMap<i16, String>,
    /// Why this node cannot renew its place in the cluster.
    pub renewal_error: Option<String>,
    /// When the first renewal began that the database has not answered.
    pub renewing_since: Option<Moment>,
    /// Why this node cannot write to the shards' streams.
    pub stream_error: Option<String>,
    /// Why some shard of the cluster gives no verdicts.
    pub cluster_problem: Option<String>,
    /// Why another node, as the leader, cannot tell of deaths.
    pub leader_problem: Option<String>,
    /// When the broker last refused a message of ours, and a warning about it.
    pub refused: Option<(Moment, String)>,
    pub source_warning: Option<String>,
    pub committing_since: Option<Moment>,
    /// When the intake last dropped messages.
    pub overloaded_at: Option<Moment>,
    /// What the shard has decided, and the store not yet been handed.
    pub waiting_transitions: usize,
    pub listening_until: Option<Moment>,
    /// A changed config found its queue full, so all must be published afresh.
    pub configs_missed: bool,
    /// Open incidents must be checked for devices that are changed or gone.
    pub registry_changed: bool,
    pub in_grace: bool,
    /// Open incidents that are stored in a form that this version does not know.
    pub unreadable_incidents: usize,
    pub budget: Budget,
    /// Of every shard.
    pub census: Census,
    /// From sending the latest probe to the shard's taking it in.
    pub lag: Span,
}

/// Whether verdicts are being given, stored and told and, if not, why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Readiness {
    pub listening: bool,
    pub storing: bool,
    /// Some verdict waits for a device to reconnect after an unobserved spell.
    pub in_grace: bool,
    pub problems: Vec<String>,
    /// What is wrong, and holds up no verdict.
    pub warnings: Vec<String>,
}

impl Signs {
    pub fn room_warning(&self) -> Option<String> {
        let refused = &self.budget.allowance.refused_tenants;
        let what = match refused.first() {
            _ if self.budget.is_short != Some(true) => return None,
            None => "the oldest are deleted early, and new ones may be refused".to_owned(),
            Some(tenant) => {
                format!("those of tenant {tenant}, which holds most of it, are refused")
            }
        };
        Some(format!(
            "the room for readings is short, so {what}; free some disk space, or change \
             retention.readings or readings.max_size"
        ))
    }
}

impl Health {
    pub fn signs(&self) -> MutexGuard<'_, Signs> {
        self.signs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn readiness(&self, now: Moment) -> Readiness {
        let Findings { problems, warnings } = self.supervisor.findings(now);
        let mut signs = self.signs();
        signs.refused.take_if(|(at, _)| now - *at > Span::hours(1));
        let listening = signs.subscribed && signs.listening_until.is_some_and(|until| now <= until);
        let hearing = match signs.broker_error.as_ref().or(signs.stream_error.as_ref()) {
            Some(error) => Some(error.clone()),
            None if !signs.subscribed => Some("connecting to the broker".to_owned()),
            None if signs.overloaded_at.is_some_and(|at| now - at < BEHIND) => {
                Some("verdicts are paused: messages arrive faster than they can be taken, and some are dropped".to_owned())
            }
            None if signs.cluster_problem.is_some() => signs.cluster_problem.clone(),
            None if !listening => Some(
                "verdicts are paused: the listening probe is late or lost; if this lasts, check \
                 the load, and that the broker's access rules let it through"
                    .to_owned(),
            ),
            None => (signs.lag > BEHIND).then(|| format!("verdicts are {} behind", signs.lag)),
        };
        let commit_time = signs.committing_since.map(|since| now - since).filter(|it| *it > BEHIND);
        let storing = signs
            .store_error
            .clone()
            .or(signs.renewal_error.clone())
            .or(commit_time.map(|it| format!("the database is slow: a commit has taken {it}")));
        let unreadable = Some(signs.unreadable_incidents).filter(|count| *count > 0).map(|count| {
            format!(
                "{count} stored incidents cannot be read, and are passed over; the log names them"
            )
        });
        Readiness {
            listening,
            storing: storing.is_none(),
            in_grace: signs.in_grace,
            problems: [hearing, storing, signs.leader_problem.clone()]
                .into_iter()
                .flatten()
                .chain(problems)
                .collect(),
            warnings: signs
                .broken_views
                .values()
                .take(1)
                .chain(signs.refused.iter().map(|it| &it.1))
                .cloned()
                .chain(signs.source_warning.clone())
                .chain(signs.room_warning())
                .chain(unreadable)
                .chain(warnings)
                .collect(),
        }
    }
}
