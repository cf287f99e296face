//! Every wait of a gateway, worked out from its period T.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use stillup_protocol::Span;

#[derive(Debug)]
pub(crate) struct Timing {
    pub period: Span,
    pub rng: Xoshiro256PlusPlus,
    /// Without it, every wait is the middle of its range. Only the simulator turns it off.
    pub jitter: bool,
    /// The longest keep-alive that the broker is thought to take.
    pub keep_alive_cap: u16,
}

/// Brokers' usual caps, in seconds. MQTT 3.1.1 has no way to ask for one.
const KEEP_ALIVE_CAPS: [u16; 3] = [1200, 300, 60];

/// Long enough for a record to ride on the next heartbeat and be acknowledged.
pub fn default_commit_interval(period: Span) -> Span {
    (period * 2).clamp(Span::secs(5), Span::secs(60))
}

impl Timing {
    fn between(&mut self, shortest: Span, longest: Span) -> Span {
        if self.jitter {
            Span(self.rng.random_range(shortest.0..=longest.0))
        } else {
            (shortest + longest) / 2
        }
    }

    pub fn beat_interval(&mut self) -> Span {
        self.between(self.period * 9 / 10, self.period * 11 / 10)
    }

    /// Spreads the gateways of a farm whose power has just come back.
    pub fn first_connect(&mut self) -> Span {
        self.between(Span::ZERO, self.period.min(Span::secs(10)))
    }

    /// The first retry beats the default `will_hold`. The longest, even after a connect that
    /// timed out, beats the default `resume_grace`.
    pub fn backoff(&mut self, failures: u32) -> Span {
        let first = self.period.min(Span::secs(3));
        let longest = (first * (1 << failures.min(4))).min(self.period * 2).min(Span::secs(20));
        self.between(if failures == 0 { Span::ZERO } else { longest / 2 }, longest)
    }

    /// For DNS, TCP, TLS and the login together.
    pub fn connect_timeout(&self) -> Span {
        self.period.clamp(Span::secs(5), Span::secs(30))
    }

    /// How long an answer may take. A dead link is then replaced well before 3 T.
    pub fn patience(&self) -> Span {
        (self.period * 3 / 4).clamp(Span::secs(3), Span::secs(30))
    }

    /// A broker waits 1.5 times this, so its will does not undercut 3 T.
    pub fn keep_alive_secs(&self) -> u16 {
        u16::try_from(((self.period * 2).0 + 999) / 1000)
            .unwrap_or(u16::MAX)
            .min(self.keep_alive_cap)
    }

    /// False if there is no shorter one to try. Then the keep-alive was not the cause.
    pub fn shorten_keep_alive(&mut self) -> bool {
        let shorter = KEEP_ALIVE_CAPS.into_iter().find(|cap| *cap < self.keep_alive_secs());
        self.keep_alive_cap = shorter.unwrap_or(u16::MAX);
        shorter.is_some()
    }

    /// A connection that lasted this long was sound, and backoff starts over.
    pub fn stable_after(&self) -> Span {
        (self.period * 2).min(Span::secs(30))
    }
}
