use serde_json::{Value, json};
use stillup_tests::*;

/// The finding for a sensor whose gateway is away for over 4 s, and then replays `records`: each is
/// when it happened, in ms after the gateway was last heard, and what. The timeout is 3 s.
fn finding(server: &Server, client: &Client, gateway: &str, records: &[(i64, &str)]) -> Value {
    let publish = |channel, payload: Value| {
        client.publish(&format!("agri/dev/{gateway}/{channel}"), payload.to_string())
    };
    let sensor = format!("{gateway}.s");
    publish(
        "report",
        json!({ "v": 1, "boot": "1", "up": 0, "sensors": [{ "name": "s", "age": 0 }] }),
    );
    server.wait_for_state(&sensor, "ONLINE");
    // The gateway is heard later than its sensor.
    pause(0.3);
    server.ok("POST", &format!("devices/{gateway}/heartbeat"), "");
    let epoch = millis(&server.wait_for_state(gateway, "OFFLINE/TIMEOUT")["last_seen"]);
    pause(1.2);
    let record = |(seq, (up, what)): (usize, &(i64, &str))| match *what {
        "reading" => json!({ "seq": seq, "up": up, "sensor": "s", "values": { "a": 1 } }),
        "sensor_failed" => {
            json!({ "seq": seq, "up": up, "sensor": "s", "event": what, "fault": { "cause": "no_reply" } })
        }
        "sensor_recovered" => json!({ "seq": seq, "up": up, "sensor": "s", "event": what }),
        _ => json!({ "seq": seq, "up": up, "event": what }),
    };
    let records: Vec<_> = records.iter().enumerate().map(record).collect();
    publish("backlog", json!({ "v": 1, "boot": "1", "epoch": epoch, "records": records }));
    let repair = eventually("a repair", || server.history(&sensor)[1].get("repair").cloned());
    assert_eq!(
        [server.story(gateway), server.story(&sensor)],
        ["ONLINE OFFLINE/TIMEOUT", "ONLINE OFFLINE/GATEWAY"]
    );
    repair["finding"].clone()
}

#[test]
fn replayed_records_explain_an_outage_and_change_no_state() {
    let cases: [(&[(i64, &str)], &str); 7] = [
        (&[(100, "uplink_down"), (200, "sensor_failed")], "sensor_failed"),
        (
            &[(100, "uplink_down"), (200, "sensor_failed"), (3500, "sensor_recovered")],
            "sensor_failed",
        ),
        (
            &[(100, "uplink_down"), (200, "sensor_failed"), (1200, "sensor_recovered")],
            "uplink_down",
        ),
        (&[(100, "uplink_down"), (500, "stopped"), (600, "started")], "uplink_down"),
        (&[(-100, "started"), (100, "uplink_down")], "uplink_down"),
        (&[(100, "sensor_failed"), (3500, "started"), (3600, "reading")], "gateway_restarted"),
        (&[(100, "sensor_failed"), (3500, "started"), (3600, "sensor_failed")], "sensor_failed"),
    ];
    let server = Server::embedded();
    std::thread::scope(|threads| {
        for (number, (records, expected)) in cases.into_iter().enumerate() {
            let (server, client) = (&server, Client::connect(server.mqtt_port));
            threads.spawn(move || {
                assert_eq!(
                    finding(server, &client, &format!("g{number}"), records),
                    expected,
                    "{records:?}"
                )
            });
        }
    });
}
