//! The parts that SIGHUP changes in a running server.

use std::sync::Arc;

use stillup_aggregator::{Duty, Handle};
use stillup_notify::{DeadMan, Notifier, Progress, deliver_supervised};
use stillup_protocol::Span;
use stillup_store::Store;
use tokio::signal::unix::Signal;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::config::Config;

/// Delivers notices until it is dropped.
pub struct Reloadable {
    aggregator: Handle,
    started_with: Config,
    tasks: JoinSet<()>,
    deliveries: Vec<Delivery>,
    dead_man: Option<AbortHandle>,
}

struct Delivery {
    notifier: Notifier,
    task: AbortHandle,
    /// Its service wants no more messages. A reload tries it again.
    has_stopped: CancellationToken,
}

impl Reloadable {
    pub fn start(aggregator: Handle, config: &Config) -> Self {
        let (tasks, deliveries, dead_man) = Default::default();
        let mut parts =
            Self { aggregator, started_with: config.clone(), tasks, deliveries, dead_man };
        parts.deliver(config);
        parts
    }

    pub async fn follow(&mut self, mut hangups: Signal) {
        while hangups.recv().await.is_some() {
            match self.reload().await {
                Ok(()) => tracing::info!("reloaded the configuration"),
                Err(why) => tracing::error!("the old configuration stays: {why}"),
            }
        }
    }

    async fn reload(&mut self) -> Result<(), String> {
        let old = &self.started_with;
        let mut new = Config::load(old.path.clone()).map_err(|error| error.0)?;
        let fixed = [
            ("data_dir", new.data_dir == old.data_dir),
            ("[database]", new.database == old.database),
            ("[http]", new.http == old.http),
            (
                "[mqtt]",
                (&new.broker, &new.topics, &new.client_id)
                    == (&old.broker, &old.topics, &old.client_id),
            ),
            ("[tls] or allow_anonymous", new.listeners == old.listeners),
            ("[redis]", new.redis == old.redis),
            ("[cluster]", new.cluster == old.cluster),
            ("[readings]", new.readings == old.readings),
            ("[retention]", new.retention == old.retention),
            ("presence.scan_interval", new.presence.scan_interval == old.presence.scan_interval),
        ];
        new.presence.scan_interval = old.presence.scan_interval;
        new.presence.check().map_err(|it| format!("{}: {}", it.key.join("."), it.why))?;
        let before = self.aggregator.rules();
        self.aggregator.set_rules(new.rules()).await?;
        for gone in
            before.sources.iter().filter(|old| new.sources.iter().all(|it| it.topic != old.topic))
        {
            tracing::warn!(
                "no source has {} any more, so devices heard only there will time out; delete them",
                gone.topic
            );
        }
        self.deliver(&new);
        new.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        for (setting, _) in fixed.iter().filter(|(_, is_same)| !is_same) {
            tracing::warn!("the change to {setting} takes effect only after a restart");
        }
        Ok(())
    }

    /// A notifier that is unchanged is left running, so that no message in flight is sent twice.
    fn deliver(&mut self, config: &Config) {
        let is_over = |it: &mut Delivery| {
            it.has_stopped.is_cancelled() || !config.notifiers.contains(&it.notifier)
        };
        self.deliveries.extract_if(.., is_over).for_each(|it| it.task.abort());
        for notifier in &config.notifiers {
            if self.deliveries.iter().all(|running| running.notifier != *notifier) {
                let (own, aggregator) = (notifier.clone(), self.aggregator.clone());
                let stopped = CancellationToken::new();
                let has_stopped = stopped.clone();
                let work = move |store| {
                    run_notifier(aggregator.clone(), own.clone(), store, stopped.clone())
                };
                let task = self.tasks.spawn(self.aggregator.clone().as_leader(work));
                self.deliveries.push(Delivery { notifier: notifier.clone(), task, has_stopped });
            }
        }
        self.dead_man.take().inspect(|task| task.abort());
        self.dead_man = config.dead_man.clone().map(|dead_man| {
            let aggregator = self.aggregator.clone();
            let work = move |_| run_dead_man(aggregator.clone(), dead_man.clone());
            self.tasks.spawn(self.aggregator.clone().as_leader(work))
        });
        while self.tasks.try_join_next().is_some() {}
    }
}

async fn run_notifier(
    aggregator: Handle,
    notifier: Notifier,
    store: Arc<dyn Store>,
    stopped: CancellationToken,
) {
    let task =
        aggregator.supervise(&format!("notifier {}", notifier.audience.name), Duty::Notifier);
    let report = |Progress { next_within, failure }| {
        task.expect_within(next_within);
        task.set_failure(failure);
    };
    let outbox_grew = aggregator.outbox_grew();
    task.keep_running(|| {
        deliver_supervised(notifier.clone(), store.clone(), outbox_grew.clone(), report)
    })
    .await;
    stopped.cancel();
    // Its last failure stays in sight.
    task.expect_within(Span(i64::MAX));
    std::future::pending().await
}

/// A stall shows by itself, because the pings stop.
async fn run_dead_man(aggregator: Handle, dead_man: DeadMan) {
    let task = aggregator.supervise("pinging the dead man's URL", Duty::Other);
    let is_healthy =
        || matches!(aggregator.readiness(), it if it.problems.is_empty() && !it.in_grace);
    task.keep_running(|| dead_man.clone().run(is_healthy)).await
}
