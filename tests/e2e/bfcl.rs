//! evalkit's BFCL scoring against the verdicts of the official checker.

use std::collections::HashMap;
use std::path::Path;

use evalkit::ToolCall;
use evalkit::bfcl::{self, Question};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
struct Verdict {
    id: String,
    category: String,
    mutation: String,
    calls: Vec<ToolCall>,
    valid: bool,
    error_type: Option<String>,
}

#[test]
#[ignore = "needs BFCL's data in ../shared/bfcl"]
fn scores_agree_with_the_official_checker_except_where_it_pairs_greedily() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/bfcl");
    let verdicts = std::fs::read_to_string(folder.join("verdicts.jsonl")).unwrap();
    let verdicts: Vec<Verdict> =
        verdicts.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut files: HashMap<&str, Vec<Question>> = HashMap::new();
    let (mut traps, mut disagreements) = (0, Vec::new());
    for verdict in &verdicts {
        let questions = files.entry(&verdict.category).or_insert_with(|| {
            bfcl::load(folder.join(format!("BFCL_v4_{}.json", verdict.category))).unwrap()
        });
        let question = questions.iter().find(|question| question.id() == verdict.id).unwrap();
        // A model calls a function by the name that it was sent.
        let as_sent = |call: &ToolCall| {
            ToolCall::new(call.name().replace('.', "_"), call.raw_arguments().clone())
        };
        let score = question.score(&verdict.calls.iter().map(as_sent).collect::<Vec<_>>());
        let reason = score.get_reason().unwrap_or_default();
        let agrees = match &verdict.error_type {
            _ if verdict.mutation == "greedy_trap" => {
                traps += 1;
                score.passed() && !verdict.valid
            }
            Some(error_type) => {
                score.value() == 0.0 && reason.ends_with(&format!("[{error_type}]"))
            }
            None => score.passed() && verdict.valid,
        };
        if !agrees {
            disagreements.push(format!("{verdict:?}\n  scored {}: {reason}", score.value()));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert_eq!((verdicts.len(), traps), (6241, 14));
    assert_eq!(files.values().map(Vec::len).sum::<usize>(), 1240);
}
