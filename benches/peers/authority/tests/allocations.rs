//! A check allocates nothing. This needs an allocator of its own, which the workspace's ban on
//! `unsafe` rules out there, and which would slow the peers in the timed program.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::json;
use steward_artifacts::Timestamp;
use steward_policy::{Authority, Params, Verdict};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_usual_check_allocates_nothing() {
    let grant = json!({"authority_grant_id": "g", "allowed_actions": "read", "resource_scope": "repo", "rules": [
        {"forbid": "*", "resources": ["*.pem", "*secret*"]},
        {"confirm": "mail", "where": {"to": "*@Example.com", "size": {"max": 9}}},
    ]});
    let authority = Authority::new(&serde_json::from_value(grant).unwrap()).unwrap();
    let params: Params =
        serde_json::from_value(json!({"to": ["A@Example.com", "b@Example.com"], "size": 3}))
            .unwrap();
    let requests = [
        ("read", "repo/README.md"),
        ("Mail", "repo"),
        ("read", "repo/a/KEY.PEM"),
        ("write", "repo"),
        ("read", "repo/../a"),
    ];
    let before = ALLOCATIONS.get();
    let verdicts = requests
        .map(|(action, path)| authority.check(action, path, &params, Timestamp::EPOCH).verdict());
    assert!(before > 0 && ALLOCATIONS.get() == before);
    assert_eq!(
        verdicts,
        [Verdict::Allow, Verdict::Confirm, Verdict::Deny, Verdict::Deny, Verdict::Deny]
    );
}
