//! A progress bar on the terminal, for runs long enough to need one.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const WIDTH: u64 = 24;
const QUIET_AT_FIRST: Duration = Duration::from_secs(1);

/// Draws on stderr's last line, and never on anything but a terminal.
pub(super) struct Bar {
    began: Instant,
    enabled: bool,
}

impl Bar {
    pub(super) fn new(wanted: bool) -> Self {
        let capable = io::stderr().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
        Self { began: Instant::now(), enabled: wanted && capable }
    }

    pub(super) fn draw(&self, done: u64, total: u64) {
        // The cursor goes back to the margin, so whatever a case prints writes over the bar.
        // Wrapping is off meanwhile, or a narrow terminal would scroll at each redraw.
        let line = line(done, total, self.began.elapsed());
        self.write(&format!("\x1b[K\x1b[?7l{line}\x1b[?7h\r"));
    }

    pub(super) fn clear(&self) {
        self.write("\x1b[K");
    }

    fn write(&self, text: &str) {
        if self.enabled && self.began.elapsed() > QUIET_AT_FIRST {
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }
}

fn line(done: u64, total: u64, elapsed: Duration) -> String {
    let filled = (done * WIDTH / total.max(1)).min(WIDTH) as usize;
    let bar = format!("{:1$}", "=".repeat(filled), WIDTH as usize);
    let left =
        match (elapsed.as_secs_f64() * total.saturating_sub(done) as f64 / done as f64) as u64 {
            _ if done == 0 => String::new(),
            seconds @ 0..90 => format!(", about {} s left", seconds.max(1)),
            seconds => format!(", about {} min left", seconds.div_ceil(60)),
        };
    format!("[{bar}] {done}/{total} trials{left}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_so_far() {
        let quarter = line(25, 100, Duration::from_secs(10));
        assert_eq!(quarter, "[======                  ] 25/100 trials, about 30 s left");
        assert!(line(0, 100, Duration::from_secs(10)).ends_with("] 0/100 trials"));
    }
}
