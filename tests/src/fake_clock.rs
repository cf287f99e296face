use std::process::Command;

use tempfile::NamedTempFile;

use crate::run;

/// A wall clock that can be stepped under a running program, by libfaketime.
pub struct FakeClock(NamedTempFile);

impl FakeClock {
    pub fn under(command: &mut Command) -> Self {
        let clock = Self(NamedTempFile::new().unwrap());
        clock.set_off_by(0);
        let ask = ["-m", "now", "printenv", "LD_PRELOAD"];
        command
            .env("LD_PRELOAD", run(Command::new("faketime").args(ask)).success().trim_end())
            .env("FAKETIME_TIMESTAMP_FILE", clock.0.path())
            .envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
        clock
    }

    /// From the true time.
    pub fn set_off_by(&self, secs: i64) {
        let next = self.0.path().with_extension("next");
        std::fs::write(&next, format!("{secs:+}\n")).unwrap();
        std::fs::rename(next, self.0.path()).unwrap();
    }
}
