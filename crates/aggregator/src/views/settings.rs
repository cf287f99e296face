//! Where Redis is, and how to get in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, IntoConnectionInfo, RedisError, TlsCertificates,
};
use serde::Deserialize;
use stillup_protocol::DeviceId;
use stillup_shell::Secret;

/// A Redis that takes longer than this over one call counts as down.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedisSection {
    url: Secret,
    username: Option<String>,
    password: Option<Secret>,
    ca_file: Option<PathBuf>,
    key_prefix: Option<String>,
    #[serde(default)]
    ttl_keys: bool,
}

#[derive(Clone)]
pub struct Redis {
    client: Client,
    pub(super) key_prefix: String,
    pub(super) ttl_keys: bool,
    section: RedisSection,
}

impl PartialEq for Redis {
    fn eq(&self, other: &Self) -> bool {
        self.section == other.section
    }
}

impl RedisSection {
    /// An error is the key at fault, and why. It never holds the URL, which may hold a password.
    pub fn build(
        &self,
        resolve: impl Fn(&Path) -> PathBuf,
    ) -> Result<Redis, (&'static str, String)> {
        let wrong_url =
            |_| ("url", "write it as redis://host:6379, or rediss://host:6379 for TLS".to_owned());
        let info = self.url.expose().trim().into_connection_info().map_err(wrong_url)?;
        let mut login = info.redis_settings().clone();
        if let Some(username) = &self.username {
            login = login.set_username(username);
        }
        if let Some(password) = &self.password {
            login = login.set_password(password.expose());
        }
        let info = info.set_redis_settings(login);
        let client = match (&self.ca_file, info.addr()) {
            (Some(path), ConnectionAddr::TcpTls { .. }) => {
                let path = resolve(path);
                let unreadable =
                    |why: String| ("ca_file", format!("cannot read {}: {why}", path.display()));
                let pem = std::fs::read(&path).map_err(|why| unreadable(why.to_string()))?;
                let certificates = TlsCertificates { client_tls: None, root_cert: Some(pem) };
                Client::build_with_tls(info, certificates)
                    .map_err(|why| unreadable(why.to_string()))?
            }
            (Some(_), _) => {
                return Err(("ca_file", "it has no effect without a rediss:// url".to_owned()));
            }
            (None, _) => Client::open(info).map_err(wrong_url)?,
        };
        let key_prefix = self.key_prefix.as_deref().unwrap_or("stillup").trim_end_matches(':');
        DeviceId::validate(key_prefix)
            .map_err(|_| ("key_prefix", "use 1 to 64 letters, digits and _ - . :".to_owned()))?;
        Ok(Redis {
            client,
            key_prefix: key_prefix.to_owned(),
            ttl_keys: self.ttl_keys,
            section: self.clone(),
        })
    }
}

impl Redis {
    pub(super) async fn connect(&self) -> Result<MultiplexedConnection, RedisError> {
        // The client takes the process's provider, and would panic if the build held two.
        #[expect(deprecated, reason = "the one provider that every part uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    /// The cause of a failure, with its cure where we know one.
    pub(super) fn explain(&self, error: &RedisError) -> String {
        let text = error.to_string();
        let cause = match error.code() {
            _ if error.kind() == redis::ErrorKind::AuthenticationFailed => LOGIN,
            _ if text.contains("Authentication required") => LOGIN,
            Some("NOAUTH" | "WRONGPASS") => LOGIN,
            Some("OOM") => "it is out of memory; raise its maxmemory, to twice what the views take",
            _ if text.contains("NoPerm")
                || text.contains("NOPERM")
                || text.contains("can't run this command") =>
            {
                &format!(
                    "its access rules refuse a command; allow +@all -@dangerous on these keys ({text})"
                )
            }
            Some("READONLY") => "it is a replica; set redis.url to the primary",
            _ if error.is_timeout() => "it did not answer in time",
            _ if text.contains("UnknownIssuer") => {
                "its certificate is not trusted; set redis.ca_file to its authority"
            }
            _ => &text,
        };
        format!("Redis at {self}: {cause}")
    }
}

const LOGIN: &str = "it refused the login; check redis.username and redis.password";

impl std::fmt::Display for Redis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.client.get_connection_info().addr().fmt(f)
    }
}
