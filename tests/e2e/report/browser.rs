//! Writes pages, and has `tests/browser/report.test.js` use them in Chromium.

use std::path::Path;
use std::process::Command;

use super::{MARKUP, package, store_conversations, write_logs};
use crate::support::{Outcome, Sandbox};

#[test]
#[ignore = "needs Node, playwright-core and Chromium: .ci/steps/70-report"]
fn the_pages_work_in_chromium() {
    let sandbox = package();
    sandbox.suite("report::page --model mock:wrong-0");
    sandbox.cli("tag latest before").exits(0);
    sandbox.suite("report::page --model mock:wrong-0 --model mock:wrong-5");
    sandbox.cli("report --compare before --output run.html").exits(0);
    write_logs(&sandbox);
    sandbox.cli("health logs.jsonl --html health.html").exits(0);

    let large = Sandbox::new();
    store_conversations(&large, 10_000);
    Outcome::of(large.cli_command("report --output").arg(sandbox.path("large.html"))).exits(0);

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser/report.test.js");
    let mut node = Command::new("node");
    let outcome =
        Outcome::of(node.arg(script).env("PAGES", sandbox.path("")).env("MARKUP", MARKUP));
    println!("{}", outcome.exits(0).stdout);
}
