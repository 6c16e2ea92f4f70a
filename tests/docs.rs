//! Compiles every Rust example of the README and of `docs/`; `build.rs` gathers them.

#![allow(dead_code, unused_imports)]

include!(concat!(env!("OUT_DIR"), "/docs.rs"));

fn main() {}
