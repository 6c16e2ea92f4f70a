//! The links that filter a page's list of trials.

use serde::Serialize;

use super::figures::Link;
use super::name;
use crate::results::summary::Choice;
use crate::support::stable_hash;

/// One model's trials of one test, by their places in the summary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Scope {
    pub(super) test: usize,
    pub(super) model: usize,
}

impl Scope {
    pub(super) fn whole(test: usize) -> Link {
        Link { href: format!("#cases?test={test}"), title: "Cases".to_owned() }
    }

    pub(super) fn failures(test: usize) -> Link {
        Link { href: format!("#cases?test={test}&show=failed"), title: "Failed cases".to_owned() }
    }

    /// The trials that have `tag`, which `words` describe.
    pub(super) fn only(self, Tag(tag): Tag, words: &str) -> Link {
        let Self { test, model } = self;
        Link { href: format!("#cases?test={test}&model={model}&tag={tag}"), title: name(words) }
    }
}

/// Something that trials share. It is a hash, so that no user's text is ever part of an address.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Tag(String);

impl Tag {
    pub(super) fn route(expected: &Choice, called: &Choice) -> Self {
        Self::of(&["route", &format!("{expected:?}"), &format!("{called:?}")])
    }

    pub(super) fn slice(field: &str, value: &str) -> Self {
        Self::of(&["slice", field, value])
    }

    pub(super) fn blame(layer: &str) -> Self {
        Self::of(&["blame", layer])
    }

    fn of(parts: &[&str]) -> Self {
        Self(format!("{:x}", stable_hash(parts)))
    }
}
