use std::io::Read;
use std::net::TcpListener;

use stillup_tests::*;

#[test]
fn sighup_brings_in_profiles_sources_and_notifiers_and_a_bad_file_changes_nothing() {
    let server = Server::embedded_with("[profile.slow]\nperiod = '1h'\n");
    server.ok("PUT", "devices/a", r#"{"profile":"slow"}"#);
    server.ok("POST", "devices/a/heartbeat", "");

    assert!(server.reload(|config| config + "kk = 3\n").contains("unknown key `kk`"));
    let log = server.reload(|config| config.replace("kk = 3\n", "").replace("slow", "other"));
    assert!(log.contains("device a has the profile `slow`"), "{log}");
    assert_eq!(server.get("devices/a")["timeout_s"], 10800);

    pause(3.5);
    let hook = TcpListener::bind("127.0.0.1:0").unwrap();
    let more = format!(
        "[[mqtt.source]]\npreset = 'esphome'\n[[notify]]\nkind = 'webhook'\nurl = 'http://{}'\ngroup_wait = '0s'",
        hook.local_addr().unwrap()
    );
    server.reload(|config| config.replace("other", "slow").replace("1h", "1s") + &more);
    let device = server.get("devices/a");
    assert_eq!((&device["state"], &device["timeout_s"]), (&"ONLINE".into(), &3.into()));
    let client = Client::connect(server.mqtt_port);
    client.publish("vent/status", "online");
    assert_eq!(server.wait_for_state("vent", "ONLINE")["by_connection"], true);
    server.wait_for_state("a", "OFFLINE/TIMEOUT");
    hook.set_nonblocking(true).unwrap();
    let (mut call, _) = eventually("the alert", || hook.accept().ok());
    assert!(call.read(&mut [0; 64]).unwrap() > 0);

    server.reload(|config| config.replace(&more, ""));
    client.publish("door/status", "online");
    client.publish("agri/dev/b/heartbeat", "");
    server.wait_for_state("b", "ONLINE");
    assert_eq!((server.call("GET", "devices/door", "").0, server.rejects("bad_topic")), (404, 0));
    assert_eq!(server.get("notifiers")["items"], serde_json::json!([]));
    assert!(!server.process.stderr().contains("no connection"));
}
