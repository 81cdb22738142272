//! Which servers are trusted and which certificate is shown to them, by the rules of Go's TLS.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;
use tower::BoxError;
use x509_parser::parse_x509_certificate;

/// A client's certificates and their key.
pub(super) type Identity = Arc<CertifiedKey>;

/// Trusts what the configuration does, and shows no certificate.
pub(super) fn trusting(config: &Config) -> Result<ClientConfig, BoxError> {
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    // For a pod's own authority, kube installs a verifier that follows the file.
    let is_fixed = !config.accept_invalid_certs && config.root_cert_file.is_none();
    if let Some(trusted) = config.root_cert.clone().filter(|_| is_fixed) {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().map(|der| der.as_slice().into()));
        let provider = tls.crypto_provider().clone();
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
            .build()
            .map_err(|_| "its certificate authority holds no PEM certificate")?;
        (tls.dangerous()).set_certificate_verifier(Arc::new(Verifier { trusted, chains }));
    }
    Ok(tls)
}

pub(super) fn showing(trusting: &ClientConfig, identity: Option<&Identity>) -> ClientConfig {
    let mut tls = trusting.clone();
    if let Some(identity) = identity {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity.clone()));
        // A resumed session would carry on under the certificate that began it.
        tls.resumption = Resumption::default();
    }
    tls
}

/// The certificate that a kubeconfig holds or names.
pub(super) fn identity_of(user: &AuthInfo) -> Result<Option<Identity>, String> {
    let load = |field: &str, data: Option<&str>, path: &Option<String>| match (data, path) {
        (Some(data), _) => (BASE64_STANDARD.decode(data).map(Some))
            .map_err(|_| format!("its {field}-data is not base64")),
        (None, Some(path)) => (std::fs::read(path).map(Some))
            .map_err(|error| format!("cannot read its {field} {path:?}: {error}")),
        (None, None) => Ok(None),
    };
    let data = user.client_certificate_data.as_deref();
    let Some(certificates) = load("client-certificate", data, &user.client_certificate)? else {
        return Ok(None);
    };
    let data = user.client_key_data.as_ref().map(|it| it.expose_secret());
    let key = load("client-key", data, &user.client_key)?
        .ok_or("it has a client-certificate and no client-key")?;
    identity(&certificates, &key).map(Some).map_err(Into::into)
}

/// rustls would hold the certificate to its rules for a peer's, which bar X.509 version 1. That is
/// the server's to judge.
pub(super) fn identity(certificates: &[u8], key: &[u8]) -> Result<Identity, &'static str> {
    const NO_CERTIFICATE: &str = "the client certificate is no X.509 certificate in PEM";
    let chain: Vec<_> = CertificateDer::pem_slice_iter(certificates)
        .collect::<Result<_, _>>()
        .map_err(|_| NO_CERTIFICATE)?;
    let own = chain.first().and_then(|it| parse_x509_certificate(it).ok());
    let (_, own) = own.ok_or(NO_CERTIFICATE)?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| "the client key is no unencrypted private key in PEM")?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key).map_err(
        |_| "the client key must be RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519",
    )?;
    if (key.public_key()).is_some_and(|public| public.as_ref() != own.public_key().raw) {
        return Err("the client key is not that of the client certificate");
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

/// A server's certificate needs no issuer if it is itself, byte for byte, among the trusted ones.
#[derive(Debug)]
struct Verifier {
    trusted: Vec<Vec<u8>>,
    chains: Arc<WebPkiServerVerifier>,
}

/// All that a chain's leaf is checked for: its dates, its purpose and its names.
fn verify_pinned(
    der: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    let (_, pinned) = parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    let purposes = (pinned.extended_key_usage()).map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < pinned.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > pinned.validity().not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        Err(CertificateError::InvalidPurpose.into())
    } else {
        verify_server_name(&ParsedCertificate::try_from(der)?, name)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.trusted.iter().any(|trusted| trusted == leaf.as_ref()) {
            return verify_pinned(leaf, name, now).map(|()| ServerCertVerified::assertion());
        }
        (self.chains).verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
