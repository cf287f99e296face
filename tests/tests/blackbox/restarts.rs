use stillup_tests::*;

#[test]
fn after_a_crash_longer_than_the_timeout_only_the_dead_go_offline_and_only_once() {
    let mut server = Server::embedded();
    let agent = Agent::new(server.mqtt_port, "");
    let _alive = agent.start();
    server.ok("POST", "devices/long-dead/heartbeat", "");
    let before = server.wait_for_state("long-dead", "OFFLINE/TIMEOUT");
    server.wait_for_state("gh1", "ONLINE");
    server.ok("POST", "devices/dies-meanwhile/heartbeat", "");

    server.kill();
    pause(4.0);
    server.start_again();
    server.wait_for_state("dies-meanwhile", "OFFLINE/TIMEOUT");
    assert_eq!(server.story("gh1"), "ONLINE");
    assert_eq!(server.get("devices/long-dead"), before);
    for id in ["long-dead", "dies-meanwhile"] {
        assert_eq!(server.story(id), "ONLINE OFFLINE/TIMEOUT");
    }
    let spells = server.all("unobserved?limit=1");
    assert!(spells.iter().any(|it| millis(&it["to"]) - millis(&it["from"]) >= 4000), "{spells:?}");
}

#[test]
fn sigterm_stores_what_was_heard() {
    let mut server = Server::embedded();
    server.ok("POST", "devices/a/heartbeat", r#"{"period":60}"#);
    pause(0.05);
    server.ok("POST", "devices/a/heartbeat", r#"{"rssi":-80}"#);
    let before = server.get("devices/a");
    let _open_stream = Server::send(server.request("GET", "events"), "");
    assert_eq!(server.process.stop(Signal::TERM), Some(0));
    server.start_again();
    assert_eq!(server.get("devices/a"), before);
}

#[test]
fn a_frozen_aggregator_blames_no_device() {
    let server = Server::embedded();
    let agent = Agent::new(server.mqtt_port, "");
    let _alive = agent.start();
    server.wait_for_state("gh1", "ONLINE");
    server.ok("POST", "devices/dead/heartbeat", "");
    server.process.signal(Signal::STOP);
    pause(6.0);
    server.process.signal(Signal::CONT);
    server.wait_for_state("dead", "OFFLINE/TIMEOUT");
    assert_eq!(server.story("gh1"), "ONLINE");
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_broker_that_is_late_frozen_or_restarted_causes_no_false_offline() {
    let port = free_port();
    let server = Server::external(port);
    let (status, problem) = server.call("GET", "/readyz", "");
    assert!(status == 503 && problem["detail"].as_str().unwrap().contains("broker"), "{problem}");
    server.get("/healthz");

    let mut broker = Mosquitto::on(port);
    let agent = Agent::new(port, "");
    let _alive = agent.start();
    server.wait_for_state("gh1", "ONLINE");
    server.wait_until_ready();

    server.ok("POST", "devices/dead/heartbeat", "");
    broker.process.signal(Signal::STOP);
    pause(5.0);
    assert_eq!(server.call("GET", "/readyz", "").0, 503);
    broker.process.signal(Signal::CONT);
    server.wait_for_state("dead", "OFFLINE/TIMEOUT");

    broker.process.stop(Signal::TERM);
    pause(4.0);
    server.ok("POST", "devices/dies-later/heartbeat", "");
    let _broker = Mosquitto::on(port);
    server.wait_for_state("dies-later", "OFFLINE/TIMEOUT");
    assert_eq!(server.story("gh1"), "ONLINE");
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn what_a_dead_device_left_retained_does_not_revive_it() {
    let broker = Mosquitto::start();
    let mut server = Server::external(broker.port).ready();
    let client = Client::connect(broker.port);
    client.retain("agri/dev/a/heartbeat", "{}");
    client.retain("agri/dev/a/status", "online");
    server.wait_for_state("a", "OFFLINE/TIMEOUT");
    server.kill();
    server.start_again();
    until("both to be counted", || server.rejects("retained") == 2);
    assert_eq!(server.story("a"), "ONLINE OFFLINE/TIMEOUT");
}

#[test]
fn a_live_heartbeat_counts_even_if_it_asks_to_be_retained() {
    let server = Server::embedded();
    Client::connect(server.mqtt_port).retain("agri/dev/a/heartbeat", r#"{"period":60}"#);
    server.wait_for_state("a", "ONLINE");
}

#[test]
fn while_the_database_is_locked_nothing_is_announced_and_nothing_is_lost() {
    let server = Server::embedded();
    let client = Client::connect(server.mqtt_port).subscribe("agri/events/#");
    let db = rusqlite::Connection::open(server.directory.path().join("stillup-data/stillup.db"))
        .unwrap();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    client.publish("agri/dev/a/telemetry", r#"{"level":3}"#);
    until("/readyz to say so", || {
        server.call("GET", "/readyz", "").1.to_string().contains("locked")
    });
    assert_eq!(client.messages().len(), 0);
    drop(db);
    until("both transitions", || client.messages().len() == 2);
    assert_eq!(server.readings("a")[0]["values"]["level"], 3);
    server.wait_until_ready();
}

#[test]
fn a_device_that_flaps_across_restarts_is_called_unstable() {
    let mut server = Server::embedded_with("profile.quick = { period = '10m', confirmations = 1 }");
    server.ok("PUT", "devices/a", r#"{"profile":"quick"}"#);
    for outages in 1..=4 {
        server.kill();
        server.start_again();
        server.ok("POST", "devices/a/heartbeat", "");
        server.ok("POST", "devices/a/offline", "");
        until("its incident", || server.all("incidents?device=a&kind=outage").len() == outages);
    }
    assert_eq!(server.all("incidents?kind=unstable").len(), 1);
}

#[test]
fn brief_stops_that_add_up_to_a_minute_are_deafness() {
    let mut server = Server::embedded();
    server.ok("POST", "devices/a/heartbeat", "");
    assert_eq!(server.process.stop(Signal::TERM), Some(0));
    let earlier_stops =
        "INSERT INTO spells SELECT wall - column1 * 1000, wall - column1 * 1000 + 25000
                         FROM shards, (VALUES (200), (150), (100))";
    server.database().execute_batch(earlier_stops).unwrap();
    server.start_again();
    until("the incident", || server.all("incidents?kind=deaf").len() == 1);
}

#[test]
fn a_crash_in_every_period_hides_no_death_and_invents_none() {
    let mut server = Server::embedded_with("profile.slow.period = '4s'");
    for id in ["alive", "dead"] {
        server.ok("PUT", &format!("devices/{id}"), r#"{"profile":"slow"}"#);
        server.ok("POST", &format!("devices/{id}/heartbeat"), "");
    }
    let is_found = (0..12).any(|_| {
        pause(3.5);
        server.kill();
        server.start_again();
        server.ok("POST", "devices/alive/heartbeat", "");
        server.get("devices/dead")["state"] == "OFFLINE"
    });
    assert!(is_found);
    assert_eq!(server.story("alive"), "ONLINE");
}
