//! What a message in any vendor's form is read into, and which call a result answers.
//!
//! [`read_message`](crate::read_message) drops nothing in silence: what it does not read, it names.
//! Its callers decide what that means, since a history that is to be sent must be whole and a log
//! need not be.

mod fields;
mod part;
mod tool_names;
mod unanswered;

pub use fields::{first, is_raised, scalar_text, word};
pub(crate) use part::Form;
pub use part::{CallPart, CallResult, Malformed, Part, Speaker, Turn};
pub(crate) use tool_names::qualified_name;
pub use tool_names::{full_name, is_short_for, is_tool_search};
pub use unanswered::Unanswered;
