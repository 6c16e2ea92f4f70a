//! What evalkit knows of a call beside its arguments and its result: who chose it, what its own
//! request offered, and who was to answer it.
//!
//! It is known only for a call that passed through evalkit, and is not stored.

use evalkit_providers::ToolSpec;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Provenance {
    pub(crate) chooser: Chooser,
    pub(crate) offered: Offered,
    /// The request's `tool_choice` named this tool, and this is the call that it demanded.
    pub(crate) is_forced: bool,
    pub(crate) handling: Handling,
}

/// Who decided on a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Chooser {
    /// A log or an agent reported the call.
    #[default]
    Unstated,
    Model,
    Code,
}

/// Whether the request that a call answers had its tool on offer.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Offered {
    /// evalkit did not see that request.
    #[default]
    Unstated,
    As(ToolSpec),
    /// The vendor holds the tool's definition, as it does for its own tools and for a remote MCP
    /// server's.
    ByTheVendor,
    No,
}

/// Who was to answer a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Handling {
    /// A fake, or code that may or may not tell evalkit how the call ended.
    #[default]
    Unstated,
    /// An agent behind the proxy, or the vendor. Its result must appear in the traffic.
    Owed,
    /// Nobody: evalkit kept the call from running.
    Withheld,
    /// evalkit, with a denial, a failure or a canned result that the evaluation asked for.
    Injected,
}
