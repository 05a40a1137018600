//! Gives each live task ten ports of its own, so that tests which listen do not fight over one.
//!
//! Ports come in blocks. A task gets the first ten of a block, and its wrapper binds the last one
//! for as long as it lives. That socket is the whole register: the kernel keeps it across runs,
//! projects and users, and frees it however the wrapper ends.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};

/// The blocks lie above the ports that services commonly use, and below those that Linux and macOS
/// hand out to outgoing connections.
const FIRST_PORT: u16 = 20_000;
const BLOCK_SIZE: u16 = 20;
const BLOCKS: u16 = 600;
const PORTS_PER_TASK: u16 = 10;

/// Ten ports that no other task gets while this exists.
pub struct PortLease {
    pub first: u16,
    _marker: UdpSocket,
}

impl PortLease {
    /// The same `key` gets the same ports whenever they are free, so a conversation that is
    /// continued usually finds the port that it was told of. `None` if no block can be had.
    pub fn take(key: impl Hash) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let preferred = (hasher.finish() % u64::from(BLOCKS)) as u16;
        (preferred..BLOCKS)
            .chain(0..preferred)
            .find_map(Self::take_block)
    }

    fn take_block(block: u16) -> Option<Self> {
        let first = FIRST_PORT + block * BLOCK_SIZE;
        let marker = UdpSocket::bind((Ipv4Addr::LOCALHOST, first + BLOCK_SIZE - 1)).ok()?;
        (first..first + PORTS_PER_TASK)
            .all(is_free)
            .then_some(Self {
                first,
                _marker: marker,
            })
    }
}

fn is_free(port: u16) -> bool {
    let addresses: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    // Any other error means that the machine lacks that kind of address.
    !addresses.into_iter().any(|address| {
        TcpListener::bind((address, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_is_leased_or_partly_in_use_is_passed_over() {
        let first = PortLease::take("key").unwrap();
        let second = PortLease::take("key").unwrap();
        assert!(first.first.abs_diff(second.first) >= PORTS_PER_TASK);

        let taken = first.first;
        let _listener = TcpListener::bind((Ipv4Addr::LOCALHOST, taken + 9)).unwrap();
        drop(first);
        assert_ne!(PortLease::take("key").unwrap().first, taken);
    }
}
