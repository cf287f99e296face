use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use stillup_tests::*;

fn survives_any_bytes(server: &Server) {
    let client = Client::connect(server.mqtt_port);
    let mut rng = SmallRng::seed_from_u64(1);
    for channel in ["heartbeat", "status", "telemetry", "report", "backlog", "config/ack"] {
        for length in [0, 1, 7, 100, 5000, 2_000_000] {
            let noise: Vec<u8> = (0..length).map(|_| rng.random()).collect();
            client.publish(&format!("agri/dev/noisy/{channel}"), noise);
        }
        client.publish(&format!("agri/dev/noisy/{channel}"), "{\"a\":".repeat(10_000));
        client.publish(&format!("agri/dev/a b/{channel}"), "{}");
    }
    let extremes = format!(
        r#"{{"v":1,"boot":"1","up":{max},"epoch":{min},"sensors":[{{"name":"s","age":{max},"period":1e300}},
           {{"name":"t","age":{min}}}],"records":[{{"seq":4294967295,"up":{min},"sensor":"s","values":{{"a":1}}}}]}}"#,
        max = i64::MAX,
        min = i64::MIN,
    );
    client.publish("agri/dev/noisy/report", extremes);
    client.publish("agri/dev/last/heartbeat", r#"{"period":600}"#);

    server.wait_for_state("last", "ONLINE");
    assert_eq!([server.rejects("oversized"), server.rejects("bad_id")], [6, 6]);
    assert!(server.rejects("unreadable") >= 33, "all but the empty heartbeat");
    assert_eq!(server.readings("noisy.s").len(), 1);
    assert!(server.story("noisy").starts_with("ONLINE"));
    assert!(!server.process.stderr().contains("no connection"));
}

#[test]
fn any_bytes_are_counted_and_disconnect_nobody_on_the_embedded_broker() {
    survives_any_bytes(&Server::embedded());
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn any_bytes_are_counted_and_disconnect_nobody_on_mosquitto() {
    let broker = Mosquitto::start();
    Client::connect(broker.port).retain("agri/dev/old/telemetry", &"x".repeat(3_000_000));
    survives_any_bytes(&Server::external(broker.port).ready());
}

fn with_config(verb: &str, config: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.toml"), config).unwrap();
    run(program("stillup").args([verb, "--config", "a.toml"]).current_dir(&directory))
}

#[test]
fn what_keeps_it_from_starting_gets_one_line_with_the_cure() {
    let server = Server::embedded();
    run(&mut Server::command(&server.directory))
        .assert_refused(1, &["another stillup", "data_dir"]);
    let listening = |http, mqtt| {
        format!("http.listen = '127.0.0.1:{http}'\nmqtt.listen = '127.0.0.1:{mqtt}'\n")
    };
    with_config("serve", &listening(server.http_port, 0))
        .assert_refused(1, &["in use", "http.listen"]);
    with_config("serve", &listening(0, server.mqtt_port))
        .assert_refused(1, &["in use", "mqtt.listen"]);
    let unwritable = listening(0, 0) + "data_dir = 'a.toml/data'";
    with_config("serve", &unwritable).assert_refused(1, &["a.toml/data", "data_dir"]);
}

#[test]
fn a_wrong_setting_is_named_with_its_line() {
    let cases: [(&str, &[&str]); 7] = [
        ("[presence]\nscan_intervall = '1s'", &["line 2", "did you mean `scan_interval`"]),
        ("[profile.default]\n\nk = 1.1", &["line 3", "profile.default.k", "above 1.1"]),
        ("[profile.default]\nperiod = 30", &["line 2", "\"30s\""]),
        ("[profile.default]\nperiod = '25h'", &["line 2", "24h"]),
        ("[presence]\nscan_interval = '31s'", &["scan_interval", "a third"]),
        ("[http]\nlisten = '8080'", &["line 2", "127.0.0.1:8080"]),
        ("[mqtt]\nurl = 'http://user:hunter2@127.0.0.1'", &["line 2", "mqtt://"]),
    ];
    for (config, words) in cases {
        let output = with_config("check", config);
        output.assert_refused(2, words);
        assert!(!output.stderr.contains("hunter2"));
    }
}

#[test]
fn check_prints_detection_times_and_warns_of_a_small_k() {
    let output = with_config("check", "[profile.default]\nk = 2\nperiod = '20s'");
    assert!(output.stderr.contains("warning") && output.stderr.contains("2.5"));
    let table = output.success();
    let row = |name| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(
        row("default").contains(" 40s ") && row("battery-probe").contains("52m 30s"),
        "{table}"
    );
    with_config("check", "[presence]\nscan_interval = '30s'").success();
}
