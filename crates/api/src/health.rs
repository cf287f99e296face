use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use stillup_aggregator::Readiness;

use crate::App;
use crate::problem::{Problem, Result};

pub async fn alive() -> Json<Value> {
    Json(json!({ "status": "alive" }))
}

pub async fn ready(State(app): State<App>) -> Result<Json<Value>> {
    let Readiness { problems, warnings, .. } = app.aggregator.readiness();
    if problems.is_empty() {
        return Ok(Json(json!({ "status": "ready", "warnings": warnings })));
    }
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, [problems, warnings].concat().join("; ")))
}
