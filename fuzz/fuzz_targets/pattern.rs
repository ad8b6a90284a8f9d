//! Lines of any text as four patterns and a path. Patterns that compile have to keep the algebra's
//! promises: `check`, `compare` and `derive` agree with each other.

#![no_main]

use steward_artifacts::{AuthorityGrant, Rule, Timestamp};
use steward_policy::{Authority, Params, Verdict};

fn verdict(authority: &Authority, path: &str) -> Verdict {
    authority.check("write", path, &Params::new(), Timestamp::EPOCH).verdict()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let [allow_a, allow_b, path, forbid_a, forbid_b] =
        ["", "p", "p", "q", "q"].map(|usual| lines.next().unwrap_or(usual));
    let grant = |allow, forbid| {
        AuthorityGrant::new("g")
            .unwrap()
            .allow(["write"])
            .scope([allow])
            .rule(Rule::forbid(["*"]).on([forbid]))
    };
    let (a, child) = (grant(allow_a, forbid_a), grant(allow_b, forbid_b));
    let (a, b) = match (Authority::new(&a), Authority::new(&child)) {
        (Ok(a), Ok(b)) => (a, b),
        (Err(error), _) | (_, Err(error)) => {
            return assert!(!error.to_string().contains(char::is_control));
        }
    };
    // What a pattern gives, the same pattern forbids.
    assert_eq!(verdict(&Authority::new(&grant(allow_a, allow_a)).unwrap(), path), Verdict::Deny);

    let Ok(comparison) = a.compare(&b) else { return };
    for (witness, high, low) in
        [(&comparison.broader_at, &a, &b), (&comparison.narrower_at, &b, &a)]
    {
        match witness {
            Some(witness) => {
                assert!(verdict(high, &witness.resource) > verdict(low, &witness.resource))
            }
            None => assert!(
                [path, allow_a, allow_b]
                    .iter()
                    .all(|path| verdict(high, path) <= verdict(low, path))
            ),
        }
    }
    match a.derive(&child) {
        Ok(derived) => {
            assert_eq!(verdict(&derived, path), verdict(&a, path).min(verdict(&b, path)))
        }
        Err(refusal) => assert!(refusal.witness().is_none() || comparison.narrower_at.is_some()),
    }
    if verdict(&a, path).min(verdict(&b, path)) == Verdict::Allow {
        assert!(a.footprint().overlaps(&b.footprint()));
    }
});
