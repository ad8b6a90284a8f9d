//! Pipes, terminals and signals.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::site;
use crate::screen::Screen;
use crate::support::{Running, Site, assert_has};

fn on_terminal(site: &Site, screen: &Screen, script: &str) -> Running {
    let mut command = site.script("", script);
    Running::of(command.stdin(screen.end()).stdout(screen.end()).stderr(screen.end()))
}

fn is_raw(screen: &Screen) -> bool {
    !tcgetattr(screen.end()).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
}

fn signal(running: &mut Running, signal: Signal) {
    kill_process(Pid::from_child(running.child()), signal).unwrap();
}

#[test]
fn input_and_output_pass_through_as_they_come() {
    let site = site();
    let mut command = site.script("", "while read line; do echo got $line; done; echo end >&2");
    let mut running = Running::of(command.stdin(Stdio::piped()));
    let mut input = running.child().stdin.take().unwrap();
    let mut output = BufReader::new(running.child().stdout.take().unwrap()).lines();
    for word in ["one", "two"] {
        writeln!(input, "{word}").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), format!("got {word}"));
    }
    drop(input);
    assert_eq!(running.expect(0).err, "end\n");
}

#[test]
fn long_and_binary_output_arrives_whole() {
    let site = site();
    let output = site.script("", r"head -c 3000000 /dev/zero; printf '\377\033'").output().unwrap();
    assert_eq!((output.stdout.len(), &output.stdout[3_000_000..]), (3_000_002, &b"\xff\x1b"[..]));
}

#[test]
fn two_commands_in_a_pipeline_run_at_once_and_the_first_ends_with_its_reader() {
    let site = site();
    let mut writer = Running::of(&mut site.typed("exec -- yes"));
    let pipe = writer.child().stdout.take().unwrap();
    assert_eq!(Running::of(site.typed("exec -- head -n 2").stdin(pipe)).expect(0).out, "y\ny\n");
    writer.expect(128 + 13);
}

#[test]
fn a_command_gets_a_terminal_of_its_own_that_follows_the_users() {
    let (site, mut screen) = (site(), Screen::new());
    let size = |ws_row, ws_col| Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(&screen.keys, size(31, 101)).unwrap();
    let script = "stty size < /dev/tty; until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; \
                  echo resized; read line; echo \"$line\" > made; seq 20000";
    let mut running = on_terminal(&site, &screen, script);
    screen.upto("31 101\r\n");
    assert!(is_raw(&screen));
    tcsetwinsize(&screen.keys, size(40, 120)).unwrap();
    signal(&mut running, Signal::WINCH);
    screen.upto("resized");
    screen.enter("typed");
    running.expect(0);
    assert_has(&screen.upto("write project/made"), &["typed\r\n", "\n20000\r\n"]);
    assert_eq!((site.read("project/made"), is_raw(&screen)), ("typed\n".into(), false));
}

#[test]
fn ctrl_c_goes_to_the_command() {
    let (site, mut screen) = (site(), Screen::new());
    for (trap, exit) in [("", 130), ("trap 'exit 7' INT;", 7)] {
        let script = format!("{trap} echo ready; while :; do sleep 0.05; done");
        let running = on_terminal(&site, &screen, &script);
        screen.upto("ready");
        screen.keys.write_all(b"\x03").unwrap();
        running.expect(exit);
        assert!(!is_raw(&screen));
    }
}

#[test]
fn in_a_pipeline_the_terminal_stays_as_it_is_and_gives_whole_lines() {
    let (site, mut screen) = (site(), Screen::new());
    let mut command = site.script("", "echo ready >&2; cat");
    let running = Running::of(command.stdin(screen.end()).stderr(screen.end()));
    screen.upto("ready\r\n");
    assert!(!is_raw(&screen));
    screen.keys.write_all(b"a line\n\x04").unwrap();
    assert_eq!(running.expect(0).out, "a line\n");
}

#[test]
fn a_command_that_is_stopped_or_killed_leaves_nothing_behind() {
    let (site, screen) = (site(), Screen::new());
    let script = "touch made; echo ready; sleep 600";
    let mut running = on_terminal(&site, &screen, script);
    screen.upto("ready");
    signal(&mut running, Signal::TERM);
    running.expect(128 + 15);
    assert!(!is_raw(&screen));

    let running = on_terminal(&site, &screen, script);
    screen.upto("ready");
    running.kill();
    assert_eq!(site.exec(0, "", "ls").out, "draft\n");
    assert_has(&site.here(0, "status --json").out, &[r#""goal_status":"completed""#]);
}

#[test]
fn output_that_cannot_be_written_is_no_success() {
    let (site, full) = (site(), std::fs::File::create("/dev/full").unwrap());
    let ran = site.script("", "cat draft").stdout(full).output().unwrap();
    assert_eq!(ran.status.code(), Some(125));
    assert_has(&String::from_utf8_lossy(&ran.stderr), &["no space left"]);
}

#[test]
fn a_forbidden_file_that_appears_meanwhile_is_not_passed_on() {
    let site = site();
    let mut command = site.script(super::CAREFUL, "echo ready; read go; cat .env");
    let mut running = Running::of(command.stdin(Stdio::piped()));
    let mut output = BufReader::new(running.child().stdout.take().unwrap()).lines();
    assert_eq!(output.next().unwrap().unwrap(), "ready");
    site.write("project/.env", "hunter2\n");
    writeln!(running.child().stdin.take().unwrap()).unwrap();
    assert!(output.next().is_none());
    assert_has(&running.expect(125).err, &["project/.env appeared"]);
}
