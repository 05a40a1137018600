//! The comment in which a script lists the commands that it runs.

use crate::config::document;
use crate::config::fields::{FromNode, Reader};
use crate::model::error::{Problem, Result};
use crate::model::spec::CommandLine;

const TAG: &str = "@commands";

/// The list that follows `// @commands`, or `None` if the script has no such comment. The list is
/// JSON, and may go on over the comment lines below.
pub fn listed_commands(name: &str, source: &str) -> Result<Option<Vec<CommandLine>>> {
    let mut lines = source.lines().enumerate();
    let found = lines.find_map(|(index, line)| Some((index, comment(line)?.strip_prefix(TAG)?)));
    let Some((index, start)) = found else {
        return Ok(None);
    };
    // Empty lines in front give the list's problems their lines in the script.
    let mut text = "\n".repeat(index) + start.trim_start_matches(':');
    for line in lines.map_while(|(_, line)| comment(line)) {
        text.push('\n');
        text.push_str(line);
    }
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>();
    if !matches!(values.next(), Some(Ok(serde_json::Value::Array(_)))) {
        let mut problem = Problem::new(name, Some(index + 1), "@commands needs a JSON list");
        problem.hint(r#"write // @commands ["npm test", ["git", "status"]]"#);
        return Err(problem.into());
    }
    let list = document::parse("commands.json", &text[..values.byte_offset()])?;
    let mut reader = Reader::strict(name);
    let commands = Vec::<CommandLine>::read(&list, TAG, &mut reader);
    reader.check()?;
    Ok(commands)
}

/// The text of a line that is, or lies in, a comment.
fn comment(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let is_comment = ["//", "/*", "*"].iter().any(|mark| line.starts_with(mark));
    is_comment.then(|| line.trim_start_matches(['/', '*']).trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_span_lines_and_be_followed_by_prose() {
        let source = "// Tests.\n// @commands [\"npm test\",\n//   [\"ls\", \"-l\"]]\n// That is all.\nreturn 1;";
        let expected = vec![
            CommandLine::Shell("npm test".into()),
            CommandLine::Argv(vec!["ls".into(), "-l".into()]),
        ];
        assert_eq!(listed_commands("a.js", source).unwrap(), Some(expected));
        let empty = listed_commands("a.js", "/** @commands [] */");
        assert_eq!(empty.unwrap(), Some(Vec::new()));
        assert_eq!(
            listed_commands("a.js", "return '@commands';").unwrap(),
            None
        );
    }

    #[test]
    fn a_broken_list_is_refused_with_its_line() {
        for list in ["npm test", "[\"npm test\"", "[{}]"] {
            let error = listed_commands("a.js", &format!("\n// @commands {list}")).unwrap_err();
            assert!(error.message.starts_with("a.js:2:"), "{}", error.message);
        }
    }
}
