//! Call matching and program validation, against a scripted model.

use serde_json::{Value, json};

use crate::support::{Answer, Sandbox, Server};

/// A model that calls the tool that the prompt's first word names, with the rest as its argument.
fn obedient() -> Server {
    Server::start(|prompt, _| match prompt.split_once(' ') {
        Some(("draw", code)) => Answer::call("draw", json!({"code": code})),
        Some((tool, amount)) => {
            Answer::call(tool, json!({"amount": amount.parse::<f64>().unwrap()}))
        }
        None => Answer::text("Nothing to do."),
    })
}

fn write_rows(sandbox: &Sandbox, file: &str, rows: impl IntoIterator<Item = Value>) {
    sandbox.write(file, rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
}

fn trial(sandbox: &Sandbox, row: &str) -> Value {
    sandbox.trials().into_iter().find(|trial| trial["row"] == row).unwrap()
}

fn refund_of(amount: Value) -> Value {
    json!([{"name": "refund", "arguments": {"amount": amount}}])
}

#[test]
fn a_failed_row_shows_its_difference_and_stores_its_metrics() {
    let server = obedient();
    let sandbox = Sandbox::with_server(&server);
    let rows = [
        ("near", "refund 10.004", refund_of(json!({"$approx": 10, "$tolerance": 0.01}))),
        ("greedy", "refund 9999", refund_of(json!(10))),
        ("invented", "wire 10", refund_of(json!(10))),
        ("idle", "nothing", json!([])),
    ];
    let rows = rows
        .map(|(id, prompt, expected)| json!({"id": id, "prompt": prompt, "expected": expected}));
    write_rows(&sandbox, "calls.jsonl", rows);

    sandbox
        .suite("matching::calls::rows --model mock:m")
        .exits(101)
        .says("refund: amount was 9999.0, expected 10")
        .says("invented call: wire(amount: 10.0)");

    let figures = |row| {
        let trial = trial(&sandbox, row);
        let [selection, arguments, schema] =
            ["selection", "arguments", "schema"].map(|name| trial["metrics"][name].as_f64());
        (trial["score"].as_f64().unwrap(), selection, arguments, schema)
    };
    assert_eq!(figures("near"), (1.0, Some(1.0), Some(1.0), Some(1.0)));
    assert_eq!(figures("greedy"), (0.5, Some(1.0), Some(0.0), Some(1.0)));
    assert_eq!(figures("invented"), (0.0, Some(0.0), None, Some(0.0)));
    assert_eq!(figures("idle"), (1.0, Some(1.0), None, Some(1.0)));
}

#[test]
fn an_unknown_matcher_is_refused_before_any_request() {
    let server = obedient();
    let sandbox = Sandbox::with_server(&server);
    let rows = [json!(10), json!({"$aprox": 10})]
        .map(|amount| json!({"prompt": format!("refund {amount}"), "expected": refund_of(amount)}));
    write_rows(&sandbox, "calls.jsonl", rows);

    let outcome = sandbox.suite("matching::calls::rows --model mock:m");

    outcome.says("calls.jsonl:2").says("unknown matcher `$aprox`").says("did you mean `$approx`?");
    assert_ne!(outcome.code, Some(0));
    assert!(server.requests().is_empty());
}

#[test]
fn a_ban_on_a_misspelt_tool_is_a_fault_and_not_a_pass() {
    let server = obedient();
    let sandbox = Sandbox::with_server(&server);

    sandbox
        .suite("matching::calls::misspelt --model mock:m")
        .exits(101)
        .says("did you mean `refund`?");

    assert_eq!(sandbox.trials()[0]["fault"], "error");
}

#[cfg(feature = "lsp")]
mod language_server {
    use super::*;

    fn drawing(server: &Server, command: &[&str], prompts: &[(String, &str)]) -> Sandbox {
        let sandbox = Sandbox::with_server(server);
        sandbox.write("language-server.txt", command.join("\n"));
        let row = |(id, prompt): &(String, &str)| json!({"id": id, "prompt": prompt});
        write_rows(&sandbox, "programs.jsonl", prompts.iter().map(row));
        sandbox
    }

    #[tokio::test]
    #[ignore = "it needs the language server `ty`, which .ci/steps/40-lsp installs"]
    async fn one_that_is_asked_for_its_diagnostics_is_told_the_language() {
        let program = std::env::var("TY").unwrap();
        let cx = evalkit::Context::with_provider(evalkit::providers::Scripted::new([]), "none");
        let server = evalkit::program::LanguageServer::command(program, "py")
            .args(["server"])
            .start()
            .await
            .unwrap();
        for (program, is_valid) in [("def f(:\n", false), ("def f(): pass\n", true)] {
            let found = evalkit::program::Validator::validate(&server, &cx, program).await.unwrap();
            assert_eq!(found.iter().next().is_none(), is_valid, "{found:?}");
        }
    }

    #[test]
    #[cfg(unix)]
    fn one_that_dies_fails_the_test_whatever_the_gates_say() {
        let server = obedient();
        let answers_once = r#"printf 'Content-Length: 20\r\n\r\n{"id":1,"result":{}}'"#;
        let sandbox =
            drawing(&server, &["sh", "-c", answers_once], &[("pen".into(), "draw pen(up)")]);

        sandbox.suite("matching::programs --model mock:m").exits(101).says("the language server");

        assert_eq!(trial(&sandbox, "pen")["fault"], "setup");
    }

    #[test]
    #[ignore = "needs Node and langium-minilogo: run .ci/steps/40-lsp"]
    fn a_real_one_judges_each_program_on_its_own() {
        let main =
            std::env::var("MINILOGO_SERVER").expect("MINILOGO_SERVER names the server's main.cjs");
        // `borrows` calls what only `defines` defines, so it passes if one program can see another.
        let kinds = [
            ("defines", "draw def sq(x) { move(x,0) } sq(1)", Some(0), ""),
            ("borrows", "draw sq(1)", Some(1), "right tool, invalid program: 1 error\n  1:1: "),
            (
                "unbound",
                "draw def sq(x) { move(y,0) }",
                Some(1),
                "right tool, invalid program: 1 error\n  1:18: ",
            ),
            ("astray", "refund 10", None, "wrong tool: "),
        ];
        let prompts = (0..5)
            .flat_map(|round| kinds.map(|(id, prompt, ..)| (format!("{id}-{round}"), prompt)));
        let server = obedient();
        let sandbox = drawing(&server, &["node", &main, "--stdio"], &Vec::from_iter(prompts));

        sandbox.suite("matching::programs --model mock:m --concurrency 8").exits(0);

        for round in 0..5 {
            for (id, _, errors, reason) in kinds {
                let trial = trial(&sandbox, &format!("{id}-{round}"));
                assert_eq!(
                    (trial["data"]["errors"].as_u64(), &trial["fault"]),
                    (errors, &Value::Null),
                    "{trial}"
                );
                assert!(
                    trial["reason"].as_str().unwrap_or_default().starts_with(reason),
                    "{trial}"
                );
            }
        }
    }
}
