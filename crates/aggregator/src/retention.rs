//! Prunes the past in steps so small that no commit waits long behind one.

use std::sync::Arc;

use serde::Deserialize;
use stillup_protocol::Span;
use stillup_store::{Cutoffs, Store};

use crate::clock::Clock;

const STEP: usize = 2000;
const BETWEEN_STEPS: Span = Span::millis(50);
const BETWEEN_ROUNDS: Span = Span::minutes(1);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Retention {
    pub readings: Span,
    pub transitions: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Self { readings: Span::hours(30 * 24), transitions: Span::hours(400 * 24) }
    }
}

pub(crate) async fn run(
    clock: Clock,
    store: Arc<dyn Store>,
    Retention { readings, transitions }: Retention,
) {
    let (started, between_rounds) = (clock.now(), BETWEEN_ROUNDS.min(readings).min(transitions));
    loop {
        let now = clock.now();
        // A wall clock that leaps ahead must not take the history with it.
        let now = now.wall.min(started.wall + (now.moment - started.moment));
        // The writer already tells of a store that fails.
        let more = store
            .prune(Cutoffs { now, readings: now - readings, history: now - transitions }, STEP)
            .await;
        tokio::time::sleep(
            if more == Ok(true) { BETWEEN_STEPS } else { between_rounds }.duration(),
        )
        .await;
    }
}
