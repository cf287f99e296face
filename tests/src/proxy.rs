use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::pause;

/// A link to a broker that can be cut, or slowed.
pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_cut: bool,
    cuts: u32,
    bytes_per_s: Option<f64>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !state.lock().unwrap().is_cut) {
                let Ok(far) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, state) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    std::thread::spawn(move || carry(from, to, &state));
                }
            }
        });
        proxy
    }

    /// Open connections fall silent for good, with neither end told, and new ones are refused.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        (state.is_cut, state.cuts) = (true, state.cuts + 1);
    }

    pub fn restore(&self) {
        self.state.lock().unwrap().is_cut = false;
    }

    pub fn throttle(&self, bytes_per_s: Option<f64>) {
        self.state.lock().unwrap().bytes_per_s = bytes_per_s;
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, state: &Mutex<State>) {
    let (cuts, mut buffer) = (state.lock().unwrap().cuts, [0; 1024]);
    let is_whole = || state.lock().unwrap().cuts == cuts;
    to.set_nodelay(true).unwrap();
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes_per_s = state.lock().unwrap().bytes_per_s;
        pause(bytes_per_s.map_or(0.0, |rate| length as f64 / rate));
        if is_whole() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if is_whole() {
        let _ = to.shutdown(Shutdown::Write);
    }
}
