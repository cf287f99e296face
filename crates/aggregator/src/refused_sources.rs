//! Finds the sources whose topics the broker refuses, so that the rest are heard without them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stillup_presence::Cohort;

use crate::{Duty, Rules, Shared, Source, subscribe_beside};

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RefusedSources {
    pub filters: Vec<String>,
    pub cohorts: Vec<Cohort>,
}

impl RefusedSources {
    pub fn warning(&self) -> Option<String> {
        (!self.filters.is_empty()).then(|| {
            format!(
                "the broker refuses the subscription to {}, so the devices there are not watched; \
                 allow it in the broker's access rules, or remove the source",
                self.filters.join(", ")
            )
        })
    }

    fn add(&mut self, source: &Source) {
        let filter = source.topic.filter();
        if !self.filters.contains(&filter) {
            self.filters.push(filter);
        }
        self.cohorts.extend(source.cohort());
    }
}

impl Shared {
    pub(crate) fn without_refused_sources(&self, rules: &Rules) -> Rules {
        let refused = self.refused_sources.borrow();
        let granted =
            rules.sources.iter().filter(|it| !refused.filters.contains(&it.topic.filter()));
        Rules { sources: granted.cloned().collect(), ..rules.clone() }
    }
}

pub(crate) async fn follow(shared: Arc<Shared>) {
    let task = shared.supervise("trying the sources", Duty::Other);
    let (mut rules, mut surveyed) = (shared.rules.subscribe(), Instant::now());
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let is_retry_due =
            surveyed.elapsed() >= RETRY_INTERVAL || rules.has_changed().unwrap_or(false);
        let is_due = is_retry_due && !shared.refused_sources.borrow().filters.is_empty();
        let is_failing = shared.health.signs().broker_error.is_some();
        if !(is_due || is_failing && !rules.borrow().sources.is_empty()) {
            continue;
        }
        let rules = rules.borrow_and_update().clone();
        let Some(Some(refused)) = task.run(survey(&shared, &rules)).await else { continue };
        surveyed = Instant::now();
        if refused != *shared.refused_sources.borrow() {
            match refused.warning() {
                Some(warning) => tracing::warn!("{warning}"),
                None => tracing::info!("no source is refused any more"),
            }
            shared.health.signs().source_warning = refused.warning();
            shared.refused_sources.send_replace(refused);
        }
    }
}

/// `None` if the fault is not a source's. Some brokers refuse by closing the connection, and
/// overlapping filters are merged, so each source is tried on top of those that were granted.
async fn survey(shared: &Shared, rules: &Rules) -> Option<RefusedSources> {
    let Shared { broker, topics, client_id, .. } = shared;
    let is_granted = async |sources: Arc<[Source]>| {
        let filters = Rules { sources, ..rules.clone() }.filters_with(topics, None);
        subscribe_beside(broker, client_id, filters).await.is_ok()
    };
    let (mut granted, mut refused) = (Vec::new(), RefusedSources::default());
    if is_granted(rules.sources.clone()).await {
        return Some(refused);
    }
    for source in rules.sources.iter() {
        if is_granted(granted.iter().chain([source]).cloned().collect()).await {
            granted.push(source.clone());
        } else if is_granted(granted.clone().into()).await {
            refused.add(source);
        } else {
            return None;
        }
    }
    Some(refused)
}
