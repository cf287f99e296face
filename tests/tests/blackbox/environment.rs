use stillup_tests::*;

#[test]
fn settings_come_from_the_environment_and_secrets_from_files() {
    let (directory, service) =
        (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let write = |name, text: &str| std::fs::write(directory.path().join(name), text).unwrap();
    write(
        "a.toml",
        "[profile.weak-field]\nperiod = '1m'\n[mqtt]\nurl = 'mqtt://a.example'\npassword_file = 'password'",
    );
    write("hook", &format!("http://{}/t0psecret\n", service.local_addr().unwrap()));
    let check = |variables: &[(&str, &str)]| {
        let variables = variables.iter().map(|(name, value)| (format!("STILLUP_{name}"), value));
        run(program("stillup")
            .args(["check", "--config", "a.toml"])
            .current_dir(&directory)
            .envs(variables))
    };
    check(&[]).assert_refused(2, &["line 5", "password_file: cannot read"]);
    write("password", "123456\n");
    let set = [
        ("_PROFILE__WEAK_FIELD__PERIOD", "7m"),
        ("_PROFILE__NEW__K", "4.5"),
        ("_MQTT__USERNAME", "007"),
        ("_NOTIFY__0__KIND", "webhook"),
        ("_NOTIFY__0__URL_FILE", "hook"),
    ];
    let table = check(&set).success().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(table.contains("weak-field 7m") && table.contains("new 30s 4.5"), "{table}");
    check(&[("_MQTT__USRNAME", "a")])
        .assert_refused(2, &["the environment", "did you mean `username`"]);
    check(&[("_PROFILE__DEFAULT__K", "1")])
        .assert_refused(2, &["the environment: profile.default.k"]);
    check(&[("_NOTIFY__1__KIND", "slack")]).assert_refused(2, &["count from 0"]);

    let logged = check(&[("LOG_FORMAT", "json"), ("_NOPE", "1")]).stderr;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&logged).unwrap()["level"], "ERROR");
}
