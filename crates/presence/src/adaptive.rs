//! A k that stretches with a device's recent losses.
//!
//! The link is taken to be in one of a few regimes, each losing a fixed share of heartbeats. Every
//! gap shifts our belief among them, and k grows while one more period of waiting is likely enough
//! to save a false OFFLINE. Belief leaks back to the device's own long-run mix, not to a common
//! one, so a link with steady loss settles on one k and a bursty one stays alert.

use crate::Profile;

const REGIMES: usize = 10;
/// The share of heartbeats that each regime loses.
const LOSS: [f32; REGIMES] = [0.001, 0.02, 0.06, 0.12, 0.2, 0.3, 0.42, 0.55, 0.68, 0.8];
/// The chance, at each heartbeat, that the regime is drawn afresh.
const SWITCH: f32 = 0.02;
/// How fast the long-run mix learns, and the part of it that is kept open to any regime.
const HABIT_RATE: f32 = 0.005;
const SURPRISE: f32 = 0.003;
/// Waiting a period longer must save this many false OFFLINEs for each period of life.
const WORTH_WAITING: f32 = 0.003;
/// Longer gaps say no more about loss than this one: they are outages.
const LONGEST_GAP: f32 = 10.0;
/// The variance of an interval drawn from T ± 10 %.
const USUAL_JITTER: f32 = 0.0033;

/// What a device's gaps have shown about its link.
#[derive(Debug, Clone, PartialEq)]
pub struct Losses {
    belief: [f32; REGIMES],
    habit: [f32; REGIMES],
    /// The variance of one interval, in periods squared.
    jitter: f32,
}

impl Default for Losses {
    fn default() -> Self {
        let mostly_sound =
            normalised(std::array::from_fn(|regime| if regime == 0 { 40.0 } else { 1.0 }));
        Self { belief: mostly_sound, habit: mostly_sound, jitter: USUAL_JITTER }
    }
}

fn normalised(weights: [f32; REGIMES]) -> [f32; REGIMES] {
    let total: f32 = weights.iter().sum();
    weights.map(|weight| weight / total)
}

impl Losses {
    /// Takes in the gap between two signs of life, in periods.
    pub(crate) fn observe(&mut self, gap: f32) {
        // A burst, or a duplicate.
        if gap < 0.5 {
            return;
        }
        let periods = gap.round().min(LONGEST_GAP);
        if periods == gap.round() {
            self.jitter += ((gap - periods).powi(2) / periods - self.jitter) / 32.0;
        }
        let belief = normalised(self.chances_of_gap(periods as i32));
        for (regime, belief) in belief.into_iter().enumerate() {
            self.habit[regime] += HABIT_RATE * (belief - self.habit[regime]);
            let afresh = (1.0 - SURPRISE) * self.habit[regime] + SURPRISE / REGIMES as f32;
            self.belief[regime] = (1.0 - SWITCH) * belief + SWITCH * afresh;
        }
    }

    /// By regime: the chance that it holds and that the next gap is this many periods.
    fn chances_of_gap(&self, periods: i32) -> [f32; REGIMES] {
        std::array::from_fn(|at| self.belief[at] * (1.0 - LOSS[at]) * LOSS[at].powi(periods - 1))
    }

    pub(crate) fn k(&self, profile: &Profile) -> f64 {
        let mean_gap: f32 =
            self.belief.iter().zip(LOSS).map(|(belief, loss)| belief / (1.0 - loss)).sum();
        let mut periods = profile.k.ceil() as i32 - 1;
        while f64::from(periods) < profile.k_max
            && self.chances_of_gap(periods + 1).iter().sum::<f32>() >= WORTH_WAITING * mean_gap
        {
            periods += 1;
        }
        // Gaps fall near whole periods, so k needs to clear one only by the jitter.
        let margin = (3.0 * (self.jitter * periods as f32).sqrt()).clamp(0.1, 0.5);
        let margin = (f64::from(margin) * 20.0).ceil() / 20.0;
        (f64::from(periods) + margin).min(profile.k_max).max(profile.k)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let numbers = self.belief.iter().chain(&self.habit).chain([&self.jitter]);
        numbers.flat_map(|number| number.to_le_bytes()).collect()
    }

    /// `None` for anything else than [`Losses::to_bytes`] gives, and learning then starts over.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let numbers: Vec<f32> =
            bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let (belief, rest) = numbers.split_first_chunk()?;
        let (habit, &[jitter]) = rest.split_first_chunk()? else { return None };
        numbers.iter().all(|it| (0.0..=1.0).contains(it)).then_some(Self {
            belief: *belief,
            habit: *habit,
            jitter,
        })
    }
}
