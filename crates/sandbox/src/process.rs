//! Child processes that cannot outlive their owner.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::error::{During, Error, Result};
use crate::files;

/// Kills its own process group once its input closes, which the kernel sees to however the owner
/// dies. It ignores the SIGHUP that an orphaned group gets when one of its members is stopped.
const WATCHDOG: &str = "trap '' HUP INT TERM; read -r line; kill -s KILL 0";

/// Each question costs a starting API server a run of all its checks.
const POLL: Duration = Duration::from_millis(100);
/// A start takes 3 s of CPU, on a machine that may be busy with many more.
const START_DEADLINE: Duration = Duration::from_secs(180);
const TAIL_BYTES: u64 = 8192;
const TAIL_LINES: usize = 15;

/// A child that is killed when this is dropped, or when the owning process dies.
#[derive(Debug)]
pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
    _watchdog: Watchdog,
}

#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn spawn() -> Result<Self> {
        let shell = Path::new("/bin/sh");
        Command::new(shell)
            .args(["-c", WATCHDOG])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
            .during("run", shell)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}

impl Process {
    /// Runs `command` with its output appended to `log`. Errors call it `name`.
    pub fn spawn(name: &str, command: &mut Command, log: &Path) -> Result<Self> {
        let output = files::append(log)?;
        // The watchdog comes first and leads the group, so the child is never unwatched, and no
        // process ID that may have been reused is ever signalled.
        let watchdog = Watchdog::spawn()?;
        let child = command
            .process_group(Pid::from_child(&watchdog.0).as_raw_nonzero().get())
            .stdin(Stdio::null())
            .stdout(output.try_clone().during("open", log)?)
            .stderr(output)
            .spawn()
            .during("run", Path::new(command.get_program()))?;
        Ok(Self {
            name: name.into(),
            log: log.into(),
            child,
            _watchdog: watchdog,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.child
            .try_wait()
            .map_err(|cause| self.cannot("wait for", cause))
    }

    /// Fails, with the end of its log, if it has exited.
    pub fn check(&mut self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => Err(self.failure(format!("ended ({status})"))),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.thaw()
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::KILL)?;
        self.wait()
    }

    pub(crate) fn wait(&mut self) -> Result<ExitStatus> {
        self.child
            .wait()
            .map_err(|cause| self.cannot("wait for", cause))
    }

    /// Sends SIGSTOP, and waits until it has taken effect.
    pub fn freeze(&mut self) -> Result<()> {
        self.check()?;
        self.signal(Signal::STOP)?;
        let states = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(Pid::from_child(&self.child)), states))
            .map(drop)
            .map_err(|cause| self.cannot("wait for", cause.into()))
    }

    pub fn thaw(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been reaped, its ID may be another process's.
        if self.exit_status()?.is_some() {
            return Ok(());
        }
        kill_process(Pid::from_child(&self.child), signal)
            .map_err(|cause| self.cannot("signal", cause.into()))
    }

    /// Polls `ready` until it holds, the process exits, or the deadline passes.
    pub(crate) async fn wait_until<F: Future<Output = bool>>(
        &mut self,
        ready: impl Fn() -> F,
    ) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < START_DEADLINE {
            self.check()?;
            if tokio::time::timeout(Duration::from_secs(5), ready()).await == Ok(true) {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        let seconds = START_DEADLINE.as_secs();
        Err(self.failure(format!("was not ready after {seconds} s")))
    }

    pub(crate) fn failure(&self, problem: String) -> Error {
        let tail = tail(&self.log).unwrap_or_else(|error| format!("  (unreadable: {error})"));
        Error::Process {
            name: self.name.clone(),
            problem,
            log: self.log.clone(),
            tail,
        }
    }

    fn cannot(&self, verb: &str, cause: io::Error) -> Error {
        Error::Io {
            action: format!("{verb} {}", self.name),
            cause,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

fn tail(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let indented = |line: &str| format!("  {}", line.replace(char::is_control, " "));
    let lines: Vec<_> = text.lines().map(indented).collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}
