//! A cluster's PostgreSQL dump, and the stream entries that came after it.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{read_json, store, write_json};
use crate::{Client, Cluster, Service, Signal, until};

const DUMP: &str = "postgres.sql";
const STREAMS: &str = "streams.json";
const SHARDS: usize = 2;
const LATE_DEVICES: [&str; 4] = ["late-1", "late-2", "late-3", "late-4"];

fn without_nodes(hook: &Service) -> Cluster {
    Cluster::start(0, &format!("cluster.shards = {SHARDS}\n{}", store::settings(hook)))
}

/// Also returns the notes that go with the dump.
fn restored(release: &Path, hook: &Service) -> (Cluster, Value) {
    let cluster = without_nodes(hook);
    cluster.postgres.restore(&release.join(DUMP));
    (cluster, read_json(&release.join("postgres.json")))
}

fn start_node(cluster: &mut Cluster, notes: &Value) {
    cluster.add_node();
    cluster.nodes[0].token = notes["tokens"][0].as_str().map(str::to_owned);
    cluster.settle();
}

fn stream_key(cluster: &Cluster, shard: usize) -> String {
    format!("stillup:{{{shard}}}:stream:{}", cluster.postgres.query("SELECT id FROM store"))
}

pub fn make_dump(release: &Path) {
    let hook = Service::start("webhook");
    let mut cluster = without_nodes(&hook);
    start_node(&mut cluster, &Value::Null);
    let notes = store::populate(&mut cluster.nodes[0], &hook);
    assert_eq!(cluster.nodes[0].process.stop(Signal::TERM), Some(0));
    std::fs::write(release.join(DUMP), cluster.postgres.dump()).unwrap();
    write_json(&release.join("postgres.json"), &notes);
}

pub fn observe_dump(release: &Path) -> Value {
    let hook = Service::start("webhook");
    let (mut cluster, notes) = restored(release, &hook);
    start_node(&mut cluster, &notes);
    store::answers(&mut cluster.nodes[0], &hook, &notes)
}

pub fn record_streams(release: &Path) {
    let (mut cluster, notes) = restored(release, &Service::start("webhook"));
    start_node(&mut cluster, &notes);
    let device = Client::connect(cluster.broker.port);
    for (n, id) in LATE_DEVICES.iter().enumerate() {
        let heartbeat = json!({ "fw": format!("2.{n}"), "conn": "a1" });
        device.publish(&format!("agri/dev/{id}/heartbeat"), heartbeat.to_string());
        device.publish(&format!("agri/dev/{id}/telemetry"), json!({ "n": n }).to_string());
        let goodbye = r#"{"status":"offline","conn":"a1","reason":"shutdown"}"#;
        device.publish(&format!("agri/dev/{id}/status"), goodbye);
    }
    cluster.nodes[0].wait_for_state("late-4", "OFFLINE/SHUTDOWN");
    assert_eq!(cluster.nodes[0].process.stop(Signal::TERM), Some(0));
    let entries = |shard| {
        let entries: Vec<(String, (String, Vec<u8>))> =
            cluster.call_redis("XRANGE", &stream_key(&cluster, shard), ("-", "+"));
        let encoded =
            |(_, (field, bytes))| json!([field, BASE64_STANDARD.encode::<Vec<u8>>(bytes)]);
        entries.into_iter().map(encoded).collect::<Value>()
    };
    write_json(&release.join(STREAMS), &(0..SHARDS).map(entries).collect());
}

/// As if the node that wrote them had stopped before any owner read them.
pub fn replay_streams(release: &Path) -> Value {
    let (mut cluster, notes) = restored(release, &Service::start("webhook"));
    cluster.postgres.query("UPDATE counters SET value = value + 1 WHERE name = 'nodes'");
    let streams = read_json(&release.join(STREAMS));
    for (shard, entries) in streams.as_array().unwrap().iter().enumerate() {
        let key = stream_key(&cluster, shard);
        for entry in entries.as_array().unwrap() {
            let bytes = BASE64_STANDARD.decode(entry[1].as_str().unwrap()).unwrap();
            cluster.call_redis::<String>("XADD", &key, ("*", entry[0].as_str(), bytes));
        }
    }
    start_node(&mut cluster, &notes);
    let node = &cluster.nodes[0];
    let essence = |id| {
        let device = node.wait_for_state(id, "OFFLINE/SHUTDOWN");
        until("its reading", || !node.readings(id).is_empty());
        let readings = node.readings(id).into_iter().map(|it| json!([it["at"], it["values"]]));
        let readings: Value = readings.collect();
        (id, json!([device["firmware"], device["last_seen"], node.story(id), readings]))
    };
    LATE_DEVICES.into_iter().map(essence).collect()
}
