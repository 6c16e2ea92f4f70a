//! What Ollama's messages add to those of Chat Completions.

use crate::conversation::{Form, Part};
use crate::protocol::values::items;

pub(super) const FORM: Form = Form {
    fields: &["images", "thinking"],
    beside_content: |message| {
        items(&message["images"]).iter().map(|_| Part::Media("image")).collect()
    },
    part: |_| Vec::new(),
};
