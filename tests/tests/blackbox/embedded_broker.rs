//! Where the embedded broker's library would let a device or a record down.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use rumqttc::MqttOptions;
use stillup_tests::*;

use crate::alerts::summary;

#[test]
#[ignore = "needs faketime and mosquitto_sub; run tests/run"]
fn a_retained_config_and_a_queued_message_outlast_an_hour() {
    let mut server = Server::embedded();
    server.kill();
    // Retained messages expire by the monotonic clock, so both are set forward.
    let clock = server.start_again_with(|serve| {
        let clock = FakeClock::under(serve);
        serve.env("FAKETIME_DONT_FAKE_MONOTONIC", "0");
        clock
    });
    let subscribe = |arguments: &str| {
        let arguments = format!("-p {} -q 1 -W 10 {arguments}", server.mqtt_port);
        run(Command::new("mosquitto_sub").args(arguments.split(' '))).success()
    };
    subscribe("-c -i away -t news -E");
    server.ok("PUT", "devices/a", r#"{"period_s":3600}"#);
    let config = subscribe("-t agri/dev/a/config -C 1");
    run(Command::new("mosquitto_pub")
        .args(format!("-p {} -q 1 -t news -m kept", server.mqtt_port).split(' ')))
    .success();

    clock.set_off_by(3600);
    until("the hour to have passed", || server.process.stderr().contains("after 1h"));
    assert_eq!(subscribe("-t agri/dev/a/config -C 1"), config);
    assert_eq!(subscribe("-c -i away -t news -C 1"), "kept\n");
}

#[test]
#[ignore = "needs mosquitto_sub; run tests/run"]
fn a_homie_device_is_followed_from_its_state_to_its_will() {
    let server = Server::embedded_with(
        "profile.connected.will_hold = '500ms'\nmqtt.source = [{ preset = 'homie' }]",
    );
    let watcher = Client::connect(server.mqtt_port).subscribe("homie/+/$state");
    let will = format!(
        "-p {} -t homie/# -v --will-topic homie/bed/$state --will-payload lost",
        server.mqtt_port
    );
    Client::connect(server.mqtt_port).retain("homie/bed/$state", "ready");
    let mut device =
        Process::spawn(Command::new("stdbuf").args(["-oL", "mosquitto_sub"]).args(will.split(' ')));
    device.wait_for("homie/bed/$state ready");
    server.wait_for_state("bed", "ONLINE");
    pause(1.5);
    device.stop(Signal::KILL);
    server.wait_for_state("bed", "OFFLINE/LWT");
    let topics: Vec<_> = watcher.messages().into_iter().map(|it| it.topic).collect();
    assert_eq!(topics, ["homie/bed/$state"; 2]);
}

fn with_few_files(config: &str) -> Server {
    let mut server = Server::embedded_with(config);
    server.kill();
    server.start_again_with(|serve| {
        let mut limited = Command::new("sh");
        limited
            .args(["-c", r#"ulimit -n 256 && exec "$0" "$@""#])
            .arg(serve.get_program())
            .args(serve.get_args());
        *serve = limited;
    });
    server
}

#[test]
fn connections_that_say_nothing_keep_out_no_device_and_no_alert_and_are_closed() {
    let hook = Service::start("webhook");
    let server = with_few_files(&hook.section());
    let connect = |_| TcpStream::connect(("127.0.0.1", server.mqtt_port)).unwrap();
    let mut silent: Vec<_> = (0..400).map(connect).collect();
    silent[399].write_all(&[0x10, 0x20, 0, 4, b'M', b'Q', b'T', b'T', 4]).unwrap();
    Client::connect(server.mqtt_port).publish("agri/dev/a/heartbeat", "");
    assert_eq!(summary(&hook.message(0)), "incident.opened outage a");
    for mut socket in silent {
        socket.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_broker_that_is_full_says_so_and_alerts_go_on() {
    let hook = Service::start("webhook");
    let server = with_few_files(&hook.section());
    let log_in =
        |n| Client::try_with(MqttOptions::new(format!("c{n}"), "127.0.0.1", server.mqtt_port));
    let clients: Vec<_> = (0..300).map_while(log_in).collect();
    assert!((10..256 / 3).contains(&clients.len()), "{}", clients.len());
    server.wait_for_readiness(200, "raise the limit on open files");
    clients[0].publish("agri/dev/a/heartbeat", "");
    assert_eq!(summary(&hook.message(0)), "incident.opened outage a");
}
