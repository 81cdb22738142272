//! `demo`, `up` and `down`, and that none of them leaves a process behind.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{Fleet, Output, Scratch, binary, eventually, flotilla, repository};
use flotilla_sandbox::Process;

/// The processes that work in `dir`, as each of a sandbox's servers does.
fn processes_in(dir: &Path) -> Result<usize> {
    let directories = std::fs::read_dir("/proc")?
        .flatten()
        .flat_map(|process| process.path().join("cwd").read_link());
    Ok(directories
        .filter(|working| working.starts_with(dir))
        .count())
}

/// Packs the binary as a release does, and takes it out again in `dir` as docs/guides/install.md does.
fn released(dir: &Path) -> Result<PathBuf> {
    let run = |command: &mut Command| Output::of(command.current_dir(dir), "")?.success();
    let name = format!("flotilla-{}-test", env!("CARGO_PKG_VERSION"));
    let mut pack = Command::new(repository().join("packaging/archive.sh"));
    // A debug binary is large, and how well it is compressed proves nothing.
    pack.env("GZIP", "-1");
    run(pack.arg(binary()?).args(["test", "."]))?;
    run(Command::new("sha256sum").args(["--check", &format!("{name}.tar.gz.sha256")]))?;
    run(Command::new("tar").args(["-xzf", &format!("{name}.tar.gz")]))?;
    Ok(dir.join(name).join("flotilla"))
}

#[test]
fn the_demo_shows_replicas_move_and_cleans_up() -> Result<()> {
    let (_alone, scratch, download) = (Fleet::alone(), Scratch::new()?, Scratch::new()?);
    let mut demo = Command::new(released(download.path())?);
    demo.arg("demo")
        .current_dir(download.path())
        .env("KUBECONFIG", "/dev/null")
        .env("TMPDIR", scratch.path());
    let printed = Output::of(&mut demo, "")?.success()?;
    let (before, after) = printed.split_once("The weights change").unwrap();
    assert!(
        before.contains("cluster1=1 cluster2=2 cluster3=3"),
        "{printed}"
    );
    assert!(
        after.contains("cluster1=4 cluster2=1 cluster3=1"),
        "{printed}"
    );
    assert_eq!(
        (
            processes_in(scratch.path())?,
            scratch.path().read_dir()?.count()
        ),
        (0, 0)
    );
    Ok(())
}

/// Starts a fleet, ends it with `stop`, and checks the exit code and that nothing runs on.
fn check(
    members: u8,
    code: Option<i32>,
    stop: impl FnOnce(&mut Process, &Path) -> Result<()>,
) -> Result<()> {
    let (_alone, scratch) = (Fleet::alone(), Scratch::new()?);
    let (dir, log) = (scratch.path().join("fleet"), scratch.path().join("up.log"));
    let mut up = Process::spawn(
        "flotilla up",
        flotilla()?
            .args(["up", &format!("--members={members}"), "--dir"])
            .arg(&dir),
        &log,
    )?;
    eventually("it says how to reach the hub", || {
        up.check()?;
        let printed = std::fs::read_to_string(&log)?;
        ensure!(printed.contains("export KUBECONFIG="), "{printed}");
        Ok(())
    });
    assert!(processes_in(&dir)? >= 4);

    stop(&mut up, &dir)?;
    assert_eq!(
        eventually("it exits", || up.exit_status()?.context("it runs")).code(),
        code
    );
    eventually("its servers are gone", || {
        ensure!(processes_in(&dir)? == 0, "some still run");
        Ok(())
    });
    Ok(())
}

#[test]
fn up_leaves_no_process_after_ctrl_c() -> Result<()> {
    check(1, Some(0), |up, _| {
        let kill = format!("kill -s INT {}", up.id());
        Output::of(Command::new("sh").args(["-c", &kill]), "")?
            .success()
            .map(drop)
    })
}

#[test]
fn up_leaves_no_process_after_down() -> Result<()> {
    check(0, Some(0), |_, dir| {
        Output::of(flotilla()?.args(["down", "--dir"]).arg(dir), "")?.success()?;
        ensure!(processes_in(dir)? == 0, "`down` returned too early");
        Ok(())
    })
}

#[test]
fn up_leaves_no_process_after_sigkill() -> Result<()> {
    check(0, None, |up, _| Ok(up.kill().map(drop)?))
}
