//! Accepts connections and answers each on its own thread, so that a held reply delays no other.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::http::{HttpRequest, HttpResponse};
use super::scripts::Scripts;
use super::{Latch, gemini, wire};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    scripts: Mutex<Scripts>,
    next_reply_id: AtomicU64,
    stopped: AtomicBool,
}

impl Server {
    pub fn start() -> Self {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind the model to loopback");
        let address = listener.local_addr().expect("read the model's address");
        let shared = Arc::new(Shared::default());
        let accepting = Arc::clone(&shared);
        thread::spawn(move || accepting.accept(&listener));
        Self { address, shared }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn scripts(&self) -> MutexGuard<'_, Scripts> {
        self.shared.scripts()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Only a connection wakes the thread that is blocked in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for stream in listener
            .incoming()
            .take_while(|_| !self.is_stopped())
            .flatten()
        {
            let shared = Arc::clone(&self);
            // Errors are ignored: agents hang up in mid-request whenever a test cancels them.
            thread::spawn(move || shared.answer(&stream));
        }
    }

    fn answer(&self, stream: &TcpStream) -> io::Result<()> {
        let http = HttpRequest::read(stream)?;
        let wire = wire::for_path(&http.path);
        let body = serde_json::from_slice(&http.body);
        let (Some(wire), Ok(body)) = (wire, body) else {
            let error = json!({ "error": { "message": format!("{} is not scripted", http.path) } });
            return HttpResponse::json(404, &error).write(stream);
        };
        let mut request = wire.request(http.api_key(), body);
        if let Some(model) = gemini::model_in(&http.path) {
            request.model = model.into();
        }

        // Two statements, so that the lock is free before a test's own closure runs.
        let step = self.scripts().next_step(&request);
        let step = step.decide(&request);

        self.wait_until(|| step.latches.iter().all(Latch::is_released))?;
        let due = Instant::now() + step.delay;
        self.wait_until(|| Instant::now() >= due)?;

        let id = self.next_reply_id.fetch_add(1, Ordering::SeqCst);
        wire.response(&step.into_reply(&request, id)).write(stream)
    }

    fn wait_until(&self, is_ready: impl Fn() -> bool) -> io::Result<()> {
        while !is_ready() {
            if self.is_stopped() {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn scripts(&self) -> MutexGuard<'_, Scripts> {
        self.scripts
            .lock()
            .expect("no thread panicked while it held the scripts")
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }
}
