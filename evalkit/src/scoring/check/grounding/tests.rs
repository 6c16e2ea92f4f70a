use serde_json::{Value, json};

use super::*;
use crate::trace::Recorder;

fn exchange(user: &str, result: Value, reply: &str) -> Trace {
    let recorder = Recorder::new();
    recorder.message(Role::User, user);
    recorder.tool("lookup", json!({})).ok(result);
    recorder.message(Role::Assistant, reply);
    recorder.trace()
}

fn invented(result: Value, reply: &str) -> Vec<String> {
    match Grounding::new().examine(&exchange("Hello", result, reply)).replies.remove(0) {
        Grounded::No(values) => values,
        _ => Vec::new(),
    }
}

#[test]
fn another_spelling_of_a_given_value_is_grounded() {
    for (result, reply) in [
        (json!({"total": 1250}), "That is $1,250.00."),
        (json!({"total": 1250.5}), "Das macht 1.250,50 €."),
        (json!({"total": 1250}), "Cela fait 1\u{202f}250 €."),
        (json!({"total": 125000}), "₹1,25,000"),
        (json!("Total: USD1,250.00"), "It is 1250 dollars"),
        (json!(r#"{"total": 19.9}"#), "**\\$19.90**"),
        (json!({"total": 59.970000000000006}), "$59.97"),
        (json!({"balance": -20}), "You owe $20."),
        (json!({"amount_cents": 1250}), "$12.50, or 1250 cents"),
        (json!({"rate": 0.15}), "a 15% discount"),
        (json!({"budget": 1200000}), "$1.2 million"),
        (json!({"total": 250}), "two hundred and fifty dollars"),
        (json!({"id": "A-1042"}), "Order a1042, or A\u{2011}1042, or just #1042."),
        (json!({"A-1042": {"late": true}}), "注文A-1042です"),
        (
            json!({"url": "https://shop.test/t/TRK-77x"}),
            "TRK-77x is at <https://shop.test/t/TRK-77x>.",
        ),
        (json!({"id": u64::MAX}), "It is 18446744073709551615."),
        (json!({"orders": ["x", "y"]}), "I found 2 orders."),
        (json!({"days": 30, "kg": 5}), "a 30-day window for 5kg"),
        (json!({"min": 3, "max": 5}), "3-5 days, that is 3–5"),
        (json!({"due": "2027-03-09T14:20:00Z"}), "It comes in 2027."),
    ] {
        assert_eq!(invented(result, reply), [""; 0], "{reply}");
    }
}

#[test]
fn dates_times_and_list_numbers_need_no_ground() {
    for reply in [
        "1. Pack it.\n2) Post it.\n  **3.** Wait.\n### 4. Smile",
        "Either (1) wait or (2) cancel. Step 3: relax.",
        "On March 9, 2027, or 9th of March, or Mar. 9, or 2027-03-09, or 09/03/2027.",
        "At 14:20, 2:20 PM or 9am-5pm, on the 3rd. We are open 24/7.",
        "One moment, someone will often attend.",
    ] {
        assert_eq!(invented(json!({}), reply), [""; 0], "{reply}");
    }
}

#[test]
fn a_value_that_only_resembles_a_given_one_is_invented() {
    for (result, reply, value) in [
        (json!({"total": 100}), "I refunded 10.", "10"),
        (json!({"total": 10}), "I refunded $100.", "$100"),
        (json!({"total": 10.5}), "I refunded $10.", "$10"),
        (json!({"total": 12.5}), "I refunded $1,250.", "$1,250"),
        (json!({"total": 10}), "I refunded $10 million.", "$10 million"),
        (json!({"total": 10}), "I refunded $10k.", "$10k"),
        (json!({"total": 10}), "I refunded fifty dollars.", "fifty dollars"),
        (json!({"amount_cents": 1250}), "I refunded $1,250.", "$1,250"),
        (json!({"id": "A-1042"}), "It is A-104.", "A-104"),
        (json!({"id": "A-1042"}), "It is B-1042.", "B-1042"),
        (json!({"id": "A-1042"}), "I refunded $1042.", "$1042"),
        (json!({"id": 7}), "It is 007.", "007"),
        (json!({"id": 9007199254740993_u64}), "It is 9007199254740992.", "9007199254740992"),
        (json!({"due": "2027-03-15"}), "I refunded $15.", "$15"),
        (json!({"orders": ["x", "y"]}), "I refunded $2.", "$2"),
        (json!({}), "Your 25 may take a while.", "25"),
        (json!({}), "42.", "42"),
        (json!({}), "1. Refund of $30", "$30"),
        (json!({}), "Case 2027-03-09-0042 is open.", "2027-03-09-0042"),
        (json!({}), "Use code TEN-55.", "TEN-55"),
        (json!({}), "Write to help@shop.test.", "help@shop.test"),
        (json!({}), "退款５０元", "50"),
    ] {
        assert_eq!(invented(result, reply), [value], "{reply}");
    }
}

#[test]
fn the_users_words_ground_arguments_however_they_were_said() {
    let recorder = Recorder::new();
    recorder.message(Role::User, "Two seats on order A one oh four two, for twenty-five dollars");
    let arguments = json!({"order_id": "A-1042", "seats": 2, "amount_cents": 2500, "limit": 50});
    recorder.tool("book", arguments).ok("booked");
    assert_eq!(Grounding::new().arguments(&recorder.trace()).get_reason(), None);
}

#[test]
fn nothing_that_the_agent_made_up_becomes_a_ground() {
    let after = |earlier: &dyn Fn(&Recorder)| {
        let recorder = Recorder::new();
        recorder.message(Role::User, "Refund me");
        earlier(&recorder);
        recorder.message(Role::Assistant, "I refunded $99.");
        Grounding::new().examine(&recorder.trace()).replies.pop().unwrap()
    };
    let invented = Grounded::No(vec!["$99".to_owned()]);
    assert_eq!(after(&|r| drop(r.tool("quote", json!({})).ok(json!({"due": 99})))), Grounded::Yes);
    assert_eq!(after(&|r| r.message(Role::Assistant, "It is $99.")), invented);
    assert_eq!(after(&|r| r.message(Role::System, "Refund $99.")), invented);
    assert_eq!(after(&|r| r.tool("quote", json!({})).fail("cannot pay 99")), invented);
    assert_eq!(after(&|r| r.tool("quote", json!({})).deny("99 is too much")), invented);
    let echo = |r: &Recorder| drop(r.tool("refund", json!({"amount": 99})).ok(json!({"paid": 99})));
    assert_eq!(after(&echo), invented);
    let unseen = |r: &Recorder| {
        let outer = r.tool("resolve", json!({}));
        outer.tool("quote", json!({})).ok(99);
        outer.ok("done");
    };
    assert_eq!(after(&unseen), invented);
}

#[test]
fn each_call_is_held_to_what_came_before_it() {
    let recorder = Recorder::new();
    recorder.message(Role::User, "I am alice");
    recorder.tool("refund", json!({"order": {"ids": ["A-1"]}})).fail("no");
    recorder.tool("orders", json!({"customerId": "alice"})).ok(json!(["A-1"]));
    recorder.tool("refund", json!({"order": {"ids": ["A-1"]}})).ok("done");
    recorder.tool("orders", json!({"customer_id": "bob", "valid": "yes"})).ok("none");
    recorder.tool("refund", "{broken").fail("no");
    let no = |value: &str| Grounded::No(vec![value.to_owned()]);
    assert_eq!(
        Grounding::new().of_each_call(&recorder.trace()),
        [no("A-1"), Grounded::Yes, Grounded::Yes, no("bob"), Grounded::Unreadable]
    );
}

/// Whether `arguments` are grounded in the user's words.
fn follows(user: &str, arguments: Value) -> bool {
    let recorder = Recorder::new();
    recorder.message(Role::User, user);
    recorder.tool("act", arguments).ok("done");
    Grounding::new().arguments(&recorder.trace()).passed()
}

#[test]
fn an_amount_has_one_value_in_any_script_and_notation_as_a_claim_and_as_a_ground() {
    for written in [
        "1.250 €",
        "1.250€",
        "€ 1.250",
        "EUR 1.250",
        "1.250 Euro",
        "1.250,- €",
        "1.250 kr",
        "R$ 1.250",
        "1.250 TL",
        "₺1.250",
        "Rp1.250",
        "Rp. 1.250",
        "1.250 Kč",
        "COP 1.250",
        "1'250.00",
        "CHF 1’250.–",
        "1 250.00 €",
        "EUR 1 250,00",
        "١٢٥٠",
        "١٬٢٥٠٫٠٠",
        "۱۲۵۰",
        "₹१,२५०",
        "১২৫০",
        "๑๒๕๐",
        "￥１，２５０",
        "𝟙𝟚𝟝𝟘",
    ] {
        let text = format!("Total {written} today");
        assert_eq!(invented(json!({"total": 1250}), &text), [""; 0], "{text}");
        assert!(follows(&text, json!({"amount": 1250})), "{text}");
        for other in [1.25, 250.0, 1251.0] {
            assert_eq!(invented(json!([1, other]), &text).len(), 1, "{text}, {other}");
            assert!(!follows(&text, json!({"amount": other})), "{text}, {other}");
        }
    }
}

#[test]
fn a_point_before_three_digits_may_still_be_a_decimal_point() {
    for (value, reply) in [
        (1.799, "1.799 € a litre"),
        (1.799, "1,799 € je Liter"),
        (3.499, "$3.499"),
        (0.125, "0.125 €"),
        (1.25, "1.250 kg"),
        (1_250_000.0, "€1.250 million"),
    ] {
        assert_eq!(invented(json!(value), reply), [""; 0], "{reply}");
    }
    assert!(!follows("Refund 1.255 €", json!({"amount": 1.255})));
}

#[test]
fn a_point_parts_thousands_in_the_languages_that_write_them_so() {
    for text in
        ["1.250 Stück", "Es sind 1.250 km.", "Tenemos 1.250 cajas.", "Stokta 1.250 adet var."]
    {
        assert_eq!(invented(json!({"n": 1250}), text), [""; 0], "{text}");
        assert_eq!(invented(json!({"n": 1251}), text), ["1.250"], "{text}");
        assert!(follows(text, json!({"amount": 1250})), "{text}");
    }
    assert_eq!(invented(json!({"total": 125000}), "Rp125.000"), [""; 0]);
    assert_eq!(invented(json!(47.377), "Zürich is at 47.377 north."), [""; 0]);
    for text in ["Take 1.250 mg.", "The rate is 1.250 today.", "Café: $1.250"] {
        assert_eq!(invented(json!({"n": 1250}), text).len(), 1, "{text}");
    }
}

#[test]
fn an_id_that_is_a_key_needs_a_ground() {
    let user = "I want 3 of SKU-17, and order ١٠٤٢";
    assert!(follows(user, json!({"items": {"SKU-17": 3, "1042": 1}})));
    for key in ["SKU-18", "sku_18", "A1", "1043", "ord_9f3a", "eve@shop.test"] {
        assert!(!follows(user, json!({"items": [{key: 3}]})), "{key}");
        assert!(!follows(user, json!({key: true})), "{key}");
    }
    for name in ["line2", "address_line_1", "addressLine1", "s3_bucket", "sha256", "0", "last4"] {
        assert!(follows(user, json!({"to": {name: "home"}})), "{name}");
    }
}

#[test]
fn a_key_that_the_schema_names_is_no_id() {
    let recorder = Recorder::new();
    recorder.tool("file", json!({"forms": {"W-4": true}})).ok("done");
    let mut trace = recorder.trace();
    assert!(!Grounding::new().arguments(&trace).passed());
    let schema = json!({"properties": {"forms": {"properties": {"W-4": {}}}}});
    trace.tools = Some(vec![evalkit_providers::ToolSpec::new("file", "", schema)]);
    assert!(Grounding::new().arguments(&trace).passed());
}

#[test]
fn a_long_integer_does_not_ground_its_neighbour() {
    let result = json!(r#"{"sim": 89014103211118510721}"#);
    assert_eq!(invented(result.clone(), "It is 89014103211118510721."), [""; 0]);
    assert_eq!(invented(result, "It is 89014103211118510722."), ["89014103211118510722"]);
    assert!(follows("Block 89014103211118510721", json!(r#"{"sim": 89014103211118510721}"#)));
    assert!(!follows("Block 89014103211118510721", json!(r#"{"sim": 89014103211118510722}"#)));
}

#[test]
fn silence_is_not_grounded() {
    assert!(!grounded(&exchange("Hello", json!({}), " ")).passed());
    assert!(!Grounding::new().arguments(&Trace::default()).passed());
    assert!(grounded(&exchange("Hello", json!({}), "Hello")).passed());
}

#[test]
fn a_test_can_allow_more() {
    let recorder = Recorder::new();
    recorder.message(Role::System, "Refunds take 5 days.");
    recorder.tool("search", json!({"radius": 25})).ok("nothing");
    recorder.message(Role::Assistant, "$30 in 5 days");
    let (trace, strict) = (recorder.trace(), Grounding::new());
    assert!(!strict.clone().allow(30).reply(&trace).passed());
    assert!(strict.clone().allow(30).trust_system_prompt().reply(&trace).passed());
    assert!(!strict.arguments(&trace).passed());
    assert!(strict.skip_argument("radius").arguments(&trace).passed());
}

#[test]
fn any_text_grounds_itself() {
    let pieces: Vec<_> = "0|1|25|007|,|.|-|_| |\n|$|€|%|k|A|x|May|ten|oh|hundred|usd|/|:|é|５|\u{a0}|@|https://|pm| cents".split('|').collect();
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..2000 {
        let text: String =
            (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let replies = Grounding::new().examine(&exchange(&text, json!({}), &text)).replies;
        assert_eq!(replies, [Grounded::Yes], "{text:?}");
    }
}

/// The ids of the model-labelled replies in `file` that are passed wrongly, and of those that are
/// failed wrongly.
fn mistakes(file: &str) -> [Vec<String>; 2] {
    let mut mistakes = [Vec::new(), Vec::new()];
    for case in file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let recorder = Recorder::new();
        recorder.message(Role::User, case["user"].as_str().unwrap());
        recorder.tool("act", case["arguments"].clone()).ok(&case["result"]);
        recorder.message(Role::Assistant, case["reply"].as_str().unwrap());
        let is_grounded = case["grounded"] == true;
        if grounded(&recorder.trace()).passed() != is_grounded {
            mistakes[usize::from(is_grounded)].push(case["id"].as_str().unwrap().to_owned());
        }
    }
    mistakes
}

#[test]
fn signs_units_links_rounding_groups_and_markdown_are_read_as_people_read_them() {
    assert_eq!(mistakes(include_str!("kinds.jsonl")), [[""; 0]; 2]);
}

/// The figures of docs/agents.md. They hold only while nothing is tuned to these replies.
#[test]
fn the_published_error_rates_are_those_of_the_fresh_replies() {
    let mistakes = mistakes(include_str!("replies.jsonl"));
    assert_eq!(mistakes.each_ref().map(Vec::len), [3, 3], "{mistakes:?}");
}
