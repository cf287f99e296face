use std::sync::Arc;

use stillup_mqtt::disjoint;
use stillup_presence::Settings;
use stillup_presence::incidents::Audience;
use stillup_protocol::{Channel, Topics};

use crate::Source;

/// The settings that a running aggregator can be given afresh.
#[derive(Debug, Clone)]
pub struct Rules {
    pub presence: Settings,
    pub sources: Arc<[Source]>,
    /// One for each notifier.
    pub audiences: Vec<Audience>,
}

impl Rules {
    /// What the intake subscribes to.
    pub fn filters(&self, topics: &Topics, client_id: &str) -> Vec<String> {
        let own = Channel::FROM_DEVICE.map(|channel| topics.device("+", channel));
        let foreign = self.sources.iter().map(|source| source.topic.filter());
        disjoint(own.into_iter().chain([topics.probe(client_id)]).chain(foreign))
    }
}
