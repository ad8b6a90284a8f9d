//! The official git server, confined as by default.

use std::process::Command;

use serde_json::json;
use steward_core::artifacts::{AuthorityGrant, Rule};

use crate::support::*;

async fn site(grant: AuthorityGrant) -> Site {
    let files = [
        ("project/docs/a.md", "alpha"),
        ("project/docs/[id].md", "page"),
        ("project/docs/i.md", "matched by the name above"),
        ("project/keys/hidden.pem", "key"),
    ];
    let server = installed("git/bin/mcp-server-git");
    let site = Site::new(&[&server, "--repository", "project"], "git", &files, grant).await;
    git(&site, "init -q -b main");
    git(&site, "config user.name Test");
    git(&site, "config user.email test@example.com");
    site
}

fn git(site: &Site, line: &str) -> String {
    let ran =
        Command::new("git").args(line.split(' ')).current_dir(site.path("")).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs the official MCP servers: run .ci/mcp"]
async fn only_what_was_judged_is_staged_and_history_shows_nothing_forbidden() {
    let site = site(grant().rule(Rule::forbid(["*"]).on(["*.pem"]))).await;
    site.link("shortcut", "keys");
    for files in [json!(["."]), json!(["keys"]), json!(["docs/a.md", "shortcut/hidden.pem"])] {
        site.denied("git_add", json!({"files": files})).await;
    }
    for pattern in ["keys/*", "*", ":/keys", "keys/hidden.pe?"] {
        site.call("git_add", json!({"files": [pattern]})).await.unwrap_err();
    }
    assert_eq!(git(&site, "ls-files"), "");
    site.done("git_add", json!({"files": ["docs/[id].md"]})).await;
    assert_eq!(git(&site, "ls-files"), "docs/[id].md\n");

    site.denied("git_show", json!({"revision": "HEAD:keys/hidden.pem"})).await;
    site.denied("git_diff_staged", json!({})).await;
    site.denied("git_log", json!({"repo_path": "docs"})).await;
}

#[tokio::test]
#[ignore = "needs the official MCP servers: run .ci/mcp"]
async fn every_tool_of_the_git_server_works_under_a_grant_that_allows_it() {
    let site = site(grant()).await;
    for (tool, arguments, shown) in [
        ("git_status", json!({"repo_path": site.path("")}), "docs/"),
        ("git_add", json!({"repo_path": ".", "files": ["."]}), "staged"),
        ("git_diff_staged", json!({}), "+alpha"),
        ("git_commit", json!({"message": "First"}), "committed"),
        ("git_create_branch", json!({"branch_name": "next"}), "Created"),
        ("git_checkout", json!({"branch_name": "next"}), "Switched"),
        ("git_branch", json!({"branch_type": "local"}), "* next"),
        ("git_log", json!({}), "First"),
        ("git_show", json!({"revision": "HEAD"}), "+alpha"),
        ("git_diff", json!({"target": "main"}), "Diff with main"),
        ("git_diff_unstaged", json!({}), "Unstaged"),
        ("git_reset", json!({}), "reset"),
    ] {
        let result = site.done(tool, arguments).await;
        assert!(result.contains(shown), "{tool}: {result}");
    }
}
