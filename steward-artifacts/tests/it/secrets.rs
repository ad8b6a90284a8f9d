//! Secrets are put together here from parts, so that no scanner takes this file for a leak.

use std::borrow::Cow;

use proptest::prelude::*;
use serde_json::json;
use steward_artifacts::*;

fn token(prefix: &str, len: usize) -> String {
    prefix.chars().chain("Zq7x".chars().cycle().take(len)).collect()
}

fn pem(edge: &str, label: &str) -> String {
    format!("-----{edge} {label}-----")
}

fn secrets() -> Vec<String> {
    let block = |label| format!("{}\nZq7x\n{}", pem("BEGIN", label), pem("END", label));
    let mut secrets = vec![
        block("PRIVATE KEY"),
        block("OPENSSH PRIVATE KEY"),
        block("PGP PRIVATE KEY BLOCK"),
        format!("AKIA{}", "ZQ7X".repeat(4)),
        [token("eyJ", 17), token("eyJ", 30), token("", 43)].join("."),
        token("xoxb-1234567890-1234567890-", 24),
    ];
    let shapes = [
        ("ghp_", 36),
        ("ghs_", 36),
        ("github_pat_", 82),
        ("glpat-", 20),
        ("sk-", 48),
        ("sk-ant-api03-", 95),
        ("sk-proj-", 156),
        ("sk_live_", 24),
        ("AIza", 35),
        ("hf_", 34),
        ("npm_", 36),
        ("pypi-AgE", 150),
    ];
    secrets.extend(shapes.map(|(prefix, len)| token(prefix, len)));
    secrets
}

#[test]
fn a_secret_is_masked_whole_wherever_it_stands() {
    for secret in secrets() {
        for before in ["", "é", "key=", "\"", "a\n", "a\\n", "t%3D", "\u{1b}[1;31m"] {
            let text = format!("{before}{secret} é");
            let kind = find_secret(&text).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(mask_secrets(&text), format!("{before}[masked {kind}] é"));
            assert_eq!(secret_in(&json!({"a": [{"b": text}]})), Some(kind), "{text}");
        }
    }
}

#[test]
fn a_key_block_that_was_cut_off_is_masked_to_the_end() {
    let text = format!("a {}\nZq7x\n{}\nZq7x", pem("BEGIN", "EC PRIVATE KEY"), pem("END", "X"));
    assert_eq!(mask_secrets(&text), "a [masked private key]");
}

#[test]
fn a_key_block_right_after_a_token_is_masked_too() {
    let text = format!("{}{}\nZq7x", token("ghp_", 36), pem("BEGIN", "PRIVATE KEY"));
    assert_eq!(mask_secrets(&text), "[masked GitHub token][masked private key]");
}

#[test]
fn a_password_in_a_url_is_masked_and_the_host_is_kept() {
    for user_info in ["app:pw", ":pw", "me@home:p@ss#1", "app:12345", "app:$ecret", "app:pé"] {
        let masked = mask_secrets(&format!("db://{user_info}@host:1/a@b")).into_owned();
        assert_eq!(masked, "db://[masked password in a URL]@host:1/a@b");
    }
}

#[test]
fn ordinary_text_is_not_taken_for_a_secret() {
    for text in [
        "task-0123456789abcdef0123456789abcdef",
        "risk-assessment-for-the-quarter-2024-final",
        "sk-learn-compatible-estimator-version-2",
        "disk-550e8400-e29b-41d4-a716-446655440000",
        "sk-550e8400",
        "npm_config_registry hf_hub_download ghp_short ASIAN MARKETS",
        "ssh://git@host:22/a https://host:8080/a@b https://host:8080?to=a@b http://[::1]:80,a@b",
        "db://app:${PASSWORD}@host db://app:$PASSWORD@host db://app:***@host db://{}:{}@host",
        r#"{"url":"http://host:80","to":"a@b"}"#,
        &pem("BEGIN", "PUBLIC KEY"),
        &pem("BEGIN", "CERTIFICATE"),
        crate::EXAMPLES,
    ] {
        assert_eq!(find_secret(text), None, "{text}");
        assert!(matches!(mask_secrets(text), Cow::Borrowed(_)));
    }
}

#[test]
fn masking_keys_loses_no_entry() {
    let mut value = json!({token("ghp_", 36): 1, token("ghp_", 37): [token("sk-", 48)], "n": 3});
    assert_eq!(secret_in(&value), Some("GitHub token"));
    mask_value(&mut value);
    let masked = json!({"[masked GitHub token]": 1, "[masked GitHub token] 2": ["[masked API key]"], "n": 3});
    assert_eq!(value, masked);
}

#[test]
fn a_secret_is_found_in_any_field_of_an_artifact() {
    let order = WorkOrder::new("w", "g", "t").unwrap();
    assert_eq!(secret_in(&order), None);
    assert_eq!(secret_in(&order.criterion(token("use hf_", 34))), Some("Hugging Face token"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn masked_text_holds_no_secret(parts in prop::collection::vec(
        prop_oneof![prop::sample::select(secrets()), "(://|:|@|é|sk-|eyJ|[ -~]){0,6}"], 0..8,
    )) {
        let text = parts.concat();
        let masked = mask_secrets(&text);
        prop_assert_eq!(find_secret(&masked), None, "{}", masked);
        prop_assert_eq!(secret_in(&text).is_some(), masked != text);
    }
}
