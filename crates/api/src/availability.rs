//! Availability of one device, or of many with the worst first.

use std::time::SystemTime;

use axum::Json;
use axum::extract::State;

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use stillup_presence::{Facts, Refusal, Scope};
use stillup_protocol::{Span, Timestamp, words};
use stillup_store::{DeviceFilter, Period};

use crate::problem::{Problem, Result};
use crate::request::{Caller, Id, Query};
use crate::uptime::{Share, Stretches, Uptime};
use crate::{App, schemas, spreadsheet};

const DEFAULT_RANGE: Span = Span::hours(30 * 24);
const PAGE: usize = 1000;
const MAX_DEVICES: usize = 200_000;
const MAX_SPELLS: usize = 1_000_000;
const TEXT_COLUMNS: [&str; 5] = ["id", "name", "tenant", "region", "type"];

words! {
    enum Format {
        Json = "json",
        Csv = "csv",
    }
}

/// The last 30 days, for the ends that are not given.
fn range(query: &Query) -> Result<Period> {
    let Period { from, to } = query.period()?;
    let to =
        if to == Period::ALWAYS.to { Timestamp::from(SystemTime::now()).max(from) } else { to };
    Ok(Period { from: if from == Period::ALWAYS.from { to - DEFAULT_RANGE } else { from }, to })
}

/// The parts of `period` of which nothing is known.
pub async fn unobserved(app: &App, period: Period) -> Result<Stretches> {
    let store = app.aggregator.store();
    let known_until = match app.aggregator.readiness().listening {
        true => SystemTime::now().into(),
        false => store.resume().await?.checkpoint.map_or(period.from, |checkpoint| checkpoint.wall),
    };
    let spells = store
        .spells(period, MAX_SPELLS)
        .await?
        .into_iter()
        .map(|it| Period { from: it.from, to: it.to });
    let unknown = [
        Period { to: store.history_begins().await?, ..period },
        Period { from: known_until, ..period },
    ];
    Ok(Stretches::new(spells.chain(unknown).collect()))
}

async fn measure(
    app: &App,
    scope: &Scope,
    mut filter: DeviceFilter,
    period: Period,
) -> Result<Vec<(Facts, Uptime)>> {
    let store = app.aggregator.store();
    let (unobserved, windows) =
        (unobserved(app, period).await?, store.windows(scope, period.from).await?);
    let mut measured = Vec::new();
    filter.limit = PAGE;
    loop {
        let page = store.timelines(scope, filter.clone(), period).await?;
        filter.after =
            page.last().filter(|_| page.len() == PAGE).map(|last| last.device.id.to_string());
        for timeline in page {
            let uptime = Uptime::of(&timeline, period, &unobserved, &windows);
            measured.push((timeline.device, uptime));
        }
        if measured.len() > MAX_DEVICES {
            return Err(Problem::field(
                "region",
                format!("a report takes {MAX_DEVICES} devices; narrow it"),
            ));
        } else if filter.after.is_none() {
            return Ok(measured);
        }
    }
}

fn describe(uptime: &Uptime, mut object: Value) -> Value {
    for share in Share::ALL {
        object[share.as_str()] = uptime.spans[*share as usize].json_secs();
    }
    object["availability"] = uptime.availability().map(|share| (share * 1e6).round() / 1e6).into();
    object["outages"] = uptime.outages.into();
    object["longest_outage_s"] = uptime.longest_outage.json_secs();
    object
}

fn item((device, uptime): &(Facts, Uptime)) -> Value {
    let (id, name, it) = (&device.id, &device.name, &device.registration);
    describe(
        uptime,
        json!({ "id": id, "name": name, "tenant": it.tenant, "region": it.region, "type": it.kind }),
    )
}

/// A device's availability, by default over 30 days
#[utoipa::path(
    get, path = "/api/v1/devices/{id}/availability", tag = "availability", operation_id = "show_availability",
    params(("id" = String, Path, description = "The device"), schemas::Range),
    responses((status = 200, description = "OK", body = schemas::DeviceAvailability))
)]
pub async fn of_device(
    State(app): State<App>,
    Caller(scope): Caller,
    Id(id): Id,
    query: Query,
) -> Result<Json<Value>> {
    let period = range(&query.only(&["from", "to"])?)?;
    let filter = DeviceFilter { id: Some(id.to_string()), ..DeviceFilter::default() };
    let mut answer =
        item(&measure(&app, &scope, filter, period).await?.pop().ok_or(Refusal::NotFound)?);
    (answer["from"], answer["to"]) = (json!(period.from), json!(period.to));
    Ok(Json(answer))
}

/// The availability of many devices, worst first
#[utoipa::path(
    get, path = "/api/v1/availability", tag = "availability", operation_id = "report_availability",
    params(("tenant" = Option<String>, Query), ("region" = Option<String>, Query),
        ("type" = Option<String>, Query),
        ("parent" = Option<String>, Query), ("limit" = Option<u32>, Query),
        ("format" = Option<String>, Query, description = "`json`, or `csv` for every device"), schemas::Range),
    responses((status = 200, description = "OK", body = schemas::AvailabilityReport))
)]
pub async fn of_many(
    State(app): State<App>,
    Caller(scope): Caller,
    query: Query,
) -> Result<Response> {
    let query =
        query.only(&["tenant", "region", "type", "parent", "from", "to", "limit", "format"])?;
    let (period, limit, format) = (range(&query)?, query.limit()?, query.get("format")?);
    let devices = worst_first(&app, &scope, query.device_filter()?, period).await?;
    if format == Some(Format::Csv) {
        return Ok(spreadsheet::download("availability", csv(&devices)));
    }
    let items: Vec<_> = devices.iter().take(limit).map(item).collect();
    let whole =
        json!({ "from": period.from, "to": period.to, "devices": devices.len(), "items": items });
    Ok(Json(describe(&mean(&devices, period), whole)).into_response())
}

pub async fn worst_first(
    app: &App,
    scope: &Scope,
    filter: DeviceFilter,
    period: Period,
) -> Result<Vec<(Facts, Uptime)>> {
    let _turn = app.reports.acquire().await;
    let mut devices = measure(app, scope, filter, period).await?;
    devices.sort_by(|a, b| {
        a.1.availability().unwrap_or(2.0).total_cmp(&b.1.availability().unwrap_or(2.0))
    });
    Ok(devices)
}

/// The shares of the mean device, which sum to the range as one device's do, and all outages.
pub fn mean(devices: &[(Facts, Uptime)], period: Period) -> Uptime {
    let uptimes = || devices.iter().map(|(_, uptime)| uptime);
    let total =
        |share: usize| uptimes().map(|uptime| i128::from(uptime.spans[share].0)).sum::<i128>();
    let mut spans =
        std::array::from_fn(|share| Span((total(share) / devices.len().max(1) as i128) as i64));
    let rounded_off = period.to - period.from - Span(spans.iter().map(|span| span.0).sum());
    let largest =
        (0..spans.len()).max_by_key(|share| (spans[*share], *share == Share::Unobserved as usize));
    spans[largest.unwrap_or_default()] += rounded_off;
    let longest_outage = uptimes().map(|uptime| uptime.longest_outage).max().unwrap_or_default();
    Uptime { spans, outages: uptimes().map(|uptime| uptime.outages).sum(), longest_outage }
}

fn csv(devices: &[(Facts, Uptime)]) -> String {
    let shares = Share::ALL.iter().map(|share| share.as_str());
    let columns: Vec<&str> = TEXT_COLUMNS
        .into_iter()
        .chain(["availability"])
        .chain(shares)
        .chain(["outages", "longest_outage_s"])
        .collect();
    let row = |item: Value| spreadsheet::row(columns.iter().map(|column| &item[column]));
    spreadsheet::head(&columns) + &devices.iter().map(item).map(row).collect::<String>()
}
