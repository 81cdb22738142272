//! Where the programs come from, with releases served on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use flotilla_sandbox::{ChartTools, Programs, Sources};
use parking_lot::Mutex;
use tempfile::TempDir;

const PROGRAMS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kubectl",
];

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    WrongChecksum,
    Truncated,
    NotFound,
}

struct Releases {
    dir: TempDir,
    sources: Sources,
    server: Arc<Mutex<Server>>,
}

struct Server {
    fault: Fault,
    requests: usize,
}

impl Releases {
    fn serve(fault: Fault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let server = Arc::new(Mutex::new(Server { fault, requests: 0 }));
        let shared = server.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let response = shared
                    .lock()
                    .answer(head[0].split(' ').nth(1).expect("a path"));
                let _ = stream.write_all(&response);
            }
        });
        let dir = tempfile::tempdir().expect("a directory");
        let sources = Sources {
            bin_dir: None,
            path: vec![dir.path().into()],
            cache: Some(dir.path().join("cache")),
            kubernetes_url: url.clone(),
            etcd_url: url.clone(),
            helm_url: url,
        };
        Self {
            dir,
            sources,
            server,
        }
    }

    fn put_on_path(&self, name: &str, program: &str) {
        symlink(program, self.dir.path().join(name)).expect("a link");
    }

    fn requests(&self) -> usize {
        self.server.lock().requests
    }
}

impl Server {
    fn answer(&mut self, path: &str) -> Vec<u8> {
        self.requests += 1;
        let (folder, name) = path.rsplit_once('/').expect("a path");
        let digest = |name: &str| {
            let bytes = if self.fault == Fault::WrongChecksum {
                Vec::new()
            } else {
                content(name)
            };
            let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
            digest
                .as_ref()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        };
        let mut missing = 0;
        let body = if let Some(program) = name.strip_suffix(".sha256") {
            digest(program).into_bytes()
        } else if let Some(archive) = name.strip_suffix(".sha256sum") {
            format!("{}  {archive}\n", digest(archive)).into_bytes()
        } else if name == "SHA256SUMS" {
            let version = folder.trim_start_matches('/');
            let names = ["s390x", "arm64", "amd64"]
                .map(|arch| format!("etcd-{version}-linux-{arch}.tar.gz"));
            names
                .map(|name| format!("{}  {name}\n", digest(&name)))
                .concat()
                .into_bytes()
        } else {
            missing = usize::from(self.fault == Fault::Truncated);
            content(name)
        };
        let status = if self.fault == Fault::NotFound {
            "404 Not Found"
        } else {
            "200 OK"
        };
        let length = body.len() + missing;
        let head =
            format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
        [head.into_bytes(), body].concat()
    }
}

/// Each program's content is its name.
fn content(name: &str) -> Vec<u8> {
    let Some(release) = name.strip_suffix(".tar.gz") else {
        return name.into();
    };
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        Default::default(),
    ));
    let (folder, programs) = match release.find("linux") {
        Some(at) if release.starts_with("helm") => (&release[at..], &["helm"][..]),
        _ => (release, &["etcdctl", "etcd", "etcdutl"][..]),
    };
    for program in programs {
        let mut header = tar::Header::new_gnu();
        header.set_size(program.len() as u64);
        let path = Path::new(folder).join(program);
        archive
            .append_data(&mut header, path, program.as_bytes())
            .expect("an entry");
    }
    archive
        .into_inner()
        .and_then(|gzip| gzip.finish())
        .expect("an archive")
}

#[test]
fn releases_are_downloaded_once_however_many_ask() {
    let releases = Releases::serve(Fault::None);
    let found = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| Programs::find_in(&releases.sources)))
            .map(|asker| asker.join().unwrap())
    });
    for programs in found.map(Result::unwrap) {
        let paths = [
            programs.etcd,
            programs.api_server,
            programs.controller_manager,
            programs.kubectl,
        ];
        assert_eq!(
            paths.map(|path| fs::read_to_string(path).unwrap()),
            PROGRAMS
        );
    }
    assert_eq!(releases.requests(), 2 * PROGRAMS.len());
}

#[test]
fn the_chart_s_tools_are_downloaded_apart_from_the_sandbox_s_programs() {
    let releases = Releases::serve(Fault::None);
    let tools = ChartTools::find_in(&releases.sources).unwrap();
    let paths = [tools.helm, tools.etcdctl, tools.etcdutl.unwrap()];
    assert_eq!(
        paths.map(|path| fs::read_to_string(path).unwrap()),
        ["helm", "etcdctl", "etcdutl"]
    );
    assert_eq!(releases.requests(), 4);
}

#[test]
fn a_bad_download_is_refused_and_not_kept() {
    let cases = [
        (Fault::WrongChecksum, "not the published"),
        (Fault::Truncated, "it broke off"),
        (Fault::NotFound, "404"),
    ];
    for (fault, expected) in cases {
        let releases = Releases::serve(fault);
        let message = Programs::find_in(&releases.sources)
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(expected) && message.contains("micromamba"),
            "{message}"
        );

        releases.server.lock().fault = Fault::None;
        let programs = Programs::find_in(&releases.sources).unwrap();
        assert_eq!(
            fs::read_to_string(programs.api_server).unwrap(),
            "kube-apiserver"
        );
    }
}

#[test]
fn programs_on_the_path_come_before_any_installation() {
    let releases = Releases::serve(Fault::None);
    for name in PROGRAMS.iter().chain(&["micromamba"]) {
        releases.put_on_path(name, "/usr/bin/false");
    }
    assert_eq!(
        Programs::find_in(&releases.sources).unwrap().etcd,
        releases.dir.path().join("etcd")
    );
    assert_eq!(releases.requests(), 0);
}

#[test]
fn a_named_directory_must_have_every_program() {
    let mut releases = Releases::serve(Fault::None);
    releases.put_on_path("etcd", "/usr/bin/false");
    releases.sources.bin_dir = Some(releases.dir.path().into());
    let message = Programs::find_in(&releases.sources)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("no executable kube-apiserver"),
        "{message}"
    );
    assert_eq!(releases.requests(), 0);
}

#[test]
fn a_conda_client_comes_before_downloads_and_its_failure_is_reported() {
    for client in ["micromamba", "mamba", "conda", "pixi"] {
        let releases = Releases::serve(Fault::None);
        releases.put_on_path(client, "/usr/bin/false");
        let message = Programs::find_in(&releases.sources)
            .unwrap_err()
            .to_string();
        assert!(message.contains(&format!(": {client} failed")), "{message}");
        assert_eq!(releases.requests(), 0);
    }
}

#[test]
fn an_https_mirror_that_does_not_speak_tls_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut releases = Releases::serve(Fault::None);
    releases.sources.kubernetes_url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.accept()?.0.write_all(b"HTTP/1.1 200 OK\r\n\r\n"));
    let message = Programs::find_in(&releases.sources)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("cannot download https://127.0.0.1"),
        "{message}"
    );
}
