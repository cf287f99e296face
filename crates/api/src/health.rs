use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use stillup_presence::{self as presence, Scope};
use stillup_store::DeliveryState;

use crate::App;
use crate::problem::{Problem, Result};

pub async fn alive() -> Json<Value> {
    Json(json!({ "status": "alive" }))
}

pub async fn ready(State(app): State<App>) -> Result<Json<Value>> {
    match &*app.aggregator.readiness().problems {
        [] => Ok(Json(json!({ "status": "ready" }))),
        problems => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, problems.join("; "))),
    }
}

/// Prometheus's text format.
pub async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    let (metrics, readiness) = (app.aggregator.metrics(), app.aggregator.readiness());
    let counts = app.aggregator.store().counts(&Scope::All).await?;
    let states = presence::State::ALL.iter().map(|state| (state.as_str(), counts.of(*state)));
    let mut notices = [const { Vec::new() }; DeliveryState::ALL.len()];
    let mut failing = Vec::new();
    for name in app.aggregator.notifiers() {
        let store = app.aggregator.store();
        let (counts, latest) = (
            store.notice_counts(name).await?,
            store.deliveries(Some(name), None, i64::MAX, 1).await?,
        );
        notices.iter_mut().zip(counts).for_each(|(samples, count)| samples.push((&**name, count)));
        failing.push((&**name, u64::from(latest.first().is_some_and(|it| it.error.is_some()))));
    }
    let [pending, sent, failed] = notices.map(Vec::into_iter);
    let flag = |set: bool| [("", u64::from(set))].into_iter();
    let text = [
        family("messages_total", "Messages from devices.", "kind", metrics.messages()),
        family(
            "rejects_total",
            "Messages wholly or partly passed over.",
            "cause",
            metrics.rejects(),
        ),
        family("devices", "Devices by state.", "state", states),
        family("listening", "1 while silence counts.", "", flag(readiness.listening)),
        family("notices_pending", "Notices that wait in the outbox.", "notifier", pending),
        family("notices_sent", "Notices delivered, within retention.", "notifier", sent),
        family("notices_failed", "Notices given up, within retention.", "notifier", failed),
        family(
            "notifier_failing",
            "1 if its latest attempt failed.",
            "notifier",
            failing.into_iter(),
        ),
        family("storing", "1 while commits succeed.", "", flag(readiness.storing)),
    ];
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text.concat()))
}

fn family<'l>(
    name: &str,
    help: &str,
    label: &str,
    samples: impl Iterator<Item = (&'l str, u64)>,
) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let head = format!("# HELP stillup_{name} {help}\n# TYPE stillup_{name} {kind}\n");
    let samples = samples.map(|(value, count)| match label {
        "" => format!("stillup_{name} {count}\n"),
        _ => format!("stillup_{name}{{{label}=\"{value}\"}} {count}\n"),
    });
    std::iter::once(head).chain(samples).collect()
}
