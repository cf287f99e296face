//! How much of the fleet is being heard. It shows a common cause before the verdicts fall.

use std::iter::Sum;

use crate::fleet::Handle;

/// Of the live devices that speak for themselves, which a sensor does not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Census {
    pub heard: u64,
    /// They have missed a heartbeat, or their will has come.
    pub silent: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hearing {
    Uncounted,
    Heard,
    Silent,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// By handle.
    devices: Vec<Hearing>,
    totals: [u64; 3],
}

impl Tally {
    pub fn set(&mut self, handle: Handle, hearing: Hearing) {
        while self.devices.len() <= handle.index() {
            self.devices.push(Hearing::Uncounted);
            self.totals[Hearing::Uncounted as usize] += 1;
        }
        let before = std::mem::replace(&mut self.devices[handle.index()], hearing);
        self.totals[before as usize] -= 1;
        self.totals[hearing as usize] += 1;
    }

    pub fn census(&self) -> Census {
        let of = |hearing: Hearing| self.totals[hearing as usize];
        Census { heard: of(Hearing::Heard), silent: of(Hearing::Silent) }
    }
}

impl Sum for Census {
    fn sum<I: Iterator<Item = Self>>(shards: I) -> Self {
        shards.fold(Self::default(), |all, shard| Self {
            heard: all.heard + shard.heard,
            silent: all.silent + shard.silent,
        })
    }
}
