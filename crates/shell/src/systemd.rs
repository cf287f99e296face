//! Readiness and the watchdog, for a service of `Type=notify`.

use std::env;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// How often to send `WATCHDOG=1`, if this process is watched.
pub fn watchdog_interval() -> Option<Duration> {
    let ours =
        env::var("WATCHDOG_PID").ok().is_none_or(|pid| pid == std::process::id().to_string());
    let micros = env::var("WATCHDOG_USEC").ok().and_then(|micros| micros.parse::<u64>().ok());
    micros.filter(|micros| ours && *micros > 0).map(|it| Duration::from_micros(it / 3))
}

pub fn notify(notice: &str) {
    let Ok(path) = env::var("NOTIFY_SOCKET") else { return };
    let send = || {
        let address = match path.strip_prefix('@') {
            #[cfg(target_os = "linux")]
            Some(name) => SocketAddr::from_abstract_name(name)?,
            _ => SocketAddr::from_pathname(&path)?,
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to_addr(notice.as_bytes(), &address)
    };
    if let Err(error) = send() {
        tracing::warn!("cannot tell systemd {notice}: {error}");
    }
}
