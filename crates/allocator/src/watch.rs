//! Counts one thread's allocations, and holds the thread if it is about to end the process.
//!
//! Nothing can stop a thread in the middle of a library's function. But the thread can be held for a moment, while the
//! other threads fail its job and tell the job's coordinator or client. So even if the process then dies, nobody sends
//! that job to another worker.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::time::Duration;
use std::{ptr, thread};

/// Long enough for a failure to reach the client, and for a Job's abort to be committed.
const HOLD: Duration = Duration::from_secs(2);

thread_local! {
    /// Null, or the watch of the [`Watch::during`] call that this thread is in.
    static WATCH: Cell<*const Watch> = const { Cell::new(ptr::null()) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// The thread has asked for more than its allowance.
    OverAllowance,
    /// The thread has called `abort`, as it does when its stack overflows or an allocation fails.
    Aborting,
}

/// One thread writes the count, and any thread may read it.
#[derive(Debug, Default)]
pub struct Watch {
    net_bytes: AtomicIsize,
    allowance_bytes: AtomicIsize,
    is_over: AtomicBool,
    is_aborting: AtomicBool,
}

impl Watch {
    /// Runs `step`, and counts this thread's allocations from zero.
    pub fn during<T>(&self, allowance_bytes: usize, step: impl FnOnce() -> T) -> T {
        struct Restore(*const Watch);
        impl Drop for Restore {
            fn drop(&mut self) {
                WATCH.set(self.0);
            }
        }
        self.net_bytes.store(0, Relaxed);
        self.allowance_bytes.store(allowance_bytes.try_into().unwrap_or(isize::MAX), Relaxed);
        self.is_over.store(false, Relaxed);
        let _restore = Restore(WATCH.replace(self));
        step()
    }

    /// The bytes that the step has allocated, less those that it has freed.
    pub fn net_bytes(&self) -> isize {
        self.net_bytes.load(Relaxed)
    }

    /// Lowers the allowance, so that the step may allocate only this much more.
    pub fn allow_only(&self, more_bytes: usize) {
        self.allowance_bytes.fetch_min(self.net_bytes().saturating_add_unsigned(more_bytes), Relaxed);
    }

    pub fn alarm(&self) -> Option<Alarm> {
        let aborting = self.is_aborting.load(Relaxed).then_some(Alarm::Aborting);
        aborting.or(self.is_over.load(Relaxed).then_some(Alarm::OverAllowance))
    }

    #[cold]
    fn hold_once(raised: &AtomicBool) {
        if !raised.swap(true, Relaxed) {
            thread::sleep(HOLD);
        }
    }
}

#[inline]
fn with_watch(visit: impl FnOnce(&Watch)) {
    // SAFETY: the pointer is not null only while `during` borrows the watch, further up this thread's stack.
    if let Some(watch) = unsafe { WATCH.get().as_ref() } {
        visit(watch);
    }
}

#[inline]
pub(crate) fn count(bytes: isize) {
    with_watch(|watch| {
        let net_bytes = watch.net_bytes().saturating_add(bytes);
        watch.net_bytes.store(net_bytes, Relaxed);
        if bytes > 0 && net_bytes > watch.allowance_bytes.load(Relaxed) {
            Watch::hold_once(&watch.is_over);
        }
    });
}

/// From now on, a watched thread that aborts the process first raises its alarm, and is held.
pub fn catch_aborts() {
    extern "C" fn hold_and_abort(signal: libc::c_int) {
        with_watch(|watch| Watch::hold_once(&watch.is_aborting));
        // SAFETY: both calls are allowed in a signal handler. The default action then ends the process.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    // SAFETY: the handler only reads a constant-initialised thread-local, sets an atomic and sleeps.
    unsafe { libc::signal(libc::SIGABRT, hold_and_abort as *const () as libc::sighandler_t) };
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[global_allocator]
    static ALLOCATOR: crate::Allocator = crate::Allocator;

    #[test]
    fn only_what_the_step_still_holds_is_counted() {
        let watch = Watch::default();
        let kept = watch.during(usize::MAX, || {
            drop(black_box(vec![1_u8; 5000]));
            let mut kept = black_box(Vec::<u8>::with_capacity(100));
            kept.reserve_exact(300);
            kept
        });
        drop(black_box(kept));
        assert_eq!((watch.net_bytes(), watch.alarm()), (300, None));
    }

    #[test]
    fn a_step_over_its_allowance_raises_the_alarm_and_goes_on() {
        let watch = Watch::default();
        assert_eq!(watch.during(1000, || black_box(vec![1_u8; 1001]).len()), 1001);
        assert_eq!(watch.alarm(), Some(Alarm::OverAllowance));
    }
}
