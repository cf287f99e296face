//! What stands between a notice and the service that it is for.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use stillup_tests::*;

use crate::notifiers::kill;

#[test]
fn a_robot_that_says_too_fast_or_something_unknown_gets_the_alert_again() {
    let refusals = [
        ("feishu", "400 Bad Request", r#"{"code":9499,"msg":"too many request"}"#),
        ("wecom", "200 OK", r#"{"errcode":45033}"#),
        ("dingtalk", "200 OK\r\nretry-after: 1", r#"{"errcode":660026}"#),
        ("dingtalk", "200 OK", r#"{"errcode":123456}"#),
    ];
    let robots = refusals.map(|(kind, status, body)| {
        let robot = Service::start(kind);
        robot.answer_next(status, body);
        robot
    });
    let server = Server::embedded_with(&robots.each_ref().map(Service::section).concat());
    kill(&server, "a", json!({}));
    for robot in &robots {
        assert!(robot.message(0).text.contains("OFFLINE: a") && robot.diverted().len() == 1);
    }
}

/// Runs `notify test` on one notifier.
fn send_sample(section: &str, variables: &[(&str, &str)]) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.toml"), section).unwrap();
    let mut command = program("stillup");
    command.args(["notify", "test", "--config", "a.toml"]).current_dir(&directory);
    for name in ["no_proxy", "all_proxy", "http_proxy", "https_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    run(command.envs(variables.iter().copied()))
}

#[test]
fn a_proxy_variable_is_for_its_own_scheme_and_never_for_loopback() {
    let [hook, plain, secure] = ["webhook", "proxy", "proxy"].map(Service::start);
    let [plain_url, secure_url] =
        [&plain, &secure].map(|it| it.url().split("/send").next().unwrap());
    let variables = [("HTTPS_PROXY", secure_url), ("http_proxy", plain_url)];
    send_sample(&hook.section(), &variables).success();
    assert_eq!([&hook, &plain, &secure].map(|it| it.accepted().len()), [1, 0, 0]);

    // The stand-in refuses the tunnel, so the name is never looked up.
    plain.answer_next("403 Forbidden", "");
    let elsewhere =
        send_sample("[[notify]]\nkind = 'webhook'\nurl = 'http://hook.invalid/'", &variables);
    assert_eq!((elsewhere.code, plain.diverted().len(), secure.accepted().len()), (Some(1), 1, 0));
}

#[test]
fn a_login_in_a_url_is_percent_decoded() {
    let hook = Service::start("webhook");
    send_sample(&hook.section().replace("http://", "http://me%40farm:p%40ss%3A%2F1@"), &[])
        .success();
    let login = BASE64_STANDARD.encode("me@farm:p@ss:/1");
    assert_eq!(hook.message(0).headers["authorization"], format!("Basic {login}"));
}

#[test]
fn what_waits_for_a_notifier_that_is_removed_is_given_up() {
    let hook = Service::start("webhook");
    let server = Server::embedded_with(&hook.section());
    hook.answer_next("503 Busy\r\nretry-after: 600", "");
    ["a", "b"].iter().for_each(|id| kill(&server, id, json!({})));
    until("both notices", || server.get("notifiers")["items"][0]["pending"] == 2);
    until("the refusal", || server.get("notifications")["items"][0]["error"].is_string());
    server.reload(|config| config.replace(&hook.section(), ""));
    until("both to fail", || server.all("notifications?state=failed").len() == 2);
    assert_eq!(server.get("notifications")["items"][0]["error"], "its notifier was removed");
}

#[test]
fn an_alert_that_was_given_up_is_sent_again_after_a_reload_or_a_start_if_it_still_holds() {
    let robot = Service::start("dingtalk");
    let mut server = Server::embedded_with(&robot.section());
    for refused in 1..=3 {
        robot.answer_next("200 OK", r#"{"errcode":310000,"errmsg":"sign not match"}"#);
        match refused {
            1 => kill(&server, "a", json!({})),
            2 => drop(server.reload(|config| config)),
            _ => kill(&server, "b", json!({})),
        }
        until("the refusal", || server.all("notifications?state=failed").len() == refused);
    }
    server.ok("DELETE", "devices/b", "");
    robot.message(0);
    server.kill();
    server.start_again();
    until("the alert", || robot.accepted().iter().any(|it| it.text.contains("OFFLINE: a")));
    server.reload(|config| config);
    pause(3.0);
    let alerts = robot.accepted().into_iter().filter(|it| it.text.contains("OFFLINE: "));
    assert_eq!(alerts.count(), 1);
}

#[test]
fn a_notifier_that_was_failing_is_still_a_warning_after_a_restart() {
    let hook = Service::start("webhook");
    let mut server = Server::embedded_with(&hook.section());
    hook.answer_next("503 Busy\r\nretry-after: 600", "");
    kill(&server, "a", json!({}));
    until("the refusal", || server.get("notifications")["items"][0]["error"].is_string());
    server.kill();
    server.start_again();
    server.wait_for_readiness(200, "is failing");
}
