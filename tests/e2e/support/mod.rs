//! A scratch package to run programs in, and a scripted server for them to call.

mod sandbox;
mod server;
mod wording;

use std::process::Command;
use std::time::{Duration, Instant};

pub use sandbox::{Outcome, Sandbox};
pub use server::{Answer, Server};

/// Waits for what another process does, and fails the test if that takes over 30 seconds.
#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "what the test waits for did not happen");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process exists and is not a zombie.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !state.is_empty() && !state.trim_ascii().starts_with(b"Z")
}
