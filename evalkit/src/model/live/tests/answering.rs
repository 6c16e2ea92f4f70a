use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::Duration;

use evalkit_providers::{ErrorKind, ProviderError, Request, Response, Scripted, Usage};

use super::*;
use crate::context::Answer;

type Custom = (String, Arc<dyn Provider>);

/// A provider that fails in these ways and then answers, and its count of requests.
fn failing(name: &str, failures: &[ErrorKind], hint: Duration) -> (Custom, Arc<AtomicUsize>) {
    let (requests, failures) = (Arc::new(AtomicUsize::new(0)), failures.to_vec());
    let counter = Arc::clone(&requests);
    let provider = Scripted::from_fn(move |_| match failures.get(counter.fetch_add(1, SeqCst)) {
        Some(kind) => Err(ProviderError::new(*kind, format!("{kind:?}")).with_retry_after(hint)),
        None => {
            let mut response = Response::text("Hello");
            response.usage = Usage::new(1_000_000, 0);
            Ok(response)
        }
    });
    ((name.to_owned(), Arc::new(provider)), requests)
}

fn model(toml: &str, custom: Vec<Custom>) -> Arc<LiveModel> {
    let options = ModelOptions { custom, retries: Some(2), concurrency: 1, ..options() };
    models(toml, options, &[]).connect("ollama:m").unwrap()
}

async fn ask(model: &LiveModel) -> Result<Answer, String> {
    model.complete(&Arc::default(), &|_| (), None).await.map_err(message)
}

fn message(why: Unanswered) -> String {
    match why {
        Unanswered::Provider(error) => error.to_string(),
        Unanswered::Budget(problem) => problem.to_string(),
    }
}

#[tokio::test]
async fn retries_are_made_to_the_number_and_only_the_waits_are_bracketed() {
    let (provider, requests) = failing("ollama", &[ErrorKind::Transient; 4], Duration::ZERO);
    let model = model("", vec![provider]);
    assert_eq!(ask(&model).await.err().unwrap(), "Transient (after 3 attempts)");
    let events = Mutex::new(Vec::new());
    let note = |is_waiting| lock(&events).push((is_waiting, requests.load(SeqCst)));
    let answer = model.complete(&Arc::default(), &note, None).await.unwrap();
    assert_eq!((answer.response.text.as_str(), model.halted()), ("Hello", None));
    assert_eq!(*lock(&events), [(true, 4), (false, 4)]);
}

#[tokio::test]
async fn a_wrong_key_an_unknown_model_or_an_empty_account_is_asked_once() {
    for kind in [ErrorKind::Unauthorized, ErrorKind::UnknownModel, ErrorKind::OutOfCredit] {
        let (provider, requests) = failing("ollama", &[kind], Duration::ZERO);
        let model = model("", vec![provider]);
        let (first, second) = (ask(&model).await.err(), ask(&model).await.err());
        assert!(first.as_ref().unwrap().starts_with(&format!("{kind:?}\n  hint: ")));
        assert_eq!((&second, &model.halted(), requests.load(SeqCst)), (&first, &first, 1));
    }
}

#[tokio::test]
async fn a_halt_wakes_the_requests_that_are_backing_off() {
    let failures = [ErrorKind::RateLimited, ErrorKind::OutOfCredit];
    let (provider, requests) = failing("ollama", &failures, Duration::from_secs(100));
    let model = model("", vec![provider]);
    let mut sleeper = pin!(ask(&model));
    let mut context = Context::from_waker(Waker::noop());
    assert!(sleeper.as_mut().poll(&mut context).is_pending());
    assert!(ask(&model).await.is_err());
    assert!(sleeper.poll(&mut context).is_ready());
    assert_eq!(requests.load(SeqCst), 2);
}

#[tokio::test]
async fn a_dropped_request_ends_its_wait_and_frees_its_slot() {
    let (provider, _) = failing("ollama", &[], Duration::ZERO);
    let options = ModelOptions {
        custom: vec![provider],
        concurrency: 1,
        requests_per_minute: Some(1),
        ..options()
    };
    let models = models("", options, &[]);
    let (model, service) = (models.connect("ollama:m").unwrap(), models.service("ollama").unwrap());
    ask(&model).await.unwrap();
    let (events, request) = (Mutex::new(Vec::new()), Arc::new(Request::default()));
    let note = |is_waiting| lock(&events).push(is_waiting);
    let mut capped = Box::pin(model.complete(&request, &note, None));
    assert!(capped.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert!(service.limiter.free_slot().is_none());
    drop(capped);
    assert!(service.limiter.free_slot().is_some());
    assert_eq!(*lock(&events), [true, false]);
}

const WITH_SPARE: &str = "providers.ollama.fallbacks = ['spare:small']
[prices]
'ollama:m' = { input = 9, output = 9 }
'spare:small' = { input = 2, output = 2 }";

fn with_spare(first: &[ErrorKind], second: &[ErrorKind]) -> Arc<LiveModel> {
    let providers = [("ollama", first), ("spare", second)];
    model(WITH_SPARE, providers.map(|(name, kinds)| failing(name, kinds, Duration::ZERO).0).into())
}

#[tokio::test]
async fn a_fallback_answers_under_its_own_name_and_at_its_own_price() {
    let model = with_spare(&[ErrorKind::Transient; 3], &[]);
    for expected in [("spare:small", Some(2.0)), ("ollama:m", Some(9.0))] {
        let answer = ask(&model).await.unwrap();
        assert_eq!((answer.model.as_str(), answer.response.usage.cost), expected);
    }
}

#[tokio::test]
async fn a_request_that_is_refused_for_what_it_holds_goes_to_no_fallback() {
    assert_eq!(ask(&with_spare(&[ErrorKind::Rejected], &[])).await.err().unwrap(), "Rejected");
}

#[tokio::test]
async fn a_model_is_halted_only_once_its_fallbacks_are() {
    let model = with_spare(&[ErrorKind::OutOfCredit], &[]);
    assert_eq!((ask(&model).await.unwrap().model.as_str(), model.halted()), ("spare:small", None));

    let model = with_spare(&[ErrorKind::OutOfCredit], &[ErrorKind::Unauthorized]);
    let message = ask(&model).await.err().unwrap();
    assert!(message.starts_with("OutOfCredit") && message.contains("spare:small: Unauthorized"));
    assert_eq!(model.halted(), Some(message));
}

#[tokio::test]
async fn a_reported_cost_wins_over_a_price_and_no_price_is_not_zero() {
    let mut billed = Response::text("");
    billed.usage = Usage::new(1_000_000, 0);
    billed.usage.cost = Some(0.25);
    let gateway: Custom = ("ollama".into(), Arc::new(Scripted::new([billed])));
    let priced = model("prices.'ollama:m' = { input = 9, output = 9 }", vec![gateway]);
    assert_eq!(ask(&priced).await.unwrap().response.usage.cost, Some(0.25));

    let unpriced = model("", vec![failing("ollama", &[], Duration::ZERO).0]);
    assert_eq!(ask(&unpriced).await.unwrap().response.usage.cost, None);
}

#[tokio::test]
async fn an_agent_s_request_is_refused_if_a_user_s_provider_would_get_only_part_of_it() {
    let (provider, requests) = failing("ollama", &[], Duration::ZERO);
    let model = model("", vec![provider]);
    let head = hyper::Request::post("/v1/responses").body(()).unwrap().into_parts().0;
    let read = |tools: &str| {
        let body = format!(r#"{{"model": "m", "input": "Hi", "tools": [{tools}]}}"#);
        Arc::new(evalkit_providers::serve::Session::default().read(&head, body.as_bytes()).unwrap())
    };
    let refused = model
        .complete(&read(r#"{"type": "web_search"}"#), &|_| (), None)
        .await
        .map_err(message)
        .err()
        .unwrap();
    assert!(refused.to_string().contains("web_search"), "{refused}");
    assert!(model.complete(&read(""), &|_| (), None).await.is_ok());
    assert_eq!(requests.load(SeqCst), 1);
}
