//! Runs real evalkit programs as a user would, against scripted servers on loopback.

mod agents;
mod architecture;
mod audit;
mod bfcl;
mod call_settings;
mod commands;
mod convert;
mod daily;
mod datasets;
#[cfg(unix)]
mod environment;
mod explain;
mod formats;
mod gates;
mod judging;
mod keeping;
mod macros;
mod manual;
mod matching;
mod never_happened;
mod planted_calls;
mod production;
mod providers;
mod proxy;
mod prune;
mod real_tools;
mod replies;
mod report;
#[cfg(unix)]
mod rerun;
mod running;
mod sdk_tools;
mod secrets;
mod send;
mod settle;
mod snapshots;
mod stress;
#[cfg(unix)]
mod suites;
mod support;
mod variants;
mod wire;
mod workspaces;
