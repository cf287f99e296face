//! What each release stored and said still opens, and means the same.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::types::Value;
use stillup_store::{ClusterStore, Credentials, Postgres, SqlStore};
use stillup_tests::PostgreSql;
use stillup_tests::release::{self, Fixture};

#[track_caller]
fn holds(fixture: Fixture) {
    let differences = fixture.differences();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_route_key_command_and_flag_is_still_there() {
    holds(release::NAMES);
}

#[test]
fn a_database_and_its_credentials_answer_as_they_did() {
    holds(release::SQLITE);
}

#[test]
fn a_spool_gives_up_the_same_records() {
    holds(release::SPOOL);
}

#[test]
fn an_old_agents_messages_mean_the_same() {
    holds(release::CONVERSATION);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn a_postgres_dump_answers_as_it_did() {
    holds(release::POSTGRES);
}

#[test]
#[ignore = "needs Mosquitto, Redis and PostgreSQL; run tests/run"]
fn an_old_nodes_stream_entries_mean_the_same() {
    holds(release::STREAMS);
}

/// For each query that names all the columns of one of `original`'s tables: its rows in `file`.
fn sqlite_rows(original: &Path, file: &Path) -> BTreeMap<String, Vec<Vec<Value>>> {
    let rows = |file: &Path, sql: &str| -> Vec<Vec<Value>> {
        let db = rusqlite::Connection::open(file).unwrap();
        let mut query = db.prepare(sql).unwrap();
        let width = query.column_count();
        let rows = query.query_map([], |row| (0..width).map(|at| row.get(at)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    };
    let selects = "SELECT printf('SELECT %s FROM %s ORDER BY %s', columns, name, columns) FROM (
                       SELECT t.name, group_concat(c.name) AS columns
                       FROM sqlite_schema t, pragma_table_info(t.name) c
                       WHERE t.type = 'table' GROUP BY t.name)";
    let select = |row: Vec<Value>| match &row[0] {
        Value::Text(sql) => (sql.clone(), rows(file, sql)),
        other => panic!("{other:?}"),
    };
    rows(original, selects).into_iter().map(select).collect()
}

#[test]
fn migrating_sqlite_keeps_every_value_of_every_row() {
    for release in release::all() {
        let [before, after] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let files = ["stillup.db", "credentials.db"];
        for (file, copy) in files.iter().flat_map(|file| [(file, &before), (file, &after)]) {
            std::fs::copy(release.join(file), copy.path().join(file)).unwrap();
        }
        SqlStore::sqlite(after.path()).unwrap();
        Credentials::open(after.path()).unwrap();
        for file in files {
            let original = before.path().join(file);
            let expected = sqlite_rows(&original, &original);
            assert!(expected.values().any(|rows| !rows.is_empty()));
            assert_eq!(sqlite_rows(&original, &after.path().join(file)), expected);
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/run"]
async fn migrating_postgres_keeps_every_value_of_every_row() {
    for release in release::all() {
        let postgres = PostgreSql::start();
        postgres.restore(&release.join("postgres.sql"));
        let selects = postgres.query(
            "SELECT format('SELECT %s FROM %s ORDER BY %1$s;', string_agg(quote_ident(column_name), ','), table_name)
             FROM information_schema.columns
             WHERE table_schema = 'public' AND (table_name, column_name) <> ('store', 'version')
             GROUP BY table_name",
        );
        let before = postgres.query(&selects);
        assert!(before.contains("一号泵"));
        ClusterStore::open(&Postgres::new(&postgres.url(), None).unwrap(), 2).await.unwrap();
        assert_eq!(postgres.query(&selects), before);
    }
}
