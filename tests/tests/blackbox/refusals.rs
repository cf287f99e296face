//! What stands between a notice and the service that it is for.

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
