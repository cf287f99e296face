//! One stay in the cluster, from joining to leaving or being evicted.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use stillup_protocol::{Moment, Span};
use stillup_store::{Lease, StoreError};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::keeper::{self, Known};
use super::router::Router;
use super::summary::ShardSigns;
use super::{HELD_FOR, MARK_INTERVAL, MARK_PATIENCE, Member, leader, news, owner, steward};
use crate::intake::{Heard, Intake, RETRY, Role};
use crate::views::Lookup;
use crate::writer::Writer;
use crate::{INPUT_QUEUE, LOOKUP_QUEUE, OUTGOING_QUEUE, Shared, joined, spawn_apart, try_sharing};

/// Reads of the streams, and commands, that may wait for the shards.
const OWNER_QUEUE: usize = 256;
/// TCP, TLS twice, the login, the subscription and the probe.
const ROUND_TRIPS_TO_FIRST_PROBE: i64 = 6;

pub(crate) struct Term {
    pub member: Arc<Member>,
    /// The id that the database gave it.
    pub(super) node: i64,
    pub leaving: CancellationToken,
    pub(super) ended: CancellationToken,
    /// One of its tasks cannot go on, so the node starts afresh in a new term.
    broken: CancellationToken,
    pub(super) heard: mpsc::Sender<Heard>,
    pub(super) inputs: mpsc::Sender<owner::Input>,
    pub(super) lookups: mpsc::Sender<Lookup>,
    known: watch::Sender<Arc<Known>>,
    sound_until: Mutex<Option<Moment>>,
    load_problem: Mutex<Option<String>>,
    shards: Mutex<BTreeMap<Lease, ShardSigns>>,
}

/// Joins, and again after each eviction, until `stop`.
pub(super) async fn serve_terms(
    member: Arc<Member>,
    stop: CancellationToken,
) -> Result<(), StoreError> {
    while let Some((node, round_trip)) = stop.run_until_cancelled(join(&member)).await {
        tracing::info!("joined the cluster as node {node}");
        let ended = serve(&member, node, round_trip, &stop).await;
        member.term.send_replace(None);
        let mut signs = member.shared.health.signs();
        (signs.subscribed, signs.listening_until) = (false, None);
        (signs.committing_since, signs.store_error) = (None, None);
        ended?;
    }
    Ok(())
}

/// Only when it can do its part, because every shard waits for a node that has joined. Returns its
/// id, and its round trip to the broker.
async fn join(member: &Member) -> (i64, Span) {
    let Shared { broker, topics, client_id, rules, health, clock, .. } = &*member.shared;
    let (name, mut last_problem) = (&member.cluster.node, None);
    loop {
        let rules = member.shared.without_refused_sources(&rules.borrow());
        let trial = try_sharing(broker, topics, client_id, &rules, name).await;
        let mut problem = trial.clone().err();
        health.signs().broker_error.clone_from(&problem);
        let streams =
            try_join_all((0..member.cluster.shards).map(|it| member.streams.newest(it))).await;
        member.note_streams(streams.as_ref().err());
        if let Ok(round_trip) = trial
            && streams.is_ok()
        {
            health.signs().renewing_since.get_or_insert(clock.now().moment);
            match member.store.join(name.to_string(), clock.now().wall).await {
                Ok(node) => return (node, round_trip.into()),
                Err(error) => problem = Some(error.to_string()),
            }
            health.signs().renewal_error.clone_from(&problem);
        }
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!("cannot join the cluster yet: {problem}");
        }
        last_problem = problem;
        sleep(RETRY).await;
    }
}

async fn serve(
    member: &Arc<Member>,
    node: i64,
    round_trip: Span,
    stop: &CancellationToken,
) -> Result<(), StoreError> {
    let (heard, heard_queue) = mpsc::channel(INPUT_QUEUE);
    let (inputs, input_queue) = mpsc::channel(OWNER_QUEUE);
    let (lookups, lookup_queue) = mpsc::channel(LOOKUP_QUEUE);
    let (acks, ack_queue) = mpsc::channel(OUTGOING_QUEUE);
    let term = Arc::new(Term {
        member: member.clone(),
        node,
        leaving: CancellationToken::new(),
        ended: CancellationToken::new(),
        broken: CancellationToken::new(),
        heard,
        inputs,
        lookups,
        known: watch::Sender::default(),
        sound_until: Mutex::default(),
        load_problem: Mutex::default(),
        shards: Mutex::default(),
    });
    member.term.send_replace(Some(term.clone()));
    let (_end, handing_over) = (term.ended.clone().drop_guard(), CancellationToken::new());
    let writer = Writer { shared: member.shared.clone(), acks, stop: handing_over.clone() };
    let owner = owner::run(term.clone(), writer, input_queue, lookup_queue);
    let mut owner = spawn_apart(term.ended.clone().run_until_cancelled_owned(owner));
    let mut keeper = term.spawn(keeper::renew_until_evicted(term.clone()));
    let leader = term.spawn(leader::lead_when_chosen(term.clone()));
    term.spawn(steward::run(term.clone()));
    term.spawn(news::deliver_commands(term.clone()));
    let intake =
        Intake::new(member.shared.clone(), Role::Node(term.clone()), term.heard.clone(), ack_queue);
    let (greeting, ended) = (Router::greet(term.clone()), term.ended.clone());
    let joining = term.clone();
    let router = term.spawn(async move {
        let router = greeting.await;
        // A node that is far from the broker must not be evicted before its first probe is back.
        joining.set_sound_until(joining.now() + round_trip * ROUND_TRIPS_TO_FIRST_PROBE);
        match intake.spawn(ended) {
            Ok(()) => router.run(heard_queue).await,
            Err(error) => {
                tracing::error!("cannot start the intake: {error}");
                joining.broken.cancel();
            }
        }
    });

    tokio::select! {
        biased;
        () = term.broken.cancelled() => {
            tracing::error!("a task of this node has failed; it joins again");
            sleep(RETRY).await;
            return Ok(());
        }
        _ = joined(&mut keeper) => {
            tracing::warn!("this node was evicted, after it was silent for its whole lease; it joins again");
            return Ok(());
        }
        ended = joined(&mut owner) => return ended.unwrap_or(Ok(())),
        () = stop.cancelled() => term.leaving.cancel(),
    }
    let _ = timeout(MARK_PATIENCE.duration(), router).await;
    // If no other node is left, its shards still get what it has just sent them.
    sleep((MARK_INTERVAL * 2).duration()).await;
    handing_over.cancel();
    joined(&mut owner).await.unwrap_or(Ok(()))?;
    let _ = leader.await;
    term.ended.cancel();
    // Failing that, the others evict it.
    let _ = timeout(Duration::from_secs(3), member.store.remove(node)).await;
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Term {
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.spawn_until(self.ended.clone(), work)
    }

    /// A panic in `work` ends the term. A stall shows by itself, in marks or renewals that stop.
    pub(super) fn spawn_until(
        &self,
        ended: CancellationToken,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<Option<()>> {
        let broken = self.broken.clone();
        tokio::spawn(ended.run_until_cancelled_owned(async move {
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                broken.cancel();
            }
        }))
    }

    pub fn client_id(&self) -> String {
        self.member.client_id_of(&self.member.cluster.node, self.node)
    }

    pub(super) fn now(&self) -> Moment {
        self.member.shared.clock.now().moment
    }

    pub(super) fn known(&self) -> Arc<Known> {
        self.known.borrow().clone()
    }

    pub(super) fn follow_known(&self) -> watch::Receiver<Arc<Known>> {
        self.known.subscribe()
    }

    pub(super) fn set_known(&self, known: Known) {
        self.known.send_replace(known.into());
    }

    /// Returns once a renewal that began after this call shows the node to be a member still.
    pub async fn renewed_from_now(&self) {
        let now = self.now();
        let _ = self.known.subscribe().wait_for(|known| known.asked > now).await;
    }

    pub(super) fn is_held(&self) -> bool {
        self.now() - self.known.borrow().asked < HELD_FOR
    }

    /// Gives `work` no turn while others may have taken over from this node.
    pub(super) async fn while_held<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let turn = poll_fn(|context| match self.is_held() {
                true => work.as_mut().poll(context).map(Some),
                false => Poll::Ready(None),
            });
            match turn.await {
                Some(done) => return done,
                None => self.renewed_from_now().await,
            }
        }
    }

    /// Whether its listening marks are reaching the streams.
    pub(super) fn is_sound(&self) -> bool {
        lock(&self.sound_until).is_some_and(|until| self.now() < until)
    }

    pub(super) fn set_sound_until(&self, until: Moment) {
        *lock(&self.sound_until) = Some(until);
    }

    pub(super) fn load_problem(&self) -> Option<String> {
        lock(&self.load_problem).clone()
    }

    /// Returns the one before.
    pub(super) fn set_load_problem(&self, problem: Option<String>) -> Option<String> {
        std::mem::replace(&mut lock(&self.load_problem), problem)
    }

    /// Those that are loaded.
    pub(super) fn shards(&self) -> MutexGuard<'_, BTreeMap<Lease, ShardSigns>> {
        lock(&self.shards)
    }

    /// Returns once the shards' owner has had a turn, or has ended.
    pub(super) async fn with_owner(&self) {
        let (reply, replied) = oneshot::channel::<()>();
        let _ = self.lookups.send(Lookup { lease: None, look: Box::new(|_| drop(reply)) }).await;
        let _ = replied.await;
    }
}

impl Member {
    pub(super) fn client_id_of(&self, name: &str, node: i64) -> String {
        format!("{}-node-{name}-{node}", self.shared.client_id)
    }
}
