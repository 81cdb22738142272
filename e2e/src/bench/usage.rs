//! CPU time and memory of processes, from `/proc`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

/// Linux reports CPU time in hundredths of a second on every architecture that Kubernetes has.
const TICK: Duration = Duration::from_millis(10);

/// User and system time, of all its threads.
pub(super) fn cpu(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("no name in stat")?;
    let times = after_name.split_whitespace().skip(11).take(2);
    Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// The same for the API servers and etcds that run in a sandbox's directory.
pub(super) fn cpu_of_servers(sandbox: &Path) -> Result<Duration> {
    servers(sandbox)?.into_iter().map(cpu).sum()
}

pub(super) fn resident_of_servers(sandbox: &Path) -> Result<f64> {
    servers(sandbox)?.into_iter().map(resident).sum()
}

fn servers(sandbox: &Path) -> Result<Vec<u32>> {
    let is_server = |pid: &u32| {
        let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        ["kube-apiserver", "etcd"].contains(&name.trim())
            && fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|dir| dir.starts_with(sandbox))
    };
    let entries = fs::read_dir("/proc")?.flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(is_server).collect())
}

/// In MiB, the binary's own pages included.
pub(super) fn resident(pid: u32) -> Result<f64> {
    mebibytes(pid, "VmRSS:")
}

/// The most that `resident` has been.
pub(super) fn peak(pid: u32) -> Result<f64> {
    mebibytes(pid, "VmHWM:")
}

fn mebibytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().next());
    Ok(kibibytes.context("no memory in status")?.parse::<f64>()? / 1024.0)
}
