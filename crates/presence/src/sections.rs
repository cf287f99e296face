//! Settings as they are typed, in the aggregator's configuration and in scenarios alike.

use std::collections::BTreeMap;

use serde::Deserialize;
use stillup_protocol::Span;

use crate::settings::finding;
use crate::{DEFAULT, Finding, Profile, Settings};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PresenceSection {
    scan_interval: Option<Span>,
    resume_grace: Option<Span>,
    auto_register: Option<bool>,
    max_devices: Option<u32>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProfileSection {
    period: Option<Span>,
    k: Option<f64>,
    k_max: Option<f64>,
    confirmations: Option<u8>,
    will_hold: Option<Span>,
    adaptive: Option<bool>,
    sleeps: Option<bool>,
    by_connection: Option<bool>,
    expect_within: Option<Span>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TenantSection {
    prefix: String,
}

impl ProfileSection {
    fn over(&self, base: Profile) -> Profile {
        let k = self.k.unwrap_or(base.k);
        Profile {
            period: self.period.unwrap_or(base.period),
            k,
            k_max: self.k_max.unwrap_or(base.k_max.max(k)),
            confirmations: self.confirmations.unwrap_or(base.confirmations),
            will_hold: self.will_hold.unwrap_or(base.will_hold),
            adaptive: self.adaptive.unwrap_or(base.adaptive),
            sleeps: self.sleeps.unwrap_or(base.sleeps),
            by_connection: self.by_connection.unwrap_or(base.by_connection),
            expect_within: self.expect_within.or(base.expect_within),
        }
    }
}

impl Settings {
    /// The defaults with these sections over them, checked, and any warnings.
    pub fn from_sections(
        presence: &PresenceSection,
        profiles: &BTreeMap<String, ProfileSection>,
        tenants: &BTreeMap<String, TenantSection>,
    ) -> Result<(Self, Vec<Finding>), Finding> {
        let base = Self::default();
        let mut settings = Self {
            scan_interval: presence.scan_interval.unwrap_or(base.scan_interval),
            resume_grace: presence.resume_grace.unwrap_or(base.resume_grace),
            auto_register: presence.auto_register.unwrap_or(base.auto_register),
            max_devices: presence.max_devices.map_or(base.max_devices, |max| max as usize),
            prefixes: tenants.iter().map(|(name, it)| (name.clone(), it.prefix.clone())).collect(),
            profiles: base.profiles,
        };
        // A shipped profile that nobody asked for must not get the configuration refused.
        let mut left_out = Vec::new();
        settings.profiles.retain(|name, profile| {
            let is_asked_for = name == DEFAULT || profiles.contains_key(name);
            let refusal = profile.refusal(settings.scan_interval).filter(|_| !is_asked_for);
            let why = refusal.map(|(_, why)| format!("the profile {name} is left out: {why}"));
            left_out.extend(why.as_ref().map(|why| finding(&["presence", "scan_interval"], why)));
            why.is_none()
        });
        for (name, section) in profiles {
            let profile = settings.profiles.entry(name.clone()).or_default();
            *profile = section.over(*profile);
        }
        let warnings = [settings.check()?, left_out].concat();
        Ok((settings, warnings))
    }
}
