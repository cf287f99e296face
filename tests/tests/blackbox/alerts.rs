use serde_json::{Value, json};
use stillup_tests::*;

use crate::notifiers::{kill, revive};

pub fn summary(message: &Received) -> String {
    let data = &message.body["data"];
    let parts = [&message.body["type"], &data["kind"], &data["device_id"]];
    parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ")
}

/// All that the hook has got, once a last alert has come through behind it.
pub fn everything(server: &Server, hook: &Service) -> Vec<String> {
    kill(server, "last", json!({}));
    let all = || hook.accepted().iter().map(summary).collect::<Vec<_>>();
    let mut all = eventually("the last alert", || {
        Some(all()).filter(|all| all.last().is_some_and(|it| it.ends_with(" last")))
    });
    all.pop();
    all
}

/// Devices that stay ONLINE, so that as many others are not most of the fleet.
fn keep_online(server: &Server, client: &Client, devices: u64) {
    for n in 0..devices {
        client.publish(&format!("agri/dev/steady-{n}/heartbeat"), r#"{"period":600}"#);
    }
    until("the steady devices", || server.count("online") == devices);
}

#[test]
fn a_gateway_with_dozens_of_sensors_is_one_alert_and_so_is_its_bus() {
    let (hook, device) = (Service::start("webhook"), Device::start(24));
    let server = Server::embedded_with(&hook.section().replace("'1s'", "'3s'"));
    let bus = Proxy::to(device.url.rsplit(':').next().unwrap().parse().unwrap());
    let agent = Agent::new(
        server.mqtt_port,
        &soil_probes(&format!("rtu-over-tcp://127.0.0.1:{}", bus.port), 24),
    );
    let mut process = agent.start();
    until("all sensors", || server.get("counts")["online"] == 25);
    process.stop(Signal::KILL);
    assert!(hook.message(0).text.contains("OFFLINE: gh1 [24 sensors behind it]"));
    let _process = agent.start();
    until("all sensors", || server.get("counts")["online"] == 25);
    bus.cut();
    assert_eq!(hook.message(2).body["data"]["count"], 24);
    let expected =
        ["incident.opened outage gh1", "incident.closed outage gh1", "incident.opened bus gh1"];
    assert_eq!(everything(&server, &hook), expected);
    let group = &server.all("incidents?state=open&kind=bus")[0]["id"];
    assert_eq!(
        [
            server.all("incidents?limit=1").len(),
            server.all(&format!("incidents?group={group}")).len()
        ],
        [3, 24]
    );
}

#[test]
fn a_kill_before_during_or_after_a_delivery_loses_nothing_and_repeats_only_under_the_same_id() {
    let hook = Service::start("webhook");
    let mut server = Server::embedded_with(&hook.section());
    let restart = |server: &mut Server| {
        server.kill();
        server.start_again();
    };
    kill(&server, "before", json!({}));
    restart(&mut server);
    hook.message(0);
    until("it to be recorded", || server.all("notifications?state=sent").len() == 1);

    hook.hang_next();
    kill(&server, "during", json!({}));
    let cut_off = eventually("the attempt", || hook.diverted().pop());
    restart(&mut server);
    let repeat = hook.message(1);
    assert_eq!(
        (&repeat.headers["webhook-id"], &repeat.body),
        (&cut_off.headers["webhook-id"], &cut_off.body)
    );
    assert_ne!(repeat.headers["webhook-id"], hook.message(0).headers["webhook-id"]);

    until("it to be recorded", || server.all("notifications?state=sent").len() == 2);
    restart(&mut server);
    revive(&server, "before");
    let expected = [
        "incident.opened outage before",
        "incident.opened outage during",
        "incident.closed outage before",
    ];
    assert_eq!(everything(&server, &hook), expected);
}

#[test]
fn five_thousand_devices_dropping_together_give_a_handful_of_messages_that_count_them_all() {
    let services = ["webhook", "dingtalk", "wecom", "feishu", "slack"].map(Service::start);
    let server = Server::embedded_with(&services.each_ref().map(Service::section).concat());
    let client = Client::connect(server.mqtt_port);
    keep_online(&server, &client, 5000);
    (0..5000).for_each(|n| client.publish(&format!("agri/dev/probe-{n}/heartbeat"), ""));
    let counted = |message: &Received| -> u64 {
        let title = message
            .text
            .lines()
            .next()
            .and_then(|it| it.strip_suffix(" notices")?.rsplit(' ').next()?.parse().ok());
        title
            .or(message.body["data"]["count"].as_u64().filter(|_| message.body["type"] == "digest"))
            .unwrap_or(1)
    };
    for service in &services {
        service.message(0);
        until("all to be counted", || service.accepted().iter().map(counted).sum::<u64>() == 5000);
        let digests = service.accepted().iter().filter(|it| counted(it) > 1).count();
        assert!(digests <= 5 && service.accepted().len() <= 25 && service.violations().is_empty());
    }
}

#[test]
fn thirty_alerts_at_once_reach_a_robot_as_a_digest_that_is_cut_between_characters_and_names_all() {
    let robot = Service::start("wecom");
    let server = Server::embedded_with(&(robot.section() + "language = 'zh'"));
    let names: Vec<_> =
        (0..30).map(|n| format!("东区第{n}号温室北侧卷帘电机控制器及其备用电源")).collect();
    let client = Client::connect(server.mqtt_port);
    keep_online(&server, &client, 30);
    (0..).zip(&names).for_each(|(n, name)| {
        _ = server.ok("PUT", &format!("devices/m{n}"), &json!({ "name": name }).to_string())
    });
    (0..30).for_each(|n| client.publish(&format!("agri/dev/m{n}/heartbeat"), ""));
    robot.message(1);
    until("every name", || {
        names.iter().all(|name| robot.accepted().iter().any(|it| it.text.contains(name)))
    });
    assert!(robot.accepted().len() <= 12 && robot.violations().is_empty());
}

#[test]
fn each_notifier_hears_of_its_own_and_a_region_is_one_alert() {
    let [north, motors, acme] = ["webhook"; 3].map(Service::start);
    let config = [
        north.section() + "region = 'north'\n",
        motors.section() + "type = ['motor']\nprofile = 'default'\n",
        acme.section() + "tenant = 'acme'\n",
    ];
    let server = Server::embedded_with(&config.concat());
    let client = Client::connect(server.mqtt_port);
    (0..8).for_each(|n| _ = server.ok("PUT", &format!("devices/n{n}"), r#"{"region":"north"}"#));
    (0..8).for_each(|n| client.publish(&format!("agri/dev/n{n}/heartbeat"), ""));
    assert_eq!(
        (summary(&north.message(0)), &north.message(0).body["data"]["count"]),
        ("incident.opened region".into(), &json!(8))
    );
    kill(&server, "m", json!({ "type": "motor" }));
    kill(&server, "x", json!({ "tenant": "acme" }));
    assert_eq!(
        [summary(&motors.message(0)), summary(&acme.message(0))],
        ["incident.opened outage m", "incident.opened outage x"]
    );
    assert_eq!([&north, &motors, &acme].map(|it| it.accepted().len()), [1; 3]);
}

#[test]
fn reminders_stop_when_acknowledged_and_a_deleted_device_closes_its_incident() {
    let hook = Service::start("webhook");
    let server = Server::embedded_with(&(hook.section() + "remind_every = '2s'"));
    kill(&server, "a", json!({}));
    assert_eq!(summary(&hook.message(1)), "incident.reminder outage a");
    assert_ne!(server.ok("POST", "incidents/1/acknowledge", "")["acknowledged"], Value::Null);
    pause(1.0);
    let before = hook.accepted().len();
    pause(3.0);
    server.ok("DELETE", "devices/a", "");
    assert_eq!(hook.message(before).body["data"]["ending"], "removed");
    assert_eq!(
        ["1", "9", "x"].map(|id| server.call("POST", &format!("incidents/{id}/acknowledge"), "").0),
        [409, 404, 400]
    );
}

#[test]
fn maintenance_and_blips_are_silent_and_a_device_that_never_speaks_is_not() {
    let hook = Service::start("webhook");
    let mut server = Server::embedded_with(&format!(
        "profile.new.expect_within = '1s'\n{}",
        hook.section().replace("'1s'", "'3s'")
    ));
    server.ok("PUT", "devices/fallow", r#"{"region":"east"}"#);
    let window = server.ok("POST", "maintenance", r#"{"region":"east","note":"until spring"}"#);
    for (body, field) in [
        (r#"{"region":"eats"}"#, "region"),
        ("{}", "device"),
        (r#"{"device":"fallow","until":"2020-01-01T00:00:00Z"}"#, "until"),
    ] {
        assert_eq!(server.call("POST", "maintenance", body).1["field"], field);
    }
    kill(&server, "fallow", json!({}));
    server.kill();
    server.start_again();
    kill(&server, "blip", json!({}));
    revive(&server, "blip");
    server.ok("PUT", "devices/mute", r#"{"profile":"new"}"#);
    assert_eq!(summary(&hook.message(0)), "incident.opened never_heard mute");
    assert_eq!(server.all("incidents?device=blip")[0]["notified"], false);
    assert_eq!(server.get("maintenance")["items"], json!([window]));

    server.ok("DELETE", &format!("maintenance/{}", window["id"]), "");
    assert_eq!(everything(&server, &hook)[1..], ["incident.opened outage fallow"]);
    assert!(server.get("devices/fallow/availability")["maintenance_s"].as_f64().unwrap() > 3.0);
}

#[test]
#[ignore = "needs Mosquitto; run tests/run"]
fn a_deaf_aggregator_says_so_once_and_stops_pinging_the_dead_mans_url() {
    let (hook, dead_man, port) = (Service::start("webhook"), Service::start("ping"), free_port());
    let broker = Mosquitto::on(port);
    let config = format!(
        "mqtt.url = 'mqtt://127.0.0.1:{port}'\ndead_man = {{ url = '{}', every = '1s' }}\n{}",
        dead_man.url(),
        hook.section()
    );
    let server = Server::start(port, &config).ready();
    dead_man.message(1);
    drop(broker);
    until("deafness", || server.call("GET", "/readyz", "").0 == 503);
    pause(1.0);
    let pings = dead_man.accepted().len();
    pause(45.0);
    assert_eq!(hook.accepted().len(), 0);
    assert_eq!(summary(&hook.message(0)), "incident.opened deaf");
    assert_eq!(dead_man.accepted().len(), pings);
    let _broker = Mosquitto::on(port);
    assert_eq!(summary(&hook.message(1)), "incident.closed deaf");
    dead_man.message(pings);
}

#[test]
fn a_window_ends_with_its_device_and_an_open_incident_follows_an_edit() {
    let hook = Service::start("webhook");
    let server = Server::embedded_with(&(hook.section() + "region = 'north'"));
    server.ok("PUT", "devices/a", "");
    server.ok("POST", "maintenance", r#"{"device":"a"}"#);
    server.ok("DELETE", "devices/a", "");
    kill(&server, "a", json!({}));
    until("its incident", || server.all("incidents?state=open").len() == 1);
    server.ok("PUT", "devices/a", r#"{"region":"north"}"#);
    assert_eq!(hook.message(0).body["data"]["region"], "north");
}

#[test]
fn what_waits_for_one_tenant_never_goes_to_anothers_notifier() {
    let [acme, beta] = ["webhook"; 2].map(Service::start);
    let first = acme.section() + "tenant = 'acme'\n";
    let mut server =
        Server::embedded_with(&(first.clone() + &beta.section() + "tenant = 'beta'\n"));
    acme.hang_next();
    kill(&server, "a", json!({ "tenant": "acme" }));
    until("the attempt", || acme.diverted().len() == 1);
    server.kill();
    let file = server.directory.path().join("stillup.toml");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(&first, "")).unwrap();
    server.start_again();
    kill(&server, "b", json!({ "tenant": "beta" }));
    assert_eq!(summary(&beta.message(0)), "incident.opened outage b");
}

#[test]
#[ignore = "needs faketime; run tests/run"]
fn a_step_of_the_servers_clock_neither_holds_an_alert_back_nor_sends_a_blip() {
    let hook = Service::start("webhook");
    let mut server = Server::embedded_with(&hook.section().replace("'1s'", "'5s'"));
    server.kill();
    let clock = server.start_again_with(FakeClock::under);
    let open = |id| {
        kill(&server, id, json!({}));
        until("its incident", || server.all(&format!("incidents?device={id}")).len() == 1);
    };
    open("blip");
    clock.set_off_by(200);
    pause(1.5);
    revive(&server, "blip");
    open("dead");
    clock.set_off_by(-200);
    assert_eq!(summary(&hook.message(0)), "incident.opened outage dead");
}
