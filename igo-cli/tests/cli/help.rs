//! Help, completions and colour.

use std::process::Command;

use crate::folder::{Folder, assert_has, expect};

#[test]
fn every_command_has_examples_and_is_completed() {
    let folder = Folder::empty();
    let help = folder.succeed("--help");
    let script = folder.succeed("completions bash");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.filter(|line| !line.starts_with("   "));
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert_eq!(commands.len(), 14, "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        let help = folder.succeed(&format!("{command} --help"));
        assert_has(help.split_once("Examples:").unwrap().1, &format!("igo {command}"));
        assert_has(&script, &format!("igo,{command})"));
    }
    assert_has(&folder.succeed("help drill"), "{n}");
    assert!(!script.contains("keeper"));
    expect(Command::new("bash").args(["-c", &script]), 0);
}

#[test]
fn colour_is_off_in_a_pipe_and_under_no_color() {
    let folder = Folder::empty();
    let is_coloured = |variables: &[&str]| {
        let variables = variables.iter().map(|name| (name, "1"));
        expect(folder.command("new fn").envs(variables), 1).contains('\x1b')
    };
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&[]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn outside_a_project_every_command_says_so() {
    let folder = Folder::empty();
    for command in
        ["run", "exec", "test", "db", "enable db", "config", "doctor", "drill", "upgrade"]
    {
        assert_has(&folder.fail(command), "there is no igo project in");
    }
}
