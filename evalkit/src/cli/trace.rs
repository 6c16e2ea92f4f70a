//! `evalkit trace`: prints logged conversations.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use evalkit_providers::{Arguments, ToolCall, Usage, long_integer};
use serde::Serialize;
use serde_json::Value;

use super::{Console, Exit, Outcome, logs};
use crate::production::import;
use crate::report::export::json_line;
use crate::report::text::{self, Tone};
use crate::report::tree::tree;
use crate::support::Problem;
use crate::trace::{FORMAT_VERSION, Step, ToolStatus, Trace};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Log files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print only this conversation; may be repeated
    #[arg(long)]
    id: Vec<String>,
    /// How to print each conversation
    #[arg(long, value_enum, default_value_t = Format::Tree)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A tree, for reading
    Tree,
    /// One JSON object to a line, with a flat list of `tool_calls`
    Jsonl,
}

pub(super) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut wanted: BTreeSet<_> = args.id.iter().map(String::as_str).collect();
    let mut gap = "";
    logs::each(&args.paths, console, |trace, console| {
        if args.id.is_empty() || wanted.remove(trace.id().unwrap_or_default()) {
            match args.format {
                Format::Jsonl => json_line(
                    &long_integer::spell_out(
                        serde_json::to_string(&ExportedTrace::of(&trace)).map_err(Problem::new)?,
                    ),
                    console,
                )?,
                Format::Tree => {
                    write!(console, "{}", std::mem::replace(&mut gap, "\n"))?;
                    print_tree(&trace, console)?;
                }
            }
        }
        let is_done = console.is_closed() || !args.id.is_empty() && wanted.is_empty();
        Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    match wanted.first().filter(|_| !console.is_closed()) {
        Some(id) => Err(logs::no_such_id(id)),
        None => Ok(Exit::Success),
    }
}

fn print_tree(trace: &Trace, console: &mut Console) -> Result<(), Problem> {
    let mut facts = Vec::from_iter(import::timestamp(trace));
    facts.push(text::plural(trace.all_tool_uses().count() as u64, "tool call"));
    let Usage { input_tokens, output_tokens, .. } = trace.usage();
    if input_tokens > 0 || output_tokens > 0 {
        facts.push(format!("{input_tokens}+{output_tokens} tokens"));
    }
    console
        .say(Tone::Strong, format!("{} ({})", trace.id().unwrap_or_default(), facts.join(", ")))?;
    let attribute =
        |(key, value)| Some(format!("{key}={}", text::fit(&import::scalar_text(value)?, 60)));
    let attributes: Vec<_> = trace.attributes.iter().filter_map(attribute).collect();
    if !attributes.is_empty() {
        console.say(Tone::Faint, attributes.join(" "))?;
    }
    let tree = tree(trace, console.style);
    Ok(console.write_all(tree.as_bytes())?)
}

/// A trace in evalkit's own format, so that it can be read again, and what scripts want of it.
#[derive(Serialize)]
struct ExportedTrace<'a> {
    evalkit_trace: u32,
    #[serde(flatten)]
    trace: &'a Trace,
    started_at: Option<String>,
    text: &'a str,
    usage: Usage,
    tool_calls: Vec<CallJson<'a>>,
}

#[derive(Serialize)]
struct CallJson<'a> {
    id: Option<&'a str>,
    name: &'a str,
    status: ToolStatus,
    /// The name of the tool that made the call.
    parent: Option<&'a str>,
    parent_id: Option<&'a str>,
    /// An object, or `"unknown"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unparsable: Option<&'a str>,
    result: Option<&'a Value>,
    server: Option<&'a str>,
    start_ms: Option<f64>,
    duration_ms: Option<f64>,
}

impl<'a> ExportedTrace<'a> {
    fn of(trace: &'a Trace) -> Self {
        let mut tool_calls = Vec::new();
        flatten(&trace.steps, None, &mut tool_calls);
        if tool_calls.iter().all(|call| call.start_ms.is_some()) {
            let start = |call: &CallJson| call.start_ms.unwrap_or_default();
            tool_calls.sort_by(|a, b| start(a).total_cmp(&start(b)));
        }
        let (started_at, text, usage) = (import::timestamp(trace), trace.text(), trace.usage());
        Self { evalkit_trace: FORMAT_VERSION, trace, started_at, text, usage, tool_calls }
    }
}

fn flatten<'a>(steps: &'a [Step], parent: Option<&'a ToolCall>, calls: &mut Vec<CallJson<'a>>) {
    let id = |call: &'a ToolCall| Some(call.id()).filter(|id| !id.is_empty());
    for step in steps.iter().filter(|step| !step.given) {
        calls.extend(step.as_tool().map(|tool| CallJson {
            id: id(&tool.call),
            name: tool.call.name(),
            status: tool.status,
            parent: parent.map(|parent| parent.name()),
            parent_id: parent.and_then(id),
            arguments: match tool.call.raw_arguments() {
                Arguments::Parsed(object) => Some(object.clone().into()),
                Arguments::Unparsable(_) => None,
                _ => Some("unknown".into()),
            },
            unparsable: tool.call.unparsable(),
            result: tool.result.as_ref(),
            server: tool.server.as_deref(),
            start_ms: step.start_ms,
            duration_ms: step.duration_ms,
        }));
        flatten(&step.steps, step.as_tool().map(|tool| &tool.call).or(parent), calls);
    }
}
