//! Listening time: a clock that runs only while our own probes keep coming back.

use stillup_protocol::{Moment, Span, Stamp, Timestamp};

/// How much later than due a probe may return before the wait counts as a stall.
const STALL: Span = Span::millis(750);

/// A listening probe that came back through the broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Probe {
    pub sent: Moment,
    /// Nothing is known to have been dropped since the probe before.
    pub intact: bool,
}

/// A stretch of time in which we were not listening.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spell {
    pub from: Timestamp,
    pub to: Timestamp,
}

#[derive(Debug)]
pub(crate) struct Clock {
    /// Listening time so far.
    now: Moment,
    /// The real instant at which listening time reached `now`.
    through: Stamp,
    last_return: Moment,
    longest_gap: Span,
    pub resume_grace: Span,
    phase: Phase,
    /// Rises with each spell that ends. Era 0 is before any spell of an earlier run.
    era: u32,
    /// The listening time at which the last of them ended.
    resumed: Moment,
    /// When the grace of each recent spell ends, by the era that it began.
    graces: Vec<(u32, Moment)>,
    /// The last two spells in which messages were lost: the eras that they began, and when.
    lossy: [(u32, Moment); 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// A new store: there is no earlier listening to have a gap in.
    FirstStart,
    Restarted,
    Disconnected,
    /// What queued up in a stall is still arriving. Only a probe sent after it clears the queue.
    Flushing {
        since: Moment,
    },
    Listening,
}

pub(crate) enum Progress {
    None,
    Advanced,
    Resumed(Option<Spell>),
}

impl Clock {
    /// `resumed` is the listening time of an earlier run, and the wall time it had reached.
    pub fn new(
        start: Stamp,
        resumed: Option<(Moment, Timestamp)>,
        scan_interval: Span,
        resume_grace: Span,
    ) -> Self {
        let (now, wall) = resumed.unwrap_or((Moment::default(), start.wall));
        Self {
            now,
            through: Stamp { moment: start.moment, wall },
            last_return: start.moment,
            longest_gap: scan_interval + STALL,
            resume_grace,
            phase: if resumed.is_some() { Phase::Restarted } else { Phase::FirstStart },
            era: 1,
            resumed: now,
            graces: Vec::new(),
            lossy: [(0, now), (1, now)],
        }
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn wall(&self) -> Timestamp {
        self.through.wall
    }

    /// The real moment at which listening time reached [`Clock::now`].
    pub fn through(&self) -> Moment {
        self.through.moment
    }

    pub fn era(&self) -> u32 {
        self.era
    }

    /// The real moment until which we count as listening, if no further probe returns.
    pub fn listening_until(&self) -> Option<Moment> {
        (self.phase == Phase::Listening).then(|| self.last_return + self.longest_gap)
    }

    /// The listening time that `real` will have, if no spell is found to have begun before it.
    pub fn stamp(&self, real: Moment) -> Moment {
        match self.listening_until() {
            Some(until) => self.now + (real.min(until) - self.through.moment),
            None => self.now,
        }
    }

    /// Whether a spell has come after something at `at`, from a device last heard in `era`.
    pub fn was_interrupted_since(&self, era: u32, at: Moment) -> bool {
        era != self.era && at <= self.resumed
    }

    /// The end of the grace for a device last heard in `era`.
    pub fn grace_for(&self, era: u32) -> Option<Moment> {
        self.graces.iter().filter(|(began, _)| *began > era).map(|(_, end)| *end).max()
    }

    /// If two spells may each have swallowed a heartbeat of a device last heard in `era`: the end
    /// of the later one.
    pub fn lost_twice_until(&self, era: u32) -> Option<Moment> {
        let [(earlier, _), (_, ended)] = self.lossy;
        (era < earlier).then_some(ended)
    }

    pub fn disconnect(&mut self) {
        if matches!(self.phase, Phase::Listening | Phase::Flushing { .. }) {
            self.phase = Phase::Disconnected;
        }
    }

    pub fn probe_returned(&mut self, at: Stamp, probe: Probe) -> Progress {
        let steady = probe.intact && at.moment - self.last_return <= self.longest_gap;
        self.last_return = at.moment;
        let sent = Stamp { moment: probe.sent, wall: at.wall - (at.moment - probe.sent) };
        let gap = (sent.moment - self.through.moment).max(Span::ZERO);
        let (from, grace) = match self.phase {
            Phase::Listening if steady && gap <= self.longest_gap => {
                self.now += gap;
                self.through = sent;
                return Progress::Advanced;
            }
            Phase::Flushing { since } if steady && probe.sent <= since => return Progress::None,
            Phase::Flushing { .. } if steady => {
                (sent.wall - gap, self.resume_grace.min(gap + Span::secs(1)))
            }
            Phase::Listening | Phase::Flushing { .. } => {
                self.phase = Phase::Flushing { since: at.moment };
                return Progress::None;
            }
            Phase::Disconnected => (sent.wall - gap, self.resume_grace),
            Phase::Restarted => (self.through.wall, self.resume_grace),
            Phase::FirstStart => (sent.wall, Span::ZERO),
        };
        let (now, end) = (self.now, self.now + grace);
        (self.era, self.resumed) = (self.era + 1, now);
        self.graces.retain(|(_, earlier)| *earlier > end.max(now));
        self.graces.push((self.era, end));
        if matches!(self.phase, Phase::Disconnected | Phase::Restarted) {
            self.lossy = [self.lossy[1], (self.era, now)];
        }
        self.phase = Phase::Listening;
        self.through = sent;
        Progress::Resumed((from < sent.wall).then_some(Spell { from, to: sent.wall }))
    }
}
