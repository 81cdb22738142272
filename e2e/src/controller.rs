//! A `flotilla controller` process, which can be stopped and started again.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_sandbox::{Port, Process};
use parking_lot::Mutex;

use crate::wait::{DEADLINE, poll};
use crate::{Metrics, flotilla};

/// It dies when this is dropped, or with the test process.
pub struct Controller {
    kubeconfig: PathBuf,
    log: PathBuf,
    process: Mutex<Option<Process>>,
    port: Port,
}

impl Controller {
    pub(crate) fn new(kubeconfig: &Path, log: PathBuf) -> Result<Self> {
        Ok(Self {
            kubeconfig: kubeconfig.into(),
            log,
            process: Mutex::default(),
            port: Port::reserve()?,
        })
    }

    /// Kills it if it runs, starts it with `extra_args`, and waits for `/healthz`.
    /// Leader election is off unless an argument is `--leader-elect=true`.
    pub fn restart(&self, extra_args: &[&str]) -> Result<()> {
        self.kill();
        let elects = extra_args
            .iter()
            .any(|arg| arg.split('=').next() == Some("--leader-elect"));
        let mut command = flotilla()?;
        command
            .args(["controller", "--kubeconfig"])
            .arg(&self.kubeconfig)
            .args((!elects).then_some("--leader-elect=false"))
            .arg(format!("--listen={}", self.port.address()))
            .args(extra_args);
        let mut process = Process::spawn("flotilla controller", &mut command, &self.log)?;
        // An exit ends the wait at once, as the inner result.
        poll(DEADLINE, || match process.check() {
            Ok(()) => self.get("/healthz").map(|_| Ok(())),
            exited => Ok(exited),
        })??;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// Waits for `/readyz`.
    pub fn wait_until_ready(&self) -> Result<()> {
        poll(DEADLINE, || self.get("/readyz")).map(drop)
    }

    /// Waits until it has planned what it found at its start, and no key is queued or under way.
    pub fn wait_until_idle(&self) -> Result<()> {
        self.wait_until_ready()?;
        let mut earlier = None;
        poll(DEADLINE, || {
            let metrics = self.metrics()?;
            let plans = metrics.sum("flotilla_reconcile_duration_seconds_count", &[]);
            let queued = metrics.sum("flotilla_queue_depth", &[]);
            let is_still = std::mem::replace(&mut earlier, plans) == plans;
            ensure!(
                is_still && plans > Some(0.0) && queued == Some(0.0),
                "{queued:?} keys are queued after {plans:?} plans"
            );
            Ok(())
        })
    }

    /// SIGKILL, if it runs.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// SIGTERM, then waits for its exit.
    pub fn terminate(&self) -> Result<ExitStatus> {
        self.with_process(Process::terminate)?;
        poll(DEADLINE, || {
            self.exit_status()?
                .context("the controller ignores SIGTERM")
        })
    }

    /// SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.with_process(Process::freeze)
    }

    pub fn thaw(&self) -> Result<()> {
        self.with_process(Process::thaw)
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Result<Option<ExitStatus>> {
        self.with_process(Process::exit_status)
    }

    pub fn pid(&self) -> Result<u32> {
        self.with_process(|process| Ok(process.id()))
    }

    /// All that it has printed, over all its runs.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(&self.log)?).into())
    }

    /// What it has printed since `log` returned `earlier`.
    pub fn log_since(&self, earlier: &str) -> Result<String> {
        Ok(self
            .log()?
            .get(earlier.len()..)
            .context("the log has shrunk")?
            .into())
    }

    pub fn metrics(&self) -> Result<Metrics> {
        Ok(Metrics {
            text: self.get("/metrics")?,
        })
    }

    /// The body of a 200 from its `--listen` address.
    pub fn get(&self, path: &str) -> Result<String> {
        get_from(&self.port, path)
    }

    fn with_process<T>(
        &self,
        act: impl FnOnce(&mut Process) -> Result<T, flotilla_sandbox::Error>,
    ) -> Result<T> {
        let mut process = self.process.lock();
        Ok(act(process
            .as_mut()
            .context("the controller was killed")?)?)
    }
}

/// The body of a 200 from the `--listen` address of a controller or an agent.
pub fn get_from(port: &Port, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(port.address())?;
    stream.set_read_timeout(Some(Duration::from_secs(20)))?;
    // With HTTP/1.0 the body is never chunked, and ends with the connection.
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response
        .split_once("\r\n\r\n")
        .context("the answer is not HTTP")?;
    ensure!(
        head.split(' ').nth(1) == Some("200"),
        "{path} answered {response}"
    );
    Ok(body.into())
}
