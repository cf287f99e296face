use stillup_tests::*;

#[test]
fn a_restore_says_what_is_lost_and_hands_out_no_id_again() {
    let mut server = Server::embedded();
    let add = |server: &Server, id: &str| {
        let client = Client::connect(server.mqtt_port);
        client.publish(&format!("agri/dev/{id}/heartbeat"), r#"{"period":600}"#);
        client.publish(&format!("agri/dev/{id}/telemetry"), r#"{"level":1}"#);
        server.wait_for_state(id, "ONLINE");
        until("its reading", || !server.readings(id).is_empty());
        server.ok("POST", &format!("devices/{id}/offline"), "");
        let incident = eventually("its incident", || {
            server.get(&format!("incidents?device={id}"))["items"].get(0).cloned()
        });
        [server.history(id)[0].clone(), server.readings(id)[0].clone(), incident]
            .map(|it| it["id"].as_i64().unwrap())
    };
    add(&server, "kept");
    let backup = server.directory.path().join("backup").display().to_string();
    run(&mut server.beside(&format!("backup {backup}"))).success();
    run(&mut server.beside(&format!("backup {backup}"))).assert_refused(1, &["holds one already"]);
    run(&mut server.beside(&format!("restore {backup}"))).assert_refused(1, &["another stillup"]);
    let mut lost = add(&server, "lost");

    for _ in 0..2 {
        server.kill();
        let said = run(&mut server.beside(&format!("restore {backup}"))).success();
        assert!(said.contains("2 transitions and 1 readings"), "{said}");
        server.start_again();
        assert_eq!(
            (server.count("total"), server.story("kept")),
            (1, "ONLINE OFFLINE/MANUAL".to_owned())
        );
        let new = add(&server, "new");
        assert!(new.iter().zip(lost).all(|(new, lost)| *new > lost), "{new:?} after {lost:?}");
        assert_eq!(
            server.get(&format!("readings?cursor={}", lost[1]))["items"][0]["device_id"],
            "new"
        );
        lost = new;
    }
}

#[test]
fn a_restore_on_a_new_machine_brings_the_credentials() {
    let (old, mut new) = (Server::embedded(), Server::embedded());
    let (token, backup) =
        (old.new_token("--all-tenants --role read"), old.directory.path().join("backup"));
    run(&mut old.beside(&format!("backup {}", backup.display()))).success();
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&backup.join("stillup.db").metadata().unwrap()) & 0o77,
        0
    );
    new.kill();
    run(&mut new.beside(&format!("restore {}", backup.display()))).success();
    new.start_again();
    assert_eq!(new.call("GET", "counts", "").0, 401);
    new.token = Some(token);
    new.get("counts");
}
