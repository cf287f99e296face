//! Who watches the watcher.

use std::collections::VecDeque;

use stillup_protocol::{Span, Timestamp};

use super::{Ending, Incidents, Kind, Subject};

/// Deaf for this much of the window is an incident, which ends after a while of clear hearing.
const TOO_LONG: Span = Span::secs(60);
pub const DEAF_WINDOW: Span = Span::minutes(5);
const CLEAR_FOR: Span = Span::secs(15);

#[derive(Debug, Default)]
pub(super) struct Watch {
    pub incident: Option<i64>,
    /// Recent stretches of deafness: when each ended, and how long it was.
    deaf: VecDeque<(Timestamp, Span)>,
    clear: Span,
}

impl Watch {
    pub fn shift(&mut self, by: Span) {
        self.deaf.iter_mut().for_each(|(ended, _)| *ended += by);
    }
}

impl Incidents {
    /// Says whether the aggregator could give verdicts for the `span` that ends `now`.
    pub fn watch(&mut self, now: Timestamp, span: Span, deaf: bool) {
        let watch = &mut self.watch;
        watch.clear = if deaf { Span::ZERO } else { watch.clear + span };
        watch.deaf.retain(|(ended, _)| (now - DEAF_WINDOW..=now).contains(ended));
        watch.deaf.extend(deaf.then_some((now, span)));
        let within =
            |(ended, span): &(Timestamp, Span)| (*span).min(*ended - (now - DEAF_WINDOW)).0;
        match watch.incident {
            Some(id) if watch.clear >= CLEAR_FOR => {
                let ended = now - watch.clear;
                *watch = Watch::default();
                self.close(id, ended, Ending::Recovered);
            }
            None if Span(watch.deaf.iter().map(within).sum()) >= TOO_LONG => {
                let began = watch.deaf.front().map_or(now, |(ended, span)| *ended - *span);
                self.open(Kind::Deaf, Subject::default(), began, TOO_LONG);
            }
            _ => {}
        }
    }
}
