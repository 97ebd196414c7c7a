//! A container's preStop hook: reading its sleeps, and changing nothing but the first.

use std::ops::Range;

use lab_model::Period;
use serde_json::{Value, json};

use super::object::{items, to_text};
use crate::{Hook, HookKind};

/// Commands that return at once and send the server no signal.
const INSTANT_COMMANDS: &[&str] =
    &["touch", "echo", "printf", "date", "rm", "mkdir", "set", "true", ":"];
/// After one of these, a later `sleep` may run several times or never.
const CONTROL_WORDS: &[&str] = &["if", "while", "until", "for", "case", "exit", "return", "trap"];

/// One command of a hook.
enum Step {
    Sleep {
        seconds: f64,
        /// The index of the word of `exec.command` that has the operand, and its range in that word.
        operand: (usize, Range<usize>),
    },
    Instant,
    Unknown,
}

pub(super) fn parse_hook(container: &Value) -> Hook {
    let hook = &container["lifecycle"]["preStop"];
    let command = get_command(hook);
    if command.is_empty() {
        let is_network = hook["httpGet"].is_object() || hook["tcpSocket"].is_object();
        let sleep = to_period(hook["sleep"]["seconds"].as_f64().unwrap_or(0.0));
        let kind = if is_network { HookKind::Network } else { HookKind::Sleep };
        return Hook {
            kind,
            sleep,
            total_sleep: sleep,
            has_unknown_step: is_network,
            has_other_command: is_network,
        };
    }
    if is_malformed(&command) {
        return Hook { kind: HookKind::Malformed, ..Hook::default() };
    }
    let steps = parse_steps(&command);
    let known_count = steps.iter().take_while(|step| !matches!(step, Step::Unknown)).count();
    Hook {
        kind: HookKind::Exec,
        sleep: to_period(sum_sleeps(&steps[..known_count])),
        total_sleep: to_period(sum_sleeps(&steps)),
        has_unknown_step: known_count < steps.len(),
        has_other_command: !steps.iter().all(|step| matches!(step, Step::Sleep { .. })),
    }
}

/// [`Hook::sleep`], in whole seconds.
pub(super) fn sleep_of(container: &Value) -> u64 {
    parse_hook(container).sleep.duration().as_secs()
}

/// The container's hook with [`Hook::sleep`] at `seconds`, or at its other leading sleeps if those
/// are longer. `None` if no sleep can be added to a hook of its kind.
pub(super) fn with_sleep(container: &Value, seconds: u64) -> Option<Value> {
    let mut command = get_command(&container["lifecycle"]["preStop"]);
    match parse_hook(container).kind {
        HookKind::Network | HookKind::Malformed => return None,
        HookKind::Sleep if seconds == 0 => return Some(Value::Null),
        HookKind::Sleep => return Some(json!({ "sleep": { "seconds": seconds } })),
        HookKind::Exec => {}
    }
    let mut steps = parse_steps(&command);
    steps.truncate(steps.iter().take_while(|step| !matches!(step, Step::Unknown)).count());
    let mut from_first_sleep = steps.into_iter().skip_while(|step| matches!(step, Step::Instant));
    if let Some(Step::Sleep { operand: (index, range), .. }) = from_first_sleep.next() {
        let others = sum_sleeps(&Vec::from_iter(from_first_sleep)) as u64;
        command[index].replace_range(range, &seconds.saturating_sub(others).to_string());
    } else if let Some(index) = find_script(&command) {
        command[index].insert_str(0, &format!("sleep {seconds}; "));
    } else {
        let wrapper = ["/bin/sh", "-c", &format!(r#"sleep {seconds}; exec "$@""#), "sh"];
        command.splice(..0, wrapper.map(String::from));
    }
    Some(json!({ "exec": { "command": command } }))
}

fn get_command(hook: &Value) -> Vec<String> {
    items(&hook["exec"]["command"]).iter().map(to_text).collect()
}

fn to_period(seconds: f64) -> Period {
    Period::millis((seconds * 1e3) as u64).min(Period::MAX)
}

fn sum_sleeps(steps: &[Step]) -> f64 {
    steps
        .iter()
        .map(|step| if let Step::Sleep { seconds, .. } = step { *seconds } else { 0.0 })
        .sum()
}

fn is_program(word: &str, names: &[&str]) -> bool {
    word.rsplit('/').next().is_some_and(|name| names.contains(&name))
}

/// Whether a program's name or path is a shell's.
pub(crate) fn is_shell(word: &str) -> bool {
    is_program(word, &["sh", "bash", "ash", "dash", "zsh"])
}

/// `["sleep 5"]` names no program, and `["sh", "-c", "sleep", "5"]` gives `sleep` no operand.
fn is_malformed(command: &[String]) -> bool {
    match (find_script(command), command[0].split_once(' ')) {
        (Some(index), _) => {
            !command[index].contains(' ') && is_program(&command[index], &["sleep"])
        }
        (None, Some((program, _))) => is_shell(program) || is_program(program, &["sleep"]),
        // `["sh", "sleep 5"]` lacks `-c`, and only a shell reads `&&`.
        (None, None) if is_shell(&command[0]) => {
            command.get(1).is_some_and(|file| file.starts_with("sleep "))
        }
        (None, None) => {
            is_program(&command[0], &["sleep"]) && command.iter().any(|word| word == "&&")
        }
    }
}

/// The index of `SCRIPT` in `sh [OPTION…] -c SCRIPT`.
fn find_script(command: &[String]) -> Option<usize> {
    let mut options = command.iter().skip(1).take_while(|word| word.starts_with('-'));
    let index = 1 + options.clone().count();
    let has_script = options.any(|option| !option.starts_with("--") && option.contains('c'));
    (is_shell(&command[0]) && has_script && index < command.len()).then_some(index)
}

fn parse_steps(command: &[String]) -> Vec<Step> {
    if let Some(index) = find_script(command) {
        return parse_script(&command[index], index);
    }
    let step = match command {
        [program, operand] if is_program(program, &["sleep"]) => {
            parse_sleep(operand, (1, 0..operand.len()))
        }
        [launcher, program, operand]
            if is_program(launcher, &["env", "busybox"]) && is_program(program, &["sleep"]) =>
        {
            parse_sleep(operand, (2, 0..operand.len()))
        }
        _ if is_program(&command[0], INSTANT_COMMANDS) => Step::Instant,
        _ => Step::Unknown,
    };
    vec![step]
}

/// Splits one line of a shell script at `;` and `&&`, with no regard to quotes.
pub(crate) fn split_commands(line: &str) -> impl Iterator<Item = &str> {
    line.split(';').flat_map(|list| list.split("&&"))
}

/// Reads a list of simple commands. The rest of a script with more syntax than that is one unknown step.
fn parse_script(script: &str, word_index: usize) -> Vec<Step> {
    let mut steps = Vec::new();
    for line in script.lines().filter(|line| !line.trim_start().starts_with('#')) {
        for text in split_commands(line) {
            let words: Vec<_> =
                text.split_whitespace().skip_while(|word| *word == "exec").collect();
            let Some(program) = words.first() else { continue };
            let has_open_quote =
                ['"', '\''].iter().any(|quote| text.matches(*quote).count() % 2 == 1);
            let is_compound =
                text.contains(['(', '`', '\\']) || text.contains("<<") || *program == "{";
            if has_open_quote || is_compound || CONTROL_WORDS.contains(program) {
                steps.push(Step::Unknown);
                return steps;
            }
            let has_operator = text.contains('|') || text.replace(">&", "").contains('&');
            steps.push(match words[..] {
                [program, operand, ref rest @ ..]
                    if is_program(program, &["sleep"])
                        && !has_operator
                        && rest.first().is_none_or(|word| word.contains('>')) =>
                {
                    let start = operand.as_ptr().addr() - script.as_ptr().addr();
                    parse_sleep(operand, (word_index, start..start + operand.len()))
                }
                _ if is_program(program, INSTANT_COMMANDS) && !has_operator => Step::Instant,
                _ => Step::Unknown,
            });
        }
    }
    steps
}

fn parse_sleep(text: &str, operand: (usize, Range<usize>)) -> Step {
    let (number, unit) = text.split_at(text.trim_end_matches(['s', 'm', 'h', 'd']).len());
    let unit_seconds = match unit {
        "" | "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        "d" => 86400.0,
        _ => return Step::Unknown,
    };
    match number.parse::<f64>() {
        Ok(count) if count >= 0.0 && count.is_finite() => {
            Step::Sleep { seconds: count * unit_seconds, operand }
        }
        _ => Step::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_container(hook: Value) -> Value {
        json!({ "lifecycle": { "preStop": hook } })
    }

    fn create_exec(words: &[&str]) -> Value {
        json!({ "exec": { "command": words } })
    }

    fn create_script(script: &str) -> Value {
        create_exec(&["sh", "-c", script])
    }

    #[test]
    fn parse_hook_reads_leading_and_total_sleep() {
        for (hook, sleep, total_sleep, has_unknown_step) in [
            (Value::Null, 0, 0, false),
            (json!({ "sleep": { "seconds": 3 } }), 3, 3, false),
            (create_exec(&["sleep", "1m"]), 60, 60, false),
            (create_exec(&["/bin/bash", "-e", "-c", "exec /bin/sleep 5s"]), 5, 5, false),
            (create_script("touch /tmp/draining && sleep 40"), 40, 40, false),
            (create_script("# wait\necho 'stop' >&2\nsleep 2\nsleep 3\n"), 5, 5, false),
            (create_script("sleep 2; nginx -s quit; sleep 5"), 2, 7, true),
            (create_script("sleep 10 > /dev/null 2>&1"), 10, 10, false),
            (create_exec(&["/usr/bin/env", "sleep", "15"]), 15, 15, false),
            (create_exec(&["sleep", "infinity"]), 0, 0, true),
            (create_script("sleep $DELAY"), 0, 0, true),
            (create_script("sleep 5 &"), 0, 0, true),
            (create_script("echo bye & sleep 10"), 0, 0, true),
            (create_script("echo 'a; sleep 5; b'"), 0, 0, true),
            (create_script("if test -f /a; then\nsleep 50\nfi"), 0, 0, true),
            (create_exec(&["/drain.sh"]), 0, 0, true),
            (json!({ "httpGet": { "port": 80 } }), 0, 0, true),
        ] {
            let parsed = parse_hook(&create_container(hook.clone()));
            let expected = (Period::seconds(sleep), Period::seconds(total_sleep), has_unknown_step);
            assert_eq!(
                (parsed.sleep, parsed.total_sleep, parsed.has_unknown_step),
                expected,
                "{hook}"
            );
        }
    }

    #[test]
    fn with_sleep_changes_only_the_leading_sleep() {
        let native = json!({ "sleep": { "seconds": 9 } });
        for (hook, expected) in [
            (Value::Null, native.clone()),
            (json!({ "sleep": { "seconds": 3 } }), native),
            (create_exec(&["/bin/sleep", "1m"]), create_exec(&["/bin/sleep", "9"])),
            (create_script(" sleep 2.5s && quit"), create_script(" sleep 9 && quit")),
            (
                create_script("touch a; sleep 1; sleep 2"),
                create_script("touch a; sleep 7; sleep 2"),
            ),
            (create_script("quit; sleep 5"), create_script("sleep 9; quit; sleep 5")),
            (
                create_exec(&["quit"]),
                create_exec(&["/bin/sh", "-c", r#"sleep 9; exec "$@""#, "sh", "quit"]),
            ),
        ] {
            assert_eq!(with_sleep(&create_container(hook), 9), Some(expected.clone()));
            assert_eq!(sleep_of(&create_container(expected)), 9);
        }
        assert_eq!(with_sleep(&create_container(json!({ "httpGet": { "port": 80 } })), 9), None);
    }

    #[test]
    fn wrongly_split_command_is_malformed() {
        for words in [
            &["sleep 5"][..],
            &["sh -c 'sleep 5'"],
            &["/bin/sh", "-c", "sleep", "5"],
            &["sh", "sleep 5"],
            &["sleep", "5", "&&", "quit"],
        ] {
            let kind = parse_hook(&create_container(create_exec(words))).kind;
            assert_eq!(kind, HookKind::Malformed, "{words:?}");
        }
    }
}
