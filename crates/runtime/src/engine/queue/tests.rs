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
    }
}

fn failed(cause: Cause) -> Rest {
    Rest {
        failure: Some(Failure::new(cause, "failed")),
        ..Rest::default()
    }
}

/// Runs every queued task to its end, and returns their order.
fn drain(queue: &mut Queue) -> Vec<u64> {
    let mut order = Vec::new();
    while let Some(task) = queue.pop() {
        queue.finish(task, None, Rest::default());
        order.push(task.0);
    }
    order
}

#[tokio::test(start_paused = true)]
async fn tenants_take_turns_and_changes_go_ahead_of_the_sweep() {
    let mut queue = Queue::default();
    queue.push(job(1, "", "busy"), Urgency::Sweep);
    queue.push(job(2, "", "busy"), Urgency::Sweep);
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
        [queue.pop(), queue.pop(), queue.pop()],
        [Some(TaskId(1)), Some(TaskId(3)), None]
    );
}

#[tokio::test(start_paused = true)]
async fn retries_are_never_more_than_thirty_seconds_apart_and_end_when_the_server_returns() {
    let mut queue = Queue::default();
    queue.push(job(1, "", ""), Urgency::Change);
    for _ in 0..40 {
        let task = queue.pop().unwrap();
        queue.finish(task, Some(job(1, "", "")), failed(Cause::Unreachable));
        assert_eq!(queue.pop(), None);
        advance(LONGEST_RETRY).await;
    }
    let task = queue.pop().unwrap();
    queue.finish(task, Some(job(1, "", "")), failed(Cause::Unreachable));
    queue.retry_now();
    assert_eq!(drain(&mut queue), [1]);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_even_by_a_task_that_is_woken() {
    let mut queue = Queue::default();
    queue.push(job(1, "", ""), Urgency::Change);
    let task = queue.pop().unwrap();
    queue.finish(
        task,
        Some(job(1, "", "")),
        failed(Cause::Busy(Duration::from_secs(7))),
    );
    advance(Duration::from_secs(6)).await;
    queue.push(job(1, "", ""), Urgency::Change);
    assert_eq!(queue.pop(), None);
    advance(Duration::from_secs(1)).await;
    assert_eq!(drain(&mut queue), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_task_woken_while_it_runs_runs_again_and_never_beside_itself() {
    let mut queue = Queue::default();
    let wide = Job {
        workers: 4,
        ..job(1, "", "")
    };
    queue.push(wide.clone(), Urgency::Change);
    let task = queue.pop().unwrap();
    queue.push(wide.clone(), Urgency::Change);
    assert_eq!(queue.pop(), None);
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
