//! If deaths cannot be told, `/readyz` and the dead man's URL say so.

use serde_json::json;
use stillup_tests::*;

use crate::alerts::summary;
use crate::cluster::SMALL;
use crate::notifiers::kill;

#[test]
fn an_incident_task_that_keeps_failing_is_not_ready_and_pings_nobody() {
    let (hook, dead_man) = (Service::start("webhook"), Service::start("ping"));
    let pings = format!("dead_man = {{ url = '{}', every = '1s' }}\n", dead_man.url());
    let server = Server::embedded_with(&(pings + &hook.section()));
    dead_man.message(0);
    let refuse =
        "CREATE TRIGGER refuse BEFORE INSERT ON incidents BEGIN SELECT raise(FAIL, 'harm'); END";
    server.database().execute_batch(refuse).unwrap();
    kill(&server, "a", json!({}));
    server.wait_for_readiness(503, "the incident task is failing");
    assert_eq!(server.metric("ready"), 0.0);
    pause(0.5);
    let pinged = dead_man.accepted().len();
    pause(3.0);
    assert_eq!(dead_man.accepted().len(), pinged);

    server.database().execute_batch("DROP TRIGGER refuse").unwrap();
    assert_eq!(summary(&hook.message(0)), "incident.opened outage a");
    dead_man.message(pinged);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn every_node_says_so_when_the_leaders_incident_task_stalls() {
    let cluster = Cluster::start(2, SMALL);
    cluster.postgres.query(
        "CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(50); RETURN NEW; END';
         CREATE TRIGGER hang BEFORE INSERT ON incidents FOR EACH ROW EXECUTE FUNCTION hang()",
    );
    kill(&cluster.nodes[0], "a", json!({}));
    for node in &cluster.nodes {
        node.wait_for_readiness(503, "the incident task has stalled");
    }
}

#[test]
fn a_notifier_that_fails_is_a_warning_until_it_delivers() {
    let hook = Service::start("webhook");
    let server = Server::embedded_with(&hook.section());
    hook.answer_next("503 Busy\r\nretry-after: 3", "");
    kill(&server, "a", json!({}));
    server.wait_for_readiness(200, "notifier webhook is failing: HTTP 503");
    server.wait_for_readiness(200, r#""warnings":[]"#);
}

#[test]
fn rows_that_cannot_be_read_stop_nothing_and_hide_no_death() {
    let hook = Service::start("webhook");
    let mut server = Server::embedded_with(&hook.section().replace("'1s'", "'600s'"));
    (0..5).for_each(|n| kill(&server, &format!("n{n}"), json!({ "region": "north" })));
    kill(&server, "in-a-bad-incident", json!({}));
    until("the incidents", || server.all("incidents?").len() == 2);
    let refuse =
        "CREATE TRIGGER refuse BEFORE INSERT ON incidents BEGIN SELECT raise(FAIL, 'harm'); END";
    server.database().execute_batch(refuse).unwrap();
    kill(&server, "in-a-bad-transition", json!({}));
    server.kill();

    let harm = r#"
        DROP TRIGGER refuse;
        UPDATE incidents SET json = replace(json, '"kind":"' || kind, '"kind":"unknown') WHERE in_group IS NULL;
        UPDATE transitions SET event = 'UNKNOWN' WHERE device_id = 'in-a-bad-transition';
        UPDATE device_status SET fault = 'unknown', offline_reason = 'UNKNOWN' WHERE device_id = 'n0';
        INSERT INTO windows (tenant, device_id, began) VALUES ('default', 'no such id', 0);
        INSERT INTO notices (notifier, json) VALUES ('webhook', 'not JSON');"#;
    server.database().execute_batch(harm).unwrap();
    let file = server.directory.path().join("stillup.toml");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("'600s'", "'1s'"))
        .unwrap();
    server.start_again();
    hook.message(2);
    let mut told: Vec<_> = hook.accepted().iter().map(summary).collect();
    told.sort();
    let outage = |id| format!("incident.opened outage in-a-bad-{id}");
    assert_eq!(told, [outage("incident"), outage("transition"), "incident.opened region".into()]);
    assert_eq!(server.all("incidents?limit=1").len(), 3);
    server.wait_for_readiness(200, "2 stored incidents cannot be read");
}
