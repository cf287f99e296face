//! Most of the fleet falls silent at once.

use stillup_presence::*;
use stillup_protocol::*;

use crate::desk::Desk;
use crate::rig::Rig;

/// Their verdicts come a second apart, as their heartbeats did.
fn fall_silent(desk: &mut Desk, prefix: &str, devices: u64, heard: u64) {
    for n in 0..devices {
        desk.incidents.set_census(Census { heard, silent: devices - n - 1 });
        desk.down(&format!("{prefix}{n}"));
        desk.wait(1);
    }
}

#[test]
fn it_is_one_alert_from_the_first_verdict_on_and_what_stays_dead_is_told_by_itself() {
    let mut desk = Desk::plain();
    fall_silent(&mut desk, "d", 50, 20);
    desk.wait(950);
    desk.restart();
    (1..50).for_each(|n| desk.up(&format!("d{n}")));
    desk.wait(200);
    desk.expect(&["59 fleet opened 50", "1090 fleet closed 50", "1100 outage d0 opened 0"]);
    assert_eq!(desk.stored.values().find(|it| it.size == 50).unwrap().listed.len(), 50);
}

#[test]
fn a_minority_or_a_handful_is_told_one_by_one() {
    for (devices, heard) in [(20, 20), (9, 0)] {
        let mut desk = Desk::plain();
        fall_silent(&mut desk, "d", devices, heard);
        desk.wait(100);
        assert_eq!(desk.told.len() as u64, devices);
        assert!(desk.told.iter().all(|line| line.contains("outage")));
    }
}

#[test]
fn one_region_stays_a_region_and_two_become_the_fleet() {
    let mut desk = Desk::plain();
    fall_silent(&mut desk, "n", 30, 0);
    desk.wait(100);
    desk.expect(&["39 region north opened 30"]);

    let mut desk = Desk::plain();
    fall_silent(&mut desk, "n", 8, 0);
    desk.region = Some("south");
    fall_silent(&mut desk, "n-south-", 12, 0);
    desk.wait(980);
    (0..12).for_each(|n| desk.up(&format!("n-south-{n}")));
    desk.wait(200);
    desk.expect(&["29 fleet opened 20", "1090 fleet closed 20", "1090 region north opened 8"]);
}

#[test]
fn each_tenant_hears_only_of_its_own() {
    let mut desk = Desk::plain();
    desk.incidents.set_census(Census::default());
    (0..3).for_each(|n| desk.down(&format!("acme-{n}")));
    (0..20).for_each(|n| desk.down(&format!("d{n}")));
    desk.wait(100);
    desk.expect(&["10 fleet opened 3", "10 fleet opened 20"]);
    let acmes = desk.stored.values().find(|it| it.size == 3).unwrap();
    assert_eq!(acmes.subject.tenant.as_deref(), Some("acme"));
    assert_eq!(acmes.listed, ["acme-0".into(), "acme-1".into(), "acme-2".into()]);
}

#[test]
fn the_census_counts_a_missed_heartbeat_or_a_will_as_silence_and_a_crash_as_none() {
    let mut rig = Rig::with(Profile { period: Span::hours(1), ..Profile::default() });
    ["a", "b", "c", "removed"].iter().for_each(|id| rig.beat(id));
    rig.presence.remove(&Scope::All, "removed").unwrap();
    rig.wait(700.0);
    rig.crash(1.0);
    rig.beat("a");
    rig.wait(1.0);
    assert_eq!(rig.presence.census(), Census { heard: 3, silent: 0 });
    rig.status("c", "offline").unwrap();
    assert_eq!(rig.presence.census(), Census { heard: 2, silent: 1 });
    rig.wait(3900.0);
    assert_eq!(rig.presence.census(), Census { heard: 1, silent: 1 });
}
