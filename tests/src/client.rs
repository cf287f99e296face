use std::sync::{Arc, Mutex};

use rumqttc::{Event, MqttOptions, Packet, Publish, QoS, SubscribeReasonCode};
use serde_json::Value;

use crate::until;

/// An MQTT client on rumqttc's own event loop.
pub struct Client {
    client: rumqttc::Client,
    incoming: Arc<Mutex<Vec<Packet>>>,
    reader: std::thread::JoinHandle<()>,
}

impl Client {
    pub fn connect(port: u16) -> Self {
        Self::with(MqttOptions::new(format!("test-{}", rand::random::<u32>()), "127.0.0.1", port))
    }

    /// `None` if the broker refuses it.
    pub fn try_with(options: MqttOptions) -> Option<Self> {
        let client = Self::with(options);
        until("the broker's answer", || {
            client.has_ended() || !client.incoming.lock().unwrap().is_empty()
        });
        Some(client).filter(|it| !it.has_ended())
    }

    pub fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }

    pub fn may_subscribe(&self, filter: &str) -> bool {
        self.confirmed(
            |packet| matches!(packet, Packet::SubAck(_)),
            || self.client.subscribe(filter, QoS::AtLeastOnce),
        );
        let is_granted = |packet: &Packet| {
            if let Packet::SubAck(it) = packet {
                Some(it.return_codes != [SubscribeReasonCode::Failure])
            } else {
                None
            }
        };
        self.incoming.lock().unwrap().iter().rev().find_map(is_granted).unwrap()
    }

    fn with(mut options: MqttOptions) -> Self {
        options.set_max_packet_size(1 << 24, 1 << 24);
        let (client, mut connection) = rumqttc::Client::new(options, 64);
        let incoming = Arc::new(Mutex::new(Vec::new()));
        let received = incoming.clone();
        let reader = std::thread::spawn(move || {
            for event in connection.iter().map_while(Result::ok) {
                if let Event::Incoming(packet) = event {
                    received.lock().unwrap().push(packet);
                }
            }
        });
        Self { client, incoming, reader }
    }

    pub fn subscribe(self, filter: &str) -> Self {
        assert!(self.may_subscribe(filter));
        self
    }

    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>) {
        self.client.publish(topic, QoS::AtMostOnce, false, payload).unwrap();
    }

    pub fn retain(&self, topic: &str, payload: &str) {
        let send = || self.client.publish(topic, QoS::AtLeastOnce, true, payload);
        self.confirmed(|packet| matches!(packet, Packet::PubAck(_)), send);
    }

    fn confirmed(
        &self,
        is_answer: fn(&Packet) -> bool,
        send: impl FnOnce() -> Result<(), rumqttc::ClientError>,
    ) {
        let answers =
            || self.incoming.lock().unwrap().iter().filter(|packet| is_answer(packet)).count();
        let before = answers();
        send().unwrap();
        until("the broker's answer", || answers() > before);
    }

    pub fn messages(&self) -> Vec<Publish> {
        let message = |packet: &Packet| {
            if let Packet::Publish(it) = packet { Some(it.clone()) } else { None }
        };
        self.incoming.lock().unwrap().iter().filter_map(message).collect()
    }

    /// Forgets what it returns.
    pub fn take_messages(&self) -> Vec<Publish> {
        let packets = std::mem::take(&mut *self.incoming.lock().unwrap()).into_iter();
        packets
            .filter_map(|packet| if let Packet::Publish(it) = packet { Some(it) } else { None })
            .collect()
    }

    pub fn payloads(&self) -> Vec<Value> {
        self.messages()
            .iter()
            .map(|message| serde_json::from_slice(&message.payload).unwrap_or_default())
            .collect()
    }
}
