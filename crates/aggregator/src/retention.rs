//! Prunes the past in steps so small that no commit waits long behind one.

use std::sync::Arc;

use serde::Deserialize;
use stillup_protocol::Span;
use stillup_store::{Cutoffs, Store};

use crate::{Duty, Shared, Task};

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

pub(crate) async fn run(shared: Arc<Shared>, store: Arc<dyn Store>, retention: Retention) {
    let task = shared.supervise("pruning", Duty::Other);
    task.keep_running(|| prune(&task, &shared, &*store, retention)).await
}

async fn prune(task: &Task, shared: &Shared, store: &dyn Store, retention: Retention) {
    let (clock, Retention { readings, transitions }) = (shared.clock, retention);
    let (started, between_rounds) = (clock.now(), BETWEEN_ROUNDS.min(readings).min(transitions));
    loop {
        task.expect_within(BETWEEN_ROUNDS * 3);
        let now = clock.now();
        // A wall clock that leaps ahead must not take the history with it.
        let now = now.wall.min(started.wall + (now.moment - started.moment));
        let more = store
            .prune(Cutoffs { now, readings: now - readings, history: now - transitions }, STEP)
            .await;
        task.set_failure(more.as_ref().err().map(ToString::to_string));
        tokio::time::sleep(
            if more == Ok(true) { BETWEEN_STEPS } else { between_rounds }.duration(),
        )
        .await;
    }
}
