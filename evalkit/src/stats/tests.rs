//! The expected values in `reference.json` come from scipy and statsmodels.

use serde_json::Value;

use super::interval::student;
use super::*;

fn examples(section: &str) -> Vec<Value> {
    let reference: Value = serde_json::from_str(include_str!("reference.json")).unwrap();
    let examples = reference[section].as_array().unwrap().clone();
    assert!(!examples.is_empty());
    examples
}

fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

#[track_caller]
fn assert_near(got: f64, expected: &Value, tolerance: f64) {
    let expected = expected.as_f64().unwrap();
    assert!((got - expected).abs() <= tolerance * expected.abs() + 1e-15, "{got} != {expected}");
}

#[test]
fn a_proportion_has_wilsons_interval() {
    for example in examples("wilson") {
        let count = |key: &str| example[key].as_u64().unwrap();
        let estimate = Estimate::proportion(count("passed"), count("n")).unwrap();
        assert_near(estimate.low, &example["low"], 1e-9);
        assert_near(estimate.high, &example["high"], 1e-9);
    }
    assert_eq!(Estimate::proportion(0, 0), None);
}

#[test]
fn repeats_of_a_case_do_not_count_as_independent() {
    for example in examples("recommended_pass_rate") {
        let mut cases = Clusters::default();
        for (passed, repeats) in
            numbers(&example["passed"]).iter().zip(numbers(&example["repeats"]))
        {
            cases.add(passed / repeats, repeats as u64);
        }
        let estimate = cases.rate().unwrap();
        assert_near(estimate.value, &example["rate"], 1e-9);
        assert_near(estimate.low, &example["low"], 1e-9);
        assert_near(estimate.high, &example["high"], 1e-9);
    }
}

#[test]
fn a_mean_amount_has_students_interval() {
    for example in examples("t_quantile") {
        assert_near(student(example["df"].as_u64().unwrap()), &example["t"], 1e-3);
    }
    for example in examples("mean_t") {
        let mut cases = Clusters::default();
        numbers(&example["values"]).into_iter().for_each(|value| cases.add(value, 1));
        assert_near(cases.amount().unwrap().high, &example["high"], 1e-3);
    }
}

#[test]
fn the_sign_flip_test_is_exact() {
    for example in examples("recommended_regression") {
        let steps = example["steps"].as_u64().unwrap() as u32;
        let pairs = numbers(&example["candidate"]).into_iter().zip(numbers(&example["baseline"]));
        let moves: Vec<_> = pairs.map(|(new, old)| whole_steps(new - old, steps)).collect();
        assert_near(sign_flip(moves.iter().copied()), &example["p_worse"], 1e-9);
        assert_near(sign_flip(moves.iter().map(|step| -step)), &example["p_better"], 1e-9);
    }
}

#[test]
fn without_repeats_the_sign_flip_test_is_mcnemars() {
    for example in examples("mcnemar_exact") {
        let run =
            |step, key: &str| std::iter::repeat_n(step, example[key].as_u64().unwrap() as usize);
        assert_near(sign_flip(run(-1, "broke").chain(run(1, "fixed"))), &example["p_worse"], 1e-9);
    }
}

#[test]
fn very_many_moves_follow_the_normal_curve() {
    // The sum is -820 and its deviation is the root of 250,000, so z = -819 / 500.
    let run = |step, count| std::iter::repeat_n(step, count);
    let moves = run(-1, 25_410).chain(run(1, 24_590)).chain(run(2, 25_000)).chain(run(-2, 25_000));
    assert_near(sign_flip(moves), &0.050_711.into(), 1e-4);
}

#[test]
fn pass_at_k_and_pass_all_k_are_hypergeometric() {
    for example in examples("pass_k") {
        let [n, passed, k] = ["n", "passed", "k"].map(|key| example[key].as_u64().unwrap());
        assert_near(1.0 - all_drawn(n - passed, n, k).unwrap(), &example["pass_at_k"], 1e-9);
        assert_near(all_drawn(passed, n, k).unwrap(), &example["pass_hat_k"], 1e-9);
    }
}

#[test]
fn holm_corrects_for_the_number_of_tests() {
    for example in examples("holm") {
        for (index, corrected) in holm(&numbers(&example["p"])).into_iter().enumerate() {
            assert_near(corrected, &example["adjusted"][index], 1e-12);
        }
    }
}

#[test]
fn kappa_is_cohens_and_its_interval_always_has_width() {
    for example in examples("cohen_kappa") {
        let counts: [[f64; 2]; 2] = serde_json::from_value(example["matrix"].clone()).unwrap();
        match kappa(counts, counts.as_flattened().iter().sum::<f64>() as u64) {
            None => assert!(example["kappa"].is_null()),
            Some(estimate) => {
                assert_near(estimate.value, &example["kappa"], 1e-9);
                assert!(estimate.low < estimate.high);
            }
        }
    }
}

#[test]
fn the_cases_that_decide_a_gate_are_the_fewest_whose_interval_clears_it() {
    for (rate, threshold) in [(0.96, 0.95), (1.0, 0.95), (0.833, 0.9), (0.1, 0.05)] {
        let holds = |n: u64| {
            let estimate = Estimate::wilson(rate, n as f64, n);
            (estimate.low..=estimate.high).contains(&threshold)
        };
        let cases = cases_to_decide(rate, threshold).unwrap();
        assert!(holds(cases - 1) && !holds(cases), "{rate} against {threshold}: {cases}");
    }
    assert_eq!(cases_to_decide(0.9, 0.9), None);
}

#[test]
fn a_quantile_is_the_nearest_rank_and_a_small_sample_has_no_upper_end() {
    let values: Vec<f32> = (1..=100_u8).map(f32::from).collect();
    let median = quantile(&values, 0.5, 100).unwrap();
    assert_eq!((median.low, median.value, median.high), (40.0, 50.0, 61.0));
    let tail = quantile(&values[..20], 0.95, 20).unwrap();
    assert_eq!((tail.value, tail.high), (19.0, f64::INFINITY));
    assert_eq!(quantile(&[], 0.5, 0), None);
}
