//! The seeds that every change must pass.

use std::process::Command;

/// Every seed below this is run.
const FIRST_SEEDS: u64 = 300;

/// Runs the simulator, and returns its exit status and its output.
fn simulate(arguments: &[&str]) -> (i32, String) {
    // Cargo tells a test the path of no example, and does not always build one for it. The script does both.
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/simulate");
    let output = Command::new(script).args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn the_first_seeds_keep_every_promise_and_reach_the_rare_paths() {
    let (status, output) = simulate(&["--seeds", &format!("0..{FIRST_SEEDS}")]);
    let all_passed = format!("{FIRST_SEEDS} passed, 0 failed\n");
    assert!(status == 0 && output.ends_with(&all_passed), "{output}");
    for path in [
        "taken again late",
        "run after an error",
        "full lane",
        "resumed",
        "copied",
        "run unconfirmed",
        "leader",
        "downgraded",
    ] {
        assert!(output.contains(&format!(" {path} ")), "{path} was never reached: {output}");
    }
}

#[test]
fn the_manual_gives_a_seed_for_each_planted_fault_and_it_passes_without_the_fault() {
    let manual = include_str!("../../../docs/fault-testing.md");
    for title in include_str!("../planted.txt").lines().filter_map(|line| line.strip_prefix("== "))
    {
        let row = manual.lines().find(|row| row.starts_with(&format!("| {title} |"))).expect(title);
        let seed = row.rsplit('|').nth(1).unwrap().trim();
        // The test above runs the first seeds.
        if seed.parse::<u64>().unwrap() >= FIRST_SEEDS {
            let (status, output) = simulate(&["--seed", seed]);
            assert_eq!(status, 0, "{title}: {output}");
        }
    }
}

#[test]
fn a_seed_fixes_the_history() {
    let digest = |arguments: &[&str]| {
        let (_, output) = simulate(arguments);
        output.rsplit_once("digest ").unwrap().1[..16].to_owned()
    };
    let first = digest(&["--seed", "7"]);
    assert!(first.bytes().all(|digit| digit.is_ascii_hexdigit()));
    assert_eq!(
        [digest(&["--seed=7", "--trace"]), digest(&["--seeds", "7..8"])],
        [first.as_str(); 2]
    );
    assert_ne!(digest(&["--seed", "8"]), first);
}

#[test]
fn bad_usage_is_refused() {
    for arguments in [&[][..], &["--seed", "x"], &["--seeds", "5..5"], &["--seeds", "5"]] {
        assert_eq!(simulate(arguments).0, 64);
    }
}
