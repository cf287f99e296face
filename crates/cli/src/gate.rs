//! Who may do what on the embedded broker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use stillup_aggregator::{Handle, Rules};
use stillup_broker::{Admission, Gate, Login};
use stillup_presence::Scope;
use stillup_protocol::{Channel, Topics};
use stillup_store::{Credentials, Keyring, Role};

use crate::config::{Anonymous, Config};

pub struct Policy {
    credentials: Arc<Credentials>,
    /// As last read, so that a message costs no query.
    keyring: RwLock<Arc<Keyring>>,
    changed: AtomicBool,
    anonymous: Anonymous,
    own_secret: String,
    own_client_id: String,
    topics: Topics,
    /// For their sources. The broker starts before the aggregator.
    first_rules: Arc<Rules>,
    pub aggregator: OnceLock<Handle>,
}

enum Client<'l> {
    Aggregator,
    Device(&'l str),
    Token(Scope, Role),
    Anonymous,
}

impl Policy {
    pub fn new(
        credentials: Arc<Credentials>,
        config: &Config,
        own_secret: String,
        own_client_id: String,
    ) -> anyhow::Result<Self> {
        let (anonymous, topics, first_rules) =
            (config.listeners.mqtt_anonymous, config.topics.clone(), config.rules().into());
        let (keyring, changed, aggregator) =
            (credentials.keyring()?.into(), AtomicBool::new(false), OnceLock::new());
        Ok(Self {
            credentials,
            keyring,
            changed,
            anonymous,
            own_secret,
            own_client_id,
            topics,
            first_rules,
            aggregator,
        })
    }

    fn keyring(&self) -> Arc<Keyring> {
        self.keyring.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn identify<'l>(&self, Login { username, password, .. }: Login<'l>) -> Option<Client<'l>> {
        let (keyring, own) = (self.keyring(), self.own_secret.as_bytes());
        if own.len() == password.len()
            && own.iter().zip(password).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
        {
            return Some(Client::Aggregator);
        } else if keyring.is_enrolled(username) {
            return keyring.is_secret_of(username, password).then_some(Client::Device(username));
        } else if let Some(token) =
            Some(password).filter(|it| !it.is_empty()).and_then(|it| keyring.token(it))
        {
            return Some(Client::Token(token.scope.clone(), token.role));
        }
        if !password.is_empty() && keyring.is_revoked_token(password) {
            return None;
        }
        let is_open = match self.anonymous {
            Anonymous::Allowed => true,
            Anonymous::AtFirst => !keyring.has_had_devices(),
            Anonymous::Refused => false,
        };
        is_open.then_some(Client::Anonymous)
    }

    /// The device whose topic it is, and whether devices publish there.
    fn owner(&self, topic: &str, payload: &[u8]) -> Option<(String, bool)> {
        match self.topics.parse(topic) {
            Ok((id, channel)) => Some((id.to_owned(), Channel::FROM_DEVICE.contains(&channel))),
            Err(_) if self.topics.is_output(topic) => None,
            Err(_) => {
                let rules =
                    self.aggregator.get().map_or_else(|| self.first_rules.clone(), Handle::rules);
                Some((rules.mapped_id(topic, payload)?, true))
            }
        }
    }

    fn is_under(&self, filter: &str, tree: &str, name: &str) -> bool {
        filter.starts_with(&format!("{}/{tree}/{name}/", self.topics.prefix()))
    }
}

impl Gate for Policy {
    fn admit(&self, login: Login<'_>) -> Admission {
        let id = login.client_id;
        let is_ours =
            id.strip_prefix(&self.own_client_id).is_some_and(|rest| ["", "-out"].contains(&rest));
        match self.identify(login) {
            Some(Client::Aggregator) => Admission::Owner,
            Some(Client::Device(own)) if own == id && !is_ours => Admission::Owner,
            Some(Client::Token(Scope::All, Role::Admin))
                if !is_ours && !self.keyring().is_enrolled(id) =>
            {
                Admission::Owner
            }
            Some(_) if !is_ours && !self.keyring().is_enrolled(id) => Admission::Admitted,
            _ => Admission::Refused,
        }
    }

    fn may_publish(&self, login: Login<'_>, topic: &str, payload: &[u8]) -> bool {
        match self.identify(login) {
            Some(Client::Aggregator | Client::Token(Scope::All, Role::Admin)) => true,
            Some(Client::Device(own)) => self
                .owner(topic, payload)
                .is_some_and(|(id, is_sent_by_devices)| id == own && is_sent_by_devices),
            Some(Client::Anonymous) => {
                let keyring = self.keyring();
                // A gateway's sensors are its own, too.
                let is_enrolled = |id: &str| {
                    id.match_indices('.')
                        .map(|(at, _)| &id[..at])
                        .chain([id])
                        .any(|it| keyring.is_enrolled(it))
                };
                !self.topics.is_output(topic)
                    && (!keyring.has_had_devices()
                        || self.owner(topic, payload).is_none_or(|(id, _)| !is_enrolled(&id)))
            }
            Some(Client::Token(..)) | None => false,
        }
    }

    fn may_subscribe(&self, login: Login<'_>, filter: &str) -> bool {
        match self.identify(login) {
            Some(Client::Aggregator | Client::Token(Scope::All, _)) => true,
            Some(Client::Token(Scope::Tenant(tenant), _)) => {
                ["events", "readings"].iter().any(|tree| self.is_under(filter, tree, &tenant))
            }
            Some(Client::Device(own)) => self.is_under(filter, "dev", own),
            Some(Client::Anonymous) => true,
            None => false,
        }
    }

    /// If they cannot be read, the last that could stay in force.
    fn refresh(&self) {
        let _ = self.credentials.keyring();
        let mut known = self.keyring.write().unwrap_or_else(PoisonError::into_inner);
        let new = self.credentials.last_read();
        if !Arc::ptr_eq(&new, &known) {
            *known = new;
            self.changed.store(true, Ordering::Relaxed);
        }
    }

    fn has_changed(&self) -> bool {
        self.changed.swap(false, Ordering::Relaxed)
    }
}
