use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use stillup_tests::*;

#[test]
fn of_many_devices_on_few_connections_only_the_dead_go_offline_and_they_return() {
    let server = Server::embedded();
    let _load = load(
        server.mqtt_port,
        "--devices 200 --connections 3 --period 2s --duration 40s --reconnect-at 3s --spread 1s \
         --die 20 --die-at 5s --return-at 16s",
    );
    let offline = server.events("0").filter(|event| event["to"] == "OFFLINE").take(20);
    assert!(offline.into_iter().all(|event| event["device_id"].as_str() < Some("load-0000020")));
    until("all to be back", || server.count("online") == 200);
    assert_eq!(server.metric("transitions_total{to=\"OFFLINE\"}"), 20.0);
}

#[test]
fn a_device_with_its_own_connection_dies_by_its_will_and_the_load_ends_by_itself() {
    let server = Server::embedded();
    let mut load = load(
        server.mqtt_port,
        "--devices 30 --connections 30 --period 2s --duration 6s --die 3 --json",
    );
    assert_eq!(load.wait(), Some(0));
    let tally: serde_json::Value = serde_json::from_str(&load.stdout()).unwrap();
    assert_eq!((&tally["connects"], &tally["failures"]), (&30.into(), &0.into()));
    until("the rest to time out", || server.count("offline") == 30);
    assert_eq!(server.story("load-0000002"), "ONLINE OFFLINE/LWT");
    assert_eq!(server.story("load-0000003"), "ONLINE OFFLINE/TIMEOUT");
}

#[test]
fn past_the_cap_new_devices_are_counted_and_ignored() {
    let server = Server::embedded_with("presence.max_devices = 50");
    load(server.mqtt_port, "--devices 60 --period 1s --duration 2s").wait();
    until("the refusals", || server.rejects("device_limit") >= 10);
    assert_eq!(server.count("total"), 50);
}

#[test]
fn a_full_disk_is_told_of_and_loses_nothing() {
    let server = Server::embedded();
    let limit_files = |current| {
        let process = Pid::from_raw(server.process.id().cast_signed());
        prlimit(process, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    limit_files(Some(1));
    let mut load =
        load(server.mqtt_port, "--devices 50 --period 1s --duration 4s --readings 2 --json");
    until("/readyz to say so", || {
        server.call("GET", "/readyz", "").1.to_string().contains("database")
    });
    assert_eq!((server.metric("storing"), server.count("total")), (0.0, 0));
    load.wait();
    limit_files(None);
    server.wait_until_ready();
    until("every verdict", || server.count("offline") == 50);
    let stored: usize = (0..50).map(|n| server.readings(&format!("load-{n:07}")).len()).sum();
    assert!(
        load.stdout().contains(&format!("\"messages\": {stored},")),
        "{stored} of {}",
        load.stdout()
    );
    assert_eq!(server.story("load-0000007"), "ONLINE OFFLINE/TIMEOUT");
}

#[test]
fn a_runaway_device_is_held_back_and_the_others_are_judged_as_ever() {
    let server = Server::embedded();
    server.ok("POST", "devices/dies/heartbeat", "");
    let client = Client::connect(server.mqtt_port);
    let large = format!(r#"{{"period":600,"padding":"{}"}}"#, "x".repeat(200_000));
    until("it to be held back", || {
        (0..50).for_each(|_| client.publish("agri/dev/runaway/heartbeat", large.clone()));
        server.rejects("runaway") > 0
    });
    server.wait_for_state("dies", "OFFLINE/TIMEOUT");
    assert_eq!(server.story("runaway"), "ONLINE");
    server.process.wait_for("more than one device may");
}

#[test]
fn past_the_limit_an_http_connection_is_told_so_and_later_ones_are_served() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let server = Server::embedded();
    let connect = |_| {
        let mut socket = TcpStream::connect(("127.0.0.1", server.http_port)).unwrap();
        socket.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
        socket.read_exact(&mut [0; 12]).map(|()| socket).unwrap()
    };
    let idle: Vec<_> = (0..10_000).map(connect).collect();
    let (status, problem) = server.call("GET", "counts", "");
    assert_eq!(
        (status, &problem["detail"]),
        (503, &"10000 connections are open; try again".into())
    );
    drop(idle);
    server.wait_until_ready();
}
