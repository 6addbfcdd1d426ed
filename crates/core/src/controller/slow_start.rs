//! Sending many requests: in growing rounds, or all at once.

use futures::{StreamExt, stream};

/// The most children that one sync should create or delete.
pub const BURST: usize = 500;

/// Requests that one sync has under way. A bound keeps a huge workload from filling the line for the request budget.
const IN_FLIGHT: usize = 32;

/// What [`slow_start`] achieved.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Started<E> {
    /// How many actions succeeded.
    pub succeeded: usize,
    /// The first failure.
    pub error: Option<E>,
}

impl<E> Started<E> {
    /// The first failure, if there was one.
    pub fn into_result(self) -> Result<(), E> {
        self.error.map_or(Ok(()), Err)
    }
}

/// Runs `actions` in rounds of 1, 2, 4, …, so that a lasting refusal costs one request. A round with a failure is
/// the last.
///
/// Before each round, `allowance` is told how many have succeeded so far and says how many more may start. At 0 the
/// rest are dropped.
pub async fn slow_start<E, F: Future<Output = Result<(), E>>>(
    actions: Vec<F>,
    mut allowance: impl FnMut(usize) -> usize,
) -> Started<E> {
    let mut actions = actions.into_iter();
    let mut round_size = 1;
    let mut started = Started {
        succeeded: 0,
        error: None,
    };
    while actions.len() > 0 && started.error.is_none() {
        let allowed = allowance(started.succeeded);
        if allowed == 0 {
            break;
        }
        for result in concurrently(actions.by_ref().take(round_size.min(allowed)).collect()).await {
            match result {
                Ok(()) => started.succeeded += 1,
                Err(error) => started.error = started.error.or(Some(error)),
            }
        }
        round_size = BURST.min(round_size * 2);
    }
    started
}

/// Runs `actions`, up to 32 at a time, and returns their results in their order.
pub async fn concurrently<F: Future>(actions: Vec<F>) -> Vec<F::Output> {
    async fn numbered<F: Future>((number, action): (usize, F)) -> (usize, F::Output) {
        (number, action.await)
    }
    let numbered: Vec<_> = actions.into_iter().enumerate().map(numbered).collect();
    let mut results: Vec<_> = stream::iter(numbered).buffer_unordered(IN_FLIGHT).collect().await;
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    async fn check(total: usize, failing: usize, allowed: usize) -> (Vec<usize>, Started<usize>) {
        let actions = (0..total)
            .map(|n| ready(if n == failing { Err(n) } else { Ok(()) }))
            .collect();
        let mut asked = Vec::new();
        let precondition = |done| {
            asked.push(done);
            allowed.saturating_sub(done)
        };
        let started = slow_start(actions, precondition).await;
        (asked, started)
    }

    #[tokio::test]
    async fn rounds_double_until_a_failure_or_the_precondition_ends_them() {
        assert_eq!(
            check(20, 99, 99).await,
            (
                vec![0, 1, 3, 7, 15],
                Started {
                    succeeded: 20,
                    error: None
                }
            )
        );
        assert_eq!(
            check(20, 3, 99).await,
            (
                vec![0, 1, 3],
                Started {
                    succeeded: 6,
                    error: Some(3)
                }
            )
        );
        assert_eq!(
            check(20, 99, 4).await,
            (
                vec![0, 1, 3, 4],
                Started {
                    succeeded: 4,
                    error: None
                }
            )
        );
    }
}
