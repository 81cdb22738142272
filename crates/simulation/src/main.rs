//! Runs many simulated histories, on every core.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use clap::Parser;
use flotilla_simulation::{Sabotage, search, search_rollouts};

/// A quarter of the time goes to the system allocator otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each batch has its own seed, so the result does not depend on the number of cores.
const BATCH: u32 = 500;

/// Searches for an interleaving that deletes wrongly, leaks or sticks.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 100_000)]
    histories: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Draw histories under a policy with stages
    #[arg(long)]
    rollouts: bool,
}

fn main() -> ExitCode {
    let Args {
        histories,
        seed,
        rollouts,
    } = Args::parse();
    let search = if rollouts { search_rollouts } else { search };
    let (batches, passed, has_failed) =
        (AtomicU32::new(0), AtomicU32::new(0), AtomicBool::new(false));
    let work = || {
        while !has_failed.load(Ordering::Relaxed) {
            let batch = batches.fetch_add(1, Ordering::Relaxed);
            let count = histories
                .saturating_sub(batch.saturating_mul(BATCH))
                .min(BATCH);
            let seed = seed.wrapping_add(batch.into());
            if count == 0 {
                return;
            }
            match search(seed, count, Sabotage::None) {
                Ok(()) => eprintln!(
                    "{} of {histories}",
                    passed.fetch_add(count, Ordering::Relaxed) + count
                ),
                Err(found) if !has_failed.swap(true, Ordering::Relaxed) => {
                    println!("{found}\nto see it again: --seed {seed}")
                }
                Err(_) => {}
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    if has_failed.into_inner() {
        return ExitCode::FAILURE;
    }
    println!(
        "{} histories: no wrong deletion, no data lost, nothing run twice, no leak, nothing stuck",
        passed.into_inner()
    );
    ExitCode::SUCCESS
}
