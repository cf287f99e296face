use serde_json::{Value, json};
use stillup_tests::*;

use crate::notifiers::kill;

fn total_millis(report: &Value) -> i64 {
    let shares = ["up_s", "down_s", "unreachable_s", "unobserved_s", "maintenance_s"];
    shares.iter().map(|share| (report[share].as_f64().unwrap() * 1000.0).round() as i64).sum()
}

#[test]
fn shares_sum_to_the_range_with_the_worst_first_and_export_as_text() {
    let mut server = Server::embedded();
    server.ok("PUT", "devices/860000000000001", r#"{"region":"n","period_s":600}"#);
    server.ok("POST", "devices/860000000000001/heartbeat", "");
    kill(&server, "down", json!({ "region": "n", "name": "=HYPERLINK(\"x\"), 一号" }));
    kill(&server, "elsewhere", json!({}));
    let from = server.get("devices/elsewhere")["state_changed"].as_str().unwrap().to_owned();
    pause(1.0);
    server.process.stop(Signal::TERM);
    pause(2.0);
    server.start_again();

    let report = server.get(&format!("availability?region=n&from={from}"));
    let [down, up] = &report["items"].as_array().unwrap()[..] else { panic!("{report}") };
    let range = millis(&report["to"]) - millis(&report["from"]);
    assert_eq!([&report, down, up].map(total_millis), [range; 3]);
    assert_eq!(
        [&down["id"], &down["availability"], &up["availability"], &report["outages"]],
        [&json!("down"), &json!(0.0), &json!(1.0), &json!(1)]
    );
    assert!(
        up["unobserved_s"].as_f64().unwrap() >= 2.0
            && down["down_s"] == up["up_s"]
            && down["longest_outage_s"] == down["down_s"]
    );

    let century =
        server.get("devices/down/availability?from=2000-01-01T00:00:00Z&to=2100-01-01T00:00:00Z");
    assert!(
        total_millis(&century) == 36_525 * 86_400_000
            && century["down_s"].as_f64().unwrap() < 600.0
    );
    let csv = server.get("availability?region=n&format=csv");
    let lines: Vec<&str> = csv.as_str().unwrap().lines().collect();
    assert!(
        lines[0].starts_with("\u{feff}id,name,") && lines[2].starts_with("\"'860000000000001\",,")
    );
    assert!(lines[1].starts_with("\"down\",\"'=HYPERLINK(\"\"x\"\"), 一号\","), "{}", lines[1]);
}

#[test]
fn readings_and_transitions_are_pruned_each_at_its_own_age() {
    let server = Server::embedded_with("retention = { readings = '2s', transitions = '6s' }");
    Client::connect(server.mqtt_port).publish("agri/dev/a/telemetry", r#"{"level":1}"#);
    server.wait_for("a", "been heard", |it| it["state"].is_string());
    assert_eq!(server.readings("a").len(), 1);
    until("the reading to go", || server.readings("a").is_empty());
    assert!(!server.history("a").is_empty());
    until("the history to go", || server.history("a").is_empty());
    assert_eq!(server.get("devices/a")["state"], "OFFLINE");
    server.ok("POST", "devices/a/heartbeat", "");
    assert_eq!(server.history("a")[0]["id"], 3);
}
