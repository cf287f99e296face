use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::{Value, json};
use stillup_presence::{Facts, Reason, Scope};
use stillup_protocol::Timestamp;
use stillup_store::{FeedEntry, Period, Store};

use crate::problem::Result;
use crate::repair::{self, DATING_ERROR, Repair};
use crate::request::{Caller, Device, Page, Query, cut_page};
use crate::{App, schemas};

#[derive(Serialize)]
pub struct Item {
    #[serde(flatten)]
    pub entry: FeedEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Repair>,
}

/// A device's transitions, newest first
#[utoipa::path(
    get, path = "/api/v1/devices/{id}/history", tag = "history", operation_id = "list_transitions",
    params(("id" = String, Path, description = "The device"), schemas::Paging),
    responses((status = 200, description = "OK", body = schemas::List<schemas::Transition>))
)]
pub async fn list(
    State(app): State<App>,
    Caller(scope): Caller,
    Device(device): Device,
    query: Query,
) -> Result<Json<Page<Item>>> {
    let query = query.only(&["limit", "cursor"])?;
    let cursor = query.cursor(|cursor| cursor.parse().ok())?;
    page(&app, &scope, &device, cursor, query.limit()?).await.map(Json)
}

pub async fn page(
    app: &App,
    scope: &Scope,
    device: &Facts,
    cursor: Option<i64>,
    limit: usize,
) -> Result<Page<Item>> {
    let (store, cursor) = (app.aggregator.store(), cursor.unwrap_or(i64::MAX));
    // The entry at the cursor is fetched again, because it ends the outage before it.
    let mut entries = store.history(device.key, cursor.saturating_add(1), limit + 2).await?;
    let mut ended = entries.first().filter(|it| it.id == cursor).map(|it| it.transition.at);
    entries.retain(|entry| entry.id != cursor);
    let next_cursor = cut_page(&mut entries, limit, |last| last.id.to_string());

    // What a device did under another tenant stays that tenant's.
    entries.retain(|entry| scope.admits(&entry.transition.tenant));
    let gateway = match &device.registration.parent {
        Some(parent) => Some(Device::find(app, scope, parent).await?.0),
        None => None,
    };
    let mut items = Vec::with_capacity(entries.len());
    for entry in entries {
        let repair =
            explain(store, device, gateway.as_ref(), &entry, ended.unwrap_or(Period::ALWAYS.to))
                .await?;
        ended = Some(entry.transition.at);
        items.push(Item { entry, repair });
    }
    Ok(Page { items, next_cursor })
}

/// `to` is the time of the device's next transition.
async fn explain(
    store: &dyn Store,
    device: &Facts,
    gateway: Option<&Facts>,
    FeedEntry { id, transition }: &FeedEntry,
    to: Timestamp,
) -> Result<Option<Repair>> {
    let (Some(reason), Some(from)) =
        (transition.reason.filter(|it| *it != Reason::Manual), transition.last_seen)
    else {
        return Ok(None);
    };
    let outage = Period { from, to };
    let around = |outage: Period| Period {
        from: outage.from - DATING_ERROR,
        to: to + transition.timeout + DATING_ERROR,
    };
    let Some(gateway) = gateway else {
        return Ok(repair::of_gateway(&store.observations(device, around(outage)).await?, outage));
    };
    let mut its = None;
    if reason == Reason::Gateway {
        // The gateway's own verdict is the one just before.
        let verdict = store.history(gateway.key, *id, 1).await?.pop();
        let outage =
            Period { from: verdict.and_then(|it| it.transition.last_seen).unwrap_or(from), to };
        its = repair::of_gateway(&store.observations(gateway, around(outage)).await?, outage);
    }
    // Read last, so that a backlog which lands meanwhile cannot show the link and miss the sensor.
    let own = store.observations(device, around(outage)).await?;
    Ok(repair::of_sensor(&own, outage, transition.timeout).or(its))
}

/// The spells in which the aggregator was not listening, newest first
#[utoipa::path(
    get, path = "/api/v1/unobserved", tag = "history", operation_id = "list_spells",
    params(schemas::Range, schemas::Paging),
    responses((status = 200, description = "OK", body = schemas::List<schemas::Spell>))
)]
pub async fn unobserved(State(app): State<App>, query: Query) -> Result<Json<Page<Value>>> {
    let query = query.only(&["from", "to", "limit", "cursor"])?;
    let (mut period, limit) = (query.period()?, query.limit()?);
    period.to = query.cursor(|cursor| cursor.parse().ok().map(Timestamp))?.unwrap_or(period.to);
    let mut spells = app.aggregator.store().spells(period, limit + 1).await?;
    let next_cursor = cut_page(&mut spells, limit, |last| (last.from.0 - 1).to_string());
    let items = spells.iter().map(|spell| json!({ "from": spell.from, "to": spell.to })).collect();
    Ok(Json(Page { items, next_cursor }))
}
