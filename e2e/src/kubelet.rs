//! A kubelet's log endpoint on loopback, for a member's real API server to relay.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::Kubectl;
use crate::tls::Tls;

/// Serves the logs of a member's nodes until it is dropped. A log is the line `asked for` and the
/// request's target, then a coloured line. One that is followed never ends.
pub struct Kubelet<'a>(Kubectl<'a>);

impl<'a> Kubelet<'a> {
    pub fn serve(member: Kubectl<'a>) -> Result<Self> {
        let config = Tls::offering(Tls::HTTP1)?.config;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let port = listener.local_addr()?.port();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let config = config.clone();
                std::thread::spawn(move || answer(config, stream));
            }
        });
        let kubelet = Self(member);
        kubelet.advertise(&json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }))?;
        Ok(kubelet)
    }

    fn advertise(&self, status: &Value) -> Result<()> {
        let patch = json!({"status": status}).to_string();
        let nodes = self.0.list("nodes")?;
        let names = nodes
            .iter()
            .filter_map(|node| node["metadata"]["name"].as_str());
        let mut args = vec![
            "patch",
            "nodes",
            "--subresource=status",
            "--type=merge",
            "-p",
            &patch,
        ];
        args.extend(names);
        self.0.run(&args).map(drop)
    }
}

impl Drop for Kubelet<'_> {
    fn drop(&mut self) {
        let _ = self.advertise(&json!({"addresses": null, "daemonEndpoints": null}));
    }
}

fn answer(config: Arc<ServerConfig>, stream: TcpStream) -> Result<()> {
    let mut reader = BufReader::new(StreamOwned::new(ServerConnection::new(config)?, stream));
    let head: Vec<String> = (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1));
    let target = target.context("no request came")?;
    let log = format!("asked for {target}\n\x1b[31mred\x1b[0m\x07\n");
    let is_followed = target.contains("follow=true");
    let end = if is_followed { "" } else { "0\r\n\r\n" };
    let headers = "Content-Type: text/plain\r\nTransfer-Encoding: chunked\r\nConnection: close";
    let tls = reader.get_mut();
    write!(
        tls,
        "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{:x}\r\n{log}\r\n{end}",
        log.len()
    )?;
    tls.flush()?;
    // Until the API server hangs up.
    reader.fill_buf()?;
    Ok(())
}
