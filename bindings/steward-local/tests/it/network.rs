//! What a command reaches outside the directory. Every server is the test's own.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use steward_core::artifacts::{AuthorityGrant, Rule};

use crate::support::*;

/// Answers each caller, and counts them.
struct Server {
    port: u16,
    calls: Arc<AtomicUsize>,
}

impl Server {
    fn start() -> Self {
        let (listener, calls) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let (port, counted) = (listener.local_addr().unwrap().port(), calls.clone());
        std::thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                caller.read_exact(&mut [0; 4]).unwrap();
                counted.fetch_add(1, SeqCst);
                caller.write_all(b"pong").unwrap();
            }
        });
        Self { port, calls }
    }

    fn call(&self) -> String {
        let connect = format!("s = socket.create_connection((\"localhost\", {}))", self.port);
        format!(
            "python3 -c 'import socket; {connect}; s.send(b\"ping\"); print(s.recv(4).decode())'"
        )
    }

    fn resource(&self) -> String {
        format!("web/localhost:{}", self.port)
    }
}

fn notes_only() -> AuthorityGrant {
    grant().allow(["read", "exec"]).rule(Rule::allow(["write"]).on(["repo/notes/**"]))
}

#[tokio::test]
async fn a_host_is_reached_only_if_both_the_card_and_the_grant_allow_it() {
    let (server, other) = (Server::start(), Server::start());
    let closed = World::new().await;
    assert_has(
        hints(&closed.under(all()).await, &server.call()).await,
        &format!("{}; put `network: true`", server.resource()),
    );

    let world = world_with(|card| card.network = true).await;
    assert_has(
        hints(&world.under(notes_only()).await, &server.call()).await,
        &format!("{}; that takes a grant", server.resource()),
    );
    assert_eq!(server.calls.load(SeqCst), 0);
    let it = world.under(notes_only().rule(Rule::allow(["write"]).on([server.resource()]))).await;
    assert_eq!(printed(&it, &server.call()).await, "pong\n");
    hints(&it, &other.call()).await;
    // Nobody sees which paths a connection asks for.
    let careful = all_but(&[".env", "secrets/old", &format!("{}/admin", other.resource())]);
    let it = world.under(careful).await;
    assert_eq!(possible(&it, &[&server.call(), &other.call()]).await, [server.call()]);
    assert_eq!([server.calls.load(SeqCst), other.calls.load(SeqCst)], [2, 0]);
}

#[tokio::test]
async fn a_host_that_needs_approval_is_reached_once_and_only_afterwards() {
    let (server, world) = (Server::start(), world_with(|card| card.network = true).await);
    let script = format!("echo ran >> log; {}", server.call());
    world.hire_python("worker", &format!("finish(sh({script:?})['output']['stdout'])")).await;
    world.employ("worker", all().rule(Rule::confirm(["write"]).on([server.resource()]))).await;
    assert_has(world.pending().await.to_string(), &format!("write {}", server.resource()));
    assert_eq!((server.calls.load(SeqCst), world.get("repo/log")), (0, None));
    assert_eq!(claims(&world.approve().await, "worker"), ["pong\n"]);
    assert_eq!((server.calls.load(SeqCst), world.get("repo/log").unwrap()), (1, "ran\n".into()));
}

#[tokio::test]
async fn an_outward_command_keeps_its_allowed_changes_and_lists_the_rest() {
    let (server, world) = (Server::start(), world_with(|card| card.network = true).await);
    let it = world.under(all().rule(Rule::forbid(["write"]).on(["repo/closed/**"]))).await;
    let script = "echo 1 > receipt; mkdir closed; mv notes/a.md closed; echo more >> closed/a.md";
    denial(&it, shell(script)).await;
    let done = sh(&it, &format!("{}; {script}", server.call())).await;
    assert_eq!((done.success, done.changes), (true, texts(&["write repo/receipt"])));
    assert_has(&done.notes[0], "repo/closed/a.md, repo/notes/a.md were not applied");
    assert!(world.get("repo/notes/a.md").is_some() && !world.path("repo/closed").exists());
}

#[tokio::test]
async fn a_path_outside_is_written_only_if_both_the_card_and_the_grant_allow_it() {
    let world = world_with(|card| card.writable = texts(&["../remote"])).await;
    world.put("remote/ref", "old");
    let script = "cat ../remote/ref && echo new > ../remote/ref";
    assert_has(
        hints(&world.under(notes_only()).await, script).await,
        "the grant does not let it write outside/",
    );
    assert_eq!(printed(&world.under(all()).await, script).await, "old");
    assert_eq!(world.get("remote/ref").unwrap(), "new\n");
}

#[tokio::test]
async fn a_service_is_reached_by_its_orders_commands_and_ends_with_the_attempt() {
    let (world, sleeper) = (World::new().await, sleeper());
    let it = world.under(all()).await;
    let serve = shell(&format!("{sleeper} & python3 -m http.server -b 127.0.0.1 8000"))
        .param("background", true);
    assert_eq!(ran(&it, serve).await.summary, "sh is running in the background");
    let get = "python3 -c 'import urllib.request as r; print(r.urlopen(\"http://localhost:8000/notes/a.md\").read().decode())'";
    assert_eq!(printed(&it, &format!("until {get}; do sleep 0.05; done")).await, "a\n");
    output(&it, write("repo/notes/a.md", "edited")).await;
    assert_eq!(printed(&it, get).await, "edited\n");
    assert!(!sh(&world.under(all()).await, get).await.success);
    assert_eq!(
        ran(&it, shell("exit 3").param("background", true)).await.summary,
        "sh failed with exit code 3"
    );

    until_running(&sleeper, 1).await;
    it.fail("it is over").await.unwrap();
    until_running(&sleeper, 0).await;
}

#[tokio::test]
async fn rules_on_reading_and_deleting_hold_outside_too() {
    for mut site in [Site::new(), Site::new().without_namespaces()] {
        (site.card.readable, site.card.writable) = (texts(&["../docs"]), texts(&["../out"]));
        ["docs/page", "docs/deep/.env", "out/kept", "out/deep/.env"]
            .into_iter()
            .for_each(|it| site.put(it, "x"));
        let world = site.open().await;
        let reads = [
            "cat ../docs/page",
            "cat ../docs/deep/.env",
            "cat ../out/deep/.env",
            "mv ../out/deep ../out/open",
        ];
        assert_eq!(possible(&world.under(all_but(&["**/.env"])).await, &reads).await, reads[..1]);
        for rule in
            [Rule::forbid(["delete"]).on(["outside"]), Rule::forbid(["delete"]).on(["kept"])]
        {
            assert_has(
                hints(&world.under(all().rule(rule)).await, "rm ../out/kept").await,
                "outside/",
            );
        }
        printed(&world.under(all()).await, "rm ../out/kept").await;
    }
}

#[tokio::test]
async fn a_rule_against_a_host_holds_for_each_of_its_ports_and_for_its_address() {
    let (server, world) = (Server::start(), world_with(|card| card.network = true).await);
    for host in ["web/localhost", "web/127.0.0.1"] {
        let call = server.call().replace("localhost", "127.0.0.1");
        assert_has(hints(&world.under(all_but(&[host])).await, &call).await, "that takes a grant");
    }
    assert_eq!(server.calls.load(SeqCst), 0);
}

#[tokio::test]
async fn where_deleting_needs_approval_a_command_removes_only_its_own_files_until_it_has_that() {
    let world =
        world_with(|card| (card.writable, card.cache) = (texts(&["../out"]), texts(&["cache"])))
            .await;
    ["out/old", "out/deep/.env", "repo/cache/.env"].into_iter().for_each(|it| world.put(it, "old"));
    let careful = || confirming("delete").rule(Rule::forbid(["*"]).on([".env"]));
    let commands = [
        "sed -i s/old/new/ ../out/old && mkdir ../out/own && : > ../out/own/a && rm -r ../out/own",
        "mkdir -p a/b && mv a c && ! rmdir c/b/. && rmdir c/b/ c && : > /tmp/a && rm /tmp/a",
        "rm ../out/old",
        "mv ../out/old ../out/other",
        "mv ../out/old .",
        "rm cache/.env",
        ": > cache/a && mv cache/a cache/.env",
    ];
    assert_eq!(possible(&world.under(careful()).await, &commands).await, commands[..2]);
    assert_eq!(
        [world.get("out/old").unwrap(), world.get("repo/cache/.env").unwrap()],
        ["new", "old"]
    );

    world
        .hire_python(
            "worker",
            "finish(*[str(sh('rm ../out/old')['output']['success']) for _ in '12'])",
        )
        .await;
    world.employ("worker", careful()).await;
    assert_has(world.pending().await.to_string(), "delete outside/");
    assert_eq!(
        (claims(&world.approve().await, "worker"), world.get("out/old")),
        (&texts(&["False", "True"])[..], None)
    );
}

#[tokio::test]
async fn a_command_that_the_principal_approved_writes_outside_unless_a_rule_forbids_that() {
    for (forbidden, expected) in [(&["web"], "paid\n"), (&["outside"], "")] {
        for mut site in [Site::new(), Site::new().without_namespaces()] {
            site.card.writable = texts(&["../bank"]);
            site.put("bank/ledger", "");
            let world = site.open().await;
            world
                .hire_python("worker", "finish(sh('echo paid >> ../bank/ledger')['outcome'])")
                .await;
            let grant = grant()
                .allow(["read"])
                .confirm(["exec"])
                .rule(Rule::forbid(["write"]).on(forbidden));
            world.employ("worker", grant).await;
            world.approve().await;
            assert_eq!(world.get("bank/ledger").unwrap(), expected);
        }
    }
}
