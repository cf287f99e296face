use std::sync::Arc;

use stillup_presence::Presence;
use stillup_store::{Lease, Store};
use tokio::sync::{mpsc, oneshot};

use super::Updates;
use crate::Shared;

/// A shard, as those who show it reach it.
#[derive(Clone)]
pub(crate) struct Viewed {
    pub shared: Arc<Shared>,
    /// It lists and counts this shard's devices only.
    pub store: Arc<dyn Store>,
    /// `None` on one machine.
    pub lease: Option<Lease>,
    pub updates: Arc<Updates>,
    lookups: mpsc::Sender<Lookup>,
}

pub(crate) struct Lookup {
    pub lease: Option<Lease>,
    pub look: Box<dyn FnOnce(&mut Presence) + Send>,
}

impl Viewed {
    pub fn new(
        shared: Arc<Shared>,
        store: Arc<dyn Store>,
        lease: Option<Lease>,
        lookups: mpsc::Sender<Lookup>,
    ) -> Self {
        Self { shared, store, lease, updates: Arc::default(), lookups }
    }

    pub fn shard(&self) -> i16 {
        self.lease.map_or(0, |lease| lease.shard)
    }

    /// Runs between the shard's inputs, and must decide nothing. `None` if the shard has stopped.
    pub async fn with_presence<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Presence) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, replied) = oneshot::channel();
        let look = Box::new(move |presence: &mut Presence| drop(reply.send(look(presence))));
        self.lookups.send(Lookup { lease: self.lease, look }).await.ok()?;
        replied.await.ok()
    }
}
