//! Runs many simulated histories, on every core.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::Parser;

/// A quarter of the time goes to the system allocator otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// So many histories share a seed and a fleet, which costs as much to prepare as one of them.
const PER_SEED: u32 = 20;

/// Searches for an order of events in which Flotilla does harm, leaks or sticks.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 100_000)]
    histories: u64,
    /// The first seed. Each one stands for 20 histories.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stop after so many seeds have failed
    #[arg(long, default_value_t = 1)]
    failures: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let seeds = args.histories.div_ceil(PER_SEED.into());
    let [taken, passed, failed] = [0; 3].map(AtomicU64::new);
    let work = || {
        while let index = taken.fetch_add(1, Relaxed)
            && index < seeds
            && failed.load(Relaxed) < args.failures
        {
            let seed = args.seed.wrapping_add(index);
            if let Err(found) = flotilla_simulation::search(seed, PER_SEED) {
                failed.fetch_add(1, Relaxed);
                println!("{found}\nto see it again: --seed {seed} --histories {PER_SEED}\n");
            } else if passed.fetch_add(1, Relaxed) % 100 == 99 {
                eprintln!("at seed {seed}");
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let (passed, failed) = (
        passed.into_inner() * u64::from(PER_SEED),
        failed.into_inner(),
    );
    println!("{passed} histories passed, and {failed} seeds failed");
    if failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
