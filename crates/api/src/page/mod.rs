//! The web page. It is rendered here; its script only fetches it again and sends its forms.

mod availability;
mod device;
mod devices;
mod import;
mod incidents;
mod layout;
mod live;
mod overview;
mod parts;
mod past;
mod plot;
mod verdict;
mod viewer;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use self::viewer::Viewer;
use crate::App;
use crate::problem::Problem;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(overview::show))
        .route("/devices", get(devices::show))
        .route("/devices/{id}", get(device::show))
        .route("/incidents", get(incidents::list))
        .route("/incidents/{id}", get(incidents::show))
        .route("/availability", get(availability::show))
        .route("/import", get(import::show).post(import::send))
        .route("/page/changes", get(live::changes))
        .route("/page/{file}", get(layout::asset))
}

pub async fn not_found(uri: Uri, viewer: Viewer) -> Response {
    let problem = Problem::new(StatusCode::NOT_FOUND, "no such route; try /api/v1/devices");
    if viewer.is_browser && !uri.path().starts_with("/api/") {
        viewer.page(Err(problem))
    } else {
        problem.into_response()
    }
}
