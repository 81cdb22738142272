//! Makes a hub's keys, authorities and certificates, under the file names that the chart mounts.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Deserialize;
use serde_json::json;

/// A Secret's data.
pub(super) type Files = BTreeMap<String, ByteString>;

/// The last second that a certificate can name, at the end of the year 9999.
const LAST_SECOND: u64 = 253_402_300_799;

/// Turns the 121 bytes of a P-256 key in SEC 1, as Helm writes it, into PKCS #8, as ring reads it.
const PKCS8_HEADER: [u8; 29] = [
    0x30, 0x81, 0x93, 0x02, 0x01, 0x00, 0x30, 0x13, 0x06, 0x07, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02,
    0x01, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07, 0x04, 0x79,
];

#[derive(Deserialize)]
pub(super) struct Subject {
    /// The authority that signs it.
    ca: String,
    name: String,
    #[serde(default)]
    hosts: Vec<String>,
}

/// Works hold the Secrets that they carry in clear, so they are encrypted too.
pub(super) fn keys() -> Result<Files> {
    let mut secret = [0; 32];
    let filled = SystemRandom::new().fill(&mut secret).ok();
    filled.context("the system gives no random numbers")?;
    let key = json!({"name": "key1", "secret": BASE64_STANDARD.encode(secret)});
    let encryption = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
        "resources": [{
            "resources": ["secrets", "works.work.karmada.io"],
            "providers": [{"secretbox": {"keys": [key]}}, {"identity": {}}],
        }],
    });
    // kube-apiserver cannot derive the public key from one in PKCS #8.
    let tokens = KeyPair::generate()?;
    let tokens = tokens.serialize_pem() + &tokens.public_key_pem();
    Ok(Files::from([
        file("encryption.yaml", serde_saphyr::to_string(&encryption)?),
        file("service-account.key", tokens),
    ]))
}

/// etcd trusts whatever its authority has signed, so it has one of its own.
pub(super) fn authorities(expires: i64) -> Result<Files> {
    let mut files = Files::new();
    for name in ["ca", "etcd-ca"] {
        let mut params = params(&format!("flotilla-{name}"), Vec::new(), expires)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = KeyPair::generate()?;
        files.extend(pair(name, params.self_signed(&key)?.pem(), &key));
    }
    Ok(files)
}

pub(super) fn issue(
    subjects: &BTreeMap<String, Subject>,
    authorities: &Files,
    expires: i64,
) -> Result<Files> {
    let mut files = Files::new();
    for (name, subject) in subjects {
        let issuer = issuer(authorities, &subject.ca);
        let issuer = issuer.with_context(|| format!("cannot sign with {}.key", subject.ca))?;
        let mut params = params(&subject.name, subject.hosts.clone(), expires)?;
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        files.extend(pair(name, params.signed_by(&key, &issuer)?.pem(), &key));
    }
    Ok(files)
}

pub(super) fn sha256(text: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let digits = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
    digits.collect()
}

fn issuer(authorities: &Files, name: &str) -> Result<Issuer<'static, KeyPair>> {
    let read = |suffix| {
        authorities
            .get(&format!("{name}.{suffix}"))
            .context("it is missing")
    };
    // The parser's own error may quote the key.
    let key = pem::parse(&read("key")?.0).ok().context("it is not PEM")?;
    let key = match key.tag() {
        "EC PRIVATE KEY" => [&PKCS8_HEADER, key.contents()].concat(),
        _ => key.into_contents(),
    };
    let certificate = str::from_utf8(&read("crt")?.0)?;
    let key = KeyPair::try_from(key)?;
    Ok(Issuer::from_ca_cert_pem(certificate, key)?)
}

fn params(name: &str, hosts: Vec<String>, expires: i64) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    let expires = Duration::from_secs(u64::try_from(expires)?.min(LAST_SECOND));
    params.not_after = date_time_ymd(1970, 1, 1) + expires;
    Ok(params)
}

fn pair(name: &str, certificate: String, key: &KeyPair) -> [(String, ByteString); 2] {
    [
        file(&format!("{name}.crt"), certificate),
        file(&format!("{name}.key"), key.serialize_pem()),
    ]
}

fn file(name: &str, text: String) -> (String, ByteString) {
    (name.to_owned(), ByteString(text.into()))
}

#[cfg(test)]
mod tests {
    use x509_parser::pem::parse_x509_pem;

    use super::*;

    #[test]
    fn a_certificate_is_signed_by_its_own_authority_alone_and_ends_when_it_is_told_to() {
        let authorities = authorities(4_000_000_000).unwrap();
        let subjects = json!({"etcd": {"ca": "etcd-ca", "name": "etcd", "hosts": ["127.0.0.1"]}});
        let subjects = serde_json::from_value(subjects).unwrap();
        let issued = issue(&subjects, &authorities, 3_000_000_000).unwrap();
        let (_, leaf) = parse_x509_pem(&issued["etcd.crt"].0).unwrap();
        let leaf = leaf.parse_x509().unwrap();
        assert_eq!(leaf.validity().not_after.timestamp(), 3_000_000_000);
        for (file, is_its_own) in [("etcd-ca.crt", true), ("ca.crt", false)] {
            let (_, authority) = parse_x509_pem(&authorities[file].0).unwrap();
            let authority = authority.parse_x509().unwrap();
            assert!(authority.is_ca());
            assert_eq!(
                leaf.issuer().as_raw() == authority.subject().as_raw(),
                is_its_own
            );
            let verified = leaf.verify_signature(Some(authority.public_key()));
            assert_eq!(verified.is_ok(), is_its_own);
        }
    }
}
