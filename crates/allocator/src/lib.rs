//! The programs' global allocator. It is mimalloc, with a count of what each running step of a job allocates.
//!
//! Operators reserve their memory before they use it, but a parser, an optimiser or a function from a library does
//! not. This crate lets the worker see that memory, and tell which job took it.
//!
//! - `watch` counts one thread's allocations, and raises an [`Alarm`] when that thread is about to end the process.
//! - `process` reads the resident memory of the whole process, and returns freed memory to the kernel.
//!
//! Invariant: an allocation never fails or unwinds because of a [`Watch`]. At worst it is delayed, once.

mod process;
mod watch;

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

pub use process::{Resident, is_trim_due, return_freed_memory, trim};
pub use watch::{Alarm, Watch, catch_aborts};

pub struct Allocator;

// SAFETY: every call goes to mimalloc with its arguments unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        watch::count(layout.size().cast_signed());
        // SAFETY: the caller has met the same contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        watch::count(layout.size().cast_signed());
        // SAFETY: the caller has met the same contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        watch::count(size.cast_signed() - layout.size().cast_signed());
        // SAFETY: the caller has met the same contract.
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        watch::count(-layout.size().cast_signed());
        // SAFETY: the caller has met the same contract.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}
