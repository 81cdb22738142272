//! Certificates and credential plugins, against a TLS server that tells who called.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use flotilla_client::{Cause, Connection, Site};
use kube::Config;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, date_time_ymd,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

type Authority = CertifiedIssuer<'static, KeyPair>;

fn key() -> KeyPair {
    KeyPair::generate().expect("a key")
}

/// As `openssl req -x509` makes one: it says that it is an authority.
fn self_signed(change: impl FnOnce(&mut CertificateParams)) -> Authority {
    let names = ["127.0.0.1", "::1", "api.example"].map(String::from);
    let mut params = CertificateParams::new(names).expect("names");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    change(&mut params);
    CertifiedIssuer::self_signed(params, key()).expect("a certificate")
}

fn issued(name: &str, by: &Authority) -> (Certificate, KeyPair) {
    let (params, key) = (
        CertificateParams::new([name.to_owned()]).expect("a name"),
        key(),
    );
    (params.signed_by(&key, by).expect("a certificate"), key)
}

/// Answers with the caller's token and certificate, and refuses the token `revoked`. The
/// configuration trusts the server's own certificate.
fn serve(host: &str, shown: &Certificate, key: &KeyPair, clients: &Authority) -> Config {
    #[expect(deprecated, reason = "ring is the one provider that Flotilla builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(clients.der().clone()).expect("an authority");
    let callers = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let key = provider.key_provider.load_private_key(key).expect("a key");
    let own = SingleCertAndKey::from(CertifiedKey::new(vec![shown.der().clone()], key));
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("versions")
        .with_client_cert_verifier(callers.allow_unauthenticated().build().expect("a verifier"))
        .with_cert_resolver(Arc::new(own));
    let listener = TcpListener::bind((host, 0)).expect("a free port");
    let url = format!("https://{}", listener.local_addr().expect("its address"));
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let session = ServerConnection::new(Arc::new(tls.clone())).expect("a session");
            std::thread::spawn(|| answer(BufReader::new(StreamOwned::new(session, socket))));
        }
    });
    let mut config = Config::new(url.parse().expect("a URL"));
    config.root_cert = Some(vec![shown.der().to_vec()]);
    config
}

fn answer(mut stream: BufReader<StreamOwned<ServerConnection, std::net::TcpStream>>) {
    loop {
        let lines = (&mut stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        if head.is_empty() {
            return;
        }
        let token = (head.iter()).find_map(|line| line.strip_prefix("authorization: Bearer "));
        let certificate = stream.get_ref().conn.peer_certificates();
        let body = json!([token, certificate.map(|chain| chain[0].to_vec())]).to_string();
        let code = if token == Some("revoked") { 401 } else { 200 };
        let length = body.len();
        let reply = format!("HTTP/1.1 {code} -\r\ncontent-length: {length}\r\n\r\n{body}");
        let _ = stream.get_mut().write_all(reply.as_bytes());
    }
}

fn plain_server(clients: &Authority) -> Config {
    let own = self_signed(|_| {});
    serve("127.0.0.1", own.as_ref(), own.key(), clients)
}

async fn caller(connection: &Connection) -> Value {
    serde_json::from_slice(&connection.get("/").await.expect("an answer")).expect("JSON")
}

async fn refusal(config: Config) -> Option<String> {
    let connection = Connection::new(Site::Hub, config).expect("a client");
    connection.get("/").await.err().map(|it| it.message)
}

#[tokio::test]
async fn a_self_signed_or_pinned_certificate_is_trusted_under_each_of_its_names() {
    let (own, other) = (self_signed(|_| {}), self_signed(|_| {}));
    let (leaf, leaf_key) = issued("api.example", &other);
    let mut pinned = serve("127.0.0.1", &leaf, &leaf_key, &own);
    pinned.tls_server_name = Some("api.example".into());
    assert_eq!(refusal(pinned).await, None);
    let hosts = ["127.0.0.1", "::1"].into_iter();
    for host in hosts.filter(|host| TcpListener::bind((*host, 0)).is_ok()) {
        assert_eq!(
            refusal(serve(host, own.as_ref(), own.key(), &own)).await,
            None
        );
    }
}

#[tokio::test]
async fn a_pinned_certificate_is_still_held_to_its_dates_purpose_names_and_key() {
    let showing = |it: &Authority| serve("127.0.0.1", it.as_ref(), it.key(), it);
    let with = |change: fn(&mut CertificateParams)| showing(&self_signed(change));
    let sound = self_signed(|_| {});
    let (mut misnamed, mut untrusted) = (showing(&sound), with(|_| {}));
    misnamed.tls_server_name = Some("other.example".into());
    untrusted.root_cert = Some(vec![sound.der().to_vec()]);
    for (config, words) in [
        (
            with(|it| it.not_after = date_time_ymd(2001, 1, 1)),
            "Expired",
        ),
        (
            with(|it| it.not_before = date_time_ymd(3001, 1, 1)),
            "NotValidYet",
        ),
        (
            with(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
            "InvalidPurpose",
        ),
        (misnamed, "not valid for name"),
        (untrusted, "invalid peer certificate"),
        (
            serve("127.0.0.1", sound.as_ref(), &key(), &sound),
            "BadSignature",
        ),
    ] {
        let message = refusal(config).await.unwrap_or_default();
        assert!(message.contains(words), "{words}: {message}");
    }
}

/// A plugin that prints the next of these statuses at each run, and counts its runs in `runs`.
fn with_plugin(mut config: Config, dir: &Path, statuses: &[Value]) -> Config {
    for (run, status) in (1..).zip(statuses) {
        let answer = json!({"kind": "ExecCredential", "status": status});
        std::fs::write(dir.join(format!("{run}")), answer.to_string()).expect("a file");
    }
    let script = r#"cd "$0"; echo >> runs; cat $(wc -l < runs) 2> /dev/null"#;
    let exec = json!({"command": "sh", "args": ["-c", script, dir], "interactiveMode": "Never"});
    config.auth_info.exec = serde_json::from_value(exec).expect("a plugin");
    config
}

fn runs(dir: &TempDir) -> usize {
    std::fs::read(dir.path().join("runs")).map_or(0, |lines| lines.len())
}

#[tokio::test]
async fn a_plugin_runs_once_for_all_and_again_when_its_token_expires_or_is_refused() {
    let dir = TempDir::new().unwrap();
    let statuses = [
        json!({"token": "old", "expirationTimestamp": "2001-01-01T00:00:00Z"}),
        json!({"token": "revoked"}),
        json!({"token": "fresh", "expirationTimestamp": "3001-01-01T00:00:00Z"}),
    ];
    let config = with_plugin(plain_server(&self_signed(|_| {})), dir.path(), &statuses);
    let first = Connection::new(Site::Hub, config.clone()).unwrap();
    assert_eq!(first.get("/").await.unwrap_err().cause, Cause::Unauthorized);
    let callers = futures::future::join_all((0..8).map(|_| caller(&first))).await;
    assert_eq!(callers, vec![json!(["fresh", null]); 8]);
    let second = Connection::new(Site::Hub, config).unwrap();
    assert_eq!(
        (caller(&second).await, runs(&dir)),
        (json!(["fresh", null]), 3)
    );
}

#[tokio::test]
async fn a_plugins_new_certificate_gets_a_new_connection_and_its_failure_is_no_outage() {
    let (dir, clients) = (TempDir::new().unwrap(), self_signed(|_| {}));
    let issued = ["a", "b", "c"].map(|name| issued(name, &clients));
    let statuses = issued.each_ref().map(|(certificate, key)| {
        json!({
            "token": "beside", "expirationTimestamp": "2001-01-01T00:00:00Z",
            "clientCertificateData": certificate.pem(), "clientKeyData": key.serialize_pem(),
        })
    });
    let config = with_plugin(plain_server(&clients), dir.path(), &statuses);
    let connection = Connection::new(Site::Hub, config).unwrap();
    for (certificate, _) in &issued[1..] {
        assert_eq!(
            caller(&connection).await,
            json!(["beside", certificate.der().to_vec()])
        );
    }
    let failure = connection.get("/").await.unwrap_err();
    assert!(failure.message.contains("log in again"), "{failure}");
    assert_eq!((failure.cause, runs(&dir)), (Cause::Unauthorized, 4));
}

#[tokio::test]
async fn a_token_file_wins_over_a_token_which_wins_over_a_plugin() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("token");
    let mut config = with_plugin(plain_server(&self_signed(|_| {})), dir.path(), &[]);
    config.auth_info.token = Some("inline".to_owned().into());
    config.auth_info.token_file = Some(file.display().to_string());
    let connection = Connection::new(Site::Hub, config).unwrap();
    assert_eq!(caller(&connection).await[0], "inline");
    for (written, sent) in [("first\r\n", "first"), ("", "first"), ("second", "second")] {
        std::fs::write(&file, written).unwrap();
        assert_eq!(caller(&connection).await[0], sent);
    }
    assert_eq!(runs(&dir), 0);
}
