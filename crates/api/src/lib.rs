//! The HTTP API.

mod devices;
mod events;
mod health;
mod history;
mod problem;
mod readings;
mod repair;
mod request;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use stillup_aggregator::Handle;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::problem::Problem;

const MAX_BODY_BYTES: usize = stillup_protocol::MAX_PAYLOAD_BYTES;
const MAX_EVENT_STREAMS: usize = 1000;
/// How long requests may take to finish once we are stopping.
const DRAIN: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct App {
    aggregator: Handle,
    stop: CancellationToken,
    event_streams: Arc<Semaphore>,
}

/// Serves until `stop` is cancelled, then lets the requests in hand finish.
pub async fn serve(listener: TcpListener, aggregator: Handle, stop: CancellationToken) {
    let event_streams = Arc::new(Semaphore::new(MAX_EVENT_STREAMS));
    let app = App { aggregator, stop: stop.clone(), event_streams };
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let server =
        axum::serve(listener, routes(app)).with_graceful_shutdown(stop.clone().cancelled_owned());
    let drained = async {
        stop.cancelled().await;
        tokio::time::sleep(DRAIN).await;
    };
    tokio::select! {
        _ = server.into_future() => {}
        () = drained => {}
    }
}

fn routes(app: App) -> Router {
    Router::new()
        .route("/api/v1/devices", get(devices::list))
        .route(
            "/api/v1/devices/{id}",
            get(devices::show).put(devices::register).delete(devices::remove),
        )
        .route("/api/v1/devices/{id}/heartbeat", post(devices::heartbeat))
        .route("/api/v1/devices/{id}/offline", post(devices::mark_offline))
        .route("/api/v1/devices/{id}/history", get(history::list))
        .route("/api/v1/devices/{id}/readings", get(readings::list))
        .route("/api/v1/status", post(devices::status))
        .route("/api/v1/counts", get(devices::counts))
        .route("/api/v1/events", get(events::stream))
        .route("/api/v1/unobserved", get(history::unobserved))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "no such route; try /api/v1/devices")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(app)
}
