//! Where the embedded broker's library would let a device or a record down.

use std::process::Command;

use stillup_tests::*;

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
    let client = Client::connect(server.mqtt_port);
    client.retain("agri/dev/a/config", r#"{"version":1}"#);
    run(Command::new("mosquitto_pub")
        .args(format!("-p {} -q 1 -t news -m kept", server.mqtt_port).split(' ')))
    .success();

    clock.set_off_by(3600);
    assert_eq!(subscribe("-t agri/dev/a/config -C 1"), "{\"version\":1}\n");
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
