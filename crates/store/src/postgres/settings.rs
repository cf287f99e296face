//! Where PostgreSQL is, and how to get in.

use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Postgres {
    pub(super) config: Config,
    pub(super) tls: ClientConfig,
}

impl Postgres {
    /// `None` if the URL cannot be read. An error would quote it, and it may hold a password.
    pub fn new(url: &str, password: Option<&str>) -> Option<Self> {
        let is_url = ["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme));
        // We verify whenever we use TLS.
        let url = url
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = url.parse().ok().filter(|_| is_url)?;
        if config.get_ssl_mode() != SslMode::Require {
            config.ssl_mode(SslMode::Disable);
        }
        password.map(|password| config.password(password));
        config.application_name("stillup").connect_timeout(PATIENCE);
        config
            .tcp_user_timeout(PATIENCE * 2)
            .keepalives_idle(PATIENCE)
            .keepalives_interval(PATIENCE);
        Some(Self { tls: tls(RootCertStore::empty()), config })
            .filter(|it| !it.config.get_hosts().is_empty())
    }

    pub fn wants_tls(&self) -> bool {
        self.config.get_ssl_mode() == SslMode::Require
    }

    pub fn with_tls(mut self, roots: RootCertStore) -> Self {
        self.config.ssl_mode(SslMode::Require);
        Self { tls: tls(roots), ..self }
    }
}

fn tls(roots: RootCertStore) -> ClientConfig {
    #[expect(deprecated, reason = "the one provider that every part uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    builder.expect("ring has them").with_root_certificates(roots).with_no_client_auth()
}

impl PartialEq for Postgres {
    fn eq(&self, other: &Self) -> bool {
        self.config == other.config
    }
}

impl std::fmt::Display for Postgres {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let host = match &self.config.get_hosts()[0] {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let (port, name) = (self.config.get_ports().first(), self.config.get_dbname());
        write!(f, "PostgreSQL at {host}:{}/{}", port.unwrap_or(&5432), name.unwrap_or_default())
    }
}
