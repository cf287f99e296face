//! What only PostgreSQL has: leases, and several writers.

use stillup_presence::Scope;
use stillup_protocol::Timestamp;
use stillup_store::*;
use stillup_tests::PostgreSql;

use crate::shard::Shard;

pub fn start() -> (PostgreSql, Postgres) {
    let server = PostgreSql::start();
    let postgres = Postgres::new(&server.url(), None).unwrap();
    (server, postgres)
}

#[test]
fn a_shard_is_the_crc_32_of_the_id_up_to_its_first_dot() {
    // The check value of CRC-32 is 0xCBF43926.
    assert_eq!([shard_of("123456789", 64), shard_of("123456789.soil.1", 64)], [0x26; 2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/run"]
async fn a_second_process_and_a_newer_schema_are_refused() {
    let (server, postgres) = start();
    let first = SqlStore::postgres(&postgres).await.unwrap();
    assert!(matches!(SqlStore::postgres(&postgres).await, Err(StoreError::Refused(_))));
    assert!(matches!(ClusterStore::open(&postgres, 4).await, Err(StoreError::Refused(_))));
    drop(first);
    let node = ClusterStore::open(&postgres, 4).await.unwrap();
    let refusal = ClusterStore::open(&postgres, 8).await.err().unwrap().to_string();
    assert!(refusal.contains("has 4 shards"), "{refusal}");
    drop(node);
    server.query("UPDATE store SET version = 999");
    let newer = SqlStore::postgres(&postgres).await;
    assert!(matches!(newer, Err(StoreError::Newer { found: 999, .. })));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/run"]
async fn an_evicted_node_can_write_nothing() {
    let (_server, postgres) = start();
    let cluster = ClusterStore::open(&postgres, 1).await.unwrap();
    let node = cluster.join("a".into(), Timestamp(1)).await.unwrap();
    cluster.claim(node, 1).await.unwrap();
    let seen = cluster.roster().await.unwrap();
    let [leader, owner] = [0, 1].map(|at| cluster.store(Some(seen.leases[at].0)));
    let mut shard = Shard::new(&owner);
    shard.beat("a");
    shard.commit().await;

    let renewed = cluster.renew(node, true, String::new()).await.unwrap();
    assert!(!cluster.evict(&seen.nodes[0]).await.unwrap(), "it has renewed since");
    assert!(cluster.evict(&renewed.nodes[0]).await.unwrap());
    shard.beat("b");
    assert_eq!(owner.commit(shard.batch().into()).await, Err(StoreError::Fenced));
    assert_eq!(leader.save_cursor("mqtt", 1).await, Err(StoreError::Fenced));
    assert_eq!(
        leader.commit_incidents(IncidentBatch::default().into()).await,
        Err(StoreError::Fenced)
    );
    cluster.claim(node, 1).await.unwrap();
    let after = cluster.renew(node, true, String::new()).await.unwrap();
    assert_eq!(after.nodes[0].state, NodeState::Evicted);
    assert!(after.leases.iter().all(|(_, holder)| holder.is_none()));
    assert_eq!(owner.counts(&Scope::All).await.unwrap().total(), 1);
}
