//! Downloads the programs from their projects' releases, and verifies their checksums.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use flate2::read::GzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use ring::digest::{Context, SHA256};
use ureq::tls::{RootCerts, TlsConfig};

use super::sources::Sources;
use crate::error::{During, Error, Result};
use crate::files;

const ETCD_VERSION: &str = "3.6.5";
/// About ten times the largest of the programs.
const MAX_BYTES: u64 = 1 << 30;
/// For each step and not for the whole, so that a slow line still gets there.
const SILENCE_TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

pub(super) fn kubernetes(sources: &Sources, bin: &Path, version: &str) -> Result<()> {
    let base = sources.kubernetes_url.trim_end_matches('/');
    let arch = architecture(base)?;
    files::create_dir(bin)?;
    for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
        let url = format!("{base}/v{version}/bin/linux/{arch}/{name}");
        let digest = checksum(&format!("{url}.sha256"), name)?;
        download(&url, &digest, &bin.join(name))?;
        make_executable(&bin.join(name))?;
    }
    Ok(())
}

pub(super) fn etcd(sources: &Sources, bin: &Path, programs: &[&str]) -> Result<()> {
    let base = format!("{}/v{ETCD_VERSION}", sources.etcd_url.trim_end_matches('/'));
    let folder = format!("etcd-v{ETCD_VERSION}-linux-{}", architecture(&base)?);
    let name = format!("{folder}.tar.gz");
    let digest = checksum(&format!("{base}/SHA256SUMS"), &name)?;
    extract(&format!("{base}/{name}"), &digest, &folder, programs, bin)
}

pub(super) fn helm(sources: &Sources, bin: &Path, version: &str) -> Result<()> {
    let base = sources.helm_url.trim_end_matches('/');
    let folder = format!("linux-{}", architecture(base)?);
    let name = format!("helm-v{version}-{folder}.tar.gz");
    let digest = checksum(&format!("{base}/{name}.sha256sum"), &name)?;
    extract(&format!("{base}/{name}"), &digest, &folder, &["helm"], bin)
}

/// Downloads an archive, and keeps only `programs` from its `folder`.
fn extract(url: &str, digest: &str, folder: &str, programs: &[&str], bin: &Path) -> Result<()> {
    files::create_dir(bin)?;
    let archive = bin.join("archive.tar.gz");
    download(url, digest, &archive)?;
    for name in programs {
        let (entry, target) = (Path::new(folder).join(name), bin.join(name));
        unpack(&archive, &entry, files::append(&target)?)
            .during(&format!("unpack {name} from"), &archive)?;
        make_executable(&target)?;
    }
    files::remove(&archive)
}

fn architecture(url: &str) -> Result<&'static str> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        ("linux", "s390x") => Ok("s390x"),
        _ => Err(failure(
            url,
            format!("no release for {OS} on {ARCH} is known"),
        )),
    }
}

fn get(url: &str) -> Result<ureq::Body> {
    #[expect(deprecated, reason = "ring is the one provider that Flotilla builds")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider.into());
    let mut config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .https_only(url.starts_with("https:"))
        .timeout_connect(SILENCE_TIMEOUT)
        .timeout_per_read(SILENCE_TIMEOUT);
    let is_local = |uri: http::Uri| matches!(uri.host(), Some("127.0.0.1" | "localhost"));
    if url.parse().is_ok_and(is_local) {
        config = config.proxy(None);
    }
    let response = config.build().new_agent().get(url).call();
    Ok(response.map_err(|error| failure(url, error))?.into_body())
}

/// Reads either a bare digest, or lines of a digest and a file name.
fn checksum(url: &str, name: &str) -> Result<String> {
    let text = get(url)?.read_to_string();
    let text = text.map_err(|error| failure(url, error))?;
    let digest = text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        let is_digest = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_ours = words
            .next()
            .is_none_or(|file| file.trim_start_matches('*') == name);
        (is_digest && is_ours).then(|| digest.to_ascii_lowercase())
    });
    digest.ok_or_else(|| failure(url, format!("it has no SHA-256 checksum for {name}")))
}

fn download(url: &str, expected: &str, target: &Path) -> Result<()> {
    eprintln!("Downloading {url}");
    let body = get(url)?;
    let length = body.content_length();
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    if let Ok(style) = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}") {
        bar.set_style(style);
    }
    let mut reader = bar.wrap_read(body.into_with_config().limit(MAX_BYTES).reader());
    let mut file = files::append(target)?;
    let mut digest = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = reader
            .read(&mut buffer)
            .map_err(|error| failure(url, format!("it broke off: {error}")))?;
        let Some(chunk @ [_, ..]) = buffer.get(..count) else {
            break;
        };
        digest.update(chunk);
        file.write_all(chunk).during("write", target)?;
    }
    bar.finish_and_clear();
    let digest = digest.finish();
    let actual = String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")));
    if actual != expected {
        let problem = format!("its checksum is {actual}, not the published {expected}");
        return Err(failure(url, problem));
    }
    Ok(())
}

/// Copies one entry out, so that no path in the archive decides where anything is written.
fn unpack(archive: &Path, wanted: &Path, mut target: File) -> io::Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(File::open(archive)?)).entries()? {
        let entry = entry?;
        if entry.path()? == wanted {
            return io::copy(&mut entry.take(MAX_BYTES), &mut target).map(drop);
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

fn make_executable(path: &Path) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o700)).during("set the mode of", path)
}

fn failure(url: &str, problem: impl ToString) -> Error {
    Error::Download {
        url: url.into(),
        problem: problem.to_string(),
    }
}
