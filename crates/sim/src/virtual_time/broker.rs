//! What MQTT promises of a broker: takeover, keep-alive and wills.

use stillup_gateway::Uplink;
use stillup_protocol::{Moment, Span, Status};

use super::World;
use super::queue::{Down, Event, Up, Wire};
use crate::link::{Direction, Fate};

const CERTIFICATE_BYTES: usize = 1500;
const ACK_BYTES: usize = 105;

pub struct Session {
    wire: Wire,
    will: Status,
    patience: Span,
    last_packet: Moment,
}

impl World<'_> {
    pub(super) fn reach_broker(&mut self, wire: Wire, left: Moment, packet: Up) {
        if !self.nodes[wire.gateway].was_sending(wire, left) {
            return;
        }
        let now = self.now;
        let session = self.sessions[wire.gateway].as_mut().filter(|session| session.wire == wire);
        let is_known = session.map(|session| session.last_packet = now).is_some();
        match packet {
            _ if !self.cloud.is_broker_up() => self.send_down(wire, Down::Reset),
            Up::Handshake(left) => self.send_down(wire, Down::Handshake(left)),
            Up::Connect { keep_alive_secs, will } => {
                self.end_session(wire.gateway, true);
                let patience = Span::secs(keep_alive_secs.into()) * 3 / 2;
                self.sessions[wire.gateway] =
                    Some(Session { wire, will: *will, patience, last_packet: now });
                self.queue.push(now + patience, Event::KeepAlive { wire });
                self.send_down(wire, Down::Connected);
            }
            _ if !is_known => self.send_down(wire, Down::Reset),
            Up::Publish(message) => {
                if message.is_beat() {
                    self.arrivals
                        .get_mut((now.0 / 1000) as usize)
                        .into_iter()
                        .for_each(|count| *count += 1);
                    self.send_down(wire, Down::Answer);
                }
                self.publish(wire.gateway, message);
            }
            Up::Ping => self.send_down(wire, Down::Answer),
            Up::Close { fires_will } => self.end_session(wire.gateway, fires_will),
        }
    }

    pub(super) fn publish(&mut self, gateway: usize, message: Box<Uplink>) {
        let ack = self.cloud.receive(self.now, &mut self.nodes[gateway], message);
        if let (Some(ack), Some(session)) = (ack, &self.sessions[gateway]) {
            self.send_down(session.wire, Down::Ack(ack.into()));
        }
    }

    pub(super) fn check_keep_alive(&mut self, wire: Wire) {
        let session = self.sessions[wire.gateway].as_ref().filter(|session| session.wire == wire);
        match session.map(|session| session.last_packet + session.patience) {
            Some(expires) if expires > self.now => {
                self.queue.push(expires, Event::KeepAlive { wire })
            }
            Some(_) => self.end_session(wire.gateway, true),
            None => {}
        }
    }

    /// Both ends learn at once that the connection is gone.
    pub(super) fn reset(&mut self, wire: Wire) {
        if self.sessions[wire.gateway].as_ref().is_some_and(|session| session.wire == wire) {
            self.end_session(wire.gateway, true);
        }
        self.reach_gateway(wire, Down::Reset);
    }

    pub(super) fn end_session(&mut self, gateway: usize, fires_will: bool) {
        let Some(Session { wire, will, .. }) = self.sessions[gateway].take() else { return };
        self.send_down(wire, Down::Reset);
        if fires_will {
            self.publish(gateway, Uplink::Status(will).into());
        }
    }

    fn send_down(&mut self, wire: Wire, packet: Down) {
        let bytes = match packet {
            Down::Handshake(0) => CERTIFICATE_BYTES,
            Down::Ack(_) => ACK_BYTES,
            _ => 4,
        };
        if let Fate::Arrives { at, .. } = self.send(wire, Direction::Down, bytes) {
            self.queue.push(at, Event::AtGateway { wire, packet });
        }
    }
}
