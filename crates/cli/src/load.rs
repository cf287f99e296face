//! `stillup sim load`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, bail};
use stillup_mqtt::{Broker, BrokerUrl};
use stillup_protocol::{DeviceId, MAX_PERIOD, MIN_PERIOD, Span, Topics};
use stillup_shell::{ConfigError, Progress, print};
use stillup_sim::load::{Deaths, Load, Tally};

use crate::process::{raise_file_limit, shutdown_signal};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "URL", default_value = "mqtt://127.0.0.1:1883")]
    broker: BrokerUrl,
    /// The authority of an mqtts:// broker, if the system does not trust it
    #[arg(long, value_name = "FILE")]
    ca_file: Option<std::path::PathBuf>,
    #[arg(long, default_value = "agri", value_parser = crate::sim::topics)]
    prefix: Topics,
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=9_999_999))]
    devices: u32,
    /// Ids are this and seven digits, from 0
    #[arg(long, value_name = "TEXT", default_value = "load-")]
    id_prefix: String,
    /// With as many as there are devices, each has its own, with a will
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    connections: u32,
    #[arg(long, default_value = "30s")]
    period: Span,
    #[arg(long, default_value = "2m")]
    duration: Span,
    /// Send telemetry with this many values, in place of heartbeats. Telemetry declares no period
    #[arg(long, value_name = "N", default_value_t = 0)]
    readings: u8,
    /// Drop every connection at this time
    #[arg(long, value_name = "TIME")]
    reconnect_at: Option<Span>,
    /// The first N devices die
    #[arg(long, value_name = "N", default_value_t = 0)]
    die: u32,
    /// By default, half way
    #[arg(long, value_name = "TIME", requires = "die")]
    die_at: Option<Span>,
    /// On shared connections, the dying publish their wills
    #[arg(long, requires = "die")]
    wills: bool,
    /// The dead come back from this time on
    #[arg(long, value_name = "TIME", requires = "die")]
    return_at: Option<Span>,
    /// How long a reconnect or a return takes for all
    #[arg(long, default_value = "10s")]
    spread: Span,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let json = options.json;
    let load = Arc::new(options.into_load()?);
    let needed = u64::from(load.connections) + 16;
    if let Some(limit) = raise_file_limit().filter(|limit| *limit < needed) {
        bail!(
            "{} connections need more files than the limit of {limit}; raise it with ulimit -n",
            load.connections
        );
    }
    let tally = Arc::new(Tally::default());
    // One thread, so that the other cores are left to what is measured.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let took = runtime.block_on(drive(load.clone(), tally.clone()))?;
    if json {
        return print(serde_json::to_string_pretty(&*tally)?);
    }
    let Tally { messages, connects, failures, worst_lag_ms } = &*tally;
    print(format!(
        "{} devices sent {messages:?} messages, {:.0} a second, at worst {worst_lag_ms:?} ms behind time.\n\
         Connections: {connects:?} made, {failures:?} failed or lost.",
        load.devices,
        messages.load(Ordering::Relaxed) as f64 / took.as_secs_f64(),
    ))
}

async fn drive(load: Arc<Load>, tally: Arc<Tally>) -> anyhow::Result<Duration> {
    let shutdown = shutdown_signal()?;
    let hint =
        || format!("start `stillup serve`, or give --broker: no connection to {}", load.broker.url);
    load.try_broker().await.with_context(hint)?;
    let (started, progress) =
        (std::time::Instant::now(), Progress::new(load.duration.duration().as_secs()));
    let show_progress = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            progress.advance(1, format!("{:?} messages", tally.messages));
        }
    };
    tokio::select! {
        () = load.run(tally.clone()) => {}
        () = show_progress => {}
        () = shutdown => {}
    }
    Ok(started.elapsed())
}

impl Options {
    fn into_load(self) -> Result<Load, ConfigError> {
        let refuse =
            |flag: &str, why: &dyn std::fmt::Display| ConfigError(format!("--{flag}: {why}"));
        let die_at = self.die_at.unwrap_or(self.duration / 2);
        if !(MIN_PERIOD..=MAX_PERIOD).contains(&self.period) {
            return Err(refuse("period", &"it lies between 1s and 24h"));
        } else if self.duration > Span::hours(24 * 365) {
            return Err(refuse("duration", &"it is at most a year"));
        } else if self.die > self.devices {
            return Err(refuse("die", &"it is more than --devices"));
        } else if let Some((flag, _)) = [
            ("die-at", self.die_at),
            ("reconnect-at", self.reconnect_at),
            ("return-at", self.return_at),
        ]
        .iter()
        .find(|it| it.1 >= Some(self.duration))
        {
            return Err(refuse(flag, &"it must be within --duration"));
        } else if self.return_at.is_some_and(|back| back <= die_at) {
            return Err(refuse("return-at", &format!("it must be after the deaths, at {die_at}")));
        }
        let load = Load {
            broker: Broker::new(self.broker, self.ca_file.as_deref())
                .map_err(|why| refuse("ca-file", &why))?,
            topics: self.prefix,
            id_prefix: self.id_prefix,
            devices: self.devices,
            connections: self.connections.min(self.devices),
            period: self.period,
            duration: self.duration,
            readings: self.readings,
            reconnect_at: self.reconnect_at,
            deaths: Deaths {
                devices: self.die,
                at: die_at,
                return_at: self.return_at,
                wills: self.wills,
            },
            spread: self.spread,
            seed: self.seed,
        };
        DeviceId::validate(&load.id(0)).map_err(|why| refuse("id-prefix", &why))?;
        Ok(load)
    }
}
