//! A loopback port that leads to a server, so that a test can slow the connection, cut it or point it elsewhere.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use weirgate::{Clock, Micros};
use weirgate_testkit::redis::Redis;

pub struct Relay {
    port: u16,
    state: Arc<Mutex<State>>,
    calls: Arc<Flow>,
    replies: Arc<Flow>,
}

#[derive(Default)]
struct State {
    target: Option<u16>,
    sockets: Vec<TcpStream>,
}

impl Relay {
    pub fn to(server: &Redis) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, (state, calls, replies)) = (listener.local_addr().unwrap().port(), Default::default());
        let relay = Self { port, state, calls, replies };
        let (calls, replies) = (relay.calls.clone(), relay.replies.clone());
        relay.point_to(server);
        let state = Arc::downgrade(&relay.state);
        thread::spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                let mut state = state.lock();
                let Some(Ok(server)) = state.target.map(|port| TcpStream::connect(("127.0.0.1", port))) else {
                    continue;
                };
                calls.carry(&client, &server);
                replies.carry(&server, &client);
                state.sockets.extend([client, server]);
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// For new connections only.
    pub fn point_to(&self, server: &Redis) {
        self.state.lock().target = Some(server.port());
    }

    /// Adds this much to each round trip from now on, half in each direction.
    pub fn delay(&self, round_trip: Micros) {
        for flow in [&self.calls, &self.replies] {
            flow.settings.lock().delay = round_trip / 2;
        }
    }

    /// While this is on, nothing reaches the server. What was held goes on afterwards, in order.
    pub fn hold_calls(&self, hold: bool) {
        self.calls.hold(hold);
    }

    /// While this is on, the server runs calls but its replies are held.
    pub fn hold_replies(&self, hold: bool) {
        self.replies.hold(hold);
    }

    pub fn cut(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        state.sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.hold_calls(false);
        self.hold_replies(false);
        self.state = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// One direction of all the relay's connections.
#[derive(Default)]
struct Flow {
    settings: Mutex<FlowSettings>,
    released: Condvar,
}

#[derive(Default)]
struct FlowSettings {
    delay: Micros,
    is_held: bool,
}

impl Flow {
    fn hold(&self, hold: bool) {
        self.settings.lock().is_held = hold;
        self.released.notify_all();
    }

    /// One thread reads and another writes, so that a delay does not limit how much is under way.
    #[expect(clippy::disallowed_methods, reason = "a network's delay is real time")]
    fn carry(self: &Arc<Self>, from: &TcpStream, to: &TcpStream) {
        to.set_nodelay(true).unwrap();
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        let ((send, chunks), flow) = (mpsc::channel(), self.clone());
        thread::spawn(move || {
            let (clock, mut buffer) = (Clock::system(), vec![0; 1 << 16]);
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let _ = send.send((clock.now() + flow.settings.lock().delay, buffer[..length].to_vec()));
            }
        });
        let flow = self.clone();
        thread::spawn(move || {
            let clock = Clock::system();
            for (due, chunk) in chunks {
                thread::sleep(Duration::from_micros(due.saturating_sub(clock.now())));
                flow.released.wait_while(&mut flow.settings.lock(), |settings| settings.is_held);
                if to.write_all(&chunk).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}
