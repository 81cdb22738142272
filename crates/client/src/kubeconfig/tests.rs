//! Kubeconfigs as people have them.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::{Connection, Site};

const YAML: &str = "\
current-context: c
contexts:
- {name: c, context: {cluster: c, user: u, namespace: shop}}
clusters:
- name: c
  cluster:
    server: https://member.invalid:6443
    tls-server-name: kubernetes
users:
- name: u
  user:
    token: hunter2
";
const PEM: &str = "-----BEGIN CERTIFICATE-----\r\nAQID\r\n-----END CERTIFICATE-----\r\n";

fn document(cluster: Value, user: Value) -> Vec<u8> {
    let contexts =
        json!([{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}]);
    let document = json!({
        "current-context": "c", "contexts": contexts,
        "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}],
    });
    format!("{document:#}").replace("  ", "\t").into_bytes()
}

fn utf16(text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

async fn loaded(dir: &TempDir, files: &[&[u8]]) -> Result<(Config, Option<Uri>), ConfigError> {
    let write = |(index, content): (usize, &&[u8])| {
        let path = dir.path().join(format!("config{index}"));
        std::fs::write(&path, content).unwrap();
        path
    };
    load(files.iter().enumerate().map(write).collect(), None).await
}

#[tokio::test]
async fn every_way_of_saving_or_splitting_a_kubeconfig_gives_the_same() {
    let dir = TempDir::new().unwrap();
    let windows = format!("\u{feff}{}", YAML.replace('\n', "\r\n"));
    let cluster = json!({"server": "member.invalid:6443", "tls-server-name": "kubernetes", "certificate-authority-data": ""});
    let json = document(cluster, json!({"token": "hunter2\n"}));
    let (head, users) = YAML.split_at(YAML.find("users:").unwrap());
    let loser = YAML.replace("hunter2", "other");
    let repeated = format!("current-context: earlier\n{YAML}");
    let unfinished = "\
contexts: [{name: a, context: {namespace: x}}]
extensions: [{name: a}]
users:
- {name: a, user: {auth-provider: {name: gcp, config: null}}}
- {name: b, user: {exec: {command: x, interactiveMode: '', env: [{name: A, value: null}]}}}
";
    let cases: [&[&[u8]]; 9] = [
        &[repeated.as_bytes()],
        &[unfinished.as_bytes(), YAML.as_bytes()],
        &[YAML.as_bytes()],
        &[windows.as_bytes()],
        &[&utf16(YAML)],
        &[&json],
        &[users.as_bytes(), b"", head.as_bytes()],
        &[b"current-context: \"\"\nclusters: null\n", YAML.as_bytes()],
        &[YAML.as_bytes(), loser.as_bytes()],
    ];
    for (index, files) in cases.into_iter().enumerate() {
        let (config, proxy) = loaded(&dir, files).await.unwrap();
        let server = config.cluster_url.to_string();
        let found = [
            server.as_str(),
            config.default_namespace.as_str(),
            config.tls_server_name.as_deref().unwrap(),
            config.auth_info.token.as_ref().unwrap().expose_secret(),
        ];
        let expected = [
            "https://member.invalid:6443/",
            "shop",
            "kubernetes",
            "hunter2",
        ];
        assert_eq!(
            (found, proxy, config.root_cert.is_none()),
            (expected, None, true),
            "case {index}"
        );
    }
}

#[tokio::test]
async fn paths_start_at_the_kubeconfig_and_base64_may_be_wrapped() {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("ca.crt"), PEM).unwrap();
    let base64 = json!(k8s_openapi::ByteString(PEM.into()));
    let (start, end) = base64.as_str().unwrap().split_at(64);
    for (key, value) in [
        ("certificate-authority", "ca.crt".to_owned()),
        ("certificate-authority-data", format!("{start}\n{end}\n")),
    ] {
        let cluster =
            json!({"server": "https://localhost", "proxy-url": "socks5://hop", key: value});
        let file = document(cluster, json!({"tokenFile": "token"}));
        let (config, proxy) = loaded(&dir, &[&file]).await.unwrap();
        assert_eq!(config.root_cert, Some(vec![vec![1, 2, 3]]));
        assert_eq!(
            config.auth_info.token_file.as_ref().map(PathBuf::from),
            Some(dir.path().join("token"))
        );
        assert_eq!(proxy.as_ref().and_then(Uri::host), Some("hop"));
        assert_eq!(config.proxy_url, proxy);
    }
}

#[tokio::test]
async fn a_flaw_is_named_and_neither_panics_nor_quotes_a_secret() {
    let dir = TempDir::new().unwrap();
    let user = |user| {
        document(
            json!({"server": "https://member.invalid", "insecure-skip-tls-verify": true}),
            user,
        )
    };
    let shell = |script: &str| {
        user(json!({"exec": {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}}))
    };
    for (file, words) in [
        (
            [utf16(YAML), vec![b'\n']].concat(),
            "not a valid kubeconfig",
        ),
        (user(json!({"token": "hunter2\nmore"})), "line break"),
        (
            user(json!({"tokenFile": "absent"})),
            "cannot use the token file",
        ),
        (
            user(json!({"exec": {"command": "./absent", "installHint": "see the wiki"}})),
            "see the wiki",
        ),
        (shell("echo hunter2; exit 3"), "ended with exit status: 3"),
        (shell("echo hunter2"), "printed no usable ExecCredential"),
        (
            shell("echo 'status: {clientKeyData: hunter2}'"),
            "needs a token, or a certificate and its key",
        ),
        (
            user(json!({"client-certificate-data": "aHVudGVyMg=="})),
            "no client-key",
        ),
        (
            user(json!({"client-certificate-data": "aHVudGVyMg==", "client-key-data": "hunter2!"})),
            "client-key-data is not base64",
        ),
        (
            user(json!({"client-certificate": "absent"})),
            "cannot read its client-certificate",
        ),
    ] {
        let message = match loaded(&dir, &[&file]).await {
            Ok((config, _)) => Connection::new(Site::Hub, config)
                .err()
                .unwrap()
                .to_string(),
            Err(error) => error.to_string(),
        };
        assert!(
            message.contains(words) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn an_empty_value_is_none_and_a_server_without_tls_gets_no_credentials() {
    let dir = TempDir::new().unwrap();
    let cluster = |server| json!({"server": server, "certificate-authority": ""});
    let user = json!({
        "token": "hunter2", "tokenFile": "", "client-certificate": "", "client-key": "",
        "username": "", "as": "someone",
    });
    for (server, expected) in [
        ("https://a", json!({"token": "hunter2", "as": "someone"})),
        ("http://a", json!({"as": "someone"})),
    ] {
        let file = String::from_utf8(document(cluster(server), user.clone())).unwrap();
        let (config, _) = loaded(&dir, &[file.replace("shop", "").as_bytes()])
            .await
            .unwrap();
        assert_eq!(json!(config.auth_info), expected);
        assert_eq!(config.default_namespace, "default");
    }
}
