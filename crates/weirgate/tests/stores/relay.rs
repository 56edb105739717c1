//! A loopback port that leads to a server, so that a test can cut the connection or point it elsewhere.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use weirgate_testkit::redis::Redis;

pub struct Relay {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    target: Option<u16>,
    sockets: Vec<TcpStream>,
}

impl Relay {
    pub fn to(server: &Redis) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        relay.point_to(server);
        let state = Arc::downgrade(&relay.state);
        thread::spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                let mut state = state.lock();
                let Some(Ok(server)) = state.target.map(|port| TcpStream::connect(("127.0.0.1", port))) else {
                    continue;
                };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    to.set_nodelay(true).unwrap();
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || io::copy(&mut from, &mut to).map(drop).and(to.shutdown(Shutdown::Both)));
                }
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

    pub fn cut(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        state.sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.state = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
