//! Ties the gateway's monotonic clock to server time. Its wall clock plays no part.

use stillup_protocol::{Moment, Span, Timestamp};

/// A crystal may be off by one part in this many.
const DRIFT: i64 = 10_000;

/// Server time at which the monotonic clock was 0.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Epoch {
    pub time: Timestamp,
    /// The most that it can be late by, when it was measured.
    error: Span,
    measured: Moment,
}

impl Epoch {
    /// From a report made at `sent`, which arrived at `arrived` and is acknowledged `now`.
    pub fn measure(sent: Moment, arrived: Timestamp, now: Moment) -> Self {
        Self { time: arrived - Span(sent.0), error: now - sent, measured: now }
    }

    /// The more exact of the two, or the new one if they cannot both be right.
    pub fn or_better(self, new: Self) -> Self {
        let error = self.error + (new.measured - self.measured) / DRIFT;
        let apart = Span((new.time - self.time).0.saturating_abs());
        if new.error <= error || apart > error + new.error { new } else { self }
    }

    pub fn server_time(&self, now: Moment) -> Timestamp {
        self.time + Span(now.0)
    }
}
