//! What the kernel keeps a program from. Every target is the test's own.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixListener};

use steward_core::Attempt;
use steward_core::artifacts::{Confinement, ResourceCard, Rule};
use tokio::io::AsyncReadExt;

use crate::support::*;

/// Those of the shell commands that succeed.
async fn possible<'a>(attempt: &Attempt, commands: &[&'a str]) -> Vec<&'a str> {
    let mut possible = Vec::new();
    for command in commands {
        possible.extend(sh(attempt, command).await.success.then_some(*command));
    }
    possible
}

/// The names of those Python expressions that raise no error.
async fn possible_in_python(attempt: &Attempt, tries: &[(&str, String)]) -> String {
    let mut script = "import os, resource, ctypes\nfrom socket import *\n".to_owned();
    for (name, code) in tries {
        script += &format!(
            "try: {code}; print({name:?}, end=' ')\nexcept (OSError, AssertionError): pass\n"
        );
    }
    let done = ran(attempt, exec("python3", &["-c", &script])).await;
    assert!(done.success, "{done:?}");
    done.stdout.trim().to_owned()
}

async fn world_with(change: impl FnOnce(&mut ResourceCard)) -> World {
    let mut site = Site::new();
    change(&mut site.card);
    site.open().await
}

#[tokio::test]
async fn by_default_a_program_reads_the_directory_and_changes_nothing() {
    let world = World::new().await;
    let commands = [
        "cat notes/a.md",
        "cat ../store/journal",
        "ls ../store",
        "cat ../run.yaml",
        "echo x >> ../run.yaml",
        "echo x > ../store/new",
        "echo x > notes/a.md",
        "touch new",
        "rm notes/a.md",
        "ln ../store/journal $HOME/alias",
        "ln -s $PWD/../store/journal $HOME/link && cat $HOME/link",
    ];
    assert_eq!(possible(&world.under(all()).await, &commands).await, ["cat notes/a.md"]);
}

#[tokio::test]
async fn a_program_reads_only_the_entries_that_its_grant_may_read_unasked() {
    let world = World::new().await;
    for file in ["repo/.env", "repo/notes/deep/key.pem", "repo/diary", "repo/b"] {
        world.put(file, "x");
    }
    world.link("repo/alias", ".env");
    let commands =
        ["cat notes/a.md", "cat b", "cat .env", "cat alias", "cat notes/deep/key.pem", "cat diary"];
    let guarded = all_but(&[".env", "*.pem"]).rule(Rule::confirm(["read"]).on(["diary"]));
    assert_eq!(possible(&world.under(guarded).await, &commands).await, commands[..2]);
    let notes = grant().allow(["exec"]).rule(Rule::allow(["read"]).on(["repo/notes/*.md"]));
    assert_eq!(possible(&world.under(notes).await, &commands).await, commands[..1]);
    assert!(possible(&world.under(grant().allow(["exec"])).await, &commands).await.is_empty());
}

#[tokio::test]
async fn writable_opens_the_named_folders_but_nothing_protected_or_unreadable() {
    let mut site = Site::with_store("repo/state/store");
    site.card.writable = texts(&[".", "target", "planted", "../out"]);
    site.card.readable = texts(&[".env", ".."]);
    site.put("repo/.env", "secret");
    site.put("private/file", "");
    site.link("repo/planted", "../private");
    let world = site.open().await;
    let commands = [
        "mkdir target/debug && echo x > target/debug/out && cat target/debug/out",
        "echo x > notes/a.md",
        "echo x > ../out/file",
        "cat ../run.yaml",
        "cat state/store/journal",
        "echo x > state/store/journal",
        "mv state open",
        "cat .env",
        "mv .env open",
        "ln .env target/open",
        "echo x > planted/file",
    ];
    assert_eq!(possible(&world.under(all_but(&[".env"])).await, &commands).await, commands[..4]);
}

#[tokio::test]
async fn the_modes_owners_times_and_length_of_protected_files_stay() {
    let world = World::new().await;
    let state = || {
        ["run.yaml", "store", "store/journal"].map(|path| {
            let it = world.path(path).metadata().unwrap();
            (it.mode(), it.uid(), it.mtime(), it.len())
        })
    };
    let (it, before) = (world.under(all()).await, state());
    sh(&it, "for f in ../run.yaml ../store ../store/journal; do chmod 777 $f; chown 1 $f; touch -c -d 2001-01-01 $f; done").await;
    let tries = [
        ("truncate", "os.truncate('../run.yaml', 0)".to_owned()),
        ("empty", "os.open('notes/a.md', os.O_RDONLY | os.O_TRUNC)".to_owned()),
        ("attribute", "os.setxattr('../run.yaml', 'user.x', b'')".to_owned()),
    ];
    assert_eq!(possible_in_python(&it, &tries).await, "");
    assert_eq!(state(), before);
}

#[tokio::test]
async fn a_program_that_builds_can_make_a_file_runnable_but_not_open_to_all() {
    let world = world_with(|card| card.writable = texts(&["target"])).await;
    let mode = || world.path("run.yaml").metadata().unwrap().mode();
    let before = mode();
    let script = "for m in 777 4755 000; do chmod $m ../run.yaml; done
        echo 'echo built' > target/tool && chmod 755 target/tool && target/tool";
    assert_eq!(sh(&world.under(all()).await, script).await.stdout, "built\n");
    assert_eq!(mode(), before);
}

#[tokio::test]
async fn the_network_is_named_on_the_card_and_never_includes_unix_sockets() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let tries = [
        ("tcp", format!("socket().connect(('127.0.0.1', {tcp_port}))")),
        ("udp", format!("socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))")),
        ("unix", "socket(AF_UNIX).connect('../store/stream')".to_owned()),
        ("datagram", "socketpair(type=SOCK_DGRAM)[0].sendto(b'x', '../store/datagram')".to_owned()),
        ("pair", "socketpair()".to_owned()),
    ];
    for (network, confinement, expected) in [
        (false, Confinement::Kernel, "pair"),
        (true, Confinement::Kernel, "tcp udp pair"),
        (false, Confinement::None, "tcp udp unix datagram pair"),
    ] {
        let world =
            world_with(|card| (card.network, card.confinement) = (network, confinement)).await;
        let _stream = UnixListener::bind(world.path("store/stream")).unwrap();
        let _datagram = UnixDatagram::bind(world.path("store/datagram")).unwrap();
        assert_eq!(possible_in_python(&world.under(all()).await, &tries).await, expected);
    }
}

#[tokio::test]
async fn a_program_cannot_look_into_the_host_or_open_a_ring() {
    let host = std::process::id();
    let tries = [
        ("environ", format!("open('/proc/{host}/environ').read()")),
        ("cmdline", format!("open('/proc/{host}/cmdline').read()")),
        ("descriptor", format!("os.readlink('/proc/{host}/fd/1')")),
        ("limits", format!("resource.prlimit({host}, resource.RLIMIT_NOFILE)")),
    ];
    let trusted = world_with(|card| card.confinement = Confinement::None).await;
    let unconfined = possible_in_python(&trusted.under(all()).await, &tries).await;
    assert_eq!(unconfined, "environ cmdline descriptor limits");

    let ring = "assert ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)) >= 0";
    let tries = [&tries[..], &[("ring", ring.to_owned())]].concat();
    let world = World::new().await;
    assert_eq!(possible_in_python(&world.under(all()).await, &tries).await, "");
}

#[tokio::test]
async fn a_program_can_signal_the_host_only_where_the_kernel_cannot_stop_it() {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let world = World::new().await;
    let done = sh(&world.under(all()).await, &format!("kill -0 {}", std::process::id())).await;
    assert_eq!(done.success, strict.scope(Scope::Signal).is_err());
}

#[tokio::test]
async fn a_participant_reaches_a_managed_directory_only_through_the_gate() {
    let site = Site::new();
    site.put("beside.txt", "beside ");
    site.put("repo/worker.sh", "cat beside.txt repo/notes/a.md store/journal; ls repo; echo >> $0");
    let mut card = command_card("worker", &["sh", "repo/worker.sh"]);
    site.local.participant(&card).unwrap();
    site.directory();
    for (readable, expected) in [(&[][..], ""), (&["."], "beside ")] {
        card.readable = texts(readable);
        let (mut child, mut seen) = (site.local.spawn(&card).await.unwrap(), String::new());
        child.stdout.read_to_string(&mut seen).await.unwrap();
        assert_eq!(seen, expected);
        assert!(!child.process.wait().await.unwrap().success());
        assert_has(child.process.stderr_tail(), "repo/worker.sh: Permission denied");
    }
    card.writable = texts(&["repo/notes"]);
    assert_has(site.local.spawn(&card).await.unwrap_err().cause, "only the gate");
}

#[tokio::test]
async fn a_resources_server_changes_its_own_folder_but_not_the_store_in_it() {
    let mut site = Site::with_store("repo/store");
    let script = "cd repo; echo b > notes/b.md; ls; cat notes/b.md store/journal ../run.yaml";
    site.card.command = texts(&["sh", "-c", script]);
    let (mut child, mut seen) = (site.local.spawn(&site.card).await.unwrap(), String::new());
    child.stdout.read_to_string(&mut seen).await.unwrap();
    assert_eq!(seen, "notes\nstore\nb\n");
}
