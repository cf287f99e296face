//! Keeps a page of another site from acting through its visitor's browser.

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::problem::Problem;

pub async fn refuse_other_sites(request: Request, next: Next) -> Response {
    if !request.method().is_safe() && is_from_another_site(request.headers()) {
        return Problem::new(
            StatusCode::FORBIDDEN,
            "a page of another site may change nothing here",
        )
        .into_response();
    }
    next.run(request).await
}

/// Programs send neither header. Browsers send the first only to HTTPS and to loopback.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    match (text("sec-fetch-site"), text(header::ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin
            .split_once("://")
            .is_none_or(|(_, host)| Some(host) != text(header::HOST.as_str())),
        (None, None) => false,
    }
}
