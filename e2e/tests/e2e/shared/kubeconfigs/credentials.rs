//! Credentials that kubectl takes, and servers that ask for patience.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_e2e::{Fleet, Gateway, Output, Scratch, eventually, flotilla};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey,
};
use serde_json::{Value, json};

use super::{decoded, read};

/// Any command that needs an administrator's rights.
fn status(dir: &Scratch, kubeconfig: &Value) -> Result<Output> {
    let path = dir.write("kubeconfig", &kubeconfig.to_string())?;
    Output::of(
        flotilla()?.args(["deletions", "list", "--kubeconfig", &path]),
        "",
    )
}

/// The items of a DER sequence.
fn items(sequence: &[u8]) -> Vec<&[u8]> {
    let extent = |item: &[u8]| match item[1] {
        0x81 => (3, usize::from(item[2])),
        0x82 => (4, usize::from(u16::from_be_bytes([item[2], item[3]]))),
        short => (2, usize::from(short)),
    };
    let (mut rest, mut items) = (&sequence[extent(sequence).0..], Vec::new());
    while !rest.is_empty() {
        let (head, length) = extent(rest);
        items.extend(rest.split_off(..head + length));
    }
    items
}

fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match (content.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &length[..], content].concat()
}

/// An administrator's certificate as MicroK8s makes it, with no version and no extensions, and its key.
fn of_version_1(authority: &CertifiedIssuer<'_, KeyPair>) -> Result<(String, String)> {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
    (params.distinguished_name).push(DnType::OrganizationName, "system:masters");
    let modern = params.signed_by(&key, authority)?;
    let parts = items(modern.der());
    let signed = tagged(0x30, &items(parts[0])[1..7].concat());
    let signature = tagged(0x03, &[&[0], &authority.key().sign(&signed)?[..]].concat());
    let der = tagged(0x30, &[&signed, parts[1], &signature].concat());
    let body = BASE64_STANDARD.encode(der);
    let pem = format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
    Ok((pem, key.serialize_pem()))
}

#[test]
fn a_version_1_certificate_logs_in_and_a_plugin_runs_once_without_a_terminal() -> Result<()> {
    let (fleet, dir) = (Fleet::shared(), Scratch::new()?);
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.distinguished_name).push(DnType::CommonName, "old");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    // The API server follows this file.
    let trusted = (fleet.sandbox().hub().controller_kubeconfig()).with_file_name("client-ca.crt");
    let mut file = std::fs::File::options().append(true).open(trusted)?;
    file.write_all(authority.pem().as_bytes())?;

    let (certificate, key) = of_version_1(&authority)?;
    let mut config = read(&fleet.hub())?;
    let modern_key = decoded(&config["users"][0]["user"]["client-key-data"])?;
    config["users"][0]["user"] = json!({
        "client-certificate": dir.write("old.crt", &certificate)?,
        "client-key": dir.write("old.key", &key)?,
    });
    eventually("it logs in", || status(&dir, &config)?.success());
    dir.write("old.key", &modern_key)?;
    let said = status(&dir, &config)?.failure()?;
    assert!(
        said.contains("key is not that of the client certificate"),
        "{said}"
    );

    let version = "client.authentication.k8s.io/v1";
    let issued = json!({"clientCertificateData": certificate, "clientKeyData": key});
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": issued});
    dir.write("answer", &answer.to_string())?;
    let script = r#"cd "$0"; echo "$KUBERNETES_EXEC_INFO" >> runs; echo a note >&2; cat answer"#;
    config["users"][0]["user"] = json!({"exec": {
        "apiVersion": version, "command": "sh", "args": ["-c", script, dir.path()],
        "interactiveMode": "IfAvailable", "provideClusterInfo": true,
    }});
    let output = status(&dir, &config)?;
    assert!(output.stderr.contains("a note"), "{}", output.stderr);
    output.success()?;
    let runs = std::fs::read_to_string(dir.path().join("runs"))?;
    assert_eq!(runs.lines().count(), 1);
    let told: Value = serde_json::from_str(&runs)?;
    assert_eq!(told["spec"]["interactive"], false);
    assert_eq!(
        told["spec"]["cluster"]["server"],
        config["clusters"][0]["cluster"]["server"]
    );

    config["users"][0]["user"]["exec"]["interactiveMode"] = "Always".into();
    let said = status(&dir, &config)?.failure()?;
    assert!(said.contains("standard input is not a terminal"), "{said}");
    Ok(())
}

#[test]
fn a_command_waits_for_a_busy_hub_and_never_blames_its_credentials() -> Result<()> {
    let (fleet, dir) = (Fleet::shared(), Scratch::new()?);
    let gateway = Gateway::before(&fleet.hub())?;
    let mut config = read(&fleet.hub())?;
    config["clusters"][0]["cluster"] =
        json!({"server": gateway.url(), "insecure-skip-tls-verify": true});
    let asked = Mutex::new(BTreeSet::new());
    gateway.answer(move |_, path| {
        let is_the_first_time = asked.lock().insert(path.to_owned());
        is_the_first_time.then(|| (429, String::new()))
    });
    status(&dir, &config)?.success()?;
    gateway.answer(|_, _| Some((429, String::new())));
    let said = status(&dir, &config)?.failure()?;
    assert!(
        said.contains("is too busy") && !said.contains("credentials"),
        "{said}"
    );
    Ok(())
}
