//! A cap on what one device may send, so that a runaway costs the others nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use stillup_protocol::{Channel, Moment, Span};

const WINDOW: Span = Span::secs(10);
/// In one window. A message costs 1, and 1 more for each 4 KiB.
const BUDGET: u32 = 20_000;
/// It is unpacked, and holds hundreds of records.
const BACKLOG_COST: u32 = 20;
/// Devices share buckets, and are counted one by one only once theirs has spent this much.
const BUCKETS: usize = 1 << 14;
const UNWATCHED: u32 = 1000;

#[derive(Default)]
pub(super) struct Throttle {
    began: Moment,
    hasher: RandomState,
    buckets: Vec<u32>,
    watched: HashMap<u64, u32>,
}

impl Throttle {
    pub fn admits(&mut self, now: Moment, id: &str, channel: Channel, bytes: usize) -> bool {
        if now - self.began >= WINDOW || self.buckets.is_empty() {
            (self.began, self.buckets, self.watched) = (now, vec![0; BUCKETS], HashMap::new());
        }
        let cost =
            if channel == Channel::Backlog { BACKLOG_COST } else { 1 } + (bytes >> 12) as u32;
        let hash = self.hasher.hash_one(id);
        let bucket = &mut self.buckets[hash as usize % BUCKETS];
        if *bucket < UNWATCHED {
            *bucket += cost;
            return true;
        }
        let spent = self.watched.entry(hash).or_default();
        *spent = spent.saturating_add(cost);
        *spent <= BUDGET - UNWATCHED
    }
}

#[test]
fn only_the_runaway_is_held_back_and_only_for_its_window() {
    let mut throttle = Throttle::default();
    let mut send =
        |secs, id: &str| throttle.admits(Moment(0) + Span::secs(secs), id, Channel::Telemetry, 100);
    assert_eq!((0..100_000).filter(|_| send(1, "runaway")).count(), 20_000);
    assert!((0..200_000).all(|n| send(2, &n.to_string())), "some of these share its bucket");
    assert!(!send(10, "runaway") && send(11, "runaway"));
}
