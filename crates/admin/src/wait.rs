//! Waiting with a deadline: for a condition, and for members' answers.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

/// For what a working server or controller does in seconds, with room for one that is overloaded.
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);
/// The longest pause between two looks. A person hardly notices it, and nor does a server.
pub(crate) const POLL: Duration = Duration::from_millis(400);
/// Each takes a socket, of which a process may be allowed only 256.
pub(crate) const MEMBERS_AT_ONCE: usize = 128;

/// Asks `check` until it has a value. `what` completes "waiting for".
pub async fn until<T, F>(what: &str, check: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let found = up_to(DEADLINE, check).await?;
    found.with_context(|| format!("gave up after {DEADLINE:?} of waiting for {what}"))
}

/// Asks `check` until it has a value or the time is up, quickly at first.
pub(crate) async fn up_to<T, F>(limit: Duration, check: impl Fn() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<Option<T>>>,
{
    let (began, mut pause) = (Instant::now(), POLL / 16);
    loop {
        let found = check().await?;
        if found.is_some() || began.elapsed() > limit {
            return Ok(found);
        }
        sleep(pause).await;
        pause = POLL.min(pause * 2);
    }
}

pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let answer = tokio::time::timeout(timeout, work).await;
    answer.unwrap_or_else(|_| Err(anyhow!("no answer within {timeout:?}")))
}

/// Asks many members side by side, so that a slow one holds up no other. The answers keep their order.
pub(crate) async fn for_members<F: Future>(questions: Vec<F>) -> Vec<F::Output> {
    let turns = &Semaphore::new(MEMBERS_AT_ONCE);
    let in_turn = |question: F| async move {
        let _turn = turns.acquire().await;
        question.await
    };
    join_all(questions.into_iter().map(in_turn)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_member_that_never_answers_holds_up_no_other() {
        let ask = |answers: bool| {
            within(Duration::from_millis(1), async move {
                if !answers {
                    std::future::pending::<()>().await;
                }
                Ok(())
            })
        };
        let answers = for_members(vec![ask(false), ask(true)]).await;
        let first = answers[0].as_ref().unwrap_err().to_string();
        assert_eq!(first, "no answer within 1ms");
        assert!(answers[1].is_ok());
    }
}
