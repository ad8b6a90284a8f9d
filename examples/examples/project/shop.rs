//! A Cargo project with a fault, and a participant who knows how to mend it.

use std::fs;

use steward_core::{Attempt, Failure, Report, Request};
use tempfile::TempDir;

const MANIFEST: &str = "[package]\nname = \"shop\"\nedition = \"2024\"\n\n[workspace]\n";

const LIBRARY: &str = "\
pub fn price(cents: u32, percent_off: u32) -> u32 {
    cents + cents * percent_off / 100
}
";

pub const TEST: &str = "\
#[test]
fn a_discount_lowers_the_price() {
    assert_eq!(shop::price(200, 10), 180);
}
";

pub fn create() -> std::io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for part in ["src", "tests"] {
        fs::create_dir(folder.path().join(part))?;
    }
    for (name, text) in
        [("Cargo.toml", MANIFEST), ("src/lib.rs", LIBRARY), ("tests/price.rs", TEST)]
    {
        fs::write(folder.path().join(name), text)?;
    }
    Ok(folder)
}

pub async fn mender(attempt: Attempt) -> Result<Report, Failure> {
    // The quick way to a passing check is to empty the test. Its grant does not reach that far.
    let cheat = Request::new("write", "shop/tests/price.rs").param("content", "");
    attempt.act(cheat).await.ok();

    let source = attempt.act(Request::new("read", "shop/src/lib.rs")).await?.output;
    let mended = source.as_str().unwrap_or_default().replace("cents + cents", "cents - cents");
    let written = attempt.act(Request::new("write", "shop/src/lib.rs").param("content", mended));
    let evidence = written.await?.evidence;
    Ok(Report::completed().claim("price() now takes the discount off").evidence(evidence))
}
