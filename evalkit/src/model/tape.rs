//! All that one trial was told, in memory, so that an audit can play it again with a fault.

use evalkit_providers::{Request, Response};

use crate::context::ToolExchange;
use crate::trace::Purpose;

#[derive(Default)]
pub(crate) struct Tape {
    /// In the order of their answers.
    pub(crate) exchanges: Vec<Exchange>,
    /// What its real tools gave.
    pub(crate) results: Vec<ToolExchange>,
    pub(crate) now_ms: i64,
}

pub(crate) struct Exchange {
    pub(crate) purpose: Purpose,
    pub(crate) request: Request,
    pub(crate) response: Response,
    /// The model that answered.
    pub(crate) model: String,
    /// The user's turn, if a service asked.
    pub(crate) turn: Option<u32>,
}
