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
