//! Messages over a stream: two lengths, some JSON, and bytes that go with it.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::FromMachine;
use crate::model::error::{Code, Error, Result};
use crate::model::limits;
use crate::model::text::printable;

/// The most of either part of a message. An attempt's spec is the largest that there is.
const LARGEST_PART: usize = limits::TASK_FILE;

/// One end of a stream. Clones share it, so that one thread can read while another writes.
#[derive(Clone)]
pub struct Channel(Arc<UnixStream>);

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self(Arc::new(stream))
    }

    /// For a job that goes on with bytes in place of messages.
    pub fn stream(&self) -> &UnixStream {
        &self.0
    }

    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(&self, message: &impl Serialize, bytes: &[u8]) -> Result<()> {
        self.write(message, bytes).map_err(lost)
    }

    fn write(&self, message: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let mut frame = Vec::new();
        for part in [&json[..], bytes] {
            let length = u32::try_from(part.len()).map_err(io::Error::other)?;
            frame.extend(length.to_be_bytes());
            frame.extend(part);
        }
        self.stream().write_all(&frame)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<(T, Vec<u8>)> {
        let json = self.read_part().map_err(lost)?;
        let bytes = self.read_part().map_err(lost)?;
        let message = serde_json::from_slice(&json).map_err(|cause| lost(cause.into()))?;
        Ok((message, bytes))
    }

    /// The machine's next message. Its refusal is an error.
    pub fn reply(&self) -> Result<(FromMachine, Vec<u8>)> {
        match self.receive()? {
            (FromMachine::Refused(error), _) => Err(Error {
                hint: error.hint.as_deref().map(printable),
                ..Error::new(error.code, printable(&error.message))
            }),
            other => Ok(other),
        }
    }

    /// Waits for the end of a job whose only answer is that it is done.
    pub fn expect_done(&self) -> Result<()> {
        match self.reply()? {
            (FromMachine::Done, _) => Ok(()),
            _ => Err(out_of_turn()),
        }
    }

    fn read_part(&self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.stream().read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > LARGEST_PART {
            let limit = limits::size(LARGEST_PART);
            let message = format!("a message is over the limit of {limit}");
            return Err(io::Error::other(message));
        }
        let mut part = vec![0; length];
        self.stream().read_exact(&mut part)?;
        Ok(part)
    }

    /// Ends the stream for every clone, and so wakes a thread that is reading it.
    pub fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

fn lost(cause: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let message = match cause.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => "the link was lost".to_owned(),
        _ => format!("the link failed: {cause}"),
    };
    Error::new(Code::MachineUnreachable, message)
}

/// The error for a message that makes no sense at this point of a job.
pub fn out_of_turn() -> Error {
    let message = "the link failed: a message came out of turn";
    Error::new(Code::MachineUnreachable, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (Channel, Channel) {
        let (one, other) = UnixStream::pair().unwrap();
        (Channel::new(one), Channel::new(other))
    }

    #[test]
    fn a_message_arrives_with_its_bytes_and_a_closed_stream_is_a_lost_link() {
        let (one, other) = pair();
        one.send_with(&"name", b"\0\xff").unwrap();
        one.close();
        let (message, bytes) = other.receive::<String>().unwrap();
        assert_eq!((message.as_str(), &bytes[..]), ("name", &b"\0\xff"[..]));
        let error = other.receive::<String>().unwrap_err();
        assert_eq!(error.code, Code::MachineUnreachable);
    }

    #[test]
    fn a_length_past_the_limit_is_refused_before_anything_is_read() {
        let (one, other) = pair();
        one.stream().write_all(&u32::MAX.to_be_bytes()).unwrap();
        let error = other.receive::<String>().unwrap_err();
        assert!(error.message.contains("over the limit"), "{error}");
    }
}
