use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use steward_core::artifacts::OrderStatus;
use steward_core::{Acceptance, Digest};
use tempfile::TempDir;

use crate::review;

fn odd_tree() -> TempDir {
    let tree = tempfile::tempdir().unwrap();
    fs::create_dir(tree.path().join("src")).unwrap();
    let files: [(&[u8], &[u8]); 8] = [
        (b"src/main.rs", b"// TODO\nfn main() {}\n"),
        ("src/cafe\u{301} [1] *.rs".as_bytes(), b"one\n"),
        (b"src/new\nline\x1b[2J.rs", b"unreachable\n"),
        (b"src/\xff.rs", b"unreachable\n"),
        (b"README.md", b"# Hello\r\n"),
        (b"logo.png", b"\x89PNG\xff"),
        (b".env", b"TODO\n"),
        (b"key.pem", b"TODO\n"),
    ];
    for (name, content) in files {
        fs::write(tree.path().join(OsStr::from_bytes(name)), content).unwrap();
    }
    symlink("..", tree.path().join("src/loop")).unwrap();
    symlink("../../nowhere", tree.path().join("src/out.rs")).unwrap();
    tree
}

fn top_level(tree: &TempDir) -> Vec<PathBuf> {
    tree.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

async fn reviewed(tree: &TempDir, decision: Option<bool>) -> Digest {
    review(tree.path().to_str().unwrap(), |_| decision).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn claims_are_verified_the_overreach_is_denied_and_publishing_waits() {
    let tree = odd_tree();
    let before = top_level(&tree);
    let digest = reviewed(&tree, None).await;

    let reviews = digest.completed.iter().filter(|work| work.verifies.is_none());
    let results: Vec<_> = reviews.flat_map(|work| &work.results).collect();
    assert!(results.iter().all(|result| result.acceptance == Acceptance::Verified), "{digest}");
    let mut claims: Vec<_> = results.iter().flat_map(|result| &result.claims).collect();
    claims.sort();
    assert_eq!(
        claims,
        [
            "code: lines with TODO or FIXME: 1, of which 1 in tree/src/main.rs",
            "code: lines: 3, of which 2 in tree/src/main.rs",
            "code: text files: 2",
            "docs: lines: 1, of which 1 in tree/README.md",
            "docs: text files: 1",
            "other: text files: 0",
        ]
    );
    let notes: Vec<_> = digest.work().flat_map(|work| &work.notes).collect();
    assert!(matches!(notes[..], [only] if only.text.contains("tree/REVIEW.md")), "{notes:?}");
    assert!(matches!(&digest.decisions_needed[..], [only] if only.summary.contains("publish")));
    assert_eq!(top_level(&tree), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_report_is_published_only_if_the_principal_approves() {
    for (approves, status) in [(true, OrderStatus::Completed), (false, OrderStatus::Failed)] {
        let digest = reviewed(&tempfile::tempdir().unwrap(), Some(approves)).await;
        let publish = digest.work().find(|work| work.work_order_id == *"publish").unwrap();
        assert_eq!(publish.status, status, "{digest}");
    }
}
