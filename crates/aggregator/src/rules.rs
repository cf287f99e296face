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
    /// The device that a source takes a message to be from.
    pub fn mapped_id(&self, topic: &str, payload: &[u8]) -> Option<String> {
        let (source, captures) =
            self.sources.iter().find_map(|it| Some((it, it.topic.captures(topic)?)))?;
        source.read(&captures, Some(payload)).ok().map(|mapped| mapped.id)
    }

    /// What the intake subscribes to.
    pub fn filters(&self, topics: &Topics, client_id: &str) -> Vec<String> {
        let own = Channel::FROM_DEVICE.map(|channel| topics.device("+", channel));
        let foreign = self.sources.iter().map(|source| source.topic.filter());
        disjoint(own.into_iter().chain([topics.probe(client_id)]).chain(foreign))
    }
}
