use futures::FutureExt;
use tokio::time::advance;

use super::*;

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

fn gave_way() -> Rest {
    Rest {
        gave_way: true,
        ..Rest::default()
    }
}

impl Queue {
    fn next(&mut self) -> Option<TaskId> {
        let turn = self.pop().or_else(|| self.pop_background());
        turn.map(|turn| turn.task)
    }

    /// Starts all that can start.
    fn started(&mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.next()).map(|it| it.0).collect()
    }
}

/// Runs every queued task to its end, and returns their order.
fn drain(queue: &mut Queue) -> Vec<u64> {
    let mut order = Vec::new();
    while let Some(task) = queue.next() {
        queue.finish(task, None, Rest::default());
        order.push(task.0);
    }
    order
}

#[tokio::test(start_paused = true)]
async fn tenants_take_turns_and_changes_go_ahead_of_the_sweep() {
    let mut queue = Queue::default();
    queue.push(job(1, "", "busy"), Urgency::Background);
    queue.push(job(2, "", "busy"), Urgency::Background);
    for id in [3, 4, 2, 3] {
        queue.push(job(id, "", "busy"), Urgency::Change);
    }
    queue.push(job(9, "", "quiet"), Urgency::Change);
    assert_eq!(drain(&mut queue), [3, 9, 4, 2, 1]);
    assert_eq!(queue.depths()["test"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_full_pool_delays_no_other() {
    let mut queue = Queue::default();
    for (id, pool) in [(1, "frozen"), (2, "frozen"), (3, "well")] {
        queue.push(job(id, pool, ""), Urgency::Change);
    }
    assert_eq!(
        [queue.next(), queue.next(), queue.next()],
        [Some(TaskId(1)), Some(TaskId(3)), None]
    );
}

#[tokio::test(start_paused = true)]
async fn retries_are_never_more_than_thirty_seconds_apart_and_end_when_the_server_returns() {
    let mut queue = Queue::default();
    queue.push(job(1, "", ""), Urgency::Change);
    for _ in 0..40 {
        let task = queue.next().unwrap();
        queue.finish(task, Some(job(1, "", "")), failed(Cause::Unreachable));
        assert_eq!(queue.next(), None);
        advance(LONGEST_RETRY).await;
    }
    let task = queue.next().unwrap();
    queue.finish(task, Some(job(1, "", "")), failed(Cause::Unreachable));
    queue.retry_now();
    assert_eq!(drain(&mut queue), [1]);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_even_by_a_task_that_is_woken() {
    let mut queue = Queue::default();
    queue.push(job(1, "", ""), Urgency::Change);
    let task = queue.next().unwrap();
    queue.finish(
        task,
        Some(job(1, "", "")),
        failed(Cause::Busy(Duration::from_secs(7))),
    );
    advance(Duration::from_secs(6)).await;
    queue.push(job(1, "", ""), Urgency::Change);
    assert_eq!(queue.next(), None);
    advance(Duration::from_secs(1)).await;
    assert_eq!(drain(&mut queue), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_task_woken_while_it_runs_runs_again_and_never_beside_itself() {
    let mut queue = Queue::default();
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

#[tokio::test(start_paused = true)]
async fn of_what_a_start_finds_the_last_written_goes_first_and_a_change_before_it() {
    let mut queue = Queue::default();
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

#[tokio::test(start_paused = true)]
async fn with_one_worker_what_a_start_finds_keeps_its_place_ahead_of_later_changes() {
    let mut queue = Queue::default();
    let found = Job {
        found_at: Some(10),
        ..job(1, "", "shop")
    };
    queue.push(found.clone(), found.urgency());
    queue.push(job(2, "", "shop"), Urgency::Change);
    assert_eq!(drain(&mut queue), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn lesser_work_takes_no_worker_from_changes_and_never_starves() {
    for urgency in [Urgency::Report, Urgency::Background] {
        let mut queue = Queue::default();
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
fn crowded_in(pool: &str) -> Queue {
    let mut queue = Queue::default();
    (100..=100 + CROWD as u64).for_each(|id| queue.push(job(id, pool, "busy"), Urgency::Change));
    assert_eq!(queue.started(), [100]);
    queue
}

/// Wakes a task in a member's pool, which gives way if it is asked to. Says whether it was.
fn look(queue: &mut Queue, id: u64, tenant: &str) -> bool {
    queue.push(wide(id, "member", tenant), Urgency::Change);
    let turn = queue.pop().unwrap();
    let is_crowded = turn.load == Load::Crowded;
    let rest = if is_crowded {
        gave_way()
    } else {
        Rest::default()
    };
    queue.finish(turn.task, Some(wide(id, "member", tenant)), rest);
    is_crowded
}

#[tokio::test(start_paused = true)]
async fn a_report_waits_for_its_own_tenants_deliveries_alone() {
    let mut queue = crowded_in("");
    assert!(!look(&mut queue, 1, "quiet"));
    assert!(look(&mut queue, 2, "busy"));
    assert!(queue.started().is_empty());
    queue.finish(TaskId(100), None, Rest::default());
    let order = drain(&mut queue);
    assert_eq!((order.len(), order.last()), (CROWD + 1, Some(&2)));

    assert!(!look(&mut crowded_in("frozen"), 2, "busy"));
}

#[tokio::test(start_paused = true)]
async fn a_report_waits_a_minute_at_most_however_often_it_is_woken() {
    let mut queue = crowded_in("");
    let due = Instant::now() + siding::LONGEST_WAIT;
    for _ in 0..3 {
        assert!(look(&mut queue, 1, "busy"));
        assert_eq!(queue.next_due(), Some(due));
        advance(siding::LONGEST_WAIT / 3).await;
    }
    let turn = queue.pop().unwrap();
    assert_eq!((turn.task, turn.load), (TaskId(1), Load::Calm));

    // Its planner holds the write back a little, for reasons of its own.
    let later = |wrote| Rest {
        recheck: Some(Timestamp::UNIX_EPOCH),
        wrote,
        ..Rest::default()
    };
    queue.finish(turn.task, Some(wide(1, "member", "busy")), later(false));
    advance(Duration::from_secs(1)).await;
    let turn = queue.pop().unwrap();
    assert_eq!((turn.task, turn.load), (TaskId(1), Load::Calm));
    queue.finish(turn.task, Some(wide(1, "member", "busy")), later(true));
    assert!(look(&mut queue, 1, "busy"), "the next report waits anew");
}

#[tokio::test(start_paused = true)]
async fn a_report_waits_while_a_whole_fleets_writes_queue_for_the_hub() {
    let mut queue = Queue::default();
    let (throttle, writer) = (queue.throttle(), ("test", "busy".into()));
    let hang = |_| {
        throttle
            .run(&writer, std::future::pending::<Result<(), ()>>())
            .boxed()
    };
    let mut writes: Vec<_> = (0..100).map(hang).collect();
    assert!(writes.iter_mut().all(|it| it.now_or_never().is_none()));
    assert!(!look(&mut queue, 1, "quiet"));
    assert!(look(&mut queue, 2, "busy"));
    assert!(queue.started().is_empty());
    writes.truncate(20);
    assert_eq!(queue.started(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_what_other_controllers_have_queued_for_the_same_tenant() {
    let mut queue = crowded_in("member");
    let load_of = |queue: &mut Queue, controller, tenant| {
        let job = Job {
            controller,
            ..wide(1, "", tenant)
        };
        queue.push(job, Urgency::Change);
        let turn = queue.pop().unwrap();
        queue.finish(turn.task, None, Rest::default());
        turn.load
    };
    assert!(queue.has_a_burst());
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
    assert!(!queue.has_a_burst());
}

#[tokio::test(start_paused = true)]
async fn retries_make_no_burst() {
    let mut queue = Queue::default();
    (0..100).for_each(|id| queue.push(job(id, "sick", "busy"), Urgency::Change));
    assert!(queue.has_a_burst());
    while let Some(task) = queue.next() {
        queue.finish(
            task,
            Some(job(task.0, "sick", "busy")),
            failed(Cause::Other),
        );
    }
    advance(LONGEST_RETRY).await;
    assert_eq!(queue.started().len(), 1);
    assert!(!queue.has_a_burst());
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_tasks_never_end_keeps_no_other_waiting() {
    for urgency in [Urgency::Change, Urgency::Background] {
        let mut queue = Queue::default();
        (1..=50).for_each(|id| queue.push(wide(id, "", "slow"), urgency));
        queue.started();
        (101..=103).for_each(|id| queue.push(wide(id, "", "quick"), urgency));
        assert_eq!(drain(&mut queue), [101, 102, 103]);
    }
}

#[tokio::test(start_paused = true)]
async fn many_tenants_get_no_more_workers_than_the_pool_has() {
    let mut queue = Queue::default();
    (1..=50).for_each(|id| queue.push(wide(id, "", &id.to_string()), Urgency::Change));
    assert_eq!(queue.started(), [1, 2, 3, 4]);
}
