//! An HTTP and SOCKS5 proxy on loopback. It asks for a login, and leads to one server only.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::block_on;

const LOGIN: &str = "user:hunter2@home";
const ESCAPED_LOGIN: &str = "user:hunter2%40home";
const SOCKS5: u8 = 5;

type Client = BufReader<TcpStream>;
type Requests = Arc<Mutex<Vec<String>>>;

/// Stops, with its connections, when dropped.
pub struct Proxy {
    address: SocketAddr,
    requests: Requests,
    _task: JoinSet<()>,
}

impl Proxy {
    /// `server` is a host and port.
    pub fn to(server: &str) -> Result<Self> {
        let listener = block_on(TcpListener::bind("127.0.0.1:0"))?;
        let (address, server) = (listener.local_addr()?, server.to_owned());
        let (requests, mut task) = (Requests::default(), JoinSet::new());
        let seen = requests.clone();
        let accept = async move {
            let mut tunnels = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                tunnels.spawn(tunnel(client, server.clone(), seen.clone()));
            }
        };
        block_on(async {
            task.spawn(accept);
        });
        Ok(Self {
            address,
            requests,
            _task: task,
        })
    }

    /// With its login.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{ESCAPED_LOGIN}@{}", self.address)
    }

    /// Each as `http HOST:PORT` or `socks5 HOST:PORT`, since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut *self.requests.lock())
    }
}

async fn tunnel(client: TcpStream, server: String, seen: Requests) -> Result<()> {
    client.set_nodelay(true)?;
    let mut client = BufReader::new(client);
    let is_socks = client.fill_buf().await?.first() == Some(&SOCKS5);
    let request = if is_socks {
        socks(&mut client).await?
    } else {
        connect(&mut client).await?
    };
    seen.lock().push(request);
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

async fn connect(client: &mut Client) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0);
    }
    ensure!(head.contains(&format!("Basic {}", BASE64_STANDARD.encode(LOGIN))));
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let destination = head.split(' ').nth(1).context("no destination")?;
    Ok(format!("http {destination}"))
}

/// RFC 1928 and 1929, for a destination given by name.
async fn socks(client: &mut Client) -> Result<String> {
    const PASSWORD: u8 = 2;
    const BY_NAME: u8 = 3;
    client.read_u8().await?;
    ensure!(counted(client).await?.contains(char::from(PASSWORD)));
    client.write_all(&[SOCKS5, PASSWORD]).await?;
    client.read_u8().await?;
    let user = counted(client).await?;
    let password = counted(client).await?;
    ensure!(format!("{user}:{password}") == LOGIN);
    client.write_all(&[1, 0]).await?;
    ensure!(client.read_u32().await?.to_be_bytes() == [SOCKS5, 1, 0, BY_NAME]);
    let host = counted(client).await?;
    let port = client.read_u16().await?;
    client
        .write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
        .await?;
    Ok(format!("socks5 {host}:{port}"))
}

/// A length, and that many bytes.
async fn counted(client: &mut Client) -> Result<String> {
    let length = client.read_u8().await?;
    let mut bytes = vec![0; length.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8(bytes)?)
}
