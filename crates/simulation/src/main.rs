//! Deterministic simulation of a pool: real nodes and the real placement, on simulated disks, network and API server.
//!
//! - `run` drives one seed: a storm of `faults`, then calm. `world` holds the run's shared state.
//! - `host`, `disk`, `network`, `head` and `operator` simulate what surrounds the nodes.
//! - `clients` and `stream` make the workload, and `ledger` checks each answer against the acknowledged writes.
//!
//! Invariant: a run is reproducible. One thread runs everything in virtual time, and one seed makes every choice, so a
//! seed that fails does so in the same way every time.

mod clients;
mod corrections;
mod disk;
mod faults;
mod head;
mod host;
mod ledger;
mod network;
mod operator;
mod run;
mod stream;
mod world;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use clap::Parser;
use parking_lot::Mutex;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Dorsal's commit, placement and repair code under seeded faults, and checks its invariants
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run. With one, each fault and each client's step is printed
    #[arg(long, default_value_t = 1)]
    count: u64,
}

fn main() -> ExitCode {
    let Arguments { seed, count } = Arguments::parse();
    let (taken, totals, failed) =
        (AtomicU64::new(0), Mutex::new(BTreeMap::<_, u64>::new()), AtomicU64::new(0));
    let run_seeds = || {
        while let Some(seed) =
            Some(taken.fetch_add(1, Ordering::Relaxed)).filter(|at| *at < count).map(|at| seed + at)
        {
            let (story, verdict) = run::simulate(seed);
            story.lines.iter().filter(|_| count == 1).for_each(|line| println!("{line}"));
            story.counts.into_iter().for_each(|(what, more)| *totals.lock().entry(what).or_default() += more);
            if let Err(broken) = verdict {
                println!("seed {seed}: {broken:#}");
                failed.fetch_add(1, Ordering::Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(run_seeds))
    });
    totals.into_inner().into_iter().for_each(|(what, total)| println!("{total:>9} {what}"));
    let failed = failed.into_inner();
    println!("{failed} of {count} seeds failed");
    ExitCode::from(u8::from(failed > 0))
}

#[cfg(test)]
mod tests {
    use super::run::simulate;

    fn check(seeds: std::ops::Range<u64>) {
        for seed in seeds {
            simulate(seed).1.unwrap_or_else(|broken| panic!("seed {seed}: {broken:#}"));
        }
    }

    #[test]
    fn the_invariants_hold_for_the_first_seeds() {
        check(0..10);
    }

    #[test]
    fn the_invariants_hold_for_the_next_seeds() {
        check(10..20);
    }

    #[test]
    fn a_seed_replays_exactly() {
        let [first, second] = [7, 7].map(|seed| simulate(seed).0.lines);
        assert!(first.len() > 20 && first == second);
    }
}
