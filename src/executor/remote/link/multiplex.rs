//! Many streams in one connection, and a heartbeat that tells when that connection is dead.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};

const BEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A connection that has carried no heartbeat for this long is taken to be lost.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// A task has two streams, and a few more for a moment.
const MOST_STREAMS: usize = 4096;

pub type Stream = Compat<yamux::Stream>;

/// Opens streams on a connection. Clones share it.
#[derive(Clone)]
pub struct StreamOpener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl StreamOpener {
    /// The other end hears of the stream with its first byte. `None` once the connection is lost.
    pub async fn open(&self) -> Option<Stream> {
        let (reply, opened) = oneshot::channel();
        self.0.send(reply).ok()?;
        opened.await.ok()
    }
}

/// Drives the connection on a task. The receiver gives the streams that the other end opens, and closes when the
/// connection is lost.
pub fn start(
    pipe: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    mode: yamux::Mode,
) -> (StreamOpener, mpsc::UnboundedReceiver<Stream>) {
    let mut config = yamux::Config::default();
    config.set_max_connection_receive_window(Some(2 * MOST_STREAMS * 256 * 1024));
    config.set_max_num_streams(MOST_STREAMS);
    let mut connection = yamux::Connection::new(pipe.compat(), config, mode);
    let (opener, mut requests) = mpsc::unbounded_channel::<oneshot::Sender<Stream>>();
    let (arrivals, arrived) = mpsc::unbounded_channel();
    let mut waiting = None;
    tokio::spawn(poll_fn(move |context| {
        loop {
            if waiting.is_none()
                && let Poll::Ready(request) = requests.poll_recv(context)
            {
                waiting = request;
            }
            if waiting.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(context)
            {
                if let (Some(reply), Ok(stream)) = (waiting.take(), opened) {
                    let _ = reply.send(stream.compat());
                }
                continue;
            }
            match connection.poll_next_inbound(context) {
                Poll::Ready(Some(Ok(stream))) => _ = arrivals.send(stream.compat()),
                Poll::Ready(_) => return Poll::Ready(()),
                Poll::Pending => return Poll::Pending,
            }
        }
    }));
    (StreamOpener(opener), arrived)
}

/// Sends one heartbeat and waits for its echo.
pub async fn beat(stream: &mut Stream) -> io::Result<()> {
    stream.write_u8(0).await?;
    timeout(LONGEST_SILENCE, stream.read_u8()).await??;
    Ok(())
}

/// Returns when the other end no longer echoes.
pub async fn keep_beating(mut stream: Stream) {
    while beat(&mut stream).await.is_ok() {
        sleep(BEAT_INTERVAL).await;
    }
}

/// Returns when no more heartbeats come.
pub async fn echo_beats(mut stream: Stream) {
    while let Ok(Ok(byte)) = timeout(LONGEST_SILENCE + BEAT_INTERVAL, stream.read_u8()).await {
        if stream.write_u8(byte).await.is_err() {
            return;
        }
    }
}
