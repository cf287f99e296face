use std::sync::atomic::{AtomicU64, Ordering};

use stillup_presence::Ignored;
use stillup_protocol::{Channel, words};

words! {
    /// What was wrong with a message before `presence` saw it.
    pub enum Reject {
        BadTopic = "bad_topic",
        Retained = "retained",
        Oversized = "oversized",
        Unreadable = "unreadable",
        /// A queue was full.
        Overload = "overload",
    }
}

/// Counts since the process started.
#[derive(Debug, Default)]
pub struct Metrics {
    messages: [AtomicU64; Channel::ALL.len()],
    rejects: [AtomicU64; Reject::ALL.len()],
    ignored: [AtomicU64; Ignored::ALL.len()],
}

impl Metrics {
    pub(crate) fn message(&self, channel: Channel) {
        self.messages[channel as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn reject(&self, cause: Reject, messages: usize) {
        self.rejects[cause as usize].fetch_add(messages as u64, Ordering::Relaxed);
    }

    pub(crate) fn ignore(&self, cause: Ignored) {
        self.ignored[cause as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn messages(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let count = |channel| self.messages[channel as usize].load(Ordering::Relaxed);
        Channel::FROM_DEVICE.into_iter().map(move |channel| (channel.as_str(), count(channel)))
    }

    pub fn rejects(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let causes = Reject::ALL.iter().map(|it| it.as_str());
        let causes = causes.chain(Ignored::ALL.iter().map(|it| it.as_str()));
        causes.zip(self.rejects.iter().chain(&self.ignored).map(|it| it.load(Ordering::Relaxed)))
    }
}
