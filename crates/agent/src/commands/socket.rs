//! The local socket on which a running agent tells its status. Holding it also keeps a second
//! agent off the same spool.

use std::io;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, bail};
use stillup_agent::{Config, Control, Status};
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};

pub const TIMEOUT: Duration = Duration::from_secs(5);

/// In Linux's abstract namespace, which works when the disk does not.
#[cfg(target_os = "linux")]
fn address(config: &Config) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;

    // The directory itself may not exist yet, so the nearest one that does is resolved.
    let path = std::path::absolute(&config.data_dir)?;
    let resolve = |base: &std::path::Path| {
        Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?))
    };
    let real: std::path::PathBuf =
        path.ancestors().find_map(resolve).unwrap_or_default().components().collect();
    let sum = crc::Crc::<u64>::new(&crc::CRC_64_XZ).checksum(real.as_os_str().as_encoded_bytes());
    SocketAddr::from_abstract_name(format!("stillup-agent-{sum:016x}"))
}

#[cfg(not(target_os = "linux"))]
fn address(config: &Config) -> io::Result<SocketAddr> {
    let path = config.data_dir.join("status.sock");
    std::fs::create_dir_all(&config.data_dir)?;
    if UnixStream::connect(&path).is_err() {
        let _ = std::fs::remove_file(&path);
    }
    SocketAddr::from_pathname(path)
}

pub fn connect(config: &Config) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&address(config)?)
}

pub fn listen(config: &Config) -> anyhow::Result<tokio::net::UnixListener> {
    let listener = match UnixListener::bind_addr(&address(config)?) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
            bail!(
                "another agent is using {}; stop it, or set another data_dir",
                config.data_dir.display()
            )
        }
        bound => bound.context("cannot open the status socket")?,
    };
    listener.set_nonblocking(true)?;
    Ok(tokio::net::UnixListener::from_std(listener)?)
}

pub async fn serve(listener: tokio::net::UnixListener, controls: mpsc::Sender<Control>) {
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(TIMEOUT).await;
            continue;
        };
        if let Some(status) = ask(&controls).await {
            let json = stillup_protocol::to_json(&status);
            let _ = tokio::time::timeout(TIMEOUT, client.write_all(&json)).await;
        }
    }
}

/// `None` once the agent is stopping.
pub async fn ask(controls: &mpsc::Sender<Control>) -> Option<Status> {
    let (reply, replied) = oneshot::channel();
    controls.send(Control::Status(reply)).await.ok()?;
    replied.await.ok()
}
