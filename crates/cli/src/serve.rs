//! Puts the store, the broker, the aggregator and the API together.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;

use stillup_aggregator::{Aggregator, Handle, Options, StartError};
use stillup_api::Connect;
use stillup_mqtt::Broker;
use stillup_protocol::Channel;
use stillup_shell::{ConfigError, print};
use stillup_store::SqliteStore;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use tokio_util::sync::CancellationToken;

use crate::config::{BrokerChoice, Config};
use crate::process::{raise_file_limit, shutdown_signal, survive_file_size_limit};
use crate::reload::Reloadable;

/// How long the first request may be kept waiting so that it finds us listening.
const FIRST_PROBE: Duration = Duration::from_millis(500);

pub struct Server {
    pub http: SocketAddr,
    pub broker: Broker,
    listener: TcpListener,
    connect: Connect,
    aggregator: Aggregator,
    reloadable: Reloadable,
    hangups: Option<Signal>,
    /// Runs until it is dropped.
    embedded: Option<Box<dyn Send>>,
}

pub async fn run(config: Config) -> anyhow::Result<()> {
    let shutdown = shutdown_signal()?;
    survive_file_size_limit()?;
    let hangups = signal(SignalKind::hangup())?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let mut server = Server::start(&config).await?;
    server.hangups = Some(hangups);
    let (http, url) = (reachable(server.http), &server.broker.url);
    print(format!(
        "stillup is running.\n  \
         Page    http://{}\n  \
         Broker  {url} ({})\n  \
         Data    {}\n\
         Try:\n  \
         curl -X POST http://{http}/api/v1/devices/pump-1/heartbeat; curl http://{http}/api/v1/devices/pump-1\n  \
         mosquitto_pub -h {} -p {} -t {} -n",
        server.http,
        if server.embedded.is_some() { "embedded" } else { "external" },
        config.data_dir.display(),
        url.host,
        url.port,
        config.topics.device("pump-2", Channel::Heartbeat),
    ))?;
    server.run_until(shutdown).await?;
    tracing::info!("stopped, with everything stored");
    Ok(())
}

impl Server {
    pub async fn start(config: &Config) -> anyhow::Result<Self> {
        raise_file_limit();
        let store = Arc::new(SqliteStore::open(&config.data_dir)?);
        let listener = TcpListener::bind(config.http).await;
        let listener =
            listener.map_err(|error| cannot_listen("http.listen", config.http, &error))?;
        let (broker, embedded) = match &config.broker {
            BrokerChoice::External(broker) => (broker.clone(), None),
            BrokerChoice::Embedded(address) => {
                embed(*address).map(|(broker, it)| (broker, Some(it)))?
            }
        };
        let options = Options {
            broker: broker.clone(),
            topics: config.topics.clone(),
            client_id: config.client_id.clone(),
            rules: config.rules(),
            readings: config.readings,
            retention: config.retention,
            redis: config.redis.clone(),
        };
        let aggregator =
            Aggregator::start(store.clone(), options).await.map_err(|error| match error {
                StartError::Profile(missing) => anyhow!(ConfigError(missing.to_string())),
                error => error.into(),
            })?;
        let handle = aggregator.handle();
        let reloadable = Reloadable::start(handle.clone(), store, config);
        let listening = async {
            while !handle.readiness().listening {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = tokio::time::timeout(FIRST_PROBE, listening).await;
        Ok(Self {
            http: listener.local_addr()?,
 connect: Connect { broker_host: Some(broker.url.host.clone()).filter(|_| !matches!(config.broker, BrokerChoice::Embedded(at) if at.ip().is_unspecified())), broker_port: broker.url.port, topics: config.topics.clone() },
            broker,
            listener,
            aggregator,
            reloadable,
            hangups: None,
            embedded,
        })
    }

    pub fn handle(&self) -> Handle {
        self.aggregator.handle()
    }

    /// Stops from the outside in: requests, then the aggregator, then the broker.
    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        let stop_api = CancellationToken::new();
        let api = tokio::spawn(stillup_api::serve(
            self.listener,
            self.aggregator.handle(),
            self.connect,
            stop_api.clone(),
        ));
        let requests_drained = async {
            let reloads = async {
                if let Some(hangups) = self.hangups {
                    self.reloadable.follow(hangups).await;
                }
                std::future::pending().await
            };
            tokio::select! {
                () = shutdown => {}
                () = reloads => {}
            }
            stop_api.cancel();
            let _ = api.await;
        };
        self.aggregator.run_until(requests_drained).await?;
        drop((self.reloadable, self.embedded));
        Ok(())
    }
}

#[cfg(feature = "broker")]
fn embed(address: SocketAddr) -> anyhow::Result<(Broker, Box<dyn Send>)> {
    let embedded = stillup_broker::EmbeddedBroker::start(address).map_err(|error| {
        anyhow!(
            "{}, or set mqtt.url to use a broker that is there",
            cannot_listen("mqtt.listen", address, &error)
        )
    })?;
    Ok((reachable(embedded.address()).into(), Box::new(embedded)))
}

#[cfg(not(feature = "broker"))]
fn embed(_: SocketAddr) -> anyhow::Result<(Broker, Box<dyn Send>)> {
    Err(ConfigError("this build has no embedded broker; set mqtt.url".to_owned()).into())
}

fn cannot_listen(key: &str, address: SocketAddr, error: &io::Error) -> anyhow::Error {
    let cause = match error.kind() {
        io::ErrorKind::AddrInUse => "the port is already in use".to_owned(),
        _ => error.to_string(),
    };
    anyhow!("cannot listen on {address}: {cause}; set {key} to another address")
}

/// Where to connect to a listener on this machine.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}
