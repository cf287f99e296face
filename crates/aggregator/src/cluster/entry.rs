//! What a node appends to a shard's stream. Every moment in it is on the sender's clock.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stillup_protocol::{Moment, Span};

const FORMAT: u8 = 1;
/// Messages that came through different nodes this close together may have been sent in either order.
pub(super) const DOUBT: Span = Span::millis(100);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub node: i64,
    /// Counts from 0, which comes before the node subscribes. A gap means that messages are lost.
    pub number: u64,
    pub sent: Moment,
    /// The wall time at `sent`, in milliseconds since 1970.
    pub wall: i64,
    /// All that the broker gave this node before it is in this entry, or in an earlier one.
    pub mark: Moment,
    /// Some of it was dropped instead, or the connection ended.
    pub has_lost: bool,
    /// The broker gives this node no more.
    pub is_last: bool,
    pub messages: Vec<Routed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Routed {
    /// Where it goes among other nodes' messages.
    pub place: Moment,
    pub at: Moment,
    pub topic: String,
    pub payload: Option<Bytes>,
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).unwrap_or_default()
    }

    /// A later version may add fields at the end.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
    }
}
