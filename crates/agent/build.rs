//! Records the build time: a floor for certificate checks on a gateway that boots in 1970.

use std::time::SystemTime;

fn main() {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let given = std::env::var("SOURCE_DATE_EPOCH").ok().and_then(|secs| secs.parse().ok());
    println!("cargo::rustc-env=STILLUP_BUILD_TIME={}", given.unwrap_or(now.as_secs()));
    println!("cargo::rerun-if-env-changed=SOURCE_DATE_EPOCH");
    println!("cargo::rerun-if-changed=src");
}
