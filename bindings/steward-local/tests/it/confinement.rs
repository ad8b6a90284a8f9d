//! What the kernel keeps a program from. Every target is the test's own.

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixListener};

use steward_core::Attempt;
use steward_core::artifacts::{Confinement, Limits, Rule};
use tokio::io::AsyncReadExt;

use crate::support::*;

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

/// With namespaces and without.
async fn worlds(change: impl Fn(&mut Site)) -> [World; 2] {
    let open = async |mut site: Site| {
        change(&mut site);
        site.open().await
    };
    [open(Site::new()).await, open(Site::new().without_namespaces()).await]
}

#[tokio::test]
async fn a_program_that_may_only_read_changes_nothing() {
    let commands = [
        "cat notes/a.md",
        "cat ../store/journal",
        "ls ../store",
        "cat ../run.yaml",
        "echo x >> ../run.yaml",
        "echo x > ../store/new",
        "echo x > ../new",
        "echo x > notes/a.md",
        "touch new",
        "rm notes/a.md",
        "chmod 600 notes/a.md",
        "ln ../store/journal $HOME/alias",
        "ln -s $PWD/../store/journal $HOME/link && cat $HOME/link",
    ];
    for world in worlds(|_| ()).await {
        let (it, before) =
            (world.under(grant().allow(["read", "exec"])).await, tree(world.folder.path()));
        assert_eq!(possible(&it, &commands).await, ["cat notes/a.md"]);
        assert_eq!(tree(world.folder.path()), before);
    }
}

#[tokio::test]
async fn a_program_reads_only_the_entries_that_its_grant_may_read_unasked() {
    for world in worlds(|site| site.card.readable = texts(&[".env"])).await {
        for file in ["repo/.env", "repo/notes/deep/key.pem", "repo/diary", "repo/b"] {
            world.put(file, "x");
        }
        world.link("repo/alias", ".env");
        let commands = [
            "cat notes/a.md",
            "cat b",
            "cat .env",
            "cat alias",
            "cat notes/deep/key.pem",
            "cat diary",
            "chmod 644 diary; grep x diary",
        ];
        let guarded = all_but(&[".env", "*.pem"]).rule(Rule::confirm(["read"]).on(["diary"]));
        assert_eq!(possible(&world.under(guarded).await, &commands).await, commands[..2]);
        let notes = grant().allow(["exec"]).rule(Rule::allow(["read"]).on(["repo/notes/*.md"]));
        assert_eq!(possible(&world.under(notes).await, &commands).await, commands[..1]);
        assert!(possible(&world.under(grant().allow(["exec"])).await, &commands).await.is_empty());
    }
}

#[tokio::test]
async fn nothing_protected_or_unreadable_can_be_changed_or_given_another_name() {
    let mut site = Site::with_store("repo/state/store");
    (site.card.writable, site.card.cache) = (texts(&[".", "planted"]), texts(&["cache"]));
    for file in
        ["repo/.env", "repo/deep/.env", "repo/cache/deep/.env", "repo/run.yaml", "private/file"]
    {
        site.put(file, "secret");
    }
    site.link("repo/planted", "../private");
    site.local.clone().protect_from_writing(site.path("repo/run.yaml")).enrol(&site.card);
    let world = site.open().await;
    let commands = [
        "cat run.yaml",
        "cat state/store/journal",
        "mkdir state/store",
        "mv state open",
        "echo x >> run.yaml",
        "rm run.yaml",
        "cat .env",
        "echo x > .env",
        "mv .env open",
        "mv deep open || ! rm -rf open",
        "rm -r deep",
        "cat cache/deep/.env",
        "mv cache/deep cache/open",
        "ln cache/deep/.env cache/open",
        "echo x > planted/file",
        "cp /bin/true tool; chmod u+s tool",
        "mkfifo pipe",
        "mkdir .steward-draft-commands",
    ];
    for actions in [&["*"][..], &["read"]] {
        let (it, before) = (
            world.under(all().rule(Rule::forbid(actions).on([".env"]))).await,
            tree(world.folder.path()),
        );
        assert_eq!(possible(&it, &commands).await, commands[..1]);
        assert_eq!(tree(world.folder.path()), before);
    }
}

#[tokio::test]
async fn a_file_that_may_not_be_read_is_not_given_out_if_it_appears_meanwhile() {
    let world = world_with(|card| card.cache = texts(&["sync"])).await;
    let (it, appear) =
        (world.under(all_but(&[".env"])).await, || world.put("repo/notes/.env", "hunter2"));
    let why =
        failure(interrupted(&world, &it, "PAUSE; cp notes/.env copy; cat copy", appear).await);
    assert!(why.contains("repo/notes/.env appeared") && !why.contains("hunter2"), "{why}");
    assert_eq!(world.get("repo/copy"), None);
    assert!(!sh(&it, "cat notes/.env").await.success);

    let mut site = Site::new().without_namespaces();
    site.card.cache = texts(&["sync"]);
    let world = site.open().await;
    let (it, appear) =
        (world.under(all_but(&[".env"])).await, || world.put("repo/notes/.env", "hunter2"));
    let told =
        interrupted(&world, &it, "PAUSE; cat notes/.env", appear).await.unwrap().output.to_string();
    assert!(told.contains("repo/notes/.env appeared") && !told.contains("hunter2"), "{told}");
}

#[tokio::test]
async fn modes_owners_and_times_change_where_it_may_write_and_fail_elsewhere() {
    for world in
        worlds(|site| (site.card.writable, site.card.readable) = (texts(&["out"]), texts(&[".."])))
            .await
    {
        let state = || {
            ["run.yaml", "store", "store/journal"].map(|path| {
                let it = world.path(path).metadata().unwrap();
                (it.mode(), it.uid(), it.mtime(), it.len())
            })
        };
        let (it, before) = (world.under(all()).await, state());
        for file in ["../run.yaml", "../store", "../store/journal"] {
            let commands = ["chmod 700", "chown 1", "touch -d 2001-01-01", "truncate -s 0"]
                .map(|it| format!("{it} {file}"));
            assert!(possible(&it, &commands.each_ref().map(String::as_str)).await.is_empty());
        }
        assert_eq!(state(), before);
        printed(&it, "echo 'echo built' > out/tool && chmod 710 out/tool && out/tool && touch -d @7 out/tool").await;
        let tool = world.path("repo/out/tool").metadata().unwrap();
        assert_eq!((tool.mode() & 0o7777, tool.mtime()), (0o710, 7));
    }
}

#[tokio::test]
async fn the_network_is_named_on_the_card_and_never_includes_the_hosts_unix_sockets() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let tries = [
        ("tcp", format!("socket().connect(('127.0.0.1', {}))", tcp.local_addr().unwrap().port())),
        ("unix", "socket(AF_UNIX).connect('../store/stream')".to_owned()),
        ("datagram", "socketpair(type=SOCK_DGRAM)[0].sendto(b'x', '../store/datagram')".to_owned()),
        ("pair", "socketpair()".to_owned()),
    ];
    for (network, confinement, expected) in [
        (false, Confinement::Kernel, "pair"),
        (true, Confinement::Kernel, "tcp pair"),
        (false, Confinement::None, "tcp unix datagram pair"),
    ] {
        for world in
            worlds(|site| (site.card.network, site.card.confinement) = (network, confinement)).await
        {
            let _stream = UnixListener::bind(world.path("store/stream")).unwrap();
            let _datagram = UnixDatagram::bind(world.path("store/datagram")).unwrap();
            assert_eq!(possible_in_python(&world.under(all()).await, &tries).await, expected);
        }
    }
}

#[tokio::test]
async fn a_socket_of_the_hosts_cannot_be_reached_through_a_folder_that_is_open() {
    let change = |site: &mut Site| {
        (site.card.readable, site.card.cache) = (texts(&["../shared"]), texts(&["cache"]));
        ["shared/file", "repo/cache/file"].into_iter().for_each(|it| site.put(it, ""));
    };
    for world in worlds(change).await {
        let places = ["shared/socket", "repo/socket", "repo/cache/socket"];
        let _listeners = places.map(|it| UnixListener::bind(world.path(it)).unwrap());
        let tries = places.map(|it| (it, format!("socket(AF_UNIX).connect('../{it}')")));
        assert_eq!(possible_in_python(&world.under(all()).await, &tries).await, "");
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
    for world in worlds(|_| ()).await {
        assert_eq!(possible_in_python(&world.under(all()).await, &tries).await, "");
    }
}

#[tokio::test]
async fn a_program_can_signal_the_host_only_where_the_kernel_cannot_stop_it() {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ([isolated, restricted], kill) =
        (worlds(|_| ()).await, format!("kill -0 {}", std::process::id()));
    assert!(!sh(&isolated.under(all()).await, &kill).await.success);
    let done = sh(&restricted.under(all()).await, &kill).await;
    assert_eq!(done.success, strict.scope(Scope::Signal).is_err());
}

#[tokio::test]
async fn a_participant_reaches_a_managed_directory_only_through_the_gate() {
    let site = Site::new();
    site.put("beside.txt", "beside ");
    site.put(
        "repo/worker.sh",
        "cat beside.txt repo/notes/a.md store/journal; ls repo/notes; echo >> $0",
    );
    let mut card = command_card("worker", &["sh", "repo/worker.sh"]);
    site.local.participant(&card).unwrap();
    site.directory();
    for (readable, expected) in [(&[][..], ""), (&["."], "beside ")] {
        card.readable = texts(readable);
        let (mut child, mut seen) = (site.local.spawn(&card).await.unwrap(), String::new());
        child.stdout.read_to_string(&mut seen).await.unwrap();
        assert_eq!(seen, expected);
        assert!(!child.process.wait().await.unwrap().success());
        assert_has(child.process.stderr_tail(), "repo/worker.sh: Read-only file system");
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

#[tokio::test]
async fn a_server_sets_real_modes_keeps_its_database_and_cannot_change_gits_settings() {
    let mut site = Site::new();
    site.commit_all();
    site.put("db/x.db", "old");
    let script = "echo new > $2; cd repo; chmod 600 notes/a.md; : > new
        for try in 'echo x >> .git/config' ': > .git/hooks/pre-commit' 'mv .git old' 'git tag v1'; do
            sh -c \"$try\" && echo \"$try\"
        done";
    (site.card.command, site.card.writable) =
        (texts(&["sh", "-c", script, "server", "--db-path", "db/x.db"]), texts(&["db"]));
    let (mut child, mut seen) = (site.local.spawn(&site.card).await.unwrap(), String::new());
    child.stdout.read_to_string(&mut seen).await.unwrap();
    assert_eq!((seen.as_str(), site.get("db/x.db").unwrap().as_str()), ("git tag v1\n", "new\n"));
    assert_eq!(site.path("repo/notes/a.md").metadata().unwrap().mode() & 0o777, 0o600);
    assert!(site.get("repo/new").is_some());
}

#[tokio::test]
async fn a_failure_says_which_bound_it_met_and_what_to_change() {
    let site = Site::new();
    site.put("repo/diary", "");
    site.put("shared/data.txt", "");
    site.commit_all();
    let mut site = site;
    site.card.readable = texts(&["../shared", ".git"]);
    let world = site.open().await;
    let (it, base) = (
        world.under(all().rule(Rule::forbid(["read"]).on(["diary"]))).await,
        world.folder.path().display(),
    );
    for (script, hint) in [
        ("cat diary", "the grant may not read repo/diary".to_owned()),
        ("cat ../run.yaml", format!("it may not read {base}/run.yaml; list that under `readable`")),
        (
            ": > ../shared/data.txt",
            format!("it may not change {base}/shared/data.txt; list that under `writable`"),
        ),
        ("git tag v1", "only if the card lists it under `writable`".to_owned()),
        (
            "python3 -c 'import socket; socket.gethostbyname(\"a.test\")'",
            "web/a.test; put `network: true` on the card".to_owned(),
        ),
    ] {
        assert_has(hints(&it, script).await, &hint);
    }
    assert_eq!(hints(&it, ": > /usr/new").await.lines().count(), 1);
    assert_eq!(hints(&it, "cat missing notes/missing.txt /usr/missing; no-such-program").await, "");
}

#[tokio::test]
async fn a_program_that_passes_a_limit_is_killed_and_told_which() {
    type Amend = fn(&mut Limits);
    let cases: [(Amend, _, _); 3] = [
        (
            |it| it.memory_mb = 50,
            "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(60)'",
            "memory_mb",
        ),
        (|it| it.processes = 10, "for n in $(seq 20); do sleep 60 & done; wait", "processes"),
        (
            |it| it.disk_mb = 2,
            "for n in 1 2 3 4; do head -c 1000000 /dev/zero > $n; done; sleep 60",
            "disk_mb",
        ),
    ];
    for (amend, script, key) in cases {
        let world = world_with(|card| amend(&mut card.limits)).await;
        let script = format!(": > made; {script}");
        assert_has(
            hints(&world.under(all()).await, &script).await,
            &format!("raise `limits.{key}`"),
        );
        assert_eq!(world.get("repo/made"), None);
    }
    let world = world_with(|card| card.limits.disk_mb = 1).await;
    let why = failed(&world.under(all()).await, shell("head -c 2000000 /dev/zero > cut")).await;
    assert!(why.contains("limits.disk_mb") && world.get("repo/cut").is_none(), "{why}");
}

#[tokio::test]
async fn without_namespaces_a_command_writes_only_where_its_grant_allows_every_change() {
    let mut site = Site::new().without_namespaces();
    (site.card.writable, site.card.cache) = (texts(&["notes"]), texts(&["target"]));
    let world = site.open().await;
    let commands = [": > target/a", ": > notes/b.md", "rm notes/a.md", ": > beside"];
    let careful = world.under(confirming("delete")).await;
    assert_eq!(possible(&careful, &commands).await, commands[..1]);
    assert_has(
        hints(&careful, commands[1]).await,
        "it may not change repo/notes: without user namespaces",
    );
    assert_eq!(possible(&world.under(all()).await, &commands).await, commands[..3]);
}

/// Root passes over modes, and has other rights in a namespace, so its tests alone would prove little.
#[test]
fn commands_work_for_a_user_who_is_not_root() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::copy(std::env::current_exe().unwrap(), folder.path().join("tests")).unwrap();
    // Another thread's new process may still have the copy open, which `sh` gives time to pass.
    let mut tests = std::process::Command::new("sh");
    tests.args(["-c", "sleep 0.2; ./tests confinement:: transactions:: repositories:: network:: crashes:: --skip not_root"]);
    tests.current_dir(&folder).env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    if rustix::process::geteuid().is_root() {
        let shared = folder.path().join("shared");
        std::fs::create_dir_all(shared.join("anothers")).unwrap();
        std::fs::write(shared.join("anothers/.env"), "").unwrap();
        std::os::unix::fs::chown(&shared, Some(65534), Some(65534)).unwrap();
        tests.uid(65534).gid(65534).env("FOLDER_WITH_ANOTHERS", shared);
    }
    let ran = tests.env("TMPDIR", folder.path()).env("HOME", folder.path()).output().unwrap();
    let told = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success() && told.contains("test transactions::"), "{told}");
}

#[tokio::test]
async fn a_rule_on_a_name_holds_if_that_is_a_link() {
    let world = World::new().await;
    world.link("repo/.env", "notes/a.md");
    assert!(
        possible(&world.under(all_but(&[".env"])).await, &["cat .env", "echo x > .env"])
            .await
            .is_empty()
    );
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a");
}
