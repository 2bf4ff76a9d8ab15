//! The process's allocator, which refuses to go past a limit.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use tfmill::unstable::mapped_memory;

/// Without a limit, only allocations of this size are counted, against what the machine has.
const LARGE: usize = 1 << 20;

static COUNTS_ALL: AtomicBool = AtomicBool::new(false);
/// It may go above the limit, as what was allocated before counting began is freed.
static ROOM: AtomicIsize = AtomicIsize::new(isize::MAX / 2);
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

fn counted(size: usize) -> isize {
    if size >= LARGE || COUNTS_ALL.load(Relaxed) { size as isize } else { 0 }
}

/// Runs an allocation that takes `growth` more bytes, if there is room for them.
fn metered(growth: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let has_room = growth == 0 || ROOM.fetch_sub(growth, Relaxed) - mapped_memory() as isize >= growth;
    let block = if has_room { allocate() } else { std::ptr::null_mut() };
    if block.is_null() {
        ROOM.fetch_add(growth, Relaxed);
        WAS_REFUSED.store(true, Relaxed);
    }
    block
}

// SAFETY: each method hands its arguments to the system's allocator unchanged, or fails as any allocator may.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        metered(counted(layout.size()), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        metered(counted(layout.size()), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        metered(counted(size) - counted(layout.size()), || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let size @ 1.. = counted(layout.size()) {
            ROOM.fetch_add(size, Relaxed);
        }
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn set_limit(bytes: usize, counts_all: bool) {
    COUNTS_ALL.store(counts_all, Relaxed);
    ROOM.store(bytes.min(isize::MAX as usize / 2) as isize, Relaxed);
}

pub fn lift_limit() {
    ROOM.store(isize::MAX / 2, Relaxed);
}

pub fn has_refused() -> bool {
    WAS_REFUSED.load(Relaxed)
}
