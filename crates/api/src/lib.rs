//! The HTTP API.

mod availability;
mod devices;
mod events;
mod health;
mod history;
mod incidents;
mod maintenance;
mod metrics;
mod problem;
mod readings;
mod repair;
mod request;
mod uptime;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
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
    /// Large reports take turns, so that they leave the store's readers to other queries.
    reports: Arc<Semaphore>,
}

/// Serves until `stop` is cancelled, then lets the requests in hand finish.
pub async fn serve(listener: TcpListener, aggregator: Handle, stop: CancellationToken) {
    let event_streams = Arc::new(Semaphore::new(MAX_EVENT_STREAMS));
    let app =
        App { aggregator, stop: stop.clone(), event_streams, reports: Arc::new(Semaphore::new(1)) };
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
        .route("/api/v1/readings", get(readings::feed))
        .route("/api/v1/status", post(devices::status))
        .route("/api/v1/counts", get(devices::counts))
        .route("/api/v1/events", get(events::stream))
        .route("/api/v1/unobserved", get(history::unobserved))
        .route("/api/v1/devices/{id}/availability", get(availability::of_device))
        .route("/api/v1/availability", get(availability::of_many))
        .route("/api/v1/incidents", get(incidents::list))
        .route("/api/v1/incidents/{id}", get(incidents::show))
        .route("/api/v1/incidents/{id}/acknowledge", post(incidents::acknowledge))
        .route("/api/v1/maintenance", get(maintenance::list).post(maintenance::create))
        .route("/api/v1/maintenance/{id}", delete(maintenance::end))
        .route("/api/v1/notifiers", get(incidents::notifiers))
        .route("/api/v1/notifications", get(incidents::deliveries))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(metrics::show))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "no such route; try /api/v1/devices")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(app)
}
