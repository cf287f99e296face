//! `stillup backup` and `restore`.

use std::path::Path;

use stillup_shell::{ConfigError, print};
use stillup_store::Restored;

use crate::config::Config;
use crate::credentials::now;

pub fn back_up(config: &Config, to: &Path) -> anyhow::Result<()> {
    refuse_postgres(config, "pg_dump")?;
    stillup_store::back_up(&config.data_dir, to)?;
    print(format!("The backup is in {}.", to.display()))
}

pub fn restore(config: &Config, from: &Path) -> anyhow::Result<()> {
    refuse_postgres(config, "pg_restore")?;
    let Restored { to, lost, has_old_credentials } =
        stillup_store::restore(from, &config.data_dir, now())?;
    let lost = lost.map(|[transitions, readings]| {
        format!(" That is {transitions} transitions and {readings} readings, which stay in the replaced-*.db beside it.")
    });
    print(format!(
        "Restored to {to}. All that happened in the {} since is lost, and will count as unobserved.{}\n{}",
        stillup_notify::Language::English.duration(now() - to),
        lost.unwrap_or_default(),
        if has_old_credentials {
            "Credentials are as they were then, so revoke again what was revoked since."
        } else {
            "Credentials are unchanged."
        },
    ))
}

fn refuse_postgres(config: &Config, tool: &str) -> Result<(), ConfigError> {
    let refusal = |postgres| ConfigError(format!("the data is in {postgres}; use {tool}"));
    config.database.as_ref().map(refusal).map_or(Ok(()), Err)
}
