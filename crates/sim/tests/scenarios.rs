//! Scenarios in virtual time.

#![allow(clippy::unwrap_used)]

use stillup_shell::Source;
use stillup_sim::{BUILT_IN, Report, Scenario, random, virtual_time};

fn run(scenario: &Scenario, seed: u64) -> Report {
    let report = virtual_time::run(scenario, seed, || ());
    assert_eq!(report.violations, [""; 0], "stillup sim run {} --seed {seed}", scenario.name);
    assert_eq!(
        (report.records.lost, report.records.doubled, report.stillup.missed_outages),
        (0, 0, 0)
    );
    report
}

fn parse(text: &str) -> Scenario {
    Scenario::parse("random", &Source::new("a.toml", text)).unwrap()
}

fn built_in(name: &str) -> Report {
    run(&Scenario::load(name).unwrap(), 1)
}

#[test]
fn random_scenarios_keep_every_rule() {
    // 21 drops a connection twice in a row, 62 reconnects before the aggregator does, and 926
    // gives up a connection with a heartbeat stuck in it.
    for seed in (1..=40).chain([62, 926]) {
        run(&parse(&random::scenario(seed)), seed);
    }
}

#[test]
fn a_seed_gives_the_same_bytes_and_another_gives_others() {
    let scenario = parse(&random::scenario(5));
    let output = |seed| {
        let report = run(&scenario, seed);
        [report.transitions_table(), serde_json::to_string(&report).unwrap(), report.to_html()]
    };
    assert!(output(1) == output(1) && output(1)[0] != output(2)[0]);
}

#[test]
fn the_built_in_scenarios_are_valid() {
    assert!(BUILT_IN.iter().all(|(name, _)| Scenario::load(name).unwrap().warnings.is_empty()));
}

#[test]
fn cloud_restarts_cause_no_false_offline_where_the_plain_rule_has_thousands() {
    let report = built_in("cloud-restart");
    assert_eq!((report.stillup.false_offline, report.stillup.incidents), (0, 1));
    assert!(report.plain.false_offline > 1000);
}

#[test]
fn a_tower_outage_is_a_few_incidents_and_loses_no_record() {
    let report = built_in("tower-outage");
    assert!((3..10).contains(&report.stillup.incidents), "{}", report.to_table());
    assert_eq!(report.records.stored + report.records.lost_to_power_cuts, report.records.taken);
}

#[test]
fn jitter_flattens_a_reconnect_storm() {
    let report = built_in("reconnect-storm");
    assert!(report.peak_arrivals_per_s * 2 < report.peak_arrivals_per_s_without_jitter);
}

#[test]
fn a_known_timeline_gets_its_known_score() {
    let report = run(
        &parse(
            "duration = '2h'
             field = [{ name = 'f', sensors = 1, sensor_period = '1s', link = 'wired', spool_size = '256KiB' }]
             fault = [{ kind = 'power-cut', at = '5m', for = '5m' }, { kind = 'tower-outage', at = '20m', for = '1s' },
                      { kind = 'tower-outage', at = '30m', for = '1h' }]",
        ),
        1,
    );
    let (score, records) = (&report.stillup, &report.records);
    assert_eq!(
        [score.outages, score.brief_outages, score.false_offline, score.notifications],
        [6, 2, 0, 4]
    );
    assert!(score.detection_times.iter().all(|took| (57_000..=90_300).contains(&took.0)));
    assert_eq!(records.taken, 7200 - 300);
    assert!(
        records.dropped_by_full_spools > 1000 && (1..=33).contains(&records.lost_to_power_cuts)
    );
}

#[test]
fn the_checkers_catch_settings_that_cause_false_alarms() {
    let scenario = parse(
        "duration = '1h'
         profile.default.will_hold = '0s'
         field = [{ name = 'f', gateways = 5, link = 'wired' }]
         fault = [{ kind = 'mass-reconnect', at = '5m' }]",
    );
    let report = virtual_time::run(&scenario, 1, || ());
    assert!(report.stillup.false_offline > 0 && report.violations[0].contains("false OFFLINE"));
}

#[test]
fn a_mistake_in_a_scenario_is_named_with_its_line() {
    let cases = [
        ("link = 'good4g'", "line 4: field.link: unknown `good4g`; did you mean `good-4g`?"),
        ("period = '5s'\nprofile = 'x'", "line 5: field.profile: unknown `x`"),
        (
            "[[fault]]\nkind = 'powercut'\nat = '1m'",
            "line 5: unknown value `powercut`; did you mean `power-cut`?",
        ),
        ("[[fault]]\nkind = 'power-cut'\nat = '2h'", "line 6: fault.at: it lies after"),
        (
            "[[fault]]\nkind = 'power-cut'\nat = '1m'\nfield = 'f'\ngateway = 2",
            "line 8: fault.gateway: field f has 1",
        ),
        ("[link.x]\nloss = 5", "line 5: link.x.loss: it is a share"),
    ];
    for (text, expected) in cases {
        let source =
            Source::new("a.toml", &format!("duration = '1h'\n[[field]]\nname = 'f'\n{text}"));
        let error = Scenario::parse("a", &source).unwrap_err().0;
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_scenarios_text_stays_text_in_its_page() {
    let page =
        run(&parse("description = '<script>'\nduration = '1m'\nfield = [{ name = 'f' }]"), 1)
            .to_html();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("http"));
}
