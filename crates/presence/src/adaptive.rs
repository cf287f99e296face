//! A k that stretches with a device's recent losses.

use crate::Profile;

/// Takes in the gap between two signs of life, in periods.
pub(crate) fn observe(losses: &mut [f32; 2], gap: f64, profile: &Profile) {
    if gap >= 0.5 {
        let lost = gap.round().min(profile.k_max) - 1.0;
        losses[0] = (losses[0] * 31.0 / 32.0).max(lost as f32);
    }
}

pub(crate) fn k(losses: &[f32; 2], profile: &Profile) -> f64 {
    if profile.adaptive {
        (profile.k + f64::from(losses[0].round())).min(profile.k_max)
    } else {
        profile.k
    }
}
