use stillup_presence::*;
use stillup_protocol::*;

use crate::rig::{Rig, SCAN};

/// Two devices, last heard this many seconds ago.
fn silent_for(secs: f64) -> Rig {
    let mut rig = Rig::new();
    rig.beat("alive");
    rig.beat("dead");
    rig.wait(secs);
    rig.skip();
    rig
}

#[test]
fn after_five_hours_down_only_the_dead_device_goes_offline() {
    let mut rig = silent_for(20.0);
    rig.restart(18_000.0);
    assert_eq!(rig.spells, [Spell { from: Timestamp(20_000), to: Timestamp(18_020_000) }]);
    rig.wait(50.0);
    rig.beat("alive");
    rig.wait(50.0);
    rig.expect(&["18090 dead OFFLINE/TIMEOUT"]);
}

#[test]
fn an_offline_device_stays_offline_across_a_crash() {
    let mut rig = silent_for(100.0);
    rig.crash(10.0);
    rig.wait(300.0);
    rig.expect(&[]);
    assert_eq!(rig.device("dead").reason, Some(Reason::Timeout));
}

#[test]
fn silence_and_grace_survive_a_crash_loop() {
    let mut rig = silent_for(40.0);
    for _ in 0..12 {
        rig.crash(5.0);
        rig.wait(10.0);
        rig.beat("alive");
    }
    // 90 s of listening, then the one grace that was running, and 5 s of each 15 unobserved.
    rig.expect(&["190 dead OFFLINE/TIMEOUT"]);
}

#[test]
fn a_will_whose_cancelling_may_have_been_missed_waits_for_the_timeout() {
    let mut rig = silent_for(2.0);
    rig.status("alive", "offline").unwrap();
    rig.status("dead", "offline").unwrap();
    rig.crash(1.0);
    rig.wait(70.0);
    rig.beat("alive");
    rig.wait(60.0);
    // The crash forgot the 2 s of silence before it.
    rig.expect(&["93 dead OFFLINE/LWT"]);
}

#[test]
fn a_will_that_comes_after_a_spell_waits_for_the_grace() {
    let mut rig = silent_for(2.0);
    rig.crash(1.0);
    rig.wait(1.0);
    rig.status("dead", "offline").unwrap();
    rig.wait(70.0);
    rig.expect(&["63 dead OFFLINE/LWT"]);
}

#[test]
fn a_device_heard_since_the_spell_gets_no_grace() {
    let mut rig = silent_for(2.0);
    rig.crash(1.0);
    rig.beat("dead");
    rig.status("dead", "offline").unwrap();
    rig.wait(10.0);
    rig.expect(&["8 dead OFFLINE/LWT"]);
}

#[test]
fn a_lost_connection_pauses_deadlines_and_gives_the_whole_grace() {
    let mut rig = silent_for(80.0);
    rig.presence.connection_lost();
    rig.now += Span::secs(1000);
    rig.probe(rig.now, true);
    rig.wait(59.0);
    rig.beat("alive");
    rig.wait(10.0);
    rig.expect(&["1140 dead OFFLINE/TIMEOUT"]);
}

#[test]
fn probes_that_waited_in_a_frozen_broker_do_not_count_as_listening() {
    let mut rig = silent_for(88.0);
    let frozen = rig.now;
    rig.now += Span::secs(10);
    for scan in 1..=40 {
        rig.probe(frozen + SCAN * scan, true);
    }
    rig.beat("alive");
    rig.wait(30.0);
    // The connection held, so the grace is the spell and a second.
    rig.expect(&["109.5 dead OFFLINE/TIMEOUT"]);
    assert_eq!(rig.spells, [Spell { from: Timestamp(88_000), to: Timestamp(98_250) }]);
}

#[test]
fn nothing_is_judged_while_the_broker_drops_messages() {
    let mut rig = silent_for(80.0);
    for _ in 0..1000 {
        rig.now += SCAN;
        rig.probe(rig.now, false);
    }
    rig.expect(&[]);
    assert_eq!(rig.presence.listening_until(), None);
}

#[test]
fn a_steady_lag_delays_verdicts_by_as_much() {
    let mut rig = silent_for(10.0);
    for scan in 1..1000 {
        rig.now += SCAN;
        rig.probe(rig.now - Span::millis(scan * 100).min(Span::secs(5)), true);
    }
    rig.expect(&["95 alive OFFLINE/TIMEOUT", "95 dead OFFLINE/TIMEOUT"]);
}

#[test]
fn two_short_outages_of_ours_that_each_swallow_a_heartbeat_raise_no_alarm() {
    let mut rig = Rig::with(Profile { period: Span::secs(300), k: 2.5, ..Profile::default() });
    ["alive", "dead"].iter().for_each(|id| rig.beat(id));
    rig.skip();
    for _ in 0..2 {
        rig.wait(290.0);
        rig.restart(10.0);
    }
    rig.wait(300.0);
    rig.beat("alive");
    rig.wait(100.0);
    rig.expect(&["930 dead OFFLINE/TIMEOUT"]);
    assert!(!rig.presence.is_in_grace());
}

#[test]
fn a_crash_every_period_delays_a_verdict_by_one_run_and_one_grace() {
    for (period, between_crashes) in [(4, 4.0), (3600, 600.0)] {
        let mut rig = Rig::with(Profile { period: Span::secs(period), ..Profile::default() });
        ["alive", "dead"].iter().for_each(|id| rig.beat(id));
        let grace = (period as f64 * 1.1).max(60.0);
        let listening = period as f64 * 3.0 + between_crashes + grace;
        for _ in 0..(listening / (between_crashes - 0.5)).ceil() as usize {
            rig.wait(between_crashes);
            rig.crash(0.3);
            rig.beat("alive");
        }
        assert_eq!(rig.device("dead").reason, Some(Reason::Timeout), "T = {period} s");
        assert_eq!(rig.transitions.len(), 3);
    }
}

#[test]
fn short_runs_between_crashes_reach_every_device_of_a_large_fleet() {
    let mut rig = Rig::with(Profile { period: Span::secs(4), ..Profile::default() });
    let ids: Vec<_> = (0..6000).map(|n| format!("d{n}")).collect();
    ids.iter().for_each(|id| rig.beat(id));
    for _ in 0..12 {
        rig.crash(0.3);
        rig.wait(0.25);
        ids[..4000].iter().for_each(|id| rig.beat(id));
    }
    assert!(ids[4000..].iter().all(|id| rig.device(id).late), "their silence is being kept");
}

/// T is 6 s, and the grace too short to help. `swallow` costs 200 ms around a heartbeat.
fn lose_heartbeats(k: f64, lost: usize, swallow: fn(&mut Rig)) {
    let mut settings = Settings { resume_grace: Span::secs(1), ..Settings::default() };
    let profile = Profile { period: Span::secs(6), k, ..Profile::default() };
    settings.profiles.insert(DEFAULT.to_owned(), profile);
    let mut rig = Rig::from(settings);
    ["alive", "dead"].iter().for_each(|id| rig.beat(id));
    for _ in 0..lost {
        rig.wait(5.75);
        swallow(&mut rig);
    }
    for _ in 0..2 {
        rig.wait(6.25);
        rig.beat("alive");
    }
    let verdicts: Vec<_> = rig.transitions[2..].iter().map(|it| &*it.device_id).collect();
    assert_eq!(verdicts, ["dead"], "k = {k}");
}

#[test]
fn brief_losses_of_ours_that_cover_a_whole_silence_raise_no_alarm() {
    let restart = |rig: &mut Rig| rig.restart(0.2);
    let crash = |rig: &mut Rig| rig.crash(0.2);
    let drop_messages = |rig: &mut Rig| {
        rig.now += Span::millis(100);
        rig.probe(rig.now, false);
        rig.now += Span::millis(100);
        rig.probe(rig.now, true);
    };
    for swallow in [restart, drop_messages] {
        lose_heartbeats(2.5, 2, swallow);
        lose_heartbeats(1.5, 1, swallow);
    }
    lose_heartbeats(1.5, 2, crash);
}

#[test]
fn a_device_whose_topic_is_refused_times_out_only_a_timeout_after_it_is_granted() {
    let mut rig = Rig::new();
    ["barn-hidden", "barn-dead", "barn-other-way", "own"].into_iter().for_each(|id| rig.beat(id));
    rig.wait(10.0);
    rig.skip();
    rig.presence.set_blackouts(&[Cohort::IdPrefix("barn-".to_owned())]);
    rig.wait(10.0);
    rig.beat("barn-other-way");
    rig.wait(980.0);
    rig.expect(&["90 own OFFLINE/TIMEOUT", "110 barn-other-way OFFLINE/TIMEOUT"]);
    assert!(rig.presence.is_unverified("barn-hidden"));

    rig.presence.set_blackouts(&[]);
    rig.wait(85.0);
    rig.beat("barn-hidden");
    rig.wait(85.0);
    rig.expect(&["1090 barn-dead OFFLINE/TIMEOUT"]);
    assert!(!rig.presence.is_unverified("barn-hidden"));
}
