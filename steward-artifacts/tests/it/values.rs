//! Ids, times and words.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use steward_artifacts::*;

#[test]
fn an_id_is_short_ascii_that_is_safe_in_a_path_or_a_command() {
    for good in ["a", "7", "owner@host:1.x_y-z", &"a".repeat(128)] {
        assert_eq!(Id::new(good).unwrap(), good);
    }
    for bad in ["", "-rf", ".", "..", "a/b", "a b", "a\n", "é", &"a".repeat(129)] {
        assert!(!GoalId::new(bad).unwrap_err().to_string().contains('\n'));
    }
}

#[test]
fn ids_convert_without_copying_and_are_found_by_text() {
    let goal = GoalId::new("g").unwrap();
    let grant = GrantId::from(Id::from(goal.clone()));
    assert_eq!(goal.as_str().as_ptr(), grant.as_str().as_ptr());
    assert!(HashSet::from([goal]).contains("g"));
}

#[test]
fn a_time_is_written_in_utc_and_saturates_where_it_can_still_be_read() {
    let time: Timestamp = "2030-01-01T00:30:00.0059+01:00".parse().unwrap();
    assert_eq!(time.to_string(), "2029-12-31T23:30:00.005Z");
    assert_eq!(time.saturating_add(Duration::MAX).to_string(), "9999-12-31T23:59:59.999Z");
    assert_eq!(Timestamp::from_millis(i64::MIN).to_string(), "0000-01-01T00:00:00Z");
    assert_eq!(Timestamp::EPOCH.saturating_duration_since(time), Duration::ZERO);
    let second = Duration::from_secs(1);
    assert_eq!(time.saturating_add(second).saturating_duration_since(time), second);
    assert_eq!(Timestamp::from(SystemTime::UNIX_EPOCH - second).as_millis(), -1000);
    assert!("2030-01-01".parse::<Timestamp>().is_err());
}

#[test]
fn a_span_needs_a_unit_that_cannot_be_misread() {
    assert_eq!("1h 30m".parse::<Span>().unwrap().as_duration(), Duration::from_mins(90));
    for (bad, help) in [
        ("10M", "ambiguous"),
        ("1h 5 M", "ambiguous"),
        ("10", "unit"),
        ("0", "unit"),
        ("-5s", "as in"),
    ] {
        assert!(bad.parse::<Span>().unwrap_err().to_string().contains(help), "{bad}");
    }
}

#[test]
fn the_longest_span_reads_back() {
    let span = Span::from(Duration::MAX);
    assert_eq!(span.to_string().parse(), Ok(span));
}

#[test]
fn a_word_is_read_whatever_its_case_and_dashes() {
    for word in ["in_progress", "In-Progress", "INPROGRESS"] {
        assert_eq!(word.parse(), Ok(OrderStatus::InProgress));
    }
    assert_eq!("NOT_MET".parse::<Finding>().unwrap().to_string(), "not-met");
    assert!(RiskLevel::Low < RiskLevel::Medium && RiskLevel::Medium < RiskLevel::High);
    let error = "severe".parse::<RiskLevel>().unwrap_err().to_string();
    assert_eq!(error, "unknown risk level `severe`; expected one of `low`, `medium`, `high`");
}

#[test]
fn only_clarifications_and_information_are_not_material() {
    let minor: Vec<_> = EscalationReason::ALL.iter().filter(|it| !it.is_material()).collect();
    assert_eq!(minor, [&EscalationReason::Clarification, &EscalationReason::Information]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_time_reads_back(millis in -70_000_000_000_000..260_000_000_000_000_i64) {
        let time = Timestamp::from_millis(millis);
        prop_assert_eq!(time.to_string().parse(), Ok(time));
    }

    #[test]
    fn any_span_reads_back(seconds: u64, shift in 0..64, nanos in 0..1_000_000_000_u32) {
        let span = Span::from(Duration::new(seconds >> shift, nanos));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
    }
}
