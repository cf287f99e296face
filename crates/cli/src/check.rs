use stillup_presence::Profile;
use stillup_shell::{print, table};

use crate::config::Config;

pub fn run(config: &Config) -> anyhow::Result<()> {
    config.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let rows = config.presence.profiles.iter().map(|(name, profile)| {
        let Profile { period, k, k_max, confirmations, will_hold, adaptive, sleeps, .. } = *profile;
        let (k, detection) = match adaptive {
            true => (
                format!("{k} to {k_max}"),
                format!("{} to {}", profile.timeout(), period.scale(k_max)),
            ),
            false => (k.to_string(), profile.timeout().to_string()),
        };
        let after_will = match (sleeps, adaptive) {
            (true, _) => "ignored".to_owned(),
            (false, true) => "at the timeout".to_owned(),
            (false, false) => will_hold.to_string(),
        };
        [name.clone(), period.to_string(), k, confirmations.to_string(), detection, after_will]
    });
    print(format!(
        "The configuration is valid.\n\n{}\n\n\
         Detection time counts from the last sign of life, and may run one scan ({}) over.",
        table(["PROFILE", "T", "K", "N", "DETECTION TIME", "AFTER A WILL"], rows),
        config.presence.scan_interval,
    ))
}
