//! What `--audit` stores of one test: whether it would notice each kind of wrong agent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{ColumnId, Gate, Listed};
use crate::trace::Trace;

/// The audit of one test with one recorded model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AuditRecord {
    pub(crate) test: String,
    pub(crate) model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) variant: Option<String>,
    /// The test fails as it was recorded, so no fault was tried.
    pub(crate) already_fails: bool,
    /// The cases that fail as they were recorded, and in which no fault could show.
    pub(crate) failing_cases: Listed,
    /// The rows say which calls are right, so advice is given in their form and not in Rust.
    pub(crate) has_rows: bool,
    /// The mean score of an agent that makes no call; `None` if that could not be played.
    pub(crate) do_nothing_score: Option<f64>,
    pub(crate) faults: Vec<FaultResult>,
}

impl AuditRecord {
    pub(crate) fn column(&self) -> ColumnId {
        ColumnId::new(&self.model, self.variant.as_deref())
    }

    pub(crate) fn found(&self, finding: AuditFinding) -> impl Iterator<Item = &FaultResult> {
        self.faults.iter().filter(move |fault| fault.finding == finding)
    }

    /// Whether no fault could be played to a verdict.
    pub(crate) fn is_empty(&self) -> bool {
        self.found(AuditFinding::Caught).chain(self.found(AuditFinding::Survived)).next().is_none()
    }

    pub(crate) fn passed(&self) -> bool {
        !self.is_empty() && self.found(AuditFinding::Survived).next().is_none()
    }
}

/// One way in which an agent could be wrong.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AgentFault {
    pub(crate) kind: FaultKind,
    /// Empty for [`FaultKind::Nothing`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) tool: String,
    /// For [`FaultKind::Argument`], the argument's name, and those of the fields inside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) argument: Vec<String>,
}

impl AgentFault {
    pub(crate) fn new(kind: FaultKind, tool: &str) -> Self {
        Self { kind, tool: tool.to_owned(), argument: Vec::new() }
    }

    /// For a wrong argument or a wrong field inside one, the fault of the whole argument.
    pub(crate) fn outer_argument(&self) -> Option<Self> {
        Some(Self { argument: vec![self.argument.first()?.clone()], ..self.clone() })
    }

    /// The tool and any argument, as in `refund.amount`.
    pub(crate) fn subject(&self) -> String {
        self.argument.iter().fold(self.tool.clone(), |path, name| format!("{path}.{name}"))
    }

    /// The name in `unchecked` that accepts it.
    pub(crate) fn waiver(&self) -> String {
        match self.kind {
            FaultKind::Nothing => self.kind.as_str().to_owned(),
            FaultKind::Argument | FaultKind::Repeated | FaultKind::Extra => self.subject(),
            FaultKind::Dropped | FaultKind::Failed => {
                format!("{}:{}", self.kind.as_str(), self.tool)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FaultKind {
    /// It makes no call, and gives the same reply.
    Nothing,
    Dropped,
    Repeated,
    /// It gives an argument another value that fits the schema.
    Argument,
    /// It also calls a tool that is on offer.
    Extra,
    /// Its call fails, and it gives the same reply.
    Failed,
}

impl FaultKind {
    pub(crate) const OF_A_TOOL: [Self; 5] =
        [Self::Dropped, Self::Repeated, Self::Argument, Self::Extra, Self::Failed];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::Dropped => "dropped",
            Self::Repeated => "repeated",
            Self::Argument => "argument",
            Self::Extra => "extra",
            Self::Failed => "failed",
        }
    }
}

/// What became of a test when one fault was put into every case where it applies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FaultResult {
    #[serde(flatten)]
    pub(crate) fault: AgentFault,
    pub(crate) finding: AuditFinding,
    /// The cases that still scored 1. A fault that is caught is not tried in every case.
    pub(crate) passed: Listed,
    pub(crate) failed: Listed,
    pub(crate) inconclusive: Listed,
    /// Why the first of those had no verdict.
    pub(crate) why_inconclusive: Option<String>,
    /// For a survivor, the right call in the first case that passed.
    pub(crate) right_call: Option<RightCall>,
    /// For a survivor: other real tools run in the audit, and this one may not.
    pub(crate) was_not_run: bool,
    /// For a survivor that failed some cases, a gate that would catch it and that holds today.
    pub(crate) gate: Option<Gate>,
    pub(crate) example: Option<Box<FaultyTrial>>,
}

/// What a case should expect, so that it catches a fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RightCall {
    pub(crate) call: Value,
    /// How often the case called its tool.
    pub(crate) times: usize,
    /// From 1, in a conversation of several turns.
    pub(crate) turn: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuditFinding {
    Caught,
    Survived,
    /// The expectations allow it in so many words, so it is no fault.
    Allowed,
    /// `unchecked` accepts it, so it was not tried.
    Unchecked,
    /// No case could be played to a verdict with it.
    #[serde(other)]
    Inconclusive,
}

impl AuditFinding {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Caught => "caught",
            Self::Survived => "survived",
            Self::Allowed => "allowed",
            Self::Unchecked => "unchecked",
            Self::Inconclusive => "inconclusive",
        }
    }
}

/// A trial that was played with a fault. Its model's answers are edited, and are no recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FaultyTrial {
    pub(crate) row: Option<String>,
    pub(crate) score: f64,
    pub(crate) reason: Option<String>,
    pub(crate) trace: Trace,
}
