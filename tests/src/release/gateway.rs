//! An agent's spool, and its conversation with the aggregator.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{TIMELESS, copy_files, read_json, write_json};
use crate::{
    Agent, Behaviour, Client, Device, Process, Proxy, Server, Signal, free_port, pause,
    soil_probes, until,
};

const CONVERSATION: &str = "conversation.json";

fn aggregator() -> Server {
    let port = free_port();
    Server::start(port, &format!("{TIMELESS}mqtt.listen = '127.0.0.1:{port}'")).ready()
}

/// A gateway that has learnt the time, then lost its link, and then one of its two probes.
fn into_an_outage(server: &Server, link: &Proxy) -> (Agent, Process) {
    let probes = Device::start(2);
    let agent = Agent::new(link.port, &soil_probes(&probes.url, 2));
    let process = agent.start();
    server.wait_for_state("gh1.soil-2", "ONLINE");
    server.ok("PUT", "devices/gh1", r#"{"period_s":2}"#);
    until("the new period", || agent.json("status")["period"] == "2s");
    pause(3.0);
    link.cut();
    pause(3.0);
    probes.set(2, Behaviour::Silent);
    pause(8.0);
    (agent, process)
}

fn readings(server: &Server) -> Value {
    let essence = |it: Value| json!([it["at"], it["values"], it["time_uncertain"]]);
    let of = |id| (id, server.readings(id).into_iter().map(essence).collect::<Value>());
    ["gh1.soil-1", "gh1.soil-2"].into_iter().map(of).collect()
}

/// What the gateway saw happen, up to its first stop.
fn observations(server: &Server) -> Value {
    let db = server.directory.path().join("stillup-data/stillup.db");
    let sql = "SELECT d.id, at, event, fault FROM observations o JOIN devices d USING (key)
               WHERE at <= (SELECT min(at) FROM observations WHERE event = 'stopped')
               ORDER BY at, d.id, event";
    let db = rusqlite::Connection::open(db).unwrap();
    let mut query = db.prepare(sql).unwrap();
    let rows = query.query_map([], |row| <(String, i64, String, Option<String>)>::try_from(row));
    rows.unwrap().map(|row| json!(row.unwrap())).collect()
}

pub fn make_spool(release: &Path) {
    let server = aggregator();
    let (agent, mut process) = into_an_outage(&server, &Proxy::to(server.mqtt_port));
    assert_eq!(process.stop(Signal::TERM), Some(0));
    copy_files(&["spool.db"], &agent.path("data"), release);
}

pub fn observe_spool(release: &Path) -> Value {
    let server = aggregator();
    let agent = Agent::new(server.mqtt_port, "");
    copy_files(&["spool.db"], release, &agent.path("data"));
    let _process = agent.start();
    let gateway = server.wait_for_state("gh1", "ONLINE");
    until("the replay", || agent.json("status")["spool"]["waiting"] == 0);
    json!({
        "timeout_s": gateway["timeout_s"],
        "dropped": agent.json("status")["spool"]["dropped"],
        "readings": readings(&server),
        "observations": observations(&server),
    })
}

pub fn record_conversation(release: &Path) {
    let server = aggregator();
    let recorder = Client::connect(server.mqtt_port).subscribe("agri/dev/#");
    let link = Proxy::to(server.mqtt_port);
    let (agent, mut process) = into_an_outage(&server, &link);
    link.restore();
    until("the replay", || agent.json("status")["spool"]["waiting"] == 0);
    assert_eq!(process.stop(Signal::TERM), Some(0));
    server.wait_for_state("gh1", "OFFLINE/SHUTDOWN");
    let line = |it: rumqttc::Publish| match str::from_utf8(&it.payload) {
        Ok(text) => json!({ "topic": it.topic, "text": text }),
        Err(_) => json!({ "topic": it.topic, "base64": BASE64_STANDARD.encode(&it.payload) }),
    };
    write_json(&release.join(CONVERSATION), &recorder.messages().into_iter().map(line).collect());
}

/// Says the agent's part again, all at once.
pub fn replay_conversation(release: &Path) -> Value {
    let server = aggregator();
    let gateway = Client::connect(server.mqtt_port).subscribe("agri/dev/gh1/ack");
    let mut asked = 0;
    for line in read_json(&release.join(CONVERSATION)).as_array().unwrap() {
        let topic = line["topic"].as_str().unwrap();
        let payload = match line["text"].as_str() {
            Some(text) => text.into(),
            None => BASE64_STANDARD.decode(line["base64"].as_str().unwrap()).unwrap(),
        };
        match topic.strip_prefix("agri/dev/gh1/").unwrap() {
            "ack" | "config" => continue,
            "report" | "backlog" => asked += 1,
            _ => {}
        }
        gateway.publish(topic, payload);
    }
    until("every acknowledgement", || gateway.messages().len() == asked);
    server.wait_for_state("gh1", "OFFLINE/SHUTDOWN");
    let acks = gateway.payloads().into_iter().map(|it| json!([it["boot"], it["up"], it["seqs"]]));
    let device = |it: Value| {
        json!([it["id"], it["parent"], it["offline_reason"], it["timeout_s"], it["fault"]])
    };
    json!({
        "acks": acks.collect::<Value>(),
        "devices": server.all("devices?").into_iter().map(device).collect::<Value>(),
        "readings": readings(&server),
        "observations": observations(&server),
    })
}
