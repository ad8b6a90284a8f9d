use serde_json::{Value, json};
use steward_policy::{Authority, ChargeError};

use crate::support::*;

fn policy() -> Authority {
    standing(
        json!({"allowed_without_confirmation": "*", "charges": {"spend_money": {"cost": "sum"}, "purchase.rush": {"cost": 5, "rushes": 1}}}),
    )
}

fn cost(sum: Value) -> Result<u64, ChargeError> {
    policy().charges("purchase", &params(json!({"sum": sum}))).map(|taken| taken["cost"])
}

#[test]
fn a_charge_is_summed_over_a_list_and_rounded_up() {
    let sums = [
        json!(0),
        json!(7),
        json!(7.01),
        json!([1, 2.5, 0.25]),
        json!([1u64 << 60, 0.5]),
        json!(u64::MAX),
    ];
    assert_eq!(sums.map(|sum| cost(sum).unwrap()), [0, 7, 8, 4, (1 << 60) + 1, u64::MAX]);
}

#[test]
fn a_charge_that_cannot_be_taken_is_an_error() {
    for sum in [json!("7"), json!(null), json!([]), json!([1, true])] {
        assert_eq!(cost(sum), Err(ChargeError::Unreadable("sum".into())));
    }
    for sum in [json!(-0.5), json!([5, -1])] {
        assert_eq!(cost(sum), Err(ChargeError::Negative("sum".into())));
    }
    for sum in [json!(1e300), json!([u64::MAX, 1])] {
        assert_eq!(cost(sum), Err(ChargeError::TooLarge("cost".into())));
    }
    assert_eq!(policy().charges("purchase ", &params(json!({}))), Err(ChargeError::Action));
}

#[test]
fn every_entry_that_covers_the_action_is_charged_once_all_down_the_chain() {
    let child = grant(json!({"allowed_actions": "*"}));
    let chains = [
        policy().derive(&child).unwrap(),
        policy().beyond(&child).unwrap(),
        policy().meet(&policy()),
        authority(json!({})).meet(&policy()),
    ];
    for chain in chains {
        let taken = |action| json!(chain.charges(action, &params(json!({"sum": 2}))).unwrap());
        assert_eq!(
            [taken("Purchase.Rush.now"), taken("read")],
            [json!({"cost": 7, "rushes": 1}), json!({})]
        );
    }
}
