//! Seeded damage to requests and replies: each is served or refused, and nothing panics.

use fastrand::Rng;

use super::*;

const ROUNDS: u64 = 300;

fn nodes(value: &Value, path: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| nodes(item, format!("{path}/{at}"), all))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| nodes(field, format!("{path}/{name}"), all))
        }
        _ => {}
    }
    all.push(path);
}

/// Replaces or removes a few values. A replacement may come from any of `donors`.
fn mutate(rng: &mut Rng, value: &Value, donors: &Value, donated: &[String]) -> Value {
    let odd = json!([null, true, -1, 1e300, u64::MAX, "", "é\n", [], {}, [[]], [null], [5], {"type": 5}, "tool", "system"]);
    let mut value = value.clone();
    for _ in 0..rng.usize(1..4) {
        let mut all = Vec::new();
        nodes(&value, String::new(), &mut all);
        let Some(target) = value.pointer_mut(&rng.choice(all).unwrap()) else { continue };
        let donor = donors.pointer(rng.choice(donated).unwrap()).cloned().unwrap_or_default();
        match (rng.u8(0..4), target) {
            (0, Value::Object(fields)) => fields.retain(|_, _| rng.u8(0..3) > 0),
            (0, Value::Array(items)) => items.insert(rng.usize(0..=items.len()), donor),
            (1, target) => *target = donor,
            (_, target) => *target = rng.choice(odd.as_array().unwrap()).unwrap().clone(),
        }
    }
    value
}

#[test]
fn a_damaged_request_or_reply_is_served_or_refused() {
    let bodies = PROTOCOLS.map(|protocol| {
        let mut request =
            follow_up(&decode(protocol, &question(), &signed_reply(protocol)).unwrap());
        request.messages.extend([
            Message::image(image()),
            Message::user("And?"),
            Message::image(image()),
        ]);
        request.settings.tool_choice = Some(crate::ToolChoice::Auto);
        (request.settings.response_schema, request.settings.reasoning_effort) =
            (Some(json!({})), Some("low".into()));
        sent(protocol, &request).unwrap()
    });
    let (donors, mut donated) = (json!([bodies, PROTOCOLS.map(signed_reply)]), Vec::new());
    nodes(&donors, String::new(), &mut donated);
    for (protocol, body) in PROTOCOLS.into_iter().zip(&bodies) {
        let (mut session, mut served) = (Session::default(), 0);
        for mut rng in (0..ROUNDS).map(Rng::with_seed) {
            let mut body = body.clone();
            body["stream"] = rng.bool().into();
            let mut bytes = mutate(&mut rng, &body, &donors, &donated).to_string().into_bytes();
            if rng.u8(0..8) == 0 {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..);
            }
            let mut request = match session.read(&head("POST", path(protocol), &[]), &bytes) {
                Ok(request) => request,
                Err(refusal) => {
                    assert!(
                        refusal.status() == 400
                            && json_of(&refusal).to_string().contains("evalkit: ")
                    );
                    continue;
                }
            };
            served += 1;
            let provider = if rng.bool() { protocol } else { rng.choice(PROTOCOLS).unwrap() };
            if let Ok(mut response) = decode(
                provider,
                &request,
                &mutate(&mut rng, &signed_reply(provider), &donors, &donated),
            ) {
                request.messages.push(response.to_message());
                response.tool_calls.retain(|_| rng.bool());
                response.text.extend(rng.bool().then_some('!'));
                assert_eq!(session.write(&request, &response).status(), 200);
            }
            rng.shuffle(&mut request.messages);
            request.messages.insert(0, Message::user("New"));
            request.messages.retain(|_| rng.u8(0..5) > 0);
            request.tools.truncate(rng.usize(..3));
            (request.settings.temperature, request.settings.tool_choice) = (Some(0.5), None);
            request.system.take_if(|_| rng.bool());
            assert!(
                sent(protocol, &request).is_ok_and(|body| body.is_object()) || protocol == Ollama
            );
            drop(sent(provider, &request));
        }
        assert!(served > ROUNDS / 2 && served < ROUNDS, "{protocol}: {served}");
    }
}
