use std::process::Command;

use serde_json::json;
use stillup_tests::*;

#[test]
fn sighup_reloads_sensors_and_a_bad_file_keeps_the_old_ones() {
    let (server, device) = (Server::embedded(), Device::start(2));
    let agent = Agent::new(server.mqtt_port, &soil_probes(&device.url, 1));
    let process = agent.start();
    server.wait_for_state("gh1.soil-1", "ONLINE");
    let reload = |config: &str| {
        agent.configure(config);
        process.signal(Signal::HUP);
    };

    reload(&soil_probes(&device.url, 2));
    server.wait_for_state("gh1.soil-2", "ONLINE");
    reload("[[sensor]]\nnmae = 'x'");
    process.wait_for("keeping the old sensors");
    let answers = device.answers(2);
    until("more polls", || device.answers(2) > answers + 1);

    reload(&soil_probes(&device.url, 1));
    assert_eq!(server.wait_for_state("gh1.soil-2", "OFFLINE/TIMEOUT")["fault"], "removed");
    assert_eq!([server.story("gh1"), server.story("gh1.soil-1")], ["ONLINE", "ONLINE"]);
}

#[test]
fn a_period_set_on_the_aggregator_reaches_the_agent_confirms_it_and_outlives_both() {
    let mut server = Server::embedded();
    let agent = Agent::new(server.mqtt_port, "");
    let mut process = agent.start();
    server.wait_for_state("gh1", "ONLINE");
    process.stop(Signal::TERM);
    server.wait_for_state("gh1", "OFFLINE/SHUTDOWN");
    assert_eq!(
        server.ok("PUT", "devices/gh1", r#"{"period_s":600}"#)["config"]["acknowledged"],
        false
    );
    // The embedded broker forgets what is retained.
    server.kill();
    server.start_again();

    let mut process = agent.start();
    // A second heartbeat is minutes away, so only the acknowledgement can confirm.
    let device = server.wait_for_state("gh1", "ONLINE");
    assert_eq!(
        (&device["timeout_s"], &device["config"]["acknowledged"]),
        (&json!(1800), &json!(true))
    );
    assert_eq!(server.story("gh1"), "ONLINE OFFLINE/SHUTDOWN RECOVERING ONLINE");

    server.kill();
    process.stop(Signal::KILL);
    let process = agent.start();
    process.wait_for("starting");
    assert_eq!(agent.json("status")["period"], "10m");
    server.start_again();
    server.ok("PUT", "devices/gh1", r#"{"period_s":null}"#);
    server.wait_for("gh1", "its own period again", |it| it["timeout_s"] == 3);
}

#[test]
fn a_new_box_with_the_same_id_carries_on_the_history() {
    let (server, device) = (Server::embedded(), Device::start(1));
    for _ in 0..2 {
        let agent = Agent::new(server.mqtt_port, &soil_probes(&device.url, 1));
        let (mut process, before) = (agent.start(), device.answers(1));
        until("a healthy link", || {
            agent.json("status")["healthy"] == true && device.answers(1) > before + 1
        });
        device.set(1, Behaviour::Exception);
        until("every reading", || server.readings("gh1.soil-1").len() as u64 == device.answers(1));
        process.stop(Signal::TERM);
        device.set(1, Behaviour::Good);
    }
}

#[test]
fn two_agents_with_one_id_raise_one_warning() {
    let server = Server::embedded();
    let agents = [Agent::new(server.mqtt_port, ""), Agent::new(server.mqtt_port, "")];
    let _processes = agents.each_ref().map(Agent::start);
    server.wait_for("gh1", "a warning", |it| it["duplicate_identity"] == true);
    pause(3.0);
    assert_eq!(server.process.stderr().matches("duplicate identity").count(), 1);
}

#[test]
fn with_a_full_disk_it_keeps_heartbeating_says_so_and_loses_nothing() {
    let (server, device) = (Server::embedded(), Device::start(1));
    let link = Proxy::to(server.mqtt_port);
    let agent = Agent::new(
        link.port,
        &("spool.commit_interval = '1s'\n".to_owned() + &soil_probes(&device.url, 1)),
    );
    // No file may grow past one block, which is how a full disk looks to a writer.
    let run = agent.command("run");
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh"])
        .arg(run.get_program())
        .args(run.get_args());
    let _process = Process::spawn(&mut limited);
    server.wait_for("gh1", "a fault", |it| it["fault"] == "spool" && it["state"] == "ONLINE");
    link.cut();
    server.wait_for("gh1", "a verdict", |it| it["state"] == "OFFLINE");
    link.restore();
    let answers = device.answers(1);
    until("every reading", || {
        let readings = server.readings("gh1.soil-1");
        readings
            .iter()
            .map(|it| it["values"]["ec"].as_u64().unwrap())
            .take(answers as usize)
            .eq(1..=answers)
    });
}

/// Runs the agent with a wall clock that is whatever the file `clock` says.
fn with_wall_clock(agent: &Agent) -> Process {
    let library =
        run(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).success();
    let mut command = agent.command("run");
    command.env("LD_PRELOAD", library.trim()).env("FAKETIME_TIMESTAMP_FILE", agent.path("clock"));
    Process::spawn(command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

#[test]
#[ignore = "needs Mosquitto and faketime; run tests/run"]
fn a_gateway_that_boots_in_1970_gets_through_tls_and_dates_its_records_across_a_clock_step() {
    let broker = Mosquitto::start();
    let (server, link, device) =
        (Server::external(broker.port).ready(), Proxy::to(broker.tls_port), Device::start(1));
    let tls = broker.tls_settings().replace(&broker.tls_port.to_string(), &link.port.to_string());
    let agent = Agent::new(
        0,
        &format!("{tls}spool.commit_interval = '1s'\n{}", soil_probes(&device.url, 1)),
    );
    let now = || stillup_protocol::Timestamp::from(std::time::SystemTime::now()).0;
    let started = now();
    link.cut();
    agent.write("clock", "@1970-01-02 00:00:00");
    let process = with_wall_clock(&agent);
    until("records from 1970", || device.answers(1) >= 3);
    agent.write("clock", "@2001-01-01 00:00:00");
    until("records from after the step", || device.answers(1) >= 6);
    link.restore();

    server.wait_for_state("gh1.soil-1", "ONLINE");
    let readings = eventually("the backlog", || {
        Some(server.readings("gh1.soil-1")).filter(|it| it.len() >= 6 && it[0]["values"]["ec"] == 1)
    });
    assert!(readings.iter().map(|it| it["values"]["ec"].as_u64().unwrap()).take(6).eq(1..=6));
    assert!(
        readings.iter().all(|it| (started..=now()).contains(&millis(&it["at"]))
            && it.get("time_uncertain").is_none())
    );
    let log = process.stderr();
    assert!(log.starts_with("1970-") && log.contains("\n2001-"), "the clock was faked");
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_certificate_from_the_future_is_blamed_on_the_clock_until_server_time_vouches_for_it() {
    let (broker, device) = (Mosquitto::with_certificate_from(free_port(), 2200), Device::start(1));
    let agent = Agent::new(0, &(broker.tls_settings() + &soil_probes(&device.url, 1)));
    let mut process = agent.start();
    process.wait_for("clock is");
    until("caching", || agent.json("status")["spool"]["waiting"].as_u64().unwrap() > 0);
    process.stop(Signal::TERM);

    let spool = rusqlite::Connection::open(agent.path("data/spool.db")).unwrap();
    spool.execute_batch("UPDATE saved SET server_time = unixepoch('2201-01-01') * 1000").unwrap();
    agent.start().wait_for("connected to mqtts://");
}

#[test]
#[ignore = "needs strace; run tests/run"]
fn a_slow_disk_holds_up_no_poll() {
    let probes = Device::start(1);
    let config =
        format!("spool.commit_interval = '1s'\n{}period = '1s'", soil_probes(&probes.url, 1));
    let agent = Agent::new(free_port(), &config);
    let (plain, mut slowed) = (agent.command("run"), std::process::Command::new("strace"));
    let calls = "fsync,fdatasync";
    // With -D the agent keeps the id that it is started with, so it is the one that is killed.
    slowed.args(["-Df", "--seccomp-bpf", "-e", &format!("trace={calls}"), "-e"]);
    slowed.arg(format!("inject={calls}:delay_enter=1500000")).arg(plain.get_program());
    let process = Process::spawn(slowed.args(plain.get_args()));
    let syncs = || process.stderr().matches("DELAYED").count();
    until("the first poll", || probes.answers(1) > 0);
    let (synced, answered) = (syncs(), probes.answers(1));
    until("nine seconds of waiting for the disk", || syncs() >= synced + 6);
    assert!(probes.answers(1) >= answered + 6, "{} polls", probes.answers(1) - answered);
    assert!(!process.stderr().contains("no reply"));
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_remote_period_that_is_too_long_for_the_brokers_keep_alive_cap_locks_nothing_out() {
    let broker = Mosquitto::start();
    let capped = Proxy::to(broker.port).capping_keep_alive(600);
    let server = Server::external(broker.port).ready();
    let agent = Agent::new(capped.port, "");
    let _process = agent.start();
    server.wait_for_state("gh1", "ONLINE");
    server.ok("PUT", "devices/gh1", r#"{"period_s":3600}"#);
    broker.process.wait_for("as gh1 (p2, c1, k300)");
    server.ok("PUT", "devices/gh1", r#"{"period_s":2}"#);
    server.wait_for("gh1", "the period that mends it", |it| it["timeout_s"] == 6);
    assert_eq!(server.story("gh1"), "ONLINE");
}
