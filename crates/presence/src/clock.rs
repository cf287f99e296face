//! Listening time: a clock that runs only while our own probes keep coming back.

use stillup_protocol::{Moment, Span, Stamp, Timestamp};

use crate::stalls::{Harm, Probe, Stalls, Vouched};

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
    scan_interval: Span,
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

#[derive(Debug)]
enum Phase {
    /// A new store: there is no earlier listening to have a gap in.
    FirstStart,
    Restarted,
    Disconnected,
    Connected(Stalls),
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
            scan_interval,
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
        let Phase::Connected(stalls) = &self.phase else { return None };
        stalls.unobserved_since().is_none().then(|| stalls.patience_ends())
    }

    /// The listening time that `real` will have, if no spell is found to have begun before it.
    pub fn stamp(&self, real: Moment) -> Moment {
        let Phase::Connected(stalls) = &self.phase else { return self.now };
        let until = stalls.unobserved_since().unwrap_or(stalls.patience_ends());
        self.now + (real.min(until) - self.through.moment)
    }

    /// Whether a spell has come after something at `at`, from a device last heard in `era`.
    pub fn was_interrupted_since(&self, era: u32, at: Moment) -> bool {
        era != self.era && at <= self.resumed
    }

    /// The end of the grace for a device last heard in `era`.
    pub fn grace_for(&self, era: u32) -> Option<Moment> {
        self.graces.iter().filter(|(began, _)| *began > era).map(|(_, end)| *end).max()
    }

    /// If spells may have swallowed `heartbeats` of a device last heard in `era`: the end of the
    /// latest. Two are taken for any more.
    pub fn swallowed_until(&self, era: u32, heartbeats: i64) -> Option<Moment> {
        let [(earlier, _), (latest, ended)] = self.lossy;
        (era < if heartbeats > 1 { earlier } else { latest }).then_some(ended)
    }

    pub fn disconnect(&mut self) {
        if matches!(self.phase, Phase::Connected(_)) {
            self.phase = Phase::Disconnected;
        }
    }

    pub fn probe_returned(&mut self, at: Stamp, probe: Probe) -> Progress {
        let Phase::Connected(stalls) = &mut self.phase else { return self.connect(at, probe.sent) };
        let vouched = stalls.probe_returned(at.moment, probe);
        self.advance(at, vouched)
    }

    pub fn mark_reached(&mut self, at: Stamp) -> Progress {
        let Phase::Connected(stalls) = &mut self.phase else { return self.connect(at, at.moment) };
        let vouched = stalls.mark_reached(at.moment);
        self.advance(at, vouched)
    }

    fn advance(&mut self, at: Stamp, Vouched { through, spell }: Vouched) -> Progress {
        let listened = spell.map_or(through, |spell| spell.began) - self.through.moment;
        if spell.is_none() && listened <= Span::ZERO {
            return Progress::None;
        }
        self.now += listened.max(Span::ZERO);
        self.through = earlier(at, through);
        let Some(spell) = spell else { return Progress::Advanced };
        // The connection held, so devices have only to be heard, and not to reconnect.
        let grace = self.resume_grace.min(through - spell.began + Span::secs(1));
        self.resume(earlier(at, spell.began).wall, grace, spell.harm == Harm::Loss)
    }

    /// The first probe of a connection has returned.
    fn connect(&mut self, at: Stamp, sent: Moment) -> Progress {
        let stalls = Stalls::new(self.scan_interval, sent, at.moment);
        let phase = std::mem::replace(&mut self.phase, Phase::Connected(stalls));
        let before = std::mem::replace(&mut self.through, earlier(at, sent));
        match phase {
            Phase::FirstStart => self.resume(self.through.wall, Span::ZERO, false),
            Phase::Restarted => self.resume(before.wall, self.resume_grace, true),
            Phase::Disconnected | Phase::Connected(_) => {
                self.resume(earlier(at, before.moment).wall, self.resume_grace, true)
            }
        }
    }

    /// Ends a spell that began at `from`.
    fn resume(&mut self, from: Timestamp, grace: Span, is_lossy: bool) -> Progress {
        let end = self.now + grace;
        self.era += 1;
        self.resumed = self.now;
        self.graces.retain(|(_, earlier)| *earlier > end);
        self.graces.push((self.era, end));
        if is_lossy {
            self.lossy = [self.lossy[1], (self.era, self.now)];
        }
        let to = self.through.wall;
        Progress::Resumed((from < to).then_some(Spell { from, to }))
    }
}

/// `moment`, with the wall time that it had by the clocks at `at`.
fn earlier(at: Stamp, moment: Moment) -> Stamp {
    Stamp { moment, wall: at.wall - (at.moment - moment) }
}
