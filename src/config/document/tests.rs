use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn fault(file: &str, text: &str) -> String {
    parse(file, text).unwrap_err().to_string()
}

#[test]
fn faults_name_their_line() {
    assert_eq!(
        fault("t.json", "{\n\"a\": 1,\n\"a\": 2}"),
        "t.json:3: duplicate key \"a\", first given on line 2"
    );
    assert_eq!(
        fault("t.yaml", "a: 1\nb: 2\na: 3"),
        "t.yaml:3: duplicate key \"a\", first given on line 1"
    );
    assert_eq!(
        fault("t.json", "Here:\n```json\n[1\n2]\n```"),
        "t.json:4: invalid JSON: expected `,` or `]`, found \"2\""
    );
    assert_eq!(
        fault("t.md", "```\n1\n```\n```\n2\n```"),
        "t.md:4: a second fenced block; keep only the one to use"
    );
}

#[test]
fn limits_stop_the_parser_before_the_end_of_the_input() {
    assert!(fault("t.json", &"[".repeat(100_000)).contains("limit of 64"));
    assert!(fault("t.yaml", &"- ".repeat(100_000)).contains("limit of 64"));
    assert!(
        fault("t.json", &format!("{{\"tasks\": [{}", "{},".repeat(10_001)))
            .contains("10,000 tasks")
    );
    assert!(parse("t.jsonl", &"{}\n".repeat(10_000)).is_ok());
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    assert!(fault("t.yaml", &format!("a0: &a0 [x]\n{bomb}")).contains("limit"));
}

#[test]
fn yaml_aliases_and_merge_keys_are_followed() {
    let node = parse(
        "t.yaml",
        "- &base {agent: explorer, retries: 1}\n- <<: *base\n  retries: 2",
    )
    .unwrap();
    assert_eq!(
        node.to_json(),
        json!([{"agent": "explorer", "retries": 1}, {"retries": 2, "agent": "explorer"}])
    );
}

#[test]
fn undecodable_text_is_refused_with_its_line_and_cause() {
    let utf16: Vec<u8> = "[1]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&[u8], &str); 3] = [
        (b"a\ncaf\xe9", "t:2: this is not UTF-8 text"),
        (b"\xff\xfea\0b", "t:1: this is not UTF-16LE text"),
        (
            &utf16,
            "t:1: this is not UTF-8 text: it holds a NUL byte, as UTF-16 without a byte order mark does",
        ),
    ];
    for (bytes, message) in cases {
        let problem = read_limited("t", bytes, 100).unwrap_err();
        assert_eq!(problem.to_string(), message);
        assert_eq!(problem.hint.as_deref(), Some("save the file as UTF-8"));
    }
}

fn json_values() -> impl Strategy<Value = serde_json::Value> {
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Into::into),
        any::<i64>().prop_map(Into::into),
        any::<String>().prop_map(Into::into)
    ];
    leaf.prop_recursive(4, 30, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Into::into),
            prop::collection::btree_map(any::<String>(), inner, 0..5)
                .prop_map(|map| map.into_iter().collect()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_json_reads_back_the_same_in_any_encoding(value in json_values(), utf16: bool) {
        let text = format!("\u{feff}// note\r\n{}", serde_json::to_string_pretty(&value).unwrap().replace('\n', "\r\n"));
        let bytes: Vec<u8> = if utf16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into() };
        let decoded = read_limited("t.json", &bytes[..], 1 << 20).unwrap();
        prop_assert_eq!(parse("t.json", &decoded).unwrap().to_json(), value);
    }

    #[test]
    fn any_text_parses_or_fails_at_one_of_its_lines(
        text in r#"([\[\]{}:,"'&*!|>#/\\ \n-]|```|a|1|é|null|<<|\\ud800){0,40}"#,
        file in "t\\.(json|yaml|txt)",
    ) {
        if let Err(problem) = parse(&file, &text) {
            prop_assert!((1..=text.lines().count() + 1).contains(&problem.line.unwrap()), "{problem}");
        }
    }
}
