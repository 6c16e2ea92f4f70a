//! From a trace to a score: expected calls, checks in code, a judge, and programs inside replies.

pub mod check;
pub mod expect;
pub mod judge;
pub mod program;
