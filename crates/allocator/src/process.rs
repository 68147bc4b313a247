//! The memory of the whole process, as the kernel sees it.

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

/// Returns freed memory to the kernel now. Otherwise the allocator keeps it for a second, in case it is needed again.
pub fn return_freed_memory() {
    // SAFETY: any thread may call `mi_collect` at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
