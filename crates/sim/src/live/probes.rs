//! Soil probes behind a Modbus TCP converter.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Clock;

pub struct Probes {
    pub address: SocketAddr,
    /// For each probe, how many faults are upon it.
    faults: Arc<[AtomicI32]>,
    _server: JoinSet<()>,
}

impl Probes {
    pub(super) async fn start(count: usize, clock: Clock) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let faults: Arc<[AtomicI32]> = (0..count).map(|_| AtomicI32::new(0)).collect();
        let (mut server, probes) = (JoinSet::new(), faults.clone());
        server.spawn(async move {
            while let Ok((master, _)) = listener.accept().await {
                let _ = answer(master, &probes, clock).await;
            }
        });
        Ok(Self { address, faults, _server: server })
    }

    /// `None` means all of them.
    pub fn set_dead(&self, probe: Option<usize>, dead: bool) {
        let struck =
            self.faults.iter().enumerate().filter(|(index, _)| probe.is_none_or(|it| it == *index));
        struck.for_each(|(_, faults)| {
            _ = faults.fetch_add(if dead { 1 } else { -1 }, Ordering::Relaxed)
        });
    }
}

async fn answer(mut master: TcpStream, faults: &[AtomicI32], clock: Clock) -> io::Result<()> {
    master.set_nodelay(true)?;
    let mut request = [0; 12];
    loop {
        master.read_exact(&mut request).await?;
        let [a, b, _, _, _, _, unit, function, _, first, _, count] = request;
        let probe = usize::from(unit).checked_sub(1).and_then(|index| faults.get(index));
        if probe.is_none_or(|faults| faults.load(Ordering::Relaxed) > 0) {
            continue;
        }
        let registers = registers(unit, clock.now().0 as f64 / 1000.0);
        let pdu = match registers.get(usize::from(first)..usize::from(first) + usize::from(count)) {
            Some(asked) => [function, 2 * count]
                .into_iter()
                .chain(asked.iter().flat_map(|it| it.to_be_bytes()))
                .collect(),
            None => vec![function | 0x80, 2],
        };
        master.write_all(&[&[a, b, 0, 0, 0, pdu.len() as u8 + 1, unit], &*pdu].concat()).await?;
    }
}

/// Moisture, temperature, EC and pH in Renke's layout, drifting slowly.
fn registers(unit: u8, secs: f64) -> [u16; 4] {
    let wave = |period: f64| (secs / period + f64::from(unit)).sin();
    [420.0 + 60.0 * wave(90.0), 195.0 + 25.0 * wave(140.0), 900.0 + 80.0 * wave(200.0), 64.0]
        .map(|it| it as u16)
}
