use std::time::{Instant, SystemTime};

use stillup_protocol::{Moment, Span, Stamp};

/// The one place where the aggregator reads the time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    started: Instant,
}

impl Clock {
    pub fn new() -> Self {
        Self { started: Instant::now() }
    }

    pub fn now(&self) -> Stamp {
        let moment = Moment(0) + Span::from(self.started.elapsed());
        Stamp { moment, wall: SystemTime::now().into() }
    }
}
