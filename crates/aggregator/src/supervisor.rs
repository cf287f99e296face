//! Knows every long-lived task, and tells when one panics, fails or stalls.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use stillup_protocol::{Moment, Span};

use crate::clock::Clock;

const RESTART_AFTER: Span = Span::secs(1);
/// A task that has run this long since its last panic counts as sound.
const PANIC_MEMORY: Span = Span::secs(10);
/// Services fail for a moment, and the outbox is there for that.
const NOTIFIER_PATIENCE: Span = Span::minutes(1);

/// What is lost while a task does not work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// No death is told.
    Alerting,
    /// One notifier's messages. Its service may be the one that fails.
    Notifier,
    /// Nothing that holds up a verdict or an alert.
    Other,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Supervisor(Arc<Mutex<Tasks>>);

#[derive(Debug, Default)]
struct Tasks {
    states: BTreeMap<u64, State>,
    last_id: u64,
}

#[derive(Debug)]
struct State {
    name: String,
    duty: Duty,
    /// Unless it has reported again by then, it has stalled.
    due: Option<Moment>,
    failure: Option<(Moment, String)>,
    panicked: Option<Moment>,
}

/// How one task reports. It is supervised until this is dropped.
#[derive(Debug)]
pub struct Task {
    supervisor: Supervisor,
    id: u64,
    clock: Clock,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Findings {
    /// Why deaths cannot be told.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Supervisor {
    pub fn register(&self, clock: Clock, name: &str, duty: Duty) -> Task {
        let mut tasks = self.tasks();
        tasks.last_id += 1;
        let id = tasks.last_id;
        let state = State { name: name.to_owned(), duty, due: None, failure: None, panicked: None };
        tasks.states.insert(id, state);
        Task { supervisor: self.clone(), id, clock }
    }

    pub fn findings(&self, now: Moment) -> Findings {
        let (tasks, mut findings) = (self.tasks(), Findings::default());
        let mut notifiers = tasks.states.values().filter(|it| it.duty == Duty::Notifier);
        let none_delivers = notifiers.all(|it| {
            it.failure.as_ref().is_some_and(|(since, _)| now - *since >= NOTIFIER_PATIENCE)
        });
        for State { name, duty, due, failure, panicked } in tasks.states.values() {
            let (trouble, is_ours) = if panicked.is_some_and(|at| now - at < PANIC_MEMORY) {
                ("has crashed, and is started again; the log says why".to_owned(), true)
            } else if due.is_some_and(|due| now > due) {
                ("has stalled".to_owned(), true)
            } else if let Some((_, why)) = failure {
                (format!("is failing: {why}"), false)
            } else {
                continue;
            };
            let stops_alerts = match duty {
                Duty::Alerting => true,
                Duty::Notifier => is_ours || none_delivers,
                Duty::Other => false,
            };
            match stops_alerts {
                true => findings.problems.push(format!("alerts are held up: {name} {trouble}")),
                false => findings.warnings.push(format!("{name} {trouble}")),
            }
        }
        findings
    }

    fn tasks(&self) -> MutexGuard<'_, Tasks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Task {
    /// It will report again within `span`.
    pub fn expect_within(&self, span: Span) {
        self.update(|state, now| state.due = Some(now + span));
    }

    /// `None` once it works again.
    pub fn set_failure(&self, why: Option<String>) {
        self.update(|state, now| {
            let since = state.failure.as_ref().map_or(now, |(since, _)| *since);
            state.failure = why.map(|why| (since, why));
        });
    }

    /// `None` if `work` panics, after a pause in which the caller must not start it again.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let outcome = AssertUnwindSafe(work).catch_unwind().await.ok();
        if outcome.is_none() {
            self.update(|state, now| {
                tracing::error!("{} has crashed, and is started again", state.name);
                state.panicked = Some(now);
            });
            tokio::time::sleep(RESTART_AFTER.duration()).await;
        }
        outcome
    }

    /// Starts `work` afresh after each panic.
    pub async fn keep_running<F: Future>(&self, work: impl Fn() -> F) -> F::Output {
        loop {
            if let Some(done) = self.run(work()).await {
                return done;
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut State, Moment)) {
        if let Some(state) = self.supervisor.tasks().states.get_mut(&self.id) {
            change(state, self.clock.now().moment);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.supervisor.tasks().states.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many problems and warnings there are, this many seconds from now.
    fn after(secs: i64, task: &Task) -> [usize; 2] {
        let findings = task.supervisor.findings(task.clock.now().moment + Span::secs(secs));
        [findings.problems.len(), findings.warnings.len()]
    }

    #[test]
    fn a_stall_or_failure_is_a_problem_only_where_it_stops_alerts() {
        for (duty, found) in [(Duty::Alerting, [1, 0]), (Duty::Other, [0, 1])] {
            let task = Supervisor::default().register(Clock::new(), "it", duty);
            task.expect_within(Span::secs(20));
            assert_eq!([after(10, &task), after(30, &task)], [[0, 0], found]);
            task.set_failure(Some("why".into()));
            assert_eq!(after(0, &task), found);
            task.set_failure(None);
            assert_eq!(after(0, &task), [0, 0]);
        }
    }

    #[test]
    fn services_that_refuse_are_a_problem_once_none_has_delivered_for_a_minute() {
        let (supervisor, clock) = (Supervisor::default(), Clock::new());
        let [one, other] = ["a", "b"].map(|name| supervisor.register(clock, name, Duty::Notifier));
        one.set_failure(Some("HTTP 500".into()));
        assert_eq!(after(100, &one), [0, 1]);
        drop(other);
        assert_eq!([after(30, &one), after(100, &one)], [[0, 1], [1, 0]]);
    }

    #[tokio::test]
    async fn a_panic_is_caught_and_told_of_for_a_while() {
        let task = Supervisor::default().register(Clock::new(), "it", Duty::Alerting);
        assert_eq!(task.run(async { panic!("harm") }).now_or_never(), None::<Option<()>>);
        assert_eq!([after(0, &task), after(60, &task)], [[1, 0], [0, 0]]);
    }
}
