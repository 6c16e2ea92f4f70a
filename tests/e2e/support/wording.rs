//! What `evalkit run` may never print, since its user may never have seen Rust.

/// Signs of Rust's syntax, its tools and the words of evalkit's Rust interface.
const RUST: [&str; 20] = [
    "`cx.",
    "`row.",
    "#[",
    "()`",
    "(..)`",
    "[r\"",
    " `.label",
    " `.data",
    "main!",
    "`score_",
    "Some(",
    "std::",
    "cargo ",
    "Cargo.toml",
    "nextest",
    "libtest",
    "in Rust",
    "the option `",
    "the evaluation ",
    "this target",
];

#[track_caller]
pub(super) fn assert_speaks_no_rust(output: &str) {
    // A line may be wrapped anywhere.
    let unwrapped = Vec::from_iter(output.split_whitespace()).join(" ");
    if let Some(sign) = RUST.iter().find(|sign| unwrapped.contains(**sign)) {
        panic!("`evalkit run` speaks Rust (`{sign}`) in:\n{output}");
    }
}

#[test]
#[should_panic(expected = "speaks Rust (`the option ``)")]
fn a_sign_is_found_across_a_line_break() {
    assert_speaks_no_rust("hint: add the\n      option `mask`");
}
