use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use stillup_tests::*;

const SLOW: &str = r#"{"period":600}"#;

fn key(view: &str) -> String {
    format!("stillup:{{0}}:{view}")
}

fn start(more: &str) -> (Redis, Server) {
    let redis = Redis::start();
    let server = Server::embedded_with(&format!("redis.url = '{}'\n{more}", redis.url()));
    (redis, server)
}

fn beat(server: &Server, id: &str) {
    server.ok("POST", &format!("devices/{id}/heartbeat"), SLOW);
}

/// Waits until Redis is fresh, and holds what the API says and no more.
#[track_caller]
fn wait_until_alike(redis: &Redis, server: &Server) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let summary = |it: &Value| json!([it["state"], it["offline_reason"], it["state_changed"]]);
    until("Redis to agree with the API", || {
        let devices = server.all("devices?limit=1000");
        let statuses: BTreeMap<String, String> = redis.call("HGETALL", key("status"));
        let seen: BTreeMap<String, i64> = redis.call("HGETALL", key("last_seen"));
        let deadlines: BTreeMap<String, i64> =
            redis.call("ZRANGE", (key("deadlines"), 0, -1, "WITHSCORES"));
        let sets: Vec<String> = redis.call("KEYS", key("online:*"));
        let members = |set: String| {
            redis.call::<Vec<String>>("SMEMBERS", &set).into_iter().map(move |id| (set.clone(), id))
        };
        let online = devices.iter().filter(|it| it["state"] == "ONLINE");
        let online =
            online.map(|it| (key(&format!("online:{}", text(&it["tenant"]))), text(&it["id"])));
        let heard = || devices.iter().filter(|it| it["state"] != "INACTIVE");
        let live: Vec<_> = heard().filter(|it| it["state"] != "OFFLINE").collect();
        let is_due_in_time = |it: &&Value| {
            let due = millis(&it["last_seen"]) + it["timeout_s"].as_i64().unwrap() * 1000;
            let unobserved = server.metric("unobserved_seconds_total") * 1000.0;
            deadlines
                .get(&text(&it["id"]))
                .is_some_and(|at| ((at - due).abs() as f64) < 50.0 + unobserved)
        };
        redis.call("EXISTS", key("fresh"))
            && statuses
                .iter()
                .map(|(id, it)| (id.clone(), summary(&serde_json::from_str(it).unwrap())))
                .eq(devices.iter().map(|it| (text(&it["id"]), summary(it))))
            && seen == heard().map(|it| (text(&it["id"]), millis(&it["last_seen"]))).collect()
            && sets.into_iter().flat_map(members).collect::<BTreeSet<_>>() == online.collect()
            && deadlines.len() == live.len()
            && live.iter().take(5).all(is_due_in_time)
    });
}

#[test]
#[ignore = "needs Redis"]
fn views_follow_every_change_and_keep_no_ghost() {
    let (redis, mut server) = start("redis.ttl_keys = true");
    wait_until_alike(&redis, &server);
    ["a", "b", "c", "d"].iter().for_each(|id| beat(&server, id));
    server.ok("PUT", "devices/unheard", "");
    server.ok("POST", "devices/dies/heartbeat", "");
    server.wait_for_state("dies", "OFFLINE/TIMEOUT");
    wait_until_alike(&redis, &server);
    assert!((1700..=1800).contains(&redis.call::<i64>("TTL", "stillup:last_seen:a")));

    server.ok("PUT", "devices/a", r#"{"tenant":"acme"}"#);
    server.ok("DELETE", "devices/b", "");
    server.ok("POST", "devices/c/offline", "");
    server.ok("DELETE", "devices/d", "");
    ["c", "d"].iter().for_each(|id| beat(&server, id));
    wait_until_alike(&redis, &server);
    let keys: BTreeSet<String> = redis.call("KEYS", "stillup:last_seen:*");
    assert!(keys.iter().eq(&["a", "c", "d"].map(|id| format!("stillup:last_seen:{id}"))));
    let status: String = redis.call("HGET", (key("status"), "c"));
    assert_eq!(serde_json::from_str::<Value>(&status).unwrap()["version"], 3);
    pause(4.0);
    assert_eq!(
        (server.metric("redis_rebuilds_total"), server.metric("redis_drift_total")),
        (1.0, 0.0)
    );

    server.process.stop(Signal::TERM);
    assert!(!redis.call::<bool>("EXISTS", key("fresh")));
}

#[test]
#[ignore = "needs Redis"]
fn views_are_rebuilt_after_any_loss_and_detection_goes_on_meanwhile() {
    let (mut redis, server) = start("");
    ["a", "gone"].iter().for_each(|id| beat(&server, id));
    server.ok("PUT", "devices/gone", r#"{"tenant":"old"}"#);
    wait_until_alike(&redis, &server);
    redis.call::<()>("SAVE", None::<u8>);
    server.ok("DELETE", "devices/gone", "");

    redis.process.signal(Signal::STOP);
    server.ok("POST", "devices/dies/heartbeat", "");
    server.wait_for_state("dies", "OFFLINE/TIMEOUT");
    until("a warning", || server.get("/readyz")["warnings"].to_string().contains("did not answer"));
    redis.process.signal(Signal::CONT);
    wait_until_alike(&redis, &server);

    redis.kill();
    beat(&server, "b");
    redis.start_again();
    wait_until_alike(&redis, &server);
    assert_eq!(server.get("/readyz")["warnings"], json!([]));
    assert!(!server.process.stderr().contains(Redis::PASSWORD));
}

#[test]
#[ignore = "needs Redis"]
fn a_reader_never_sees_a_half_built_count() {
    let (redis, server) = start("");
    let client = Client::connect(server.mqtt_port);
    (0..3500).for_each(|n| client.publish(&format!("agri/dev/d{n}/heartbeat"), SLOW));
    until("all to be ONLINE", || server.count("online") == 3500);
    wait_until_alike(&redis, &server);
    let mut reader = redis.connect();
    redis.call::<()>("FLUSHALL", "SYNC");
    beat(&server, "new");
    let started = std::time::Instant::now();
    loop {
        let mut read = redis::pipe();
        read.atomic().scard(key("online:default")).hlen(key("status")).exists(key("fresh"));
        match read.query(&mut reader).unwrap() {
            (3501, 3501, true) => break,
            (0, 0, false) | (3501, 3501, false) => assert!(started.elapsed().as_secs() < 40),
            half_built => panic!("{half_built:?}"),
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn the_audit_finds_and_counts_what_others_have_changed() {
    let (redis, server) = start("");
    ["a", "b"].iter().for_each(|id| beat(&server, id));
    let from_the_future = r#"{"state":"OFFLINE","version":99,"key":1,"tenant":"default"}"#;
    let meddling = [
        ("SREM", "online:default", vec!["a"]),
        ("HSET", "status", vec!["a", from_the_future]),
        ("HSET", "last_seen", vec!["b", "1"]),
        ("ZADD", "deadlines", vec!["1", "ghost"]),
        ("SADD", "online:stranger", vec!["a"]),
    ];
    for (found, (command, view, arguments)) in (1..).zip(meddling) {
        wait_until_alike(&redis, &server);
        redis.call::<()>(command, (key(view), arguments));
        until(view, || server.metric("redis_drift_total") == f64::from(found));
    }
    wait_until_alike(&redis, &server);
}

#[test]
#[ignore = "needs Redis"]
fn tls_and_a_password_work_and_each_refusal_is_named() {
    let redis = Redis::start();
    let url = format!("redis.url = 'rediss://127.0.0.1:{}/2'\n", redis.tls_port);
    let ca_file = format!("redis.ca_file = '{}/ca.pem'\n", redis.directory.path().display());
    let password = format!("redis.password = '{}'\n", Redis::PASSWORD);
    for (config, cause) in [
        (format!("{url}{password}"), "redis.ca_file"),
        (format!("{url}{ca_file}"), "refused the login"),
        (format!("{url}{ca_file}redis.password = 'wrong'"), "refused the login"),
    ] {
        Server::embedded_with(&config).process.wait_for(cause);
    }
    let server =
        Server::embedded_with(&format!("{url}{ca_file}{password}redis.key_prefix = 'farm'"));
    beat(&server, "a");
    let mut connection = redis.connect();
    redis::cmd("SELECT").arg(2).exec(&mut connection).unwrap();
    until("the set", || {
        redis::Cmd::scard("farm:{0}:online:default").query(&mut connection) == Ok(1)
    });
}
