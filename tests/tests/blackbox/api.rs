use serde_json::{Value, json};
use stillup_tests::*;

const SLOW: &str = r#"{"period":600}"#;

fn ids(devices: &[Value]) -> String {
    devices.iter().map(|device| device["id"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_device_is_registered_heard_changed_marked_and_removed() {
    let server = Server::embedded();
    let body =
        r#"{"name":"一号棚 curtain","region":"north","type":"motor","profile":"mains-actuator"}"#;
    let (status, device) = server.call("PUT", "devices/c:1", body);
    assert_eq!(
        (status, &device["state"], &device["timeout_s"]),
        (201, &json!("INACTIVE"), &json!(35))
    );
    assert_eq!(server.call("POST", "devices/c:1/offline", "").0, 409);

    assert_eq!(
        server.call("POST", "devices/c:1/heartbeat", r#"{"ts":0,"fw":"2.0","rssi":-60}"#).0,
        204
    );
    let device = server.ok("PUT", "devices/c:1", r#"{"region":null,"period_s":20}"#);
    let expected = json!({
        "name": "一号棚 curtain", "tenant": "default", "region": null, "type": "motor", "parent": null,
        "state": "ONLINE", "offline_reason": null, "timeout_s": 70, "fault": null, "firmware": "2.0", "rssi": -60,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(device.get(key), Some(value), "{key}"));

    assert_eq!(server.ok("POST", "devices/c:1/offline", "")["offline_reason"], "MANUAL");
    server.ok("POST", "devices/c:1/heartbeat", "");
    assert_eq!(server.get("devices/c:1")["confirmations"], json!({ "counted": 1, "needed": 2 }));
    assert_eq!(server.story("c:1"), "ONLINE OFFLINE/MANUAL RECOVERING");

    assert_eq!(server.call("DELETE", "devices/c:1", "").0, 204);
    assert_eq!(server.call("GET", "devices/c:1", "").0, 404);
    server.ok("PUT", "devices/c:1", "");
    assert_eq!(server.story("c:1"), "");
}

#[test]
fn lists_batches_and_counts_agree() {
    let server = Server::embedded();
    for (id, tenant, region) in [("d", "x", "n"), ("c", "x", "s"), ("b", "y", "n"), ("a", "y", "n")]
    {
        let body = json!({ "tenant": tenant, "region": region, "name": format!("Pump {id}") });
        server.ok("PUT", &format!("devices/{id}"), &body.to_string());
    }
    ["a", "d"]
        .iter()
        .for_each(|id| _ = server.ok("POST", &format!("devices/{id}/heartbeat"), SLOW));
    let lists = [
        ("", "a b c d"),
        ("state=online", "a d"),
        ("tenant=x&region=n", "d"),
        ("q=pump+B", "b"),
        ("type=z", ""),
    ];
    for (filter, expected) in lists {
        assert_eq!(ids(&server.all(&format!("devices?limit=1&{filter}"))), expected, "{filter}");
    }
    let batch = server.ok("POST", "status", r#"{"ids":["d","nope","a","bad id"]}"#);
    assert_eq!(
        (ids(batch["items"].as_array().unwrap()), &batch["unknown"]),
        ("d a".into(), &json!(["nope", "bad id"]))
    );
    let counts = json!({ "online": 1, "offline": 0, "recovering": 0, "inactive": 1, "total": 2 });
    assert_eq!(server.get("counts?tenant=x"), counts);
    assert_eq!(server.get("counts")["total"], 4);
}

#[test]
fn telemetry_is_a_heartbeat_and_a_reading() {
    let server = Server::embedded();
    let client = Client::connect(server.mqtt_port);
    (0..25).for_each(|n| {
        client.publish("agri/dev/t/telemetry", json!({ "n": n, "period": 500 }).to_string())
    });
    assert_eq!(server.wait_for_state("t", "OFFLINE/TIMEOUT")["timeout_s"], 3);
    let readings = server.all("devices/t/readings?limit=4");
    let numbers: Vec<_> = readings.iter().map(|it| it["values"]["n"].as_i64().unwrap()).collect();
    assert_eq!(numbers, (0..25).rev().collect::<Vec<_>>());
    assert_eq!(server.all("devices/t/readings?to=2020-01-01T08:00:00+08:00").len(), 0);
    assert_eq!(server.all("devices/t/readings?from=2020-01-01T00:00:00Z").len(), 25);
}

#[test]
fn the_event_stream_resumes_where_it_left_off() {
    let server = Server::embedded();
    let beat = |id| server.ok("POST", &format!("devices/{id}/heartbeat"), SLOW);
    beat("a");
    beat("b");
    let (mut resumed, mut fresh) = (server.events("1"), server.events(""));
    beat("c");
    assert_eq!(
        [resumed.next(), resumed.next()],
        [server.history("b").pop(), server.history("c").pop()]
    );
    assert_eq!(fresh.next().unwrap()["id"], 3);
}

#[test]
fn a_bad_request_gets_a_problem_that_names_the_field() {
    let server = Server::embedded();
    server.ok("PUT", "devices/a", "");
    let too_many = json!({ "ids": vec!["a"; 1001] }).to_string();
    let cases = [
        ("GET", "devices/a%20b", "", "id"),
        ("GET", "devices/%ff", "", "id"),
        ("GET", "devices?limit=1001", "", "limit"),
        ("GET", "devices?state=asleep", "", "state"),
        ("GET", "devices?stat=ONLINE", "", "stat"),
        ("GET", "devices/a/history?cursor=x", "", "cursor"),
        ("GET", "devices/a/readings?from=yesterday", "", "from"),
        ("PUT", "devices/a", r#"{"period_s":"soon"}"#, "period_s"),
        ("PUT", "devices/a", r#"{"period_s":0.2}"#, "period_s"),
        ("PUT", "devices/a", r#"{"profile":"nope"}"#, "profile"),
        ("PUT", "devices/a", r#"{"nmae":"x"}"#, "nmae"),
        ("PUT", "devices/a", "{", "body"),
        ("POST", "status", "{}", "ids"),
        ("POST", "status", &too_many, "ids"),
    ];
    for (method, path, body, field) in cases {
        let (status, problem) = server.call(method, path, body);
        assert_eq!((status, &problem["field"]), (400, &json!(field)), "{path} {problem}");
    }
    assert_eq!(server.call("GET", "/nowhere", "").0, 404);
    assert_eq!(server.call("DELETE", "counts", "").0, 405);
    assert_eq!(server.call("PUT", "devices/a", &" ".repeat(256 * 1024 + 1)).0, 413);
}
