//! A progress bar on the terminal, for runs long enough to need one.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::run::Run;

const TEMPLATE: &str = "[{bar:24}] {pos}/{len} trials{msg}";
const QUIET_AT_FIRST: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);

/// Draws on stderr's last line, and never on anything but a terminal.
pub(super) struct Bar {
    began: Instant,
    wanted: bool,
}

impl Bar {
    pub(super) fn new(wanted: bool) -> Self {
        Self { began: Instant::now(), wanted }
    }

    /// Shows the progress of `run` until the test at `index` has ended. The bar is then cleared, so
    /// that the test's own line can take its place.
    pub(super) fn wait_for(&self, run: &Run, index: usize) {
        let mut shown = None;
        while !run.wait_for(index, REDRAW) {
            let elapsed = self.began.elapsed();
            if self.wanted && elapsed > QUIET_AT_FIRST {
                let (done, total) = run.progress();
                let bar = shown.get_or_insert_with(|| {
                    ProgressBar::new(total).with_style(style()).with_position(done)
                });
                bar.set_length(total);
                bar.set_position(done);
                bar.set_message(time_left(done, total, elapsed));
            }
        }
        if let Some(bar) = shown {
            bar.finish_and_clear();
        }
    }
}

fn style() -> ProgressStyle {
    ProgressStyle::with_template(TEMPLATE).expect("the template is valid").progress_chars("= ")
}

/// The estimate follows the pace of the whole run. indicatif's own would start afresh with each test.
fn time_left(done: u64, total: u64, elapsed: Duration) -> String {
    if done == 0 {
        return String::new();
    }
    let seconds_per_trial = elapsed.as_secs_f64() / done as f64;
    match (seconds_per_trial * total.saturating_sub(done) as f64) as u64 {
        seconds @ 0..90 => format!(", about {} s left", seconds.max(1)),
        seconds => format!(", about {} min left", seconds.div_ceil(60)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_so_far() {
        assert_eq!(time_left(25, 100, Duration::from_secs(10)), ", about 30 s left");
        assert_eq!(time_left(25, 100, Duration::from_secs(50)), ", about 3 min left");
        assert_eq!(time_left(0, 100, Duration::from_secs(10)), "");
    }

    #[test]
    fn the_template_is_one_that_indicatif_accepts() {
        assert!(ProgressStyle::with_template(TEMPLATE).is_ok());
    }
}
