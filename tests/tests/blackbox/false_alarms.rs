//! What goes wrong on our side, or on the way to us, is not told as devices' deaths.

use serde_json::json;
use stillup_tests::*;

use crate::alerts::{everything, summary};

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn cutting_only_the_devices_side_of_the_broker_is_one_alert_and_then_the_dead_one() {
    let (broker, hook) = (Mosquitto::start(), Service::start("webhook"));
    let server = Server::external_with(broker.port, &hook.section()).ready();
    let ids: Vec<_> = (0..50).map(|n| format!("d{n}")).collect();
    let beats = Heartbeats::start(broker.port, &ids, 1.0);
    until("the fleet", || server.count("online") == 50);

    drop(beats);
    let alert = hook.message(0);
    assert_eq!(summary(&alert), "incident.opened fleet");
    assert!(alert.text.contains("suspect the broker or its network"), "{}", alert.text);
    assert_eq!(alert.body["data"]["count"], 50);
    assert!(
        ids.iter().all(|id| alert.body["data"]["devices"].as_array().unwrap().contains(&json!(id)))
    );

    let _beats = Heartbeats::start(broker.port, &ids[1..], 1.0);
    hook.message(2);
    let expected = ["incident.opened fleet", "incident.closed fleet", "incident.opened outage d0"];
    assert_eq!(everything(&server, &hook), expected);
}
