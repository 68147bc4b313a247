//! The memory of the whole process, as the kernel sees it.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug)]
pub struct Resident {
    /// The heap and the stacks.
    pub anonymous_bytes: u64,
    /// The pages of the program and its libraries, which the kernel can drop and read again.
    pub file_bytes: u64,
}

impl Resident {
    /// `None` on a system that has no `/proc`.
    pub fn read() -> Option<Self> {
        let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
        let mut pages = pages.split(' ').skip(1).map(str::parse::<u64>);
        let (all, of_files) = (pages.next()?.ok()?, pages.next()?.ok()?);
        // SAFETY: `sysconf` has no preconditions.
        let page_bytes = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
        Some(Self { anonymous_bytes: (all - of_files) * page_bytes, file_bytes: of_files * page_bytes })
    }
}

/// How often [`return_freed_memory`] has been called.
static REQUESTS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static ANSWERED: Cell<u64> = const { Cell::new(0) };
}

/// Returns freed memory to the kernel now. Otherwise the allocator keeps it for a second, in case it is needed again.
///
/// Memory that another thread allocated stays with that thread, even if it has been freed, until that thread [`trim`]s.
pub fn return_freed_memory() {
    REQUESTS.fetch_add(1, Relaxed);
    trim();
}

/// Whether freed memory has been asked for since this thread last trimmed.
pub fn is_trim_due() -> bool {
    ANSWERED.get() != REQUESTS.load(Relaxed)
}

/// Returns this thread's freed memory to the kernel, if that is due.
pub fn trim() {
    if is_trim_due() {
        ANSWERED.set(REQUESTS.load(Relaxed));
        // SAFETY: any thread may call `mi_collect` at any time.
        unsafe { libmimalloc_sys::mi_collect(true) }
    }
}
