//! A way to a port on loopback that a test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Default, PartialEq)]
enum Condition {
    #[default]
    Up,
    Cut,
    /// Connections stay open and carry nothing, as when a laptop is closed.
    Silent,
}

#[derive(Default)]
struct Shared {
    condition: Condition,
    open: Vec<TcpStream>,
    connections: usize,
    bytes_sent: usize,
    is_dropped: bool,
}

pub struct Network {
    pub port: u16,
    shared: Arc<Mutex<Shared>>,
}

impl Network {
    /// Each connection is carried to the stream that `reach` makes.
    pub fn start(reach: impl Fn() -> TcpStream + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let network = Self {
            port: listener.local_addr().unwrap().port(),
            shared: Arc::default(),
        };
        let shared = network.shared.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                if state.is_dropped {
                    return;
                }
                if state.condition != Condition::Up {
                    continue;
                }
                let server = reach();
                state.connections += 1;
                for (from, to, is_outward) in [(&client, &server, true), (&server, &client, false)]
                {
                    from.set_nodelay(true).unwrap();
                    state.open.push(from.try_clone().unwrap());
                    let ends = [from, to].map(|end| end.try_clone().unwrap());
                    let shared = shared.clone();
                    std::thread::spawn(move || carry(ends, is_outward, &shared));
                }
            }
        });
        network
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.close_all(Condition::Cut);
    }

    pub fn silence(&self) {
        self.shared.lock().unwrap().condition = Condition::Silent;
    }

    pub fn restore(&self) {
        if self.shared.lock().unwrap().condition != Condition::Up {
            self.close_all(Condition::Up);
        }
    }

    fn close_all(&self, next: Condition) {
        let mut state = self.shared.lock().unwrap();
        state.condition = next;
        for stream in state.open.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// How many connections have been carried.
    pub fn connections(&self) -> usize {
        self.shared.lock().unwrap().connections
    }

    pub fn bytes_sent(&self) -> usize {
        self.shared.lock().unwrap().bytes_sent
    }
}

fn carry([mut from, mut to]: [TcpStream; 2], is_outward: bool, shared: &Mutex<Shared>) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mut state = shared.lock().unwrap();
        if state.condition != Condition::Up {
            continue;
        }
        if is_outward {
            state.bytes_sent += length;
        }
        drop(state);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if shared.lock().unwrap().condition == Condition::Up {
        let _ = to.shutdown(Shutdown::Both);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.cut();
        self.shared.lock().unwrap().is_dropped = true;
        // This wakes the listening thread.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
