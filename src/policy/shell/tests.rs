use super::*;
use crate::policy::pattern::may_match;

fn may_push(line: &str) -> bool {
    let commands = ShellCommands::of(line);
    let mut texts = commands.written.iter().chain(&commands.implied);
    texts.any(|text| may_match("git push*", text))
}

#[test]
fn a_command_is_found_however_it_is_chained_or_nested() {
    for line in [
        "ls; git push",
        "ls && git push",
        "false || git push",
        "ls | git push",
        "ls & git push",
        "ls\ngit push",
        "(git push)",
        "{ git push; }",
        "! git push",
        "echo $(git push)",
        "echo \"a $(git push) b\"",
        "echo `git push`",
        "cat <(git push)",
        "x=$(git push)",
        "echo ${x:-$(git push)}",
        "ls > $(git push)",
        "cat <<END\n$(git push)\nEND",
        "cat <<END && git push\ntext\nEND",
        "if true; then git push; fi",
        "for x in 1; do git push; done",
        "case a in a) git push;; esac",
        "f() { git push; }; f",
        "sh -c 'ls; git push'",
        "bash -o pipefail -lc \"sh -c 'git push'\"",
        "eval 'x=1;git' push",
        "trap 'git push' EXIT",
        "su bob -c 'git push'",
    ] {
        let commands = ShellCommands::of(line);
        assert!(commands.written.contains(&"git push".into()), "{line}");
    }
}

#[test]
fn a_command_is_known_through_quotes_prefixes_and_launchers() {
    for line in [
        "git   push",
        "'git' \"push\"",
        "g\\it pu''sh",
        "A=1 B=2 git push",
        "/usr/bin/git push",
        "git -C repo --no-pager push",
        "git >log push",
        "ls && git 2>&1 push",
        "git \\\n  push",
        "env -i A='1 2' git push",
        "sudo -u bob nice -n 5 git push",
        "timeout -s KILL 5 git push",
        "time git push",
        "command git push",
        "find . -exec git push \\;",
    ] {
        let commands = ShellCommands::of(line);
        assert!(commands.implied.contains(&"git push".into()), "{line}");
    }
}

#[test]
fn what_cannot_be_told_from_the_text_may_be_anything() {
    for line in [
        "$GIT push",
        "git $(echo push)",
        "git pu${x}sh",
        "git $'\\x70ush'",
        "{git,push}",
        "git {push,origin}",
        "/usr/bin/gi? push",
        "echo push | xargs git",
        "echo 'git push' | sh",
        "bash <<< 'git push'",
        "sh -c \"$line\"",
        "source <(echo git push)",
        "env -S 'git push'",
        "alias g=git",
        "echo 'unclosed",
        "echo ${x:-<(git push)}",
        "[[ a =~ <(git push) ]]",
        "x=1 <<END git push\nEND",
        ">& -git push",
        "gi\\\nt push",
        "echo a\n\\git push",
        "echo \\ #; git push",
        "echo a\r#; git push",
        "cat <<END\n`git push`\nEND",
        "echo `echo \\`git push\\``",
        "echo \"${x:-'$(git push)'}\"",
    ] {
        assert!(may_push(line), "{line}");
    }
}

#[test]
fn a_mere_mention_and_everyday_commands_do_not_match() {
    for line in [
        "echo git push",
        "echo 'a; git push $(x) `y`' # git push",
        "grep -r \"git push\" . | head -n 5",
        "git log --grep push",
        "git -C \"$repo\" status",
        "git commit -m \"$(cat <<'END'\nRun `git push` $(later)\nEND\n)\"",
        "cat > notes.md <<'END'\n`git push`\nEND",
        "for file in *.rs; do wc -l \"$file\"; done",
        "[ -f a ] && export A=$B; timeout 60 cargo test $filter 2>&1 | tail",
        "find . -name '*.rs' -exec wc -l {} + | xargs echo",
        "bash scripts/test -s; sh -c 'ls \"$1\"' _ \"$HOME\"",
        "command -v bash; source .venv/bin/activate; echo $((1 + 2))",
    ] {
        assert!(!may_push(line), "{line}: {:?}", ShellCommands::of(line));
    }
}

#[test]
fn a_huge_or_endlessly_nested_line_counts_as_unknown() {
    let long = format!("echo {}", "a".repeat(LONGEST_LINE));
    let nested = "eval ".repeat(5000) + "ls";
    let branching = "sudo -u ".repeat(90) + "ls";
    for line in [long, nested, branching] {
        assert_eq!(ShellCommands::of(&line), ShellCommands::unknown());
    }
}
