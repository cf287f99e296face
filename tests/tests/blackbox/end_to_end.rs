use std::process::Command;

use serde_json::json;
use stillup_tests::*;

#[test]
#[ignore = "needs Mosquitto and pymodbus; run tests/run"]
fn a_probe_on_a_serial_line_is_followed_through_a_kill_a_freeze_and_a_goodbye() {
    follow_a_probe(|agent| Pymodbus::on_pty(&agent.path("ttyUSB0"), "1"));
}

#[test]
#[ignore = "needs Mosquitto and pymodbus; run tests/run"]
fn a_probe_behind_a_converter_is_followed_through_a_kill_a_freeze_and_a_goodbye() {
    follow_a_probe(|_| Pymodbus::on_port("rtu-over-tcp", "1"));
}

fn follow_a_probe(wire: fn(&Agent) -> Pymodbus) {
    let broker = Mosquitto::start();
    let server = Server::external(broker.port).ready();
    let events = Client::connect(broker.port).subscribe("agri/events/default/gh1");
    let agent = Agent::new(broker.port, "");
    let probes = wire(&agent);
    agent.write("wireless", "Inter-|\n face |\n wlan0: 0000   39.  -71.  -256  0\n");
    let settings = "signal.file = 'wireless'\nheartbeat.firmware = '1.4.2'\n";
    agent.configure(&(settings.to_owned() + &soil_probes(&probes.url, 1)));

    let mut process = agent.start();
    server.wait_for_state("gh1.soil-1", "ONLINE");
    let reading = eventually("a reading", || server.readings("gh1.soil-1").pop());
    assert_eq!(
        reading["values"],
        json!({ "moisture": 65.8, "temperature": -10.1, "ec": 1000, "ph": 5.6 })
    );
    assert_eq!(server.wait_for("gh1", "a signal", |it| it["rssi"] == -71)["firmware"], "1.4.2");

    process.stop(Signal::KILL);
    server.wait_for_state("gh1", "OFFLINE/LWT");
    assert_eq!(server.wait_for_state("gh1.soil-1", "OFFLINE/GATEWAY")["parent"], "gh1");

    let mut process = agent.start();
    server.wait_for_state("gh1", "ONLINE");
    server.wait_for_state("gh1.soil-1", "ONLINE");

    process.signal(Signal::STOP);
    server.wait_for("gh1", "a verdict", |it| it["state"] == "OFFLINE");
    let verdict = server.history("gh1").pop().unwrap();
    // Time that the aggregator did not observe, on a loaded machine, is not the device's silence.
    let (from, to) = (&verdict["last_seen"], &verdict["at"]);
    let spells = server.all(&format!("unobserved?from={}", from.as_str().unwrap()));
    let excused: i64 =
        spells.iter().map(|it| 2 * (millis(&it["to"]) - millis(&it["from"])) + 1000).sum();
    let silence = millis(to) - millis(from);
    // The broker's will may come first, because it counts its keep-alive in whole seconds.
    let earliest = if verdict["reason"] == "LWT" { 2000 } else { 2990 };
    assert!((earliest..=4000 + excused).contains(&silence), "{silence} ms");
    pause(1.0);
    process.signal(Signal::CONT);
    server.wait_for_state("gh1", "ONLINE");

    assert_eq!(process.stop(Signal::TERM), Some(0));
    server.wait_for_state("gh1", "OFFLINE/SHUTDOWN");
    let frozen = verdict["reason"].as_str().unwrap();
    let expected = format!(
        "ONLINE OFFLINE/LWT RECOVERING ONLINE OFFLINE/{frozen} RECOVERING ONLINE OFFLINE/SHUTDOWN"
    );
    assert_eq!(server.story("gh1"), expected);

    let mut history = server.history("gh1");
    assert_eq!(history[1]["repair"]["finding"], "gateway_restarted");
    assert_eq!(history[4]["repair"]["finding"], "gateway_stalled");
    history.iter_mut().for_each(|it| _ = it.as_object_mut().unwrap().remove("repair"));
    until("every transition on MQTT", || events.payloads() == history);
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn after_a_cut_link_every_reading_arrives_once_and_history_tells_link_from_probe() {
    cut_the_link(Mosquitto::start().port);
}

#[test]
#[ignore = "needs NATS; run tests/run"]
fn a_cut_link_is_survived_on_nats_too() {
    cut_the_link(Nats::start("").port);
}

fn cut_the_link(broker_port: u16) {
    let (server, link) = (Server::external(broker_port).ready(), Proxy::to(broker_port));
    let device = Device::start(2);
    let agent = Agent::new(link.port, &soil_probes(&device.url, 2));
    let _process = agent.start();
    server.wait_for_state("gh1.soil-2", "ONLINE");

    link.cut();
    server.wait_for_state("gh1.soil-2", "OFFLINE/GATEWAY");
    pause(2.0);
    device.set(2, Behaviour::Silent);
    let died = stillup_protocol::Timestamp::from(std::time::SystemTime::now()).0;
    pause(8.0);
    assert!(agent.json("status")["spool"]["waiting"].as_u64().unwrap() > 0);
    link.restore();

    server.wait_for_state("gh1.soil-1", "ONLINE");
    server.wait_for_state("gh1.soil-2", "OFFLINE/TIMEOUT");
    for unit in [1, 2] {
        let all: Vec<u64> = (1..=device.answers(unit)).collect();
        let stored = || -> Vec<u64> {
            let readings = server.readings(&format!("gh1.soil-{unit}"));
            readings.iter().map(|it| it["values"]["ec"].as_u64().unwrap()).collect()
        };
        until("every reading, once and in order", || stored().starts_with(&all));
    }
    assert_eq!(server.story("gh1.soil-1"), "ONLINE OFFLINE/GATEWAY ONLINE");
    assert_eq!(server.story("gh1.soil-2"), "ONLINE OFFLINE/GATEWAY OFFLINE/TIMEOUT");
    assert_eq!(server.history("gh1.soil-1")[1]["repair"]["finding"], "uplink_down");
    let repair = &server.history("gh1.soil-2")[1]["repair"];
    assert_eq!(
        (&repair["finding"], &repair["fault"]),
        (&json!("sensor_failed"), &json!("no_reply"))
    );
    assert!((died..died + 3000).contains(&millis(&repair["at"])), "{repair}");
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn mosquitto_pub_alone_makes_a_device_online_on_either_broker() {
    let broker = Mosquitto::start();
    for server in [Server::embedded(), Server::external(broker.port).ready()] {
        let port = server.mqtt_port.to_string();
        let arguments = ["-h", "127.0.0.1", "-p", &port, "-t", "agri/dev/pump-1/heartbeat", "-n"];
        run(Command::new("mosquitto_pub").args(arguments)).success();
        server.wait_for_state("pump-1", "OFFLINE/TIMEOUT");
        assert_eq!(server.story("pump-1"), "ONLINE OFFLINE/TIMEOUT");
    }
}

#[test]
fn kills_during_an_outage_and_its_replay_lose_and_double_nothing() {
    let audit = kills::run(12, 1);
    assert!(audit.committed > 0 && (audit.lost, audit.doubled) == (0, 0), "{audit:?}");
}
