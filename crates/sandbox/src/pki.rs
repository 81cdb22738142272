//! Certificate authorities, keys and kubeconfigs. Keys are ECDSA, which is quick to make and use.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;

use crate::error::Result;
use crate::files;

/// An API server verifies a client's certificate on every request, and Go is slow at P-384.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

/// Its key lives in memory only.
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    certificate: String,
    key: String,
}

impl Authority {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, format!("flotilla-sandbox {name}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// For a server on loopback.
    pub(crate) fn server(&self, name: &str) -> Result<Identity> {
        let params = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
        self.sign(name, params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// For a client that may do anything.
    pub(crate) fn administrator(&self, name: &str) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::OrganizationName, "system:masters");
        self.sign(name, params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// For a client that may do only what is granted to its name.
    pub(crate) fn user(&self, name: &str) -> Result<Identity> {
        let params = CertificateParams::default();
        self.sign(name, params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn sign(
        &self,
        name: &str,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        params.distinguished_name.push(DnType::CommonName, name);
        params.key_usages.push(KeyUsagePurpose::DigitalSignature);
        params.extended_key_usages.push(purpose);
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

impl Identity {
    /// Writes `NAME.crt` and `NAME.key`.
    pub(crate) fn write(&self, dir: &Path, name: &str) -> Result<()> {
        files::write(&dir.join(format!("{name}.crt")), &self.certificate)?;
        files::write(&dir.join(format!("{name}.key")), &self.key)
    }

    /// A self-contained kubeconfig, whose one context is called `name`.
    pub(crate) fn kubeconfig(&self, name: &str, server: &str, trusted: &Authority) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {
                "server": server,
                "certificate-authority-data": BASE64_STANDARD.encode(trusted.pem()),
            }}],
            "users": [{"name": name, "user": {
                "client-certificate-data": BASE64_STANDARD.encode(&self.certificate),
                "client-key-data": BASE64_STANDARD.encode(&self.key),
            }}],
        });
        format!("{config:#}\n")
    }
}

/// Writes the pair that signs and verifies service-account tokens.
pub(crate) fn write_token_keys(dir: &Path) -> Result<()> {
    let key = new_key()?;
    files::write(&dir.join("tokens.key"), &key.serialize_pem())?;
    files::write(&dir.join("tokens.pub"), &key.public_key_pem())
}
