use super::*;
use crate::agent::End;
use crate::score::Fault;

fn line(message: &str, done: bool) -> Response {
    Response::text(json!({"message": message, "done": done}).to_string())
}

async fn echo(_: Context, prompt: Prompt) -> Result<String> {
    Ok(format!("You said {prompt}"))
}

fn scenario() -> Scenario {
    Scenario::new("The lamp is late.", "A refund.").persona("Terse.")
}

fn ended(cx: &Context) -> String {
    lock(&cx.trial.notes).attached.as_ref().unwrap().labels["ended"].clone()
}

#[tokio::test]
async fn a_script_is_spoken_to_its_end_or_to_the_limit_without_a_model() {
    let script = Scenario::scripted(["a", "b"]);
    for (scenario, end, turns) in [
        (script.clone(), End::ScriptEnded, 2),
        (script.clone().max_turns(2), End::ScriptEnded, 2),
        (script.max_turns(1), End::TurnLimit, 1),
    ] {
        let (cx, _) = scripted([]);
        let simulation = cx.simulate(&echo, &scenario).await.unwrap();
        assert_eq!(
            (simulation.end(), simulation.turns(), &*ended(&cx)),
            (end, turns, end.as_str())
        );
        assert_eq!(said(simulation.trace())[..2], ["a", "You said a"]);
    }
}

#[tokio::test]
async fn a_user_is_heard_out_but_cannot_be_done_before_asking() {
    for (lines, end, turns) in [
        (vec![line("a", true), line("", true)], End::UserDone, 1),
        (vec![line("a", false), line("Yes, go ahead", true)], End::UserDone, 2),
        (vec![line("a", false), line("b", false), line("Bye", true)], End::UserDone, 2),
        (vec![line("a", false), line("b", false), line("c", false)], End::TurnLimit, 2),
    ] {
        let (cx, requests) = scripted(lines.clone());
        let simulation = cx.simulate(&echo, &scenario().max_turns(2)).await.unwrap();
        assert_eq!((simulation.end(), simulation.turns()), (end, turns));
        assert_eq!(said(simulation.trace()).len(), 2 * turns as usize);
        assert_eq!(lock(&requests).len(), lines.len());
    }
}

#[tokio::test]
async fn neither_side_sees_the_others_secrets() {
    let (cx, requests) = scripted([asks_refund(731), Response::text("Paid."), line("", true)]);
    let agent = async |cx: Context, prompt: Prompt| {
        Ok(cx.prompt(prompt).system("Secret policy").tools([refund()]).run().await?)
    };
    let simulation = cx.simulate(&agent, &scenario().opening("Pay me")).await.unwrap();
    assert_eq!(calls(simulation.trace()), ["refund:ok"]);
    let words = ["Pay me", "Secret policy", "731", "lamp", "Terse", "Paid."];
    let seen = |at: usize| words.map(|word| format!("{:?}", lock(&requests)[at]).contains(word));
    assert_eq!(seen(1), [true, true, true, false, false, false]);
    assert_eq!(seen(2), [true, false, false, true, true, true]);
}

#[tokio::test]
async fn an_agent_that_fails_or_is_cut_off_ends_the_conversation() {
    let script = Scenario::scripted(["a", "b"]);
    let (cx, _) = scripted([asks_refund(1)]);
    let hasty =
        async |cx: Context, prompt: Prompt| Ok(cx.prompt(prompt).max_turns(1).run().await?);
    let simulation = cx.simulate(&hasty, &script).await.unwrap();
    assert_eq!((simulation.end(), simulation.trace().completed()), (End::AgentStopped, false));

    let broken = async |_: Context, _: Prompt| Err::<String, Error>("broken".into());
    assert!(cx.simulate(&broken, &script).await.unwrap_err().to_string().contains("broken"));
    assert_eq!((&*ended(&cx), cx.fault().is_none()), ("agent_error", true));
}

#[tokio::test]
async fn a_user_with_nothing_to_say_is_an_outside_fault() {
    let (cx, _) = scripted([line("", true), line(" ", false), Response::text("Hello")]);
    assert!(cx.simulate(&echo, &scenario()).await.is_err());
    assert_eq!((cx.fault().unwrap().fault, &*ended(&cx)), (Fault::Provider, "user_error"));
}

#[tokio::test]
async fn a_scenario_that_makes_no_conversation_is_an_error_fault() {
    for scenario in [
        scenario().max_turns(0),
        Scenario::new("Late.", " "),
        Scenario::scripted([""; 0]),
        Scenario::scripted(["a", ""]),
    ] {
        let (cx, _) = scripted([]);
        assert!(cx.simulate(&echo, &scenario).await.is_err());
        assert_eq!(cx.fault().unwrap().fault, Fault::Error);
    }
}

#[test]
fn a_row_may_give_its_script_and_limit_as_text() {
    let expected = Scenario::scripted(["a", "b"]).max_turns(3);
    for row in [
        json!({"script": ["a", "b"], "max_turns": 3}),
        json!({"script": "[\"a\", \"b\"]", "max_turns": "3", "opening": ""}),
        json!({"script": "a\r\n\r\nb\n", "turn_limit": 3}),
        json!(expected),
    ] {
        assert_eq!(serde_json::from_value::<Scenario>(row).unwrap(), expected);
    }
}
