//! What is yet to happen, in order of time and then of scheduling.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use stillup_gateway::Uplink;
use stillup_protocol::{Ack, Moment, Status};

#[derive(Default)]
pub struct Queue {
    events: BinaryHeap<Reverse<Scheduled>>,
    scheduled: u64,
}

struct Scheduled {
    at: Moment,
    number: u64,
    event: Event,
}

/// One TCP connection of one gateway.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wire {
    pub gateway: usize,
    pub run: u32,
    pub connection: u32,
}

pub enum Event {
    Scan,
    Wake {
        gateway: usize,
    },
    /// `left` is when the gateway last had to transmit for it.
    AtBroker {
        wire: Wire,
        left: Moment,
        packet: Up,
    },
    AtGateway {
        wire: Wire,
        packet: Down,
    },
    KeepAlive {
        wire: Wire,
    },
    Reset {
        wire: Wire,
    },
}

pub enum Up {
    /// The TCP and TLS round trips that are left.
    Handshake(u8),
    Connect {
        keep_alive_secs: u16,
        will: Box<Status>,
    },
    Publish(Box<Uplink>),
    Ping,
    Close {
        fires_will: bool,
    },
}

pub enum Down {
    Handshake(u8),
    Connected,
    /// A PUBACK, or a ping's answer.
    Answer,
    Ack(Box<Ack>),
    Reset,
}

impl Queue {
    pub fn push(&mut self, at: Moment, event: Event) {
        self.scheduled += 1;
        self.events.push(Reverse(Scheduled { at, number: self.scheduled, event }));
    }

    pub fn pop_before(&mut self, until: Moment) -> Option<(Moment, Event)> {
        self.events.peek().filter(|next| next.0.at < until)?;
        self.events.pop().map(|Reverse(next)| (next.at, next.event))
    }
}

impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.at, self.number).cmp(&(other.at, other.number))
    }
}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Scheduled {}
