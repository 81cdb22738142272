//! Kubeconfigs as people have them, for the hub and for a member, against real servers.

mod credentials;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_e2e::{Fleet, Kubectl, Output, Proxy, Scratch, flotilla};
use serde_json::{Value, json};

pub(crate) fn read(cluster: &Kubectl) -> Result<Value> {
    Ok(serde_json::from_str(&std::fs::read_to_string(
        cluster.kubeconfig(),
    )?)?)
}

pub(crate) fn proxy_to(cluster: &Kubectl) -> Result<Proxy> {
    let config = read(cluster)?;
    let server = config["clusters"][0]["cluster"]["server"]
        .as_str()
        .context("no server")?;
    Proxy::to(server.trim_start_matches("https://"))
}

fn decoded(base64: &Value) -> Result<String> {
    Ok(String::from_utf8(
        BASE64_STANDARD.decode(base64.as_str().context("no text")?)?,
    )?)
}

/// As a Windows editor saves it.
fn yaml(config: &Value) -> Result<String> {
    Ok(format!(
        "\u{feff}{}",
        serde_saphyr::to_string(config)?.replace('\n', "\r\n")
    ))
}

#[test]
fn split_files_relative_paths_plugins_token_files_and_proxies_all_connect() -> Result<()> {
    let (fleet, dir) = (Fleet::shared(), Scratch::new()?);
    let (hub, member) = (fleet.hub(), fleet.member("cluster1"));
    let (mut of_hub, mut of_member) = (read(&hub)?, read(&member)?);

    // The hub: behind an HTTP proxy under another name, with a plugin that gives a certificate.
    let hub_proxy = proxy_to(&hub)?;
    let authority = decoded(&of_hub["clusters"][0]["cluster"]["certificate-authority-data"])?;
    dir.write("hub-ca.crt", &authority.replace('\n', "\r\n"))?;
    of_hub["clusters"][0]["cluster"] = json!({
        "server": "https://hub.invalid", "tls-server-name": "localhost",
        "certificate-authority": "hub-ca.crt", "proxy-url": hub_proxy.url("http"),
    });
    let user = of_hub["users"][0]["user"].take();
    let status = json!({"clientCertificateData": decoded(&user["client-certificate-data"])?, "clientKeyData": decoded(&user["client-key-data"])?});
    let version = "client.authentication.k8s.io/v1";
    let answer = dir.write(
        "answer",
        &json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string(),
    )?;
    std::os::unix::fs::symlink("/bin/sh", dir.path().join("sh"))?;
    of_hub["users"][0]["user"] = json!({"exec": {
        "apiVersion": version, "command": "./sh", "args": ["-c", "cat \"$ANSWER\""],
        "env": [{"name": "ANSWER", "value": answer}], "interactiveMode": "Never",
    }});
    let users = json!({"current-context": "", "users": of_hub["users"].take()});

    // The member: behind a SOCKS proxy, first with a token file and then with certificate files.
    let member_proxy = proxy_to(&member)?;
    let cluster = &mut of_member["clusters"][0]["cluster"];
    cluster["server"] = "https://member.invalid:6443".into();
    cluster["tls-server-name"] = "localhost".into();
    cluster["proxy-url"] = member_proxy.url("socks5h").into();
    let secret = hub.ns("karmada-cluster").object("secret", "cluster1")?;
    dir.write(
        "token",
        &format!("{}\r\n", decoded(&secret["data"]["token"])?),
    )?;
    let user = of_member["users"][0]["user"].take();
    dir.write("admin.crt", &decoded(&user["client-certificate-data"])?)?;
    dir.write("admin.key", &decoded(&user["client-key-data"])?)?;

    for user in [
        json!({"tokenFile": "token"}),
        json!({"client-certificate": "admin.crt", "client-key": "./admin.key"}),
    ] {
        of_member["users"][0]["user"] = user;
        let files = [
            dir.write("users.json", &users.to_string())?,
            "absent.yaml".to_owned(),
            dir.write("hub.yaml", &yaml(&of_hub)?)?,
            dir.write("member.yaml", &yaml(&of_member)?)?,
        ];
        let mut join = flotilla()?;
        join.env("KUBECONFIG", files.join(":"))
            .env("NO_PROXY", "*")
            .args([
                "join",
                "cluster1",
                "--cluster-context=cluster1",
                "--dry-run",
            ]);
        let said = Output::of(&mut join, "")?.success()?;
        assert!(
            said.contains("Would update Cluster cluster1") && !said.contains("hunter2"),
            "{said}"
        );
        assert_eq!(hub_proxy.take_requests()[0], "http hub.invalid:443");
        assert_eq!(
            member_proxy.take_requests()[0],
            "socks5 member.invalid:6443"
        );
    }
    assert_eq!(
        hub.ns("karmada-cluster").object("secret", "cluster1")?,
        secret
    );
    Ok(())
}
