//! The embedded MQTT broker. No other crate knows that it is rmqtt.

mod dollars;
mod gate;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use rmqtt::context::ServerContext;
use rmqtt::net::Builder;
use rmqtt::server::MqttServer;
use tokio::runtime::Runtime;

pub use crate::gate::{Admission, Gate, Login};

/// A publisher of anything larger is disconnected.
const MAX_PACKET_BYTES: u32 = 4 * 1024 * 1024;
/// Messages that may wait for one subscriber. Past it the oldest are dropped.
const MAX_QUEUED: usize = 200_000;
const MAX_CONNECTIONS: usize = 100_000;
/// Zero would mean "never" for a queued message, and "at once" for a retained one.
const NO_EXPIRY: Duration = Duration::from_secs(100 * 365 * 86_400);
/// How long a client that asked for a lasting session may be away.
const SESSION_EXPIRY: Duration = Duration::from_secs(7 * 86_400);

/// It has a runtime of its own, because dropping that is the only way to end its connections.
pub struct EmbeddedBroker {
    address: SocketAddr,
    runtime: Option<Runtime>,
}

impl EmbeddedBroker {
    pub fn start(address: SocketAddr, gate: Arc<dyn Gate>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("broker")
            .enable_all()
            .build()?;
        let (started, outcome) = sync_channel(1);
        runtime.spawn(async move {
            match build(address, gate).await {
                Ok((server, address)) => {
                    let _ = started.send(Ok(address));
                    if let Err(error) = server.run().await {
                        tracing::error!("the embedded broker stopped: {error}");
                    }
                }
                Err(error) => {
                    let _ = started.send(Err(error.downcast().unwrap_or_else(io::Error::other)));
                }
            }
        });
        let mut broker = Self { address, runtime: Some(runtime) };
        broker.address = outcome.recv().map_err(io::Error::other)??;
        Ok(broker)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for EmbeddedBroker {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn build(
    mut address: SocketAddr,
    gate: Arc<dyn Gate>,
) -> anyhow::Result<(MqttServer, SocketAddr)> {
    if address.port() == 0 {
        // rmqtt does not tell which port it got.
        address = TcpListener::bind(address)?.local_addr()?;
    }
    let listener = Builder::new()
        .name("embedded")
        .laddr(address)
        .reuseaddr(Some(true))
        .nodelay(true)
        // Or the gate would not be asked.
        .allow_anonymous(false)
        .backlog(4096)
        .max_connections(MAX_CONNECTIONS)
        .max_packet_size(MAX_PACKET_BYTES)
        .max_mqueue_len(MAX_QUEUED)
        .message_expiry_interval(NO_EXPIRY)
        .session_expiry_interval(SESSION_EXPIRY)
        .bind()?
        .tcp()?;
    let context = ServerContext::new()
        .busy_check_enable(false)
        .plugins_config_map_add("rmqtt-retainer", "storage.type = \"ram\"")
        .build()
        .await;
    dollars::install(&context).await;
    gate::install(&context, gate).await;
    rmqtt_retainer::register(&context, true, false).await?;
    Ok((MqttServer::new(context).listener(listener).build(), address))
}
