//! The aggregator's configuration.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use serde::Deserialize;
use stillup_aggregator::{Redis, RedisSection, Retention};
use stillup_mqtt::{Broker, BrokerUrl};
use stillup_notify::{DeadMan, Notifier, NotifierSection, PublicUrl};
use stillup_presence::{Finding, PresenceSection, ProfileSection, Settings, TenantSection};
use stillup_protocol::{DeviceId, Span, Topics};
use stillup_shell::{ConfigError, Secret, Source, suggest};

#[derive(Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    pub http: SocketAddr,
    pub broker: BrokerChoice,
    pub topics: Topics,
    pub client_id: Option<String>,
    pub presence: Settings,
    pub retention: Retention,
    pub redis: Option<Redis>,
    pub notifiers: Vec<Notifier>,
    pub dead_man: Option<DeadMan>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum BrokerChoice {
    Embedded(SocketAddr),
    External(Broker),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    data_dir: Option<PathBuf>,
    http: Http,
    mqtt: Mqtt,
    presence: PresenceSection,
    profile: BTreeMap<String, ProfileSection>,
    tenant: BTreeMap<String, TenantSection>,
    retention: Retention,
    redis: Option<RedisSection>,
    public_url: Option<PublicUrl>,
    notify: Vec<NotifierSection>,
    dead_man: Option<DeadMan>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Http {
    listen: Option<Listen>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Mqtt {
    listen: Option<Listen>,
    url: Option<BrokerUrl>,
    prefix: Topics,
    username: Option<String>,
    password: Option<Secret>,
    /// It stands in the probe's topic, so it has an id's characters.
    client_id: Option<DeviceId>,
    ca_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Listen(SocketAddr);

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address =
            text.trim().to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
        address
            .map(Self)
            .ok_or_else(|| format!("\"{text}\" is not an address; write it as \"127.0.0.1:8080\""))
    }
}

impl Config {
    pub fn load(path: Option<PathBuf>) -> Result<Self, ConfigError> {
        let source =
            path.map_or_else(|| Ok(Source::new("defaults", "")), |path| Source::read(&path))?;
        let File {
            data_dir,
            http,
            mqtt,
            presence,
            profile,
            tenant,
            retention,
            redis,
            public_url,
            notify,
            dead_man,
        } = source.parse()?;
        for (key, span) in
            [("readings", retention.readings), ("transitions", retention.transitions)]
        {
            if span < Span::secs(1) {
                return Err(
                    source.invalid(&["retention", key], "it must be 1s or more, such as \"30d\"")
                );
            }
        }
        dead_man
            .as_ref()
            .map_or(Ok(()), DeadMan::check)
            .map_err(|(key, why)| source.invalid(&["dead_man", key], why))?;
        let locate = |finding: Finding| source.invalid(&finding.key, finding.why);
        let (presence, warnings) =
            Settings::from_sections(&presence, &profile, &tenant).map_err(locate)?;
        let mut warnings: Vec<String> = warnings.into_iter().map(|it| locate(it).0).collect();
        let mut notifiers = Vec::new();
        for (index, section) in notify.iter().enumerate() {
            let invalid = |(key, why): (&str, String)| {
                source.invalid(&["notify", &index.to_string(), key], why)
            };
            let notifier = section.build(&notifiers, public_url.as_ref()).map_err(invalid)?;
            if let Some(unknown) =
                notifier.audience.profiles.iter().find(|it| !presence.profiles.contains_key(*it))
            {
                let hint = suggest(unknown, presence.profiles.keys().map(String::as_str));
                return Err(invalid(("profile", format!("unknown `{unknown}`; {hint}"))));
            }
            notifiers.push(notifier);
        }
        let mut listen = |section, listen: Option<Listen>, port| {
            let address = listen.map_or((Ipv4Addr::LOCALHOST, port).into(), |listen| listen.0);
            if !address.ip().is_loopback() {
                let why =
                    format!("{address} asks for no login; let only a trusted network reach it");
                warnings.push(source.invalid(&[section, "listen"], why).0);
            }
            address
        };
        let broker = match mqtt.url {
            Some(url) => {
                let ca_file = mqtt.ca_file.map(|path| source.resolve(&path));
                let broker = Broker::new(url, ca_file.as_deref());
                let broker = broker.map_err(|why| source.invalid(&["mqtt", "ca_file"], why))?;
                let password = mqtt.password.as_ref().map(Secret::expose);
                BrokerChoice::External(broker.with_login(mqtt.username.as_deref(), password))
            }
            None if mqtt.username.is_some()
                || mqtt.password.is_some()
                || mqtt.ca_file.is_some() =>
            {
                let why = "username, password and ca_file are for an external broker; set url too";
                return Err(source.invalid(&["mqtt"], why));
            }
            None => BrokerChoice::Embedded(listen("mqtt", mqtt.listen, 1883)),
        };
        let redis = redis.map(|section| section.build(|path| source.resolve(path)));
        Ok(Self {
            data_dir: source.resolve(&data_dir.unwrap_or_else(|| "stillup-data".into())),
            http: listen("http", http.listen, 8080),
            broker,
            topics: mqtt.prefix,
            client_id: mqtt.client_id.map(|id| id.to_string()),
            presence,
            retention,
            redis: redis.transpose().map_err(|(key, why)| source.invalid(&["redis", key], why))?,
            notifiers,
            dead_man,
            warnings,
        })
    }
}
