use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use stillup_aggregator::Readiness;

use crate::problem::{Problem, Result};
use crate::{App, schemas};

/// Whether the process runs
#[utoipa::path(
    get, path = "/healthz", tag = "health", operation_id = "check_alive",
    responses((status = 200, description = "OK", body = schemas::Health))
)]
pub async fn alive() -> Json<Value> {
    Json(json!({ "status": "alive" }))
}

/// Whether it listens and stores; if not, 503 with the cause
#[utoipa::path(
    get, path = "/readyz", tag = "health", operation_id = "check_ready",
    responses((status = 200, description = "OK", body = schemas::Health))
)]
pub async fn ready(State(app): State<App>) -> Result<Json<Value>> {
    let Readiness { problems, warnings, .. } = app.aggregator.readiness();
    if problems.is_empty() {
        return Ok(Json(json!({ "status": "ready", "warnings": warnings })));
    }
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, [problems, warnings].concat().join("; ")))
}
