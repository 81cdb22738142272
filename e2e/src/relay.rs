//! A TCP relay on loopback whose connections can be made to go silent without closing.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::block_on;

/// Stops relaying when dropped.
pub struct Relay {
    pub address: SocketAddr,
    silence: watch::Sender<()>,
}

impl Relay {
    /// `server` is a host and port.
    pub fn to(server: &str) -> Result<Self> {
        let listener = block_on(TcpListener::bind("127.0.0.1:0"))?;
        let (address, server) = (listener.local_addr()?, server.to_owned());
        let (silence, mut orders) = watch::channel(());
        block_on(async {
            tokio::spawn(async move {
                loop {
                    tokio::select! {
                        Ok((client, _)) = listener.accept() => drop(tokio::spawn(relay(client, server.clone(), orders.clone()))),
                        order = orders.changed() => if order.is_err() { return },
                    }
                }
            });
        });
        Ok(Self { address, silence })
    }

    /// Leaves the present connections half-open. New ones work.
    pub fn go_silent(&self) {
        self.silence.send_replace(());
    }
}

async fn relay(mut client: TcpStream, server: String, mut orders: watch::Receiver<()>) {
    let Ok(mut server) = TcpStream::connect(server).await else {
        return;
    };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
        _ = orders.changed() => {}
    }
    while orders.changed().await.is_ok() {}
}
