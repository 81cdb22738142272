//! All of a rollout's progress is on the hub.

use anyhow::Result;
use flotilla_e2e::{App, Fleet, UNPULLABLE, eventually, holds};
use serde_json::json;

use crate::shared::rollouts::{
    EVEN, await_phase, canary, finish, rollout, set_deadline, set_rollout,
};

#[test]
fn a_rollout_goes_on_from_where_its_controller_was_killed() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "killed", EVEN)?;
    let stages = |soak_seconds: i32| {
        let mut canary = canary();
        canary["soakSeconds"] = soak_seconds.into();
        json!({"stages": [canary, {"name": "main", "maxConcurrent": 1, "approval": "Manual"}]})
    };
    set_rollout(&app, stages(3600))?;
    app.await_condition("RolledOut", "True", "");
    finish(&app)?;
    let (controller, (old, new)) = (fleet.controller(), ("app:1", "app:2"));
    // Scaling is what shows that the new process has planned the rollout.
    let mut replicas = 3;
    let mut survives = |phase: &str, images: [&str; 3], clock: &str| -> Result<()> {
        let before = await_phase(&app, phase, images);
        controller.kill();
        replicas += 3;
        app.scale(replicas)?;
        controller.restart(&[])?;
        eventually("the scaling is served", || {
            let answered = app.binding()?["status"]["rollout"]["template"]["generation"].take();
            holds!(answered == app.hub().object("deploy", "web")?["metadata"]["generation"])?;
            holds!(app.copy("cluster3")?["spec"]["replicas"] == replicas / 3)
        });
        let after = await_phase(&app, phase, images);
        assert!(!before[clock].is_null(), "{before}");
        assert_eq!(
            [&after["number"], &after[clock]],
            [&before["number"], &before[clock]]
        );
        Ok(())
    };

    app.set_image(UNPULLABLE)?;
    survives("Progressing", [UNPULLABLE, old, old], "waitingSince")?;
    set_deadline(&app, 1, "Halt")?;
    survives("Halted", [UNPULLABLE, old, old], "message")?;
    rollout(&app, "undo", &[])?.success()?;
    survives("RolledBack", [old; 3], "message")?;

    set_deadline(&app, 600, "Halt")?;
    rollout(&app, "pause", &[])?.success()?;
    app.set_image(new)?;
    survives("Paused", [old; 3], "stage")?;
    rollout(&app, "resume", &[])?.success()?;
    survives("Soaking", [new, old, old], "soakingSince")?;
    set_rollout(&app, stages(1))?;
    survives("AwaitingApproval", [new, old, old], "stage")?;

    controller.kill();
    rollout(&app, "approve", &[])?.success()?;
    controller.restart(&[])?;
    finish(&app)?;
    await_phase(&app, "Complete", [new; 3]);
    Ok(())
}
