//! The broker as seen by a command that runs beside the aggregator.

use std::net::SocketAddr;

use stillup_aggregator::default_client_id;
use stillup_mqtt::Broker;

use crate::config::{BrokerChoice, Config};
use crate::database;
use crate::serve::reachable;

/// The aggregator's login to its embedded broker, made afresh at each start.
pub const OWN_SECRET_FILE: &str = "broker-secret";

pub fn broker(config: &Config) -> Broker {
    match &config.broker {
        BrokerChoice::External(broker) => broker.clone(),
        BrokerChoice::Embedded(address) => {
            let secret = std::fs::read_to_string(config.data_dir.join(OWN_SECRET_FILE));
            log_in(reachable(*address), &secret.unwrap_or_default())
        }
    }
}

pub fn log_in(embedded: SocketAddr, own_secret: &str) -> Broker {
    Broker::from(embedded).with_login(Some("stillup"), Some(own_secret))
}

/// The aggregator's own, as far as it can be known yet.
pub async fn client_id(config: &Config) -> String {
    let stored =
        async { Some(database::beside(config).await.ok()??.resume().await.ok()?.store_id) };
    match &config.client_id {
        Some(id) => id.clone(),
        None => default_client_id(stored.await.as_deref().unwrap_or("00000000")),
    }
}
