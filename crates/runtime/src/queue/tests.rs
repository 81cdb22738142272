use super::*;
use crate::Lane;

/// A queue with a clock that only the test moves.
#[derive(Default)]
struct Clocked {
    queue: Queue,
    now: Timestamp,
}

fn job(id: u64, pool: &str, tenant: &str) -> Job {
    let lane = Lane {
        pool: pool.into(),
        tenant: tenant.into(),
        priority: 0,
    };
    let key = Arc::default();
    Job {
        task: TaskId(id),
        controller: "test",
        key,
        lane,
        workers: 1,
        pace: Duration::ZERO,
        stale: false,
        found_at: None,
    }
}

fn failed(cause: Cause) -> Rest {
    Rest {
        failure: Some(Failure::new(cause, "failed")),
        ..Rest::default()
    }
}

fn wide(id: u64, pool: &str, tenant: &str) -> Job {
    Job {
        workers: 4,
        ..job(id, pool, tenant)
    }
}

impl Clocked {
    fn advance(&mut self, duration: Duration) {
        self.now += duration;
    }

    fn push(&mut self, job: Job, urgency: Urgency) {
        self.queue.push(job, urgency, self.now);
    }

    fn finish(&mut self, task: TaskId, job: Option<Job>, rest: Rest) {
        self.queue.end(task, job, &rest, self.now);
    }

    fn pop(&mut self) -> Option<Turn> {
        self.queue.pop(self.now)
    }

    fn next(&mut self) -> Option<TaskId> {
        let turn = self.pop().or_else(|| self.queue.pop_background());
        turn.map(|turn| turn.task)
    }

    /// Starts all that can start.
    fn started(&mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.next()).map(|it| it.0).collect()
    }
}

/// Runs every queued task to its end, and returns their order.
fn drain(queue: &mut Clocked) -> Vec<u64> {
    let mut order = Vec::new();
    while let Some(task) = queue.next() {
        queue.finish(task, None, Rest::default());
        order.push(task.0);
    }
    order
}

#[test]
fn tenants_take_turns_and_changes_go_ahead_of_the_sweep() {
    let mut queue = Clocked::default();
    queue.push(job(1, "", "busy"), Urgency::Background);
    queue.push(job(2, "", "busy"), Urgency::Background);
    for id in [3, 4, 2, 3] {
        queue.push(job(id, "", "busy"), Urgency::Change);
    }
    queue.push(job(9, "", "quiet"), Urgency::Change);
    assert_eq!(drain(&mut queue), [3, 9, 4, 2, 1]);
    assert_eq!(queue.queue.depths()["test"], 0);
}

#[test]
fn a_full_pool_delays_no_other() {
    let mut queue = Clocked::default();
    for (id, pool) in [(1, "frozen"), (2, "frozen"), (3, "well")] {
        queue.push(job(id, pool, ""), Urgency::Change);
    }
    assert_eq!(
        [queue.next(), queue.next(), queue.next()],
        [Some(TaskId(1)), Some(TaskId(3)), None]
    );
}

#[test]
fn retries_are_never_more_than_thirty_seconds_apart_and_end_when_the_server_returns() {
    let mut queue = Clocked::default();
    queue.push(job(1, "", ""), Urgency::Change);
    for _ in 0..40 {
        let task = queue.next().unwrap();
        queue.finish(task, Some(job(1, "", "")), failed(Cause::Unreachable));
        assert_eq!(queue.next(), None);
        queue.advance(LONGEST_RETRY);
    }
    let task = queue.next().unwrap();
    queue.finish(task, Some(job(1, "", "")), failed(Cause::Unreachable));
    queue.queue.retry_now(queue.now);
    assert_eq!(drain(&mut queue), [1]);
}

#[test]
fn retry_after_is_honoured_even_by_a_task_that_is_woken() {
    let mut queue = Clocked::default();
    queue.push(job(1, "", ""), Urgency::Change);
    let task = queue.next().unwrap();
    queue.finish(
        task,
        Some(job(1, "", "")),
        failed(Cause::Busy(Duration::from_secs(7))),
    );
    queue.advance(Duration::from_secs(6));
    queue.push(job(1, "", ""), Urgency::Change);
    assert_eq!(queue.next(), None);
    queue.advance(Duration::from_secs(1));
    assert_eq!(drain(&mut queue), [1]);
}

#[test]
fn a_task_woken_while_it_runs_runs_again_and_never_beside_itself() {
    let mut queue = Clocked::default();
    let wide = wide(1, "", "");
    queue.push(wide.clone(), Urgency::Change);
    let task = queue.next().unwrap();
    queue.push(wide.clone(), Urgency::Change);
    assert_eq!(queue.next(), None);
    queue.finish(
        task,
        Some(Job {
            stale: true,
            ..wide
        }),
        Rest::default(),
    );
    assert_eq!(drain(&mut queue), [1]);
}

#[test]
fn of_what_a_start_finds_the_last_written_goes_first_and_a_change_before_it() {
    let mut queue = Clocked::default();
    for (id, version) in [(1, 10), (2, 30), (3, 20)] {
        let found = Job {
            found_at: Some(version),
            ..wide(id, "", "shop")
        };
        queue.push(found.clone(), found.urgency());
    }
    queue.push(wide(4, "", "shop"), Urgency::Change);
    assert_eq!(drain(&mut queue), [4, 2, 3, 1]);
}

#[test]
fn with_one_worker_what_a_start_finds_keeps_its_place_ahead_of_later_changes() {
    let mut queue = Clocked::default();
    let found = Job {
        found_at: Some(10),
        ..job(1, "", "shop")
    };
    queue.push(found.clone(), found.urgency());
    queue.push(job(2, "", "shop"), Urgency::Change);
    assert_eq!(drain(&mut queue), [1, 2]);
}

#[test]
fn lesser_work_takes_no_worker_from_changes_and_never_starves() {
    for urgency in [Urgency::Report, Urgency::Background] {
        let mut queue = Clocked::default();
        (1..=9).for_each(|id| queue.push(wide(id, "", "a"), urgency));
        assert_eq!(queue.started(), [1, 2]);
        (11..=19).for_each(|id| queue.push(wide(id, "", "a"), Urgency::Change));
        assert_eq!(queue.started(), [11, 12, 13, 14]);
        queue.finish(TaskId(1), None, Rest::default());
        assert!(queue.started().is_empty());
        queue.finish(TaskId(2), None, Rest::default());
        assert_eq!(queue.started(), [3]);
    }
}

/// A queue in which `pool` is stuck with a crowd of the tenant `busy`'s changes.
fn crowded_in(pool: &str) -> Clocked {
    let mut queue = Clocked::default();
    (100..=100 + BURST as u64).for_each(|id| queue.push(job(id, pool, "busy"), Urgency::Change));
    assert_eq!(queue.started(), [100]);
    queue
}

/// Wakes a task whose status waits until `due` behind this load, if there is
/// as much. Says whether it does.
fn waits(queue: &mut Clocked, job: Job, behind: Load, due: Timestamp) -> bool {
    queue.push(job.clone(), Urgency::Change);
    let turn = queue.pop().unwrap();
    let waits = turn.load >= behind;
    let rest = Rest {
        recheck: waits.then_some(due),
        waits_behind: waits.then_some(behind),
        ..Rest::default()
    };
    queue.finish(turn.task, Some(job), rest);
    waits
}

const DUE: Timestamp = Timestamp::constant(30, 0);

fn report_waits(queue: &mut Clocked, id: u64, tenant: &str) -> bool {
    waits(queue, wide(id, "member", tenant), Load::Crowded, DUE)
}

#[test]
fn a_report_waits_for_its_own_tenants_deliveries_alone() {
    let mut queue = crowded_in("");
    assert!(!report_waits(&mut queue, 1, "quiet"));
    assert!(report_waits(&mut queue, 2, "busy"));
    assert!(queue.started().is_empty());
    queue.finish(TaskId(100), None, Rest::default());
    let order = drain(&mut queue);
    assert_eq!((order.len(), order.last()), (BURST + 1, Some(&2)));
    assert!(queue.queue.backlogs.is_empty() && queue.queue.next_due().is_none());

    assert!(!report_waits(&mut crowded_in("frozen"), 2, "busy"));
}

#[test]
fn a_report_that_is_due_is_not_asked_to_wait_again() {
    let mut queue = crowded_in("");
    for _ in 0..3 {
        assert!(report_waits(&mut queue, 1, "busy"));
        assert_eq!(queue.queue.next_due(), Some(DUE));
        queue.advance(Duration::from_secs(10));
    }
    let turn = queue.pop().unwrap();
    assert_eq!((turn.task, turn.load), (TaskId(1), Load::Calm));
}

#[test]
fn a_summary_waits_for_reports_that_wait_or_run_and_no_longer() {
    let mut queue = crowded_in("");
    let reports = 1..=BURST as u64;
    assert!(
        reports
            .clone()
            .all(|id| report_waits(&mut queue, id, "busy"))
    );
    let summary = Job {
        controller: "status",
        ..wide(99, "", "busy")
    };
    assert!(waits(&mut queue, summary, Load::Burst, DUE));
    for id in 100..=100 + BURST as u64 {
        queue.finish(TaskId(id), None, Rest::default());
        assert!(!queue.started().contains(&99));
    }
    queue.finish(TaskId(1), None, Rest::default());
    assert!(queue.started().contains(&99));
}

#[test]
fn a_burst_is_what_other_controllers_have_queued_for_the_same_tenant() {
    let mut queue = crowded_in("member");
    let load_of = |queue: &mut Clocked, controller, tenant| {
        let job = Job {
            controller,
            ..wide(1, "", tenant)
        };
        queue.push(job, Urgency::Change);
        let turn = queue.pop().unwrap();
        queue.finish(turn.task, None, Rest::default());
        turn.load
    };
    assert!(queue.queue.has_a_burst());
    assert_eq!(load_of(&mut queue, "other", "busy"), Load::Burst);
    assert_eq!(load_of(&mut queue, "other", "quiet"), Load::Calm);
    assert_eq!(load_of(&mut queue, "test", "busy"), Load::Calm);

    // A key counts once, however it climbs from one urgency to the next.
    for urgency in [Urgency::Background, Urgency::Report, Urgency::Change] {
        (200..300).for_each(|id| queue.push(job(id, "member", "busy"), urgency));
    }
    queue.finish(TaskId(100), None, Rest::default());
    drain(&mut queue);
    (200..300).for_each(|id| queue.push(job(id, "member", "busy"), Urgency::Background));
    assert!(!queue.queue.has_a_burst());
}

#[test]
fn retries_make_no_burst() {
    let mut queue = Clocked::default();
    (0..100).for_each(|id| queue.push(job(id, "sick", "busy"), Urgency::Change));
    assert!(queue.queue.has_a_burst());
    while let Some(task) = queue.next() {
        queue.finish(
            task,
            Some(job(task.0, "sick", "busy")),
            failed(Cause::Other),
        );
    }
    queue.advance(LONGEST_RETRY);
    assert_eq!(queue.started().len(), 1);
    assert!(!queue.queue.has_a_burst());
}

#[test]
fn a_tenant_whose_tasks_never_end_keeps_no_other_waiting() {
    for urgency in [Urgency::Change, Urgency::Background] {
        let mut queue = Clocked::default();
        (1..=50).for_each(|id| queue.push(wide(id, "", "slow"), urgency));
        queue.started();
        (101..=103).for_each(|id| queue.push(wide(id, "", "quick"), urgency));
        assert_eq!(drain(&mut queue), [101, 102, 103]);
    }
}

#[test]
fn many_tenants_get_no_more_workers_than_the_pool_has() {
    let mut queue = Clocked::default();
    (1..=50).for_each(|id| queue.push(wide(id, "", &id.to_string()), Urgency::Change));
    assert_eq!(queue.started(), [1, 2, 3, 4]);
}

#[test]
fn a_sweep_during_a_keys_pause_does_not_make_its_deadline_background_work() {
    let (mut queue, pause) = (Clocked::default(), Duration::from_secs(10));
    let paced = || Job {
        pace: pause,
        ..job(1, "", "")
    };
    queue.push(paced(), Urgency::Change);
    assert_eq!(queue.started(), [1]);
    let rest = Rest {
        recheck: Some(queue.now + 2 * pause),
        ..Rest::default()
    };
    queue.finish(TaskId(1), Some(paced()), rest);
    queue.push(paced(), Urgency::Background);
    queue.advance(2 * pause);
    assert_eq!(queue.pop().map(|turn| turn.task), Some(TaskId(1)));
}
