//! No group, and no flapping, hides an outage that lasts.

use stillup_presence::State;

use crate::desk::Desk;

/// Its devices have dropped and returned four times, by second 400.
fn after_flapping(ids: &[&str]) -> Desk {
    let mut desk = Desk::plain();
    for _ in 0..4 {
        ids.iter().for_each(|id| desk.down(id));
        desk.wait(5);
        ids.iter().for_each(|id| desk.up(id));
        desk.wait(95);
    }
    desk
}

fn flap(desk: &mut Desk, id: &str, times: usize) {
    for _ in 0..times {
        desk.down(id);
        desk.wait(5);
        desk.up(id);
        desk.wait(95);
        desk.restart();
    }
}

#[test]
fn a_dead_device_is_told_after_ten_timeouts_though_its_neighbour_keeps_flapping() {
    let places: [(&[&str], _); 2] =
        [(&["n0", "n1", "n2", "n3", "n4"], "region north"), (&["g.0", "g.1", "g.2"], "bus g")];
    for (ids, place) in places {
        let mut desk = after_flapping(ids);
        desk.down(ids[0]);
        flap(&mut desk, ids[1], 30);
        let unstable = format!("310 {place} opened {}", ids.len());
        desk.expect(&[&unstable, &format!("1310 outage {} opened 0", ids[0])]);
        desk.up(ids[0]);
        desk.wait(1);
        desk.expect(&[&format!("3400 outage {} closed 0", ids[0])]);
    }
}

#[test]
fn many_that_stay_dead_in_a_flapping_region_are_one_alert_of_their_own() {
    let ids = ["n0", "n1", "n2", "n3", "n4", "n5", "n6"];
    let mut desk = after_flapping(&ids);
    ids[1..].iter().for_each(|id| desk.down(id));
    flap(&mut desk, "n0", 10);
    desk.expect(&["310 region north opened 7", "1300 region north opened 6"]);
    let latest = desk.stored.values().rfind(|it| it.notified).unwrap();
    assert!(!latest.flapping && latest.listed.len() == 6);
}

#[test]
fn a_member_that_keeps_relapsing_does_not_keep_a_recovered_region_open() {
    let mut desk = Desk::plain();
    (0..6).for_each(|n| desk.down(&format!("n{n}")));
    desk.wait(100);
    (2..6).for_each(|n| desk.up(&format!("n{n}")));
    for _ in 0..20 {
        desk.step("n1", State::Recovering, None);
        desk.wait(30);
        desk.down("n1");
        desk.wait(30);
        desk.restart();
    }
    desk.expect(&[
        "10 region north opened 6",
        "1000 region north closed 6",
        "1010 outage n0 opened 0",
        "1030 outage n1 opened 0",
    ]);
}

#[test]
fn a_trickle_of_brief_outages_does_not_keep_a_region_open() {
    let mut desk = Desk::plain();
    (0..5).for_each(|n| desk.down(&format!("n{n}")));
    desk.wait(20);
    (1..5).for_each(|n| desk.up(&format!("n{n}")));
    for n in 5..30 {
        desk.down(&format!("n{n}"));
        desk.wait(5);
        desk.up(&format!("n{n}"));
        desk.wait(55);
    }
    assert_eq!(desk.told.last().unwrap(), "930 outage n0 opened 0");
}

#[test]
fn each_further_source_that_is_refused_is_told() {
    let mut desk = Desk::plain();
    for filters in ["fans/+", "fans/+ pumps/+", "pumps/+", ""] {
        let filters: Vec<_> = filters.split_whitespace().map(str::to_owned).collect();
        desk.incidents.set_refused_sources(desk.now, &filters);
        desk.wait(100);
    }
    let told: Vec<_> = desk
        .told
        .iter()
        .map(|it| it.split_whitespace().rev().take(2).collect::<Vec<_>>())
        .collect();
    assert_eq!(told, [["1", "opened"], ["2", "grown"], ["2", "closed"]]);
}
