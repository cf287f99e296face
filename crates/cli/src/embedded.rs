//! The embedded broker, with its gate and its TLS listener.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::anyhow;
use stillup_aggregator::Handle;
use stillup_broker::EmbeddedBroker;
use stillup_mqtt::Broker;
use stillup_store::{Credentials, new_secret};
use tokio::task::JoinSet;

use crate::config::Config;
use crate::gate::Policy;
use crate::peers::{OWN_SECRET_FILE, log_in};
use crate::process::write_private;
use crate::serve::{bind, cannot_listen, reachable};
use crate::tls::TlsListener;

/// Runs until it is dropped.
pub struct Embedded {
    policy: Arc<Policy>,
    _tls: JoinSet<()>,
    _broker: EmbeddedBroker,
}

impl Embedded {
    /// Also returns how the aggregator gets in.
    pub async fn start(
        config: &Config,
        address: SocketAddr,
        credentials: Arc<Credentials>,
        client_id: String,
    ) -> anyhow::Result<(Self, Broker)> {
        let secret = new_secret("sta");
        stillup_store::make_directory(&config.data_dir)?;
        write_private(&config.data_dir.join(OWN_SECRET_FILE), &secret)?;
        let policy = Arc::new(Policy::new(credentials, config, secret.clone(), client_id)?);
        let broker = EmbeddedBroker::start(address, policy.clone()).map_err(|error| {
            anyhow!(
                "{}, or set mqtt.url to use a broker that is there",
                cannot_listen("mqtt.listen", address, &error)
            )
        })?;
        let (plain, mut tls) = (reachable(broker.address()), JoinSet::new());
        if let Some((address, acceptors)) = config.listeners.mqtt_tls.zip(config.acceptors.clone())
        {
            tls.spawn(
                TlsListener::new(bind("mqtt.tls_listen", address).await?, acceptors.mqtt)
                    .forward_to(plain),
            );
        }
        Ok((Self { policy, _tls: tls, _broker: broker }, log_in(plain, &secret)))
    }

    pub fn follow_sources_of(&self, aggregator: Handle) {
        self.policy.aggregator.get_or_init(|| aggregator);
    }
}
