use stillup_presence::*;
use stillup_protocol::Span;

use crate::rig::Rig;

fn by_connection() -> Profile {
    Profile { by_connection: true, ..Profile::default() }
}

fn reconfigure(rig: &mut Rig, change: impl FnOnce(&mut Settings)) -> Result<(), MissingProfile> {
    let mut settings = rig.presence.settings().clone();
    change(&mut settings);
    rig.presence.reconfigure(rig.stamp(), settings)
}

fn set_default(rig: &mut Rig, profile: Profile) {
    reconfigure(rig, |settings| _ = settings.profiles.insert(DEFAULT.into(), profile)).unwrap();
}

#[test]
fn a_connection_keeps_its_state_across_a_spell_and_is_marked_unverified() {
    let mut rig = Rig::with(by_connection());
    ["a", "b"].iter().for_each(|id| rig.status(id, "online").unwrap());
    rig.wait(1000.0);
    rig.status("b", "offline").unwrap();
    assert!(!rig.presence.is_unverified("a"));
    rig.crash(100.0);
    rig.wait(1000.0);
    rig.expect(&["0 a ONLINE/HEARTBEAT", "0 b ONLINE/HEARTBEAT", "1160 b OFFLINE/LWT"]);
    assert!(rig.presence.is_unverified("a"));
    rig.status("a", "online").unwrap();
    assert!(!rig.presence.is_unverified("a"));
    assert_eq!(rig.status("a", "offline"), Err(Ignored::StaleWill));
    assert!(rig.presence.is_unverified("a"));
}

#[test]
fn a_shorter_timeout_counts_from_the_change_and_a_longer_one_applies_at_once() {
    let mut rig = Rig::new();
    rig.beat("a");
    rig.wait(40.0);
    set_default(&mut rig, Profile { period: Span::secs(5), ..Profile::default() });
    rig.wait(20.0);
    rig.beat("b");
    rig.wait(10.0);
    set_default(&mut rig, Profile { period: Span::secs(5), k: 10.0, ..Profile::default() });
    rig.wait(100.0);
    rig.expect(&[
        "0 a ONLINE/HEARTBEAT",
        "55 a OFFLINE/TIMEOUT",
        "60 b ONLINE/HEARTBEAT",
        "110 b OFFLINE/TIMEOUT",
    ]);
    assert_eq!(rig.spells, []);
}

#[test]
fn silence_that_a_connection_allowed_is_not_held_against_a_device() {
    let mut rig = Rig::with(by_connection());
    rig.beat("a");
    rig.wait(1000.0);
    set_default(&mut rig, Profile::default());
    rig.wait(100.0);
    rig.expect(&["0 a ONLINE/HEARTBEAT", "1090 a OFFLINE/TIMEOUT"]);
}

#[test]
fn a_profile_in_use_cannot_go_and_the_others_keep_their_devices() {
    let mut rig = Rig::new();
    rig.edit("a", Edit { profile: Some(Some("weather-station".into())), ..Edit::default() })
        .unwrap();
    let refused = reconfigure(&mut rig, |settings| _ = settings.profiles.remove("weather-station"));
    assert_eq!(refused.unwrap_err().profile, "weather-station");
    reconfigure(&mut rig, |settings| _ = settings.profiles.remove("battery-probe")).unwrap();
    rig.beat("a");
    rig.wait(2.0);
    rig.status("a", "offline").unwrap();
    rig.wait(60.0);
    rig.expect(&["0 a ONLINE/HEARTBEAT", "32 a OFFLINE/LWT"]);
}

#[test]
fn a_device_that_is_slower_than_its_new_profile_keeps_its_period_until_it_speeds_up() {
    let mut rig = Rig::new();
    let beat = |rig: &mut Rig, times, secs| {
        (0..times).for_each(|_| {
            rig.beat("a");
            rig.wait(secs);
        })
    };
    beat(&mut rig, 2, 30.0);
    set_default(&mut rig, Profile { period: Span::secs(5), ..Profile::default() });
    beat(&mut rig, 9, 30.0);
    assert_eq!(rig.device("a").timeout, Span::secs(90));
    beat(&mut rig, 20, 5.0);
    assert_eq!(rig.device("a").timeout, Span::secs(15));
    rig.expect(&["0 a ONLINE/HEARTBEAT"]);
}
