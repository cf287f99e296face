//! How far the listening probes of one connection vouch, given the stalls between them.
//!
//! A probe that is whole vouches for all that the broker had before it, however late it returns.
//! The exception is one that was sent during a stall: a broker that wakes may hand our probes back
//! before it reads the heartbeats that waited beside them. Only a later probe clears those.

use std::collections::VecDeque;

use stillup_protocol::{Moment, Span};

/// How much later than due a probe may be before the wait counts as a stall.
const STALL: Span = Span::millis(750);
/// Past this, gateways give their connections up and send no heartbeats, so the stall is unobserved.
const LONG_STALL: Span = Span::millis(2750);

/// A listening probe that came back through the broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Probe {
    pub sent: Moment,
    /// Nothing is known to have been dropped since the probe before.
    pub intact: bool,
}

#[derive(Debug)]
pub struct Stalls {
    scan_interval: Span,
    last_sent: Moment,
    last_return: Moment,
    /// Those that no probe has been sent after yet, oldest first.
    uncleared: VecDeque<Stall>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Stall {
    pub began: Moment,
    ended: Moment,
    pub harm: Harm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Harm {
    /// Messages were only late.
    Delay,
    Unobserved,
    /// Messages were dropped.
    Loss,
}

pub struct Vouched {
    /// All that the broker had before this has been handed on, or is known to be lost.
    pub through: Moment,
    /// The unobserved time that ends there.
    pub(crate) spell: Option<Stall>,
}

impl Stalls {
    /// From the first probe of a connection, which vouches for its own sending.
    pub fn new(scan_interval: Span, sent: Moment, returned: Moment) -> Self {
        Self { scan_interval, last_sent: sent, last_return: returned, uncleared: VecDeque::new() }
    }

    pub fn probe_returned(&mut self, at: Moment, probe: Probe) -> Vouched {
        self.take(at, probe, STALL)
    }

    /// For a time that others' probes have vouched for already, so that brief gaps need no doubt.
    pub(crate) fn mark_reached(&mut self, mark: Moment) -> Vouched {
        self.take(mark, Probe { sent: mark, intact: true }, LONG_STALL)
    }

    /// When the wait for the next probe becomes unobserved.
    pub(crate) fn patience_ends(&self) -> Moment {
        self.last_return + self.scan_interval + LONG_STALL
    }

    /// The start of unobserved time that no probe has ended yet.
    pub(crate) fn unobserved_since(&self) -> Option<Moment> {
        self.uncleared.iter().find(|stall| stall.harm > Harm::Delay).map(|stall| stall.began)
    }

    fn take(&mut self, at: Moment, probe: Probe, tolerance: Span) -> Vouched {
        let longest_gap = self.scan_interval + tolerance;
        let stall = |began, harm| Stall { began, ended: at, harm };
        if !probe.intact {
            self.add(stall(self.last_sent, Harm::Loss));
        } else if probe.sent - self.last_sent > longest_gap {
            // We ourselves were not running.
            self.add(stall(self.last_sent, Harm::Unobserved));
        } else if at > self.patience_ends() {
            self.add(stall(self.last_return, Harm::Unobserved));
        } else if at - self.last_return > longest_gap {
            self.uncleared.push_back(stall(self.last_return, Harm::Delay));
        }
        self.last_sent = probe.sent;
        self.last_return = at;

        let cleared =
            std::iter::from_fn(|| self.uncleared.pop_front_if(|it| it.ended < probe.sent));
        let spell = cleared.filter(|stall| stall.harm > Harm::Delay).reduce(Stall::join);
        let through = self.uncleared.front().map_or(probe.sent, |it| it.began.min(probe.sent));
        Vouched { through, spell }
    }

    fn add(&mut self, mut stall: Stall) {
        while let Some(earlier) = self.uncleared.pop_back_if(|it| it.ended >= stall.began) {
            stall = earlier.join(stall);
        }
        self.uncleared.push_back(stall);
    }
}

impl Stall {
    fn join(self, later: Self) -> Self {
        Self { began: self.began.min(later.began), harm: self.harm.max(later.harm), ..later }
    }
}
