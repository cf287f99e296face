use stillup_presence::*;
use stillup_protocol::*;

use crate::rig::Rig;

const WILL: &str = r#"{"status":"offline","conn":"one"}"#;
const GOODBYE: &str = r#"{"status":"offline","conn":"one","reason":"shutdown"}"#;

fn connected(profile: Profile) -> Rig {
    let mut rig = Rig::with(profile);
    rig.beat_with("a", r#"{"conn":"one"}"#);
    rig.wait(10.0);
    rig.skip();
    rig
}

#[test]
fn a_will_waits_and_a_goodbye_does_not() {
    for (payload, verdict) in [(WILL, "15 a OFFLINE/LWT"), (GOODBYE, "10 a OFFLINE/SHUTDOWN")] {
        let mut rig = connected(Profile::default());
        rig.status("a", payload).unwrap();
        rig.wait(200.0);
        rig.expect(&[verdict]);
        assert_eq!(rig.device("a").last_seen, Some(Timestamp(0)));
    }
}

#[test]
fn the_old_connections_will_changes_nothing() {
    let mut rig = connected(Profile::default());
    rig.beat_with("a", r#"{"conn":"two"}"#);
    assert_eq!(rig.status("a", WILL), Err(Ignored::StaleWill));
    assert_eq!(rig.status("a", GOODBYE), Err(Ignored::StaleWill));
    rig.wait(60.0);
    rig.expect(&[]);
}

#[test]
fn an_anonymous_will_is_ignored_only_right_after_an_announcement() {
    let mut rig = connected(Profile::default());
    rig.status("a", "online").unwrap();
    rig.wait(1.0);
    assert_eq!(rig.status("a", "offline"), Err(Ignored::StaleWill));
    rig.wait(1.0);
    rig.status("a", "offline").unwrap();
    rig.wait(10.0);
    rig.expect(&["17 a OFFLINE/LWT"]);
}

#[test]
fn a_device_that_returns_at_once_never_goes_offline() {
    let mut rig = connected(Profile::default());
    for round in 0..200 {
        rig.status("a", "offline").unwrap();
        rig.wait(0.25);
        rig.beat_with("a", &format!(r#"{{"conn":{round}}}"#));
        rig.wait(60.0);
    }
    rig.expect(&[]);
    assert_eq!(rig.duplicates, []);
}

#[test]
fn a_sleeping_probe_is_judged_by_its_timeout_alone() {
    let mut rig = connected(Settings::default().profiles["battery-probe"]);
    for _ in 0..4 {
        rig.beat("a");
        assert_eq!(rig.status("a", WILL), Err(Ignored::Sleeps));
        assert_eq!(rig.status("a", GOODBYE), Err(Ignored::Sleeps));
        rig.wait(900.0);
    }
    rig.wait(3000.0);
    rig.expect(&["5860 a OFFLINE/TIMEOUT"]);
}

#[test]
fn with_adaptive_a_will_only_names_the_reason() {
    let mut rig = connected(Profile { adaptive: true, ..Profile::default() });
    rig.status("a", WILL).unwrap();
    rig.wait(100.0);
    rig.expect(&["90 a OFFLINE/LWT"]);
}

#[test]
fn a_will_registers_no_device() {
    assert_eq!(Rig::new().status("a", WILL), Err(Ignored::UnknownDevice));
}

#[test]
fn two_connections_that_displace_each_other_raise_one_warning() {
    let mut rig = connected(Profile::default());
    for conn in 0..50 {
        rig.beat_with("a", &format!(r#"{{"conn":{conn}}}"#));
        rig.wait(3.0);
    }
    assert_eq!(rig.duplicates.len(), 1);
    assert!(rig.device("a").rare.duplicate_identity);
    rig.wait(40.0);
    rig.beat_with("a", r#"{"conn":49}"#);
    assert!(!rig.device("a").rare.duplicate_identity);
}
