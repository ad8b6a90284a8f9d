//! Any text as a resource and as a URL: it is refused, or comes out in normal form.

#![no_main]

use steward_policy::{normalize_resource, url_resource};
use unicode_normalization::UnicodeNormalization;

fn plainly(text: &str) -> Option<String> {
    let kept: Vec<_> = text.split('/').filter(|segment| !["", "."].contains(segment)).collect();
    let invalid = kept.is_empty()
        || kept.contains(&"..")
        || text.chars().any(|c| c == '\\' || c.is_control());
    let normal: String = kept.join("/").nfc().collect();
    (!invalid && text.len() <= 32_768 && normal.len() <= 8192).then_some(normal)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert_eq!(normalize_resource(text).ok().map(String::from), plainly(text));
    if let Ok(resource) = url_resource("web", &format!("https://{text}")) {
        assert!(resource.starts_with("web/"));
        assert_eq!(plainly(&resource).as_ref(), Some(&resource));
    }
    if let Ok(resource) = url_resource("web", &format!("https://good.example/{text}")) {
        assert!(format!("{resource}/").starts_with("web/good.example/"));
    }
});
