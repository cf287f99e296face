//! Links to the broker that are far or jittery, and lose nothing.

use stillup_tests::*;

use crate::alerts::everything;
use crate::cluster::SMALL;

#[test]
#[ignore = "needs Mosquitto and pymodbus; run tests/run"]
fn on_jittery_links_a_dead_probe_and_a_dead_gateway_are_one_alert_each() {
    let (broker, hook) = (Mosquitto::start(), Service::start("webhook"));
    let [cloud_link, field_link] = [(); 2].map(|()| Proxy::to(broker.port).lagging(Lag::JITTERY));
    let server = Server::external_with(cloud_link.port, &hook.section()).ready();
    let [lasting, dying] = [(); 2].map(|()| Pymodbus::on_port("rtu-over-tcp", "1"));
    let other_bus =
        soil_probes(&dying.url, 1).replace("rs485", "other").replace("soil-1", "soil-2");
    let sensors = soil_probes(&lasting.url, 1) + &other_bus;
    let agent = Agent::new(field_link.port, &format!("heartbeat.period = '2s'\n{sensors}"));
    let mut process = agent.start();
    until("the gateway and its probes", || server.count("online") == 3);
    pause(10.0);

    drop(dying);
    hook.message(0);
    pause(5.0);
    process.stop(Signal::KILL);
    hook.message(1);
    let expected = ["incident.opened outage gh1.soil-2", "incident.opened outage gh1"];
    assert_eq!(everything(&server, &hook), expected);
    assert_eq!(server.story("gh1.soil-1"), "ONLINE OFFLINE/GATEWAY");
}

fn finds_only_the_dead_device(cluster: &Cluster) {
    cluster.settle();
    let _alive = Heartbeats::start(cluster.broker.port, &["alive"], 1.0);
    Client::connect(cluster.broker.port).publish("agri/dev/dead/heartbeat", "");
    let node = &cluster.nodes[0];
    node.wait_for_state("dead", "OFFLINE/TIMEOUT");
    assert_eq!(node.story("alive"), "ONLINE");
    for node in &cluster.nodes {
        let log = node.process.stderr();
        assert!(!log.contains("access rules") && !log.contains("evicted"), "{log}");
    }
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn a_cluster_works_with_a_node_that_is_far_from_the_broker() {
    let mut cluster = Cluster::start(1, &format!("{SMALL}profile.default.period = '1s'"));
    let link = Proxy::to(cluster.broker.port).lagging(Lag::FAR);
    cluster.add_node_by(&[(cluster.broker.port, &link)]);
    finds_only_the_dead_device(&cluster);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn a_cluster_works_on_jittery_links() {
    let mut cluster = Cluster::start(0, &format!("{SMALL}profile.default.period = '1s'"));
    let links = [(); 2].map(|()| Proxy::to(cluster.broker.port).lagging(Lag::JITTERY));
    links.iter().for_each(|link| cluster.add_node_by(&[(cluster.broker.port, link)]));
    finds_only_the_dead_device(&cluster);
}
