use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::value::RawValue;
use stillup_protocol::Timestamp;

use crate::App;
use crate::problem::Result;
use crate::request::{Device, Page, Query, cut_page};

#[derive(Serialize)]
pub struct Item {
    at: Timestamp,
    values: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    time_uncertain: bool,
}

pub async fn list(
    State(app): State<App>,
    Device(device): Device,
    query: Query,
) -> Result<Json<Page<Item>>> {
    let query = query.only(&["from", "to", "limit", "cursor"])?;
    let (mut period, limit) = (query.period()?, query.limit()?);
    let cursor = query.cursor(|cursor| {
        let (at, id) = cursor.split_once('_')?;
        Some((Timestamp(at.parse().ok()?), id.parse().ok()?))
    })?;
    let before;
    (period.to, before) = cursor.unwrap_or((period.to, i64::MAX));
    let mut readings =
        app.aggregator.store().readings(device.key, period, before, limit + 1).await?;
    let next_cursor = cut_page(&mut readings, limit, |last| format!("{}_{}", last.at.0, last.id));
    let items = readings.into_iter().map(|reading| Item {
        at: reading.at,
        values: RawValue::from_string(reading.values).ok(),
        time_uncertain: reading.uncertain,
    });
    Ok(Json(Page { items: items.collect(), next_cursor }))
}
