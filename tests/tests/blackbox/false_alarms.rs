//! What goes wrong on our side, or on the way to us, is not told as devices' deaths.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, sync_channel};

use serde_json::json;
use stillup_tests::*;

use crate::alerts::{everything, summary};
use crate::cluster::SMALL;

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

/// Gateway `gh1` says every second that its three sensors have just answered.
fn reports(server: &Server, version: u32) -> Heartbeats {
    let client = Client::connect(server.mqtt_port);
    Heartbeats::by(1.0, move |count| {
        let sensors = ["a", "b", "c"].map(|name| json!({ "name": name, "age": 0 }));
        let mut report = json!({ "v": version, "up": count * 1000, "sensors": sensors });
        if version == 1 {
            report["boot"] = "b1".into();
        }
        client.publish("agri/dev/gh1/report", report.to_string());
    })
}

#[test]
fn reports_that_cannot_be_read_are_one_incident_that_names_the_gateway_and_the_cause() {
    let hook = Service::start("webhook");
    let server = Server::embedded_with(&hook.section());
    let readable = reports(&server, 1);
    until("the sensors", || server.count("online") == 4);
    drop(readable);

    let newer = reports(&server, 99);
    let alert = hook.message(0).text;
    assert!(alert.contains("Cannot read: gh1 [3 sensors behind it]"), "{alert}");
    assert!(alert.contains("format 99 is newer than 1; upgrade the aggregator"), "{alert}");
    pause(2.0);
    assert_eq!(server.get("devices/gh1.a")["unverified"], true);
    drop(newer);

    let _readable = reports(&server, 1);
    hook.message(1);
    let expected = ["incident.opened unreadable gh1", "incident.closed unreadable gh1"];
    assert_eq!(everything(&server, &hook), expected);
    assert_eq!(server.story("gh1.a"), "ONLINE");
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_mosquitto_bridge_that_reconnects_revives_nothing() {
    let central = Mosquitto::start();
    let settings = "profile.connected.will_hold = '500ms'\nmqtt.source = [{ preset = 'esphome' }]";
    let server = Server::external_with(central.port, settings).ready();
    let bridge = format!(
        "allow_anonymous true\nconnection up\naddress 127.0.0.1:{}\ntopic # out 0\nrestart_timeout 1\nclientid edge",
        central.port
    );
    let edge = Mosquitto::configured(free_port(), 2020, &bridge);
    let node = Client::connect(edge.port);
    node.retain("vent/status", "online");
    node.retain("vent/sensor/air/state", "21.5");
    server.wait_for_state("vent", "ONLINE");
    pause(1.5);
    node.retain("vent/status", "offline");
    server.wait_for_state("vent", "OFFLINE/LWT");

    for reconnects in 1..=2 {
        Client::try_with(rumqttc::MqttOptions::new("edge", "127.0.0.1", central.port)).unwrap();
        until("the old state to come again", || server.rejects("repeated") >= reconnects);
    }
    assert_eq!(server.story("vent"), "ONLINE OFFLINE/LWT");
}

const BRIDGE: &str = "mqtt.source = [
    { topic = 'bridges/edge', kind = 'bridge', id_prefix = 'barn-' },
    { topic = 'fans/{id}', kind = 'telemetry', id_prefix = 'barn-' },
]
profile.slow.period = '8s'\n";

/// Two devices die with their last messages retained, and the bridge reconnects within their timeout.
fn a_flapping_bridge_keeps_only_the_living_online(server: &Server, central: u16) {
    let bridge = format!(
        "allow_anonymous true\nconnection up\naddress 127.0.0.1:{central}\ntopic # out 0\n\
         restart_timeout 1\nclientid edge\nnotification_topic bridges/edge"
    );
    let edge = Mosquitto::configured(free_port(), 2020, &bridge);
    let (dying, living) = (Client::connect(edge.port), Client::connect(edge.port));
    for id in ["barn-pump", "barn-fan", "barn-alive"] {
        server.ok("PUT", &format!("devices/{id}"), r#"{"profile":"slow"}"#);
    }
    let _beats = Heartbeats::by(1.0, move |_| living.retain("agri/dev/barn-alive/heartbeat", "{}"));
    server.wait_for_state("barn-alive", "ONLINE");
    dying.retain("agri/dev/barn-pump/heartbeat", "{}");
    dying.retain("fans/fan", r#"{"v":2}"#);
    until("all three", || server.count("online") == 3);
    let last_seen = || {
        ["barn-pump", "barn-fan"]
            .map(|id| server.get(&format!("devices/{id}"))["last_seen"].clone())
    };
    pause(2.0);
    let died = last_seen();
    let watcher = Client::connect(central).subscribe("fans/fan");
    for resends in 1..=2 {
        // The bridge may take its client id back before this is told that it got it.
        Client::try_with(rumqttc::MqttOptions::new("edge", "127.0.0.1", central));
        until("the resend", || watcher.messages().len() > resends);
    }
    until("both to time out", || server.count("offline") == 2);
    assert_eq!(last_seen(), died);
    let stories = ["barn-pump", "barn-fan", "barn-alive"].map(|id| server.story(id));
    assert_eq!(stories, ["ONLINE OFFLINE/TIMEOUT", "ONLINE OFFLINE/TIMEOUT", "ONLINE"]);
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_bridge_that_keeps_reconnecting_hides_no_death() {
    let central = Mosquitto::start();
    let server = Server::external_with(central.port, BRIDGE).ready();
    a_flapping_bridge_keeps_only_the_living_online(&server, central.port);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn a_bridge_that_keeps_reconnecting_hides_no_death_from_a_cluster() {
    let cluster = Cluster::start(2, &format!("{SMALL}{BRIDGE}"));
    a_flapping_bridge_keeps_only_the_living_online(&cluster.nodes[0], cluster.broker.port);
}

/// Device `web` posts a heartbeat a second after each answer. Also returns the statuses.
fn http_heartbeats(server: &Server) -> (Heartbeats, Receiver<u16>) {
    let url = format!("http://127.0.0.1:{}/api/v1/devices/web/heartbeat", server.http_port);
    let (statuses, received) = sync_channel(1000);
    let beats = Heartbeats::by(1.0, move |_| {
        let request = ureq::post(&url).config().http_status_as_error(false).build();
        let _ = statuses.send(request.send_empty().map_or(0, |it| it.status().as_u16()));
    });
    server.wait_for_state("web", "ONLINE");
    (beats, received)
}

#[track_caller]
fn assert_all_taken(statuses: &Receiver<u16>) {
    assert_eq!(BTreeSet::from_iter(statuses.try_iter()), [204].into());
}

#[test]
fn http_heartbeats_are_taken_while_the_database_is_locked() {
    let server = Server::embedded();
    let (_beats, statuses) = http_heartbeats(&server);
    let database = server.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    Client::connect(server.mqtt_port).publish("agri/dev/dead/heartbeat", "");
    pause(12.0);
    database.execute_batch("COMMIT").unwrap();
    server.wait_for_state("dead", "OFFLINE/TIMEOUT");
    assert_eq!(server.story("web"), "ONLINE");
    assert_all_taken(&statuses);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn http_heartbeats_are_taken_while_a_cluster_has_no_database() {
    let mut cluster = Cluster::start(2, &format!("{SMALL}profile.default.period = '1s'"));
    let (_beats, statuses) = http_heartbeats(&cluster.nodes[0]);
    cluster.postgres.crash();
    Client::connect(cluster.broker.port).publish("agri/dev/dead/heartbeat", "");
    pause(12.0);
    cluster.postgres.start_again();
    cluster.settle();
    cluster.nodes[1].wait_for_state("dead", "OFFLINE/TIMEOUT");
    assert_eq!(cluster.nodes[1].story("web"), "ONLINE");
    assert_all_taken(&statuses);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn a_node_that_is_cut_from_the_database_says_so_and_still_passes_heartbeats_on() {
    let mut cluster = Cluster::start(1, &format!("{SMALL}profile.default.period = '1s'"));
    let link = Proxy::to(cluster.postgres.port);
    cluster.add_node_by(&[(cluster.postgres.port, &link)]);
    cluster.settle();
    let [whole, cut] = &cluster.nodes[..] else { unreachable!() };
    let (beats, statuses) = http_heartbeats(cut);

    link.cut();
    until("the node to own up", || cut.call("GET", "/healthz", "").0 == 503);
    until("the other node to go on", || {
        whole.call("POST", "/api/v1/devices/witness/heartbeat", "");
        whole.call("GET", "/api/v1/devices/witness", "").0 == 200
    });
    whole.wait_for_state("witness", "OFFLINE/TIMEOUT");
    pause(5.0);
    assert_eq!(whole.story("web"), "ONLINE");
    assert_eq!(whole.call("GET", "/healthz", "").0, 200);
    assert_all_taken(&statuses);

    drop(beats);
    whole.wait_for_state("web", "OFFLINE/TIMEOUT");
    link.restore();
    until("the node to be back", || cut.call("GET", "/healthz", "").0 == 200);
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_source_that_the_broker_refuses_is_one_alert_and_the_others_are_watched() {
    let (broker, hook) = (Mosquitto::start(), Service::start("webhook"));
    let source = |name| {
        format!(
            "[[mqtt.source]]\ntopic = '{name}/{{id}}'\nkind = 'heartbeat'\nid_prefix = '{name}-'\n"
        )
    };
    let port = broker.port;
    let server =
        Server::external_with(port, &(hook.section() + &source("barn") + &source("shed"))).ready();
    let beat = |topic: &'static str| {
        let client = Client::connect(port);
        Heartbeats::by(0.5, move |_| client.publish(topic, ""))
    };
    let beats = beat("barn/fan");
    server.wait_for_state("barn-fan", "ONLINE");

    drop((beats, broker));
    let broker = Mosquitto::refusing(port, "barn/#");
    server.wait_for_readiness(200, "refuses the subscription to barn/+");
    assert!(hook.message(0).text.contains("barn/+"));
    Client::connect(port).publish("shed/pump", "");
    hook.message(1);
    pause(8.0);
    assert_eq!(server.get("devices/barn-fan")["unverified"], true);

    drop(broker);
    let _broker = Mosquitto::on(port);
    let _beats = beat("barn/fan");
    hook.message(2);
    let expected =
        ["incident.opened source", "incident.opened outage shed-pump", "incident.closed source"];
    assert_eq!(everything(&server, &hook), expected);
    assert_eq!(server.story("barn-fan"), "ONLINE");
}
