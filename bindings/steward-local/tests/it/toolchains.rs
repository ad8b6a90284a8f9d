//! Ordinary jobs work under confinement, wherever the store lies.

use crate::support::*;

async fn worlds(writable: &[&str]) -> [World; 2] {
    let open = async |store| {
        let mut site = Site::with_store(store);
        site.card.writable = texts(writable);
        site.open().await
    };
    [open("store").await, open("repo/.steward").await]
}

async fn assert_prints(world: &World, program: &str, args: &[&str], expected: &str) {
    let done = ran(&world.under(all()).await, exec(program, args)).await;
    assert!(done.success && done.stdout.contains(expected), "{done:#?}");
}

#[tokio::test]
async fn python_works_under_the_defaults() {
    for world in worlds(&[]).await {
        world.put("repo/helper.py", "ANSWER = 42");
        let main = "import asyncio, helper, shutil, subprocess, sys, tempfile
shutil.copy('helper.py', tempfile.mkdtemp())
subprocess.run([sys.executable, '-c', 'pass'], check=True, start_new_session=True)
print(asyncio.run(asyncio.sleep(0, helper.ANSWER)))";
        world.put("repo/main.py", main);
        assert_prints(&world, "python3", &["main.py"], "42").await;
    }
}

#[tokio::test]
async fn node_works_under_the_defaults() {
    for world in worlds(&[]).await {
        world.put("repo/helper.js", "module.exports = 42");
        let main = "require('child_process').execSync('true'); console.log(require('./helper'))";
        world.put("repo/main.js", main);
        assert_prints(&world, "node", &["main.js"], "42").await;

        world.put("package.json", "{}");
        world.put("worker.js", "console.log(JSON.stringify({result: {status: 'completed'}}))");
        world.hire("worker", &["node", "worker.js"]).await;
        assert!(claims(&world.employ("worker", all()).await, "worker").is_empty());
    }
}

#[tokio::test]
async fn git_commits_when_its_folder_is_writable() {
    for world in worlds(&[".git"]).await {
        assert_prints(&world, "git", &["init"], "Initialized").await;
        world.git("config user.name Test");
        world.git("config user.email test@example.com");
        assert_prints(&world, "git", &["status", "--short"], "?? notes/").await;
        assert_prints(&world, "git", &["add", "notes"], "").await;
        assert_prints(&world, "git", &["commit", "-m", "Add notes"], "1 file changed").await;
        assert_prints(&world, "git", &["log", "--oneline"], "Add notes").await;
    }
}

#[tokio::test]
async fn cargo_tests_under_the_defaults() {
    for world in worlds(&[]).await {
        world.put("repo/Cargo.toml", "[package]\nname = 'tiny'\nedition = '2024'");
        world.put("repo/src/lib.rs", "#[test] fn holds() { assert_eq!(1 + 1, 2) }");
        assert_prints(&world, "cargo", &["test"], "1 passed").await;
    }
}

#[tokio::test]
async fn processes_terminals_sockets_and_modes_work_as_usual() {
    let world = World::new().await;
    let script = "import multiprocessing, os, pty, signal, socket, subprocess
with multiprocessing.Pool(2) as pool: assert sum(pool.map(abs, [-1, -2])) == 3
helper = subprocess.Popen(['sleep', '60'], start_new_session=True)
os.killpg(os.getpgid(helper.pid), signal.SIGTERM)
assert helper.wait() == -signal.SIGTERM
assert subprocess.run(['timeout', '0.01', 'sleep', '60']).returncode == 124
assert os.isatty(pty.openpty()[1])
for family, address in [(socket.AF_UNIX, 'socket'), (socket.AF_INET, ('localhost', 0))]:
    server = socket.create_server(address, family=family)
    socket.socket(family).connect(server.getsockname())
os.chmod('notes/a.md', 0o600)
print(oct(os.stat('notes/a.md').st_mode))";
    assert_prints(&world, "python3", &["-c", script], "0o100600").await;
}

#[tokio::test]
async fn a_projects_virtual_environment_works() {
    let world = World::new().await;
    let it = world.under(all()).await;
    printed(
        &it,
        "python3 -m venv --without-pip .venv; : > $(echo .venv/lib/*/site-packages)/only_here.py",
    )
    .await;
    assert_prints(&world, ".venv/bin/python", &["-c", "import only_here; print('found')"], "found")
        .await;
}
