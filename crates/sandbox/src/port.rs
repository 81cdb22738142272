//! Loopback ports that stay ours while the server that uses them starts and restarts.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use crate::error::{Error, Result};

/// Below the ports that kernels hand to clients and to `bind(0)`, so none is taken by chance.
const CANDIDATES: Range<u16> = 20_000..30_000;
const ATTEMPTS: usize = 1000;

/// A free TCP port. The UDP port of the same number is held, as a lock against other sandboxes.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let mut attempt = Self::try_one();
        for _ in 1..ATTEMPTS {
            attempt = attempt.or_else(|_| Self::try_one());
        }
        attempt.map_err(Error::NoFreePort)
    }

    fn try_one() -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(CANDIDATES)));
        let lock = UdpSocket::bind(address)?;
        TcpListener::bind(address)?;
        Ok(Self {
            address,
            _lock: lock,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}", self.address)
    }
}
