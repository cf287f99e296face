//! The broker and the store as seen by a command that runs beside the aggregator.

use std::sync::Arc;

use stillup_aggregator::default_client_id;
use stillup_mqtt::Broker;
use stillup_store::{SqliteStore, Store, StoreError};

use crate::config::{BrokerChoice, Config};
use crate::serve::reachable;

/// `None` before the first start.
pub fn store(config: &Config) -> Result<Option<Arc<dyn Store>>, StoreError> {
    Ok(SqliteStore::open_read_only(&config.data_dir)?.map(|store| Arc::new(store) as _))
}

pub fn broker(config: &Config) -> Broker {
    match &config.broker {
        BrokerChoice::External(broker) => broker.clone(),
        BrokerChoice::Embedded(address) => reachable(*address).into(),
    }
}

/// The aggregator's own, as far as it can be known yet.
pub async fn client_id(config: &Config) -> String {
    let stored = async { Some(store(config).ok()??.resume().await.ok()?.store_id) };
    match &config.client_id {
        Some(id) => id.clone(),
        None => default_client_id(stored.await.as_deref().unwrap_or("00000000")),
    }
}
