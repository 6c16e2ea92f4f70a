//! What a run says once at its end, however many trials gave cause for it.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::lock;

static NOTICES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Requests can name any number of fields, and nobody reads more warnings than this.
const MOST: usize = 20;

pub(crate) fn add(notice: &str) {
    let mut notices = lock(&NOTICES);
    if notices.len() < MOST && !notices.contains(notice) {
        notices.insert(notice.to_owned());
    }
}

pub(crate) fn take() -> BTreeSet<String> {
    std::mem::take(&mut lock(&NOTICES))
}
