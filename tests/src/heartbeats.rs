use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use crate::Client;

/// Devices that beat until this is dropped, evenly spread over their period.
pub struct Heartbeats {
    _running: SyncSender<()>,
}

impl Heartbeats {
    pub fn start(port: u16, ids: &[impl ToString], period_s: f64) -> Self {
        let client = Client::connect(port);
        let ids: Vec<String> = ids.iter().map(ToString::to_string).collect();
        Self::by(period_s / ids.len() as f64, move |count| {
            client.publish(&format!("agri/dev/{}/heartbeat", ids[count % ids.len()]), "");
        })
    }

    /// `beat` is told how many came before it.
    pub fn by(interval_s: f64, mut beat: impl FnMut(usize) + Send + 'static) -> Self {
        let (running, stopped) = sync_channel(0);
        std::thread::spawn(move || {
            for count in 0.. {
                beat(count);
                let waited = stopped.recv_timeout(Duration::from_secs_f64(interval_s));
                if waited != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Self { _running: running }
    }
}
