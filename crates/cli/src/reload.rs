//! The parts that SIGHUP changes in a running server.

use stillup_aggregator::Handle;
use stillup_notify::Notifier;
use tokio::signal::unix::Signal;
use tokio::task::{AbortHandle, JoinSet};

use crate::config::Config;

/// Delivers notices until it is dropped.
pub struct Reloadable {
    aggregator: Handle,
    started_with: Config,
    tasks: JoinSet<()>,
    deliveries: Vec<(Notifier, AbortHandle)>,
    dead_man: Option<AbortHandle>,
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
        let is_over = |(notifier, task): &mut (Notifier, AbortHandle)| {
            task.is_finished() || !config.notifiers.contains(notifier)
        };
        self.deliveries.extract_if(.., is_over).for_each(|(_, task)| task.abort());
        for notifier in &config.notifiers {
            if self.deliveries.iter().all(|(running, _)| running != notifier) {
                let (own, outbox_grew) = (notifier.clone(), self.aggregator.outbox_grew());
                let work = self.aggregator.clone().as_leader(move |store| {
                    stillup_notify::deliver(own.clone(), store, outbox_grew.clone())
                });
                self.deliveries.push((notifier.clone(), self.tasks.spawn(work)));
            }
        }
        let aggregator = self.aggregator.clone();
        let is_healthy =
            move || matches!(aggregator.readiness(), it if it.problems.is_empty() && !it.in_grace);
        self.dead_man.take().inspect(|task| task.abort());
        self.dead_man = config.dead_man.clone().map(|dead_man| {
            let work = move |_| dead_man.clone().run(is_healthy.clone());
            self.tasks.spawn(self.aggregator.clone().as_leader(work))
        });
        while self.tasks.try_join_next().is_some() {}
    }
}
