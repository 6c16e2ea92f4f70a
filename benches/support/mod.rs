//! What the benchmarks share.

use std::process::Child;
use std::time::Duration;
use std::{fs, io};

/// Waits for `child`, and gives its peak resident memory in KiB, on Linux.
pub fn peak_memory_until_exit(child: &mut Child) -> io::Result<Option<u64>> {
    let mut peak = None;
    while child.try_wait()?.is_none() {
        peak = peak.max(peak_memory(child.id()));
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(peak)
}

fn peak_memory(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}
