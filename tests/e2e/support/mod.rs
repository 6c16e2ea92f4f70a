//! A scratch package to run programs in, and a scripted server for them to call.

mod sandbox;
mod server;
mod wording;

pub use sandbox::{Outcome, Sandbox};
pub use server::{Answer, Server};
