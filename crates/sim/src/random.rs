//! Scenarios that nobody would script by hand. Each is TOML, so a failing one can be kept.

use std::fmt::Write;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::scenario::FaultKind;

pub fn scenario(seed: u64) -> String {
    let mut text = String::new();
    let _ = write_scenario(&mut text, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
    text
}

fn pick<T: Copy>(rng: &mut Xoshiro256PlusPlus, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

fn write_scenario(text: &mut String, rng: &mut Xoshiro256PlusPlus) -> std::fmt::Result {
    let period: u64 = pick(rng, &[2, 5, 10, 30, 30, 60, 300]);
    let duration = period * rng.random_range(40..200);
    writeln!(
        text,
        "duration = \"{duration}s\"\npresence.scan_interval = \"{}ms\"",
        pick(rng, &[250, 250, 1000])
    )?;
    for profile in ["default", "gateway"] {
        let (k, confirmations) = (pick(rng, &[2.5, 3.0, 3.5, 5.0]), rng.random_range(1..4));
        writeln!(
            text,
            "\n[profile.{profile}]\nperiod = \"{period}s\"\nk = {k:?}\nconfirmations = {confirmations}"
        )?;
        writeln!(text, "adaptive = {}\nsleeps = {}", rng.random_bool(0.25), rng.random_bool(0.1))?;
    }
    writeln!(text, "\n[link.awful]\nlike = \"remote-valley\"\nburst_every = \"{}s\"", period * 8)?;
    writeln!(
        text,
        "reset_every = \"{0}s\"\nhalf_open_every = \"{0}s\"\nnat_timeout = \"45s\"",
        period * 20
    )?;
    let fields: Vec<(usize, usize)> = (0..rng.random_range(1..3))
        .map(|_| (rng.random_range(1..7), rng.random_range(0..5)))
        .collect();
    for (number, (gateways, sensors)) in fields.iter().enumerate() {
        let link =
            pick(rng, &["wired", "wired", "wired", "good-4g", "weak-4g", "remote-valley", "awful"]);
        let sensor_period = (period * pick(rng, &[1, 4, 4, 4, 8, 28]) / 4).max(1);
        writeln!(
            text,
            "\n[[field]]\nname = \"f{number}\"\ngateways = {gateways}\nsensors = {sensors}\nprofile = \"gateway\""
        )?;
        writeln!(
            text,
            "link = \"{link}\"\nsensor_period = \"{sensor_period}s\"\nspool_size = \"{}KiB\"",
            pick(rng, &[256, 65536])
        )?;
    }
    // Faults crowd around one moment, because it is their overlaps that break things.
    let crowded = rng.random_range(0..duration * 800);
    for _ in 0..rng.random_range(1..12) {
        let (kind, field) = (pick(rng, FaultKind::ALL), rng.random_range(0..fields.len()));
        let (gateways, sensors) = fields[field];
        if kind == FaultKind::DeadProbe && sensors == 0 {
            continue;
        }
        let near = crowded + rng.random_range(0..period * 6000);
        let at = if rng.random_bool(0.6) { near } else { rng.random_range(0..duration * 1000) };
        writeln!(text, "\n[[fault]]\nkind = \"{kind}\"\nat = \"{at}ms\"")?;
        let longest = period * pick(rng, &[100, 2000, 6000, 40_000]);
        match kind {
            FaultKind::ClockStep => writeln!(
                text,
                "by = \"{}\"",
                pick(rng, &["-10y", "-1h", "-2s", "2s", "1h", "10y"])
            )?,
            FaultKind::MassReconnect => {}
            _ => writeln!(text, "for = \"{}ms\"", rng.random_range(1..longest))?,
        }
        if matches!(
            kind,
            FaultKind::PowerCut
                | FaultKind::DeadProbe
                | FaultKind::TowerOutage
                | FaultKind::MassReconnect
        ) {
            writeln!(text, "field = \"f{field}\"")?;
            if rng.random_bool(0.5) {
                writeln!(text, "gateway = {}", rng.random_range(1..=gateways))?;
            }
            if kind == FaultKind::DeadProbe && rng.random_bool(0.7) {
                writeln!(text, "sensor = {}", rng.random_range(1..=sensors))?;
            }
        }
    }
    Ok(())
}
