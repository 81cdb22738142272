//! The socket that `--listen` names.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// What tokio's own listeners use.
const BACKLOG: i32 = 1024;

#[derive(Debug, thiserror::Error)]
#[error("--listen needs a free HOST:PORT, and {0:?} cannot be used: {1}")]
pub struct ListenError(String, io::Error);

/// `None` if no address is given.
pub async fn listen(address: Option<&str>) -> Result<Option<TcpListener>, ListenError> {
    match address {
        Some(address) => bind(address).await.map(Some),
        None => Ok(None),
    }
}

/// As in Kubernetes' own flags, `:8080` means every interface, of both families.
async fn bind(address: &str) -> Result<TcpListener, ListenError> {
    let bound = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => everywhere(Socket::new(Domain::IPV6, Type::STREAM, None), port).await,
        None => TcpListener::bind(address).await,
    };
    bound.map_err(|error| ListenError(address.to_owned(), error))
}

/// A host without IPv6 gives no such socket.
async fn everywhere(ipv6: io::Result<Socket>, port: u16) -> io::Result<TcpListener> {
    let Ok(socket) = ipv6 else {
        return TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    };
    // The default is a setting of the host.
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;

    use super::*;

    async fn families(listener: TcpListener) -> [bool; 2] {
        let port = listener.local_addr().unwrap().port();
        [
            TcpStream::connect((Ipv4Addr::LOCALHOST, port))
                .await
                .is_ok(),
            TcpStream::connect((Ipv6Addr::LOCALHOST, port))
                .await
                .is_ok(),
        ]
    }

    #[tokio::test]
    async fn a_port_alone_is_served_in_each_family_that_the_host_has() {
        let has_ipv6 = bind("[::1]:0").await.is_ok();
        assert_eq!(families(bind(":0").await.unwrap()).await, [true, has_ipv6]);
        let without = everywhere(Err(io::ErrorKind::Unsupported.into()), 0).await;
        assert_eq!(families(without.unwrap()).await, [true, false]);
    }

    #[tokio::test]
    async fn a_port_that_is_taken_or_is_none_is_an_error() {
        let taken = bind("127.0.0.1:0").await.unwrap();
        for address in [
            format!(":{}", taken.local_addr().unwrap().port()),
            ":x".into(),
        ] {
            let error = bind(&address).await.unwrap_err().to_string();
            assert!(error.contains("needs a free HOST:PORT"), "{error}");
        }
    }
}
