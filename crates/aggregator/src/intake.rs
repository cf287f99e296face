//! The connection that carries devices' messages and our listening probes.
//!
//! It has a thread of its own and never waits for the shard. What it cannot hand on it drops, and
//! the next probe says so.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use stillup_mqtt::{Connection, Delivery, Error, Incoming, Message, Options};
use stillup_presence::Probe;
use stillup_protocol::{MAX_PAYLOAD_BYTES, Moment, Span, Stamp, to_json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use crate::cluster::{MARK_INTERVAL, Term};
use crate::trial::{probe_patience, swallowed, unreachable};
use crate::{Duty, Outgoing, Reject, Shared};

pub(crate) const KEEP_ALIVE_SECS: u16 = 60;
/// Enough for the five round trips to a subscription over TLS, by satellite.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const RETRY: Duration = Duration::from_millis(500);
/// Seconds without a byte from the broker before we ping it, and before we give it up.
const PING_AFTER: u32 = 5;
const DEAD_AFTER: u32 = 15;
/// Waking up costs more than a heartbeat does, so light traffic is left to gather this long.
const GATHER: Duration = Duration::from_millis(25);
const GATHER_BELOW_BYTES: usize = 12 * 1024;

pub(crate) struct Intake<Input> {
    shared: Arc<Shared>,
    role: Role,
    client_id: String,
    probe_topic: String,
    inputs: mpsc::Sender<Input>,
    acks: mpsc::Receiver<Vec<Outgoing>>,
}

pub(crate) enum Role {
    Alone,
    /// It takes a part of the traffic, by a shared subscription.
    Node(Arc<Term>),
}

pub(crate) enum Heard {
    /// Messages as they arrived, and then the probe, if one came behind them.
    Traffic {
        at: Stamp,
        messages: Vec<Message>,
        probe: Option<Probe>,
    },
    ConnectionLost,
    /// The broker sends this node no more, and all that it did send has been handed on.
    Left,
}

/// The probes of one connection. On the wire each is `[nonce, number, sent]`.
struct Probes {
    nonce: u32,
    sent: u64,
    expected: u64,
    dropped: bool,
}

impl<Input: From<Heard> + Send + 'static> Intake<Input> {
    pub fn new(
        shared: Arc<Shared>,
        role: Role,
        inputs: mpsc::Sender<Input>,
        acks: mpsc::Receiver<Vec<Outgoing>>,
    ) -> Self {
        let (client_id, name) = match &role {
            Role::Alone => (shared.client_id.clone(), shared.client_id.as_str()),
            Role::Node(term) => (term.client_id(), term.member.cluster.node.as_str()),
        };
        Self { probe_topic: shared.topics.probe(name), shared, role, client_id, inputs, acks }
    }

    pub fn spawn(self, stop: CancellationToken) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let run = move || runtime.block_on(stop.run_until_cancelled(self.run()));
        std::thread::Builder::new().name("intake".to_owned()).spawn(run).map(drop)
    }

    async fn run(mut self) {
        // A stall shows by itself, because no probe returns.
        let task = self.shared.supervise("the intake", Duty::Alerting);
        loop {
            match task.run(self.listen()).await {
                Some(Ok(())) => return drop(self.inputs.send(Heard::Left.into()).await),
                Some(Err(error)) => self.complain(unreachable(&self.shared.broker, &error)),
                None => {}
            }
            let was_subscribed = take(&mut self.shared.health.signs().subscribed);
            if was_subscribed && self.inputs.send(Heard::ConnectionLost.into()).await.is_err() {
                return;
            }
            tokio::time::sleep(RETRY).await;
            // Another node may have ended the connection to evict this one.
            if let Role::Node(term) = &self.role {
                term.renewed_from_now().await;
            }
        }
    }

    fn filters(&self) -> Vec<String> {
        let Shared { topics, client_id, rules, .. } = &*self.shared;
        let rules = self.shared.without_refused_sources(&rules.borrow());
        match self.role {
            Role::Alone => rules.filters(topics, client_id),
            Role::Node(_) => {
                rules.shared_filters(topics, client_id, &self.client_id, &self.probe_topic)
            }
        }
    }

    fn complain(&self, problem: String) {
        if self.shared.health.signs().broker_error.replace(problem.clone()).as_ref()
            != Some(&problem)
        {
            tracing::warn!("{problem}; verdicts are paused until it is mended");
        }
    }

    /// Ends without an error only when a node leaves.
    async fn listen(&mut self) -> Result<(), Error> {
        let Shared { broker, rules, .. } = &*self.shared;
        let (scan_interval, leaving) = match &self.role {
            Role::Alone => (rules.borrow().presence.scan_interval, CancellationToken::new()),
            Role::Node(term) => (MARK_INTERVAL, term.leaving.clone()),
        };
        let options = Options::new(&self.client_id, KEEP_ALIVE_SECS, MAX_PAYLOAD_BYTES);
        let mut connection = Connection::open_within(CONNECT_TIMEOUT, broker, options).await?;
        let (mut rules, mut refused) = (rules.subscribe(), self.shared.refused_sources.subscribe());
        let mut filters = self.filters();
        connection.subscribe(filters.clone())?;

        let mut probes = Probes { nonce: rand::random(), sent: 0, expected: 0, dropped: false };
        let (mut scans, mut seconds) = (every(scan_interval), every(Span::secs(1)));
        // Counted in ticks, so that a stall of our own does not pass for the broker's.
        let (mut quiet, mut since_probe, mut unanswered, mut subscribed) = (0, 0, 0, false);
        let mut subscribing = Duration::ZERO;
        let mut last_probe = None;
        while last_probe.is_none_or(|last| probes.expected <= last) {
            tokio::select! {
                incoming = connection.next() => {
                    quiet = 0;
                    subscribed |= self.read(&mut connection, incoming?, &mut probes)?;
                }
                _ = scans.tick(), if subscribed => {
                    since_probe = 0;
                    let probe = probes.next(self.shared.clock.now().moment);
                    connection.publish(self.probe_topic.clone(), probe, Delivery::AtMostOnce)?;
                }
                () = leaving.cancelled(), if last_probe.is_none() => {
                    // The next probe comes behind all that the broker has given this node.
                    resubscribe(&mut connection, &filters, &filters[filters.len() - 1..])?;
                    last_probe = Some(probes.sent);
                }
                () = either_changed(&mut rules, &mut refused), if last_probe.is_none() => {
                    let new = self.filters();
                    resubscribe(&mut connection, &filters, &new)?;
                    filters = new;
                }
                Some(acks) = self.acks.recv() => for Outgoing { topic, payload } in acks {
                    // With a full outbox it is dropped, and the gateway sends again.
                    let _ = connection.publish(topic, payload, Delivery::AtMostOnce);
                },
                _ = seconds.tick() => {
                    (quiet, since_probe) = (quiet + 1, since_probe + 1);
                    subscribing += Duration::from_secs((!subscribed).into());
                    unanswered += u64::from(subscribed && probes.expected == 0);
                    if unanswered > probe_patience(subscribing).as_secs() && probes.expected == 0 {
                        self.complain(swallowed(broker, &self.probe_topic));
                    }
                    if quiet >= DEAD_AFTER {
                        return Err(Error::Timeout);
                    } else if quiet == PING_AFTER || since_probe % PING_AFTER == 0 {
                        connection.ping()?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Hands on all that has arrived. True if that included the answer to our subscription.
    fn read(
        &self,
        connection: &mut Connection,
        first: Incoming,
        probes: &mut Probes,
    ) -> Result<bool, Error> {
        let at = self.shared.clock.now();
        let hand_on = |messages: Vec<Message>, probe, probes: &mut Probes| {
            let count = messages.len();
            if self.inputs.try_send(Heard::Traffic { at, messages, probe }.into()).is_err() {
                self.shared.metrics.reject(Reject::Overload, count);
                self.shared.health.signs().overloaded_at = Some(at.moment);
                probes.dropped = true;
            }
        };
        let (mut messages, mut bytes, mut subscribed) = (Vec::new(), 0, false);
        let mut next = Some(first);
        while let Some(incoming) = next {
            match incoming {
                Incoming::Message(message) if message.topic == self.probe_topic => {
                    // Any other is from `stillup check --connect`.
                    if let Some(probe) = probes.returned(&message) {
                        // Again, because the intake of a node's former term may have ended late.
                        self.shared.health.signs().subscribed = true;
                        if self.shared.health.signs().broker_error.take().is_some() {
                            tracing::info!("connected to the broker at {}", self.shared.broker.url);
                        }
                        self.shared.metrics.broker_round_trip.observe(at.moment - probe.sent);
                        hand_on(take(&mut messages), Some(probe), probes);
                    }
                }
                Incoming::Message(message) => {
                    let payload = message.payload.as_ref().map_or(MAX_PAYLOAD_BYTES, |it| it.len());
                    bytes += message.topic.len() + payload;
                    messages.push(message);
                }
                Incoming::Unreadable => self.shared.metrics.reject(Reject::BadTopic, 1),
                Incoming::Subscribed => subscribed = true,
                Incoming::PublishAcknowledged | Incoming::Unsubscribed | Incoming::Pong => {}
            }
            next = connection.buffered()?;
        }
        if !messages.is_empty() {
            hand_on(messages, None, probes);
        }
        if subscribed {
            self.shared.health.signs().subscribed = true;
        }
        if (1..GATHER_BELOW_BYTES).contains(&bytes) {
            // Blocking is the point: an awaited sleep would still wake for every packet.
            std::thread::sleep(GATHER);
        }
        Ok(subscribed)
    }
}

async fn either_changed<A, B>(one: &mut watch::Receiver<A>, other: &mut watch::Receiver<B>) {
    tokio::select! {
        _ = one.changed() => {}
        _ = other.changed() => {}
    }
}

/// The new ones first, so that no message falls between the two.
fn resubscribe(connection: &mut Connection, old: &[String], new: &[String]) -> Result<(), Error> {
    for added in new.iter().filter(|filter| !old.contains(filter)) {
        connection.subscribe([added.clone()])?;
    }
    old.iter()
        .filter(|filter| !new.contains(filter))
        .try_for_each(|gone| connection.unsubscribe(gone.clone()))
}

impl Probes {
    fn next(&mut self, now: Moment) -> Vec<u8> {
        self.sent += 1;
        to_json(&(self.nonce, self.sent - 1, now))
    }

    /// `None` for anything but a new probe of this connection.
    fn returned(&mut self, message: &Message) -> Option<Probe> {
        let (nonce, number, sent): (u32, u64, Moment) =
            serde_json::from_slice(message.payload.as_ref()?).ok()?;
        if nonce != self.nonce || !(self.expected..self.sent).contains(&number) {
            return None;
        }
        let in_turn = std::mem::replace(&mut self.expected, number + 1) == number;
        Some(Probe { sent, intact: !take(&mut self.dropped) && in_turn })
    }
}

pub(crate) fn every(period: Span) -> Interval {
    let mut interval = tokio::time::interval(period.duration());
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_tells_of_anything_dropped_before_it() {
        let mut probes = Probes { nonce: 7, sent: 0, expected: 0, dropped: false };
        let sent: Vec<_> = (0..5).map(|at| probes.next(Moment(at))).collect();
        let intact = |probes: &mut Probes, payload: &[u8]| {
            let payload = Some(payload.to_vec().into());
            let message = Message { topic: String::new(), payload, retained: false };
            probes.returned(&message).map(|probe| probe.intact)
        };
        assert_eq!(intact(&mut probes, &sent[0]), Some(true));
        assert_eq!(intact(&mut probes, &sent[2]), Some(false), "the broker dropped one");
        assert_eq!(intact(&mut probes, &sent[2]), None, "a repeat");
        assert_eq!(intact(&mut probes, b"[8,3,0]"), None, "another connection's");
        probes.dropped = true;
        assert_eq!(intact(&mut probes, &sent[3]), Some(false), "we dropped messages");
        assert_eq!(intact(&mut probes, &sent[4]), Some(true));
    }
}
