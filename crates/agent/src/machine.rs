//! The gateway's clocks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use stillup_protocol::{Moment, Span};

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// Time since the machine started. Setting the wall clock does not move it.
pub fn uptime() -> Moment {
    let now = clock_gettime(CLOCK);
    Moment(0) + Span::from(Duration::try_from(now).unwrap_or_default())
}

/// It may return early, so callers look at the time again.
pub async fn sleep_until(deadline: Moment) {
    tokio::time::sleep((deadline - uptime()).min(Span::minutes(1)).duration()).await;
}

/// Equal for all runs of the agent that share [`uptime`]'s zero.
pub fn clock_id() -> u64 {
    let Ok(boot_id) = std::fs::read_to_string("/proc/sys/kernel/random/boot_id") else {
        return rand::random();
    };
    let mut hasher = DefaultHasher::new();
    boot_id.hash(&mut hasher);
    hasher.finish()
}

/// When this agent was built. No true time is earlier.
pub fn build_time() -> Duration {
    Duration::from_secs(env!("STILLUP_BUILD_TIME").parse().unwrap_or_default())
}
