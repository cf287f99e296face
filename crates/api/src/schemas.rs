//! What the OpenAPI document says of parameters and answers. A black-box test holds real answers
//! against it.

#![expect(dead_code, reason = "these types only describe JSON that is made elsewhere")]

use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// A `next_cursor` from the same route.
    cursor: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Range {
    #[param(format = DateTime)]
    from: Option<String>,
    #[param(format = DateTime)]
    to: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeviceFilter {
    /// ONLINE, OFFLINE, RECOVERING or INACTIVE.
    state: Option<String>,
    tenant: Option<String>,
    region: Option<String>,
    r#type: Option<String>,
    parent: Option<String>,
    /// The start of an id or a name, in any case.
    q: Option<String>,
}

#[derive(ToSchema)]
#[schema(format = DateTime)]
pub struct Time(String);

#[derive(ToSchema)]
#[schema(rename_all = "UPPERCASE")]
pub enum State {
    Inactive,
    Online,
    Recovering,
    Offline,
}

#[derive(ToSchema)]
#[schema(rename_all = "UPPERCASE")]
pub enum Reason {
    Timeout,
    Lwt,
    Shutdown,
    Gateway,
    Manual,
}

#[derive(ToSchema)]
pub struct List<T> {
    items: Vec<T>,
    next_cursor: Option<String>,
}

/// RFC 9457.
#[derive(ToSchema)]
pub struct Problem {
    r#type: String,
    title: String,
    status: u16,
    detail: String,
    /// The parameter at fault.
    field: Option<String>,
}

#[derive(ToSchema)]
pub struct Device {
    id: String,
    name: Option<String>,
    tenant: String,
    region: Option<String>,
    r#type: Option<String>,
    profile: String,
    /// A sensor's gateway.
    parent: Option<String>,
    state: State,
    offline_reason: Option<Reason>,
    last_seen: Option<Time>,
    state_changed: Time,
    /// The period that an operator set.
    period_s: Option<f64>,
    period_in_force_s: f64,
    timeout_s: f64,
    /// While RECOVERING: `counted` and `needed`.
    confirmations: Option<Value>,
    /// Its broker connection is what makes it ONLINE.
    by_connection: bool,
    /// That connection may have changed unseen.
    unverified: bool,
    /// Its `version`, and whether it is `acknowledged`.
    config: Option<Value>,
    fault: Option<String>,
    fault_detail: Option<String>,
    firmware: Option<String>,
    rssi: Option<i32>,
    /// Records that wait in a gateway's spool.
    backlog: u32,
    dropped: u32,
    duplicate_identity: bool,
}

#[derive(ToSchema)]
pub struct Statuses {
    items: Vec<Device>,
    unknown: Vec<String>,
}

#[derive(ToSchema)]
pub struct Counts {
    online: u64,
    offline: u64,
    recovering: u64,
    inactive: u64,
    total: u64,
}

#[derive(ToSchema)]
pub struct Deleted {
    deleted: Vec<String>,
}

#[derive(ToSchema)]
pub struct Heartbeat {
    fw: Option<String>,
    rssi: Option<i32>,
    /// Seconds between its heartbeats.
    period: Option<f64>,
    conn: Option<String>,
}

#[derive(ToSchema)]
pub struct Transition {
    id: i64,
    device_id: String,
    tenant: String,
    region: Option<String>,
    parent: Option<String>,
    at: Time,
    from: State,
    to: State,
    /// HEARTBEAT, CONFIRM, or a reason.
    event: String,
    reason: Option<Reason>,
    last_seen: Option<Time>,
    timeout_s: f64,
    /// What a gateway's records say of the outage: `finding`, `at`, `fault`.
    repair: Option<Value>,
}

#[derive(ToSchema)]
pub struct Spell {
    from: Time,
    to: Time,
}

#[derive(ToSchema)]
pub struct Reading {
    id: i64,
    device_id: String,
    tenant: String,
    at: Time,
    values: Value,
    /// It was taken at `at` or earlier.
    time_uncertain: Option<bool>,
}

#[derive(ToSchema)]
pub struct ReadingsFeed {
    items: Vec<Reading>,
    /// Null once a page comes back empty at the end.
    next_cursor: Option<String>,
    /// Where to go on from, now or later.
    resume_cursor: String,
}

#[derive(ToSchema)]
pub struct Shares {
    from: Option<Time>,
    to: Option<Time>,
    up_s: f64,
    down_s: f64,
    unreachable_s: f64,
    unobserved_s: f64,
    maintenance_s: f64,
    /// Up, of all that was up, down or unreachable.
    availability: Option<f64>,
    outages: u64,
    longest_outage_s: f64,
}

#[derive(ToSchema, serde::Serialize)]
pub struct DeviceAvailability {
    id: String,
    name: Option<String>,
    tenant: String,
    region: Option<String>,
    r#type: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = Shares)]
    shares: Value,
}

/// Its shares are the mean device's.
#[derive(ToSchema, serde::Serialize)]
pub struct AvailabilityReport {
    devices: u64,
    items: Vec<DeviceAvailability>,
    #[serde(flatten)]
    #[schema(value_type = Shares)]
    shares: Value,
}

#[derive(ToSchema)]
pub struct Incident {
    id: i64,
    /// outage, bus, region, fleet, unstable, never_heard, unreadable, disk, source or deaf.
    kind: String,
    /// open or closed.
    state: String,
    device_id: Option<String>,
    name: Option<String>,
    tenant: Option<String>,
    region: Option<String>,
    r#type: Option<String>,
    parent: Option<String>,
    reason: Option<Reason>,
    fault: Option<String>,
    last_seen: Option<Time>,
    timeout_s: f64,
    opened: Time,
    closed: Option<Time>,
    /// recovered, removed or dissolved.
    ending: Option<String>,
    duration_s: Option<f64>,
    acknowledged: Option<Time>,
    notified: bool,
    flapping: bool,
    /// The cause in words, where the kind does not say it all.
    detail: Option<String>,
    /// The incident that speaks for this one.
    group: Option<i64>,
    count: u32,
    /// The first 200 of `count`.
    devices: Vec<String>,
}

#[derive(ToSchema)]
pub struct Notification {
    id: i64,
    notifier: String,
    notices: u32,
    created: Time,
    /// pending, sent or failed.
    state: String,
    attempts: u32,
    last_attempt: Option<Time>,
    next_attempt: Option<Time>,
    error: Option<String>,
}

#[derive(ToSchema)]
pub struct Notifier {
    name: String,
    pending: u64,
    sent: u64,
    failed: u64,
    error: Option<String>,
}

#[derive(ToSchema)]
pub struct Window {
    id: i64,
    tenant: String,
    device: Option<String>,
    region: Option<String>,
    from: Time,
    until: Option<Time>,
    note: Option<String>,
}

#[derive(ToSchema)]
pub struct Health {
    status: String,
    /// What is wrong, and holds up no verdict.
    warnings: Option<Vec<String>>,
}

#[derive(ToSchema)]
pub struct Cluster {
    /// Why some shards give no verdicts.
    #[schema(required)]
    problem: Option<String>,
    nodes: Vec<Node>,
    shards: Vec<Shard>,
}

#[derive(ToSchema)]
pub struct Node {
    /// New each time it joins.
    id: i64,
    name: String,
    /// member, silent or evicted.
    state: String,
    #[schema(required)]
    joined: Option<Time>,
    leader: bool,
    /// It is the one that answered.
    #[schema(rename = "self")]
    is_self: bool,
    version: String,
    shards: u32,
    devices: u64,
    /// That of its slowest shard.
    #[schema(required)]
    lag_s: Option<f64>,
    #[schema(required)]
    problem: Option<String>,
}

#[derive(ToSchema)]
pub struct Shard {
    shard: u32,
    #[schema(required)]
    node: Option<String>,
    #[schema(required)]
    node_id: Option<i64>,
    /// Rises whenever it is taken or given up.
    epoch: i64,
    listening: bool,
    /// How far its verdicts are behind.
    #[schema(required)]
    lag_s: Option<f64>,
    #[schema(required)]
    devices: Option<u64>,
}
