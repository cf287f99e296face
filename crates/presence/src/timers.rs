//! One timer for each device. Moving one is cheap, and a scan touches only what is about due.

use std::collections::BTreeMap;

use stillup_protocol::Moment;

use crate::fleet::Handle;

/// Timers are grouped in slots of 128 ms.
const SLOT_BITS: u32 = 7;

#[derive(Debug, Default)]
pub(crate) struct Timers {
    slots: BTreeMap<i64, Vec<Handle>>,
    /// By handle: when it is due, and its place in its slot.
    dues: Vec<Moment>,
    places: Vec<u32>,
}

impl Timers {
    /// `Moment::NEVER` clears the timer.
    pub fn set(&mut self, handle: Handle, due: Moment) {
        let index = handle.index();
        if self.dues.len() <= index {
            self.dues.resize(index + 1, Moment::NEVER);
            self.places.resize(index + 1, 0);
        }
        let (old, place) = (std::mem::replace(&mut self.dues[index], due), self.places[index]);
        if old == due {
            return;
        }
        if let Some(slot) = self.slots.get_mut(&(old.0 >> SLOT_BITS)) {
            slot.swap_remove(place as usize);
            if let Some(moved) = slot.get(place as usize) {
                self.places[moved.index()] = place;
            } else if slot.is_empty() {
                self.slots.remove(&(old.0 >> SLOT_BITS));
            }
        }
        if due != Moment::NEVER {
            let slot = self.slots.entry(due.0 >> SLOT_BITS).or_default();
            self.places[index] = slot.len() as u32;
            slot.push(handle);
        }
    }

    /// The timers due at `now`, earliest first. They stay set.
    pub fn due(&self, now: Moment) -> Vec<Handle> {
        let due_at = |handle: &Handle| self.dues[handle.index()];
        let near = self.slots.range(..=now.0 >> SLOT_BITS).flat_map(|(_, slot)| slot);
        let mut due: Vec<Handle> = near.copied().filter(|handle| due_at(handle) <= now).collect();
        due.sort_unstable_by_key(|handle| (due_at(handle), *handle));
        due
    }

    pub fn earliest(&self) -> Option<Moment> {
        let (_, slot) = self.slots.first_key_value()?;
        slot.iter().map(|handle| self.dues[handle.index()]).min()
    }
}
