use evalkit_providers::{Response, Scripted, Stop, ToolCall};
use serde_json::json;

use super::*;
use crate::context::Tool;
use crate::support::lock;

/// Each `!` is an error, and each `?` a warning.
fn marks(text: &str) -> Vec<Diagnostic> {
    let errors =
        text.match_indices('!').map(|(at, _)| Diagnostic::error("shouting").at(1, at as u64 + 1));
    errors.chain(text.matches('?').map(|_| Diagnostic::new(Severity::Warning, "doubt"))).collect()
}

async fn answer(response: Response) -> (Context, Reply) {
    let cx = Context::with_provider(Scripted::new([response]), "scripted");
    let tool = |name| Tool::new(name, "", json!({"properties": {"code": {}}}));
    let reply = cx.prompt("Draw.").tools([tool("draw"), tool("chat")]).await.unwrap();
    (cx, reply)
}

async fn score(program: Program, response: Response) -> Score {
    let (cx, reply) = answer(response).await;
    program.score(&cx, &reply, &marks).await.unwrap()
}

fn drawing() -> Program {
    Program::argument("draw", "code")
}

fn calls(tool: &str, code: impl Into<Value>) -> Response {
    Response::calls([ToolCall::new(tool, json!({"code": code.into()}))])
}

#[tokio::test]
async fn warnings_are_counted_and_cost_nothing() {
    let score = score(drawing(), calls("draw", "a??")).await;
    assert!(score.passed());
    assert_eq!(
        Value::from(score.data),
        json!({"errors": 0, "warnings": 2, "infos": 0, "hints": 0})
    );
}

#[tokio::test]
async fn each_error_costs_the_penalty_down_to_zero() {
    let two = score(drawing(), calls("draw", "a!!")).await;
    assert_eq!(
        (two.value(), two.get_metric("selection"), two.get_metric("program")),
        (0.5, Some(1.0), Some(0.0))
    );
    assert_eq!(
        two.get_reason(),
        Some("right tool, invalid program: 2 errors\n  1:2: shouting\n  1:3: shouting")
    );
    assert_eq!(two.blame.as_deref(), Some("program"));
    assert_eq!(score(drawing().penalty(0.75), calls("draw", "!!")).await.value(), 0.0);
}

#[tokio::test]
async fn a_wrong_tool_is_not_also_an_invalid_program() {
    let score = score(drawing(), calls("chat", "!")).await;
    assert_eq!(
        (score.value(), score.get_metric("selection"), score.get_metric("program")),
        (0.0, Some(0.0), None)
    );
    assert!(score.get_reason().unwrap().starts_with("wrong tool: "));
    assert_eq!(score.blame.as_deref(), Some("selection"));
}

#[tokio::test]
async fn no_program_is_not_a_valid_program() {
    for code in [json!(" \n"), json!(null), json!(7)] {
        let score = score(drawing(), calls("draw", code)).await;
        assert_eq!((score.value(), score.get_metric("program")), (0.0, Some(0.0)));
        assert!(score.get_reason().unwrap().starts_with("right tool, no program: draw: code was"));
    }
    for text in ["I would rather not.", "```logo\n```", "```python\nprint()\n```"] {
        assert_eq!(score(Program::fenced("logo"), Response::text(text)).await.value(), 0.0);
    }
}

#[tokio::test]
async fn every_fenced_block_must_be_valid() {
    let text = "Look!\n```logo\nfine\n```\nand\n```logo\nbad!\n```";
    assert_eq!(score(Program::fenced("logo"), Response::text(text)).await.value(), 0.75);
}

#[tokio::test]
async fn a_program_that_was_cut_off_does_not_pass() {
    let mut response = Response::text("```logo\nfine so far");
    response.stop = Stop::Length;
    assert!(!score(Program::fenced("logo"), response).await.passed());
}

#[tokio::test]
async fn a_free_error_or_a_misspelt_argument_is_a_mistake_in_the_evaluation() {
    for program in
        [drawing().penalty(0.0), drawing().penalty(f64::NAN), Program::argument("draw", "cod")]
    {
        assert!(score(program, calls("draw", "fine")).await.mistake.is_some());
    }
}

#[tokio::test]
async fn a_failed_validator_is_a_setup_fault() {
    struct Down;
    impl Validator for Down {
        async fn validate(&self, _: &Context, _: &str) -> Result<Diagnostics, ValidatorError> {
            Err(ValidatorError::new("no compiler"))
        }
    }
    let (cx, reply) = answer(calls("draw", "fine")).await;
    assert!(drawing().score(&cx, &reply, &Down).await.is_err());
    assert_eq!(lock(&cx.trial.notes).fault, Some((Fault::Setup, "no compiler".into())));
}

#[test]
fn fences_are_read_as_markdown_reads_them() {
    let blocks = |text| fenced_blocks(text, "sql");
    assert_eq!(blocks("```SQL title\r\na\r\n\r\nb\r\n```\r\n"), ["a\n\nb"]);
    assert_eq!(blocks("1. Run:\n   ~~~sql\n   a\n     b\n   ~~~"), ["a\n  b"]);
    assert_eq!(blocks("````sql\n```\ninner\n```\n````"), ["```\ninner\n```"]);
    assert_eq!(blocks("```\noutput\n```\n```sql\na\n```"), ["a"]);
    assert_eq!(blocks("```\na\n```"), ["a"]);
    assert!(blocks("```sql``` is inline\n```text\n```sql\n```").is_empty());
}
