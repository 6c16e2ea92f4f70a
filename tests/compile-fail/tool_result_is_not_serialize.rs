use evalkit::prelude::*;

struct Time;

/// Get the time.
#[tool]
fn clock() -> Time {
    Time
}

fn main() {}
