//! The broker and the store as seen by a command that runs beside the aggregator.

use std::net::SocketAddr;
use std::sync::Arc;

use stillup_aggregator::default_client_id;
use stillup_mqtt::Broker;
use stillup_store::{SqliteStore, Store, StoreError};

use crate::config::{BrokerChoice, Config};
use crate::serve::reachable;

/// The aggregator's login to its embedded broker, made afresh at each start.
pub const OWN_SECRET_FILE: &str = "broker-secret";

/// `None` before the first start.
pub fn store(config: &Config) -> Result<Option<Arc<dyn Store>>, StoreError> {
    Ok(SqliteStore::open_read_only(&config.data_dir)?.map(|store| Arc::new(store) as _))
}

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
    let stored = async { Some(store(config).ok()??.resume().await.ok()?.store_id) };
    match &config.client_id {
        Some(id) => id.clone(),
        None => default_client_id(stored.await.as_deref().unwrap_or("00000000")),
    }
}
