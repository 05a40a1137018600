//! A report's `data`, kept as JSON text. As a tree of values it can take 25 times the memory.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeMap, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// As deep as `serde_json` parses.
const MOST_LEVELS: usize = 128;

/// Any JSON value. It is serialized and displayed as a [`Value`] would be, however its text was laid out.
#[derive(Debug, Clone)]
pub struct ReportData {
    json: Arc<RawValue>,
    verdict: Option<String>,
}

impl ReportData {
    /// The member `verdict`, if the data is an object and that member is a string.
    pub fn verdict(&self) -> Option<&str> {
        self.verdict.as_deref()
    }
}

fn verdict_in(json: &RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct WithVerdict {
        verdict: String,
    }
    // A struct would also be read from a list.
    if !json.get().starts_with('{') {
        return None;
    }
    let found: WithVerdict = serde_json::from_str(json.get()).ok()?;
    Some(found.verdict)
}

impl<'de> Deserialize<'de> for ReportData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let data = Self {
            verdict: verdict_in(&json),
            json: json.into(),
        };
        // Raw text may hold what no value can, such as the number 1e999. It is refused now, so that showing never fails.
        serde_json::to_writer(std::io::sink(), &data).map_err(de::Error::custom)?;
        Ok(data)
    }
}

impl Serialize for ReportData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = JsonPart {
            json: &self.json,
            level: 0,
        };
        whole.serialize(serializer)
    }
}

impl fmt::Display for ReportData {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if out.alternate() {
            serde_json::to_string_pretty(self)
        } else {
            serde_json::to_string(self)
        };
        out.write_str(&text.map_err(|_| fmt::Error)?)
    }
}

/// One value of the data, inside `level` lists and objects. It is serialized one member at a time.
struct JsonPart<'a> {
    json: &'a RawValue,
    level: usize,
}

impl Serialize for JsonPart<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.json.get();
        if !text.starts_with(['[', '{']) {
            let scalar: Value = serde_json::from_str(text).map_err(ser::Error::custom)?;
            return scalar.serialize(serializer);
        }
        if self.level >= MOST_LEVELS {
            return Err(ser::Error::custom("the data is nested too deeply"));
        }
        let writer = MemberWriter {
            serializer,
            level: self.level + 1,
        };
        let written = self.json.deserialize_any(writer);
        written.map_err(ser::Error::custom)
    }
}

/// Passes each member of a list or an object on to `serializer` as soon as it is read.
struct MemberWriter<S> {
    serializer: S,
    level: usize,
}

impl<'de, S: Serializer> Visitor<'de> for MemberWriter<S> {
    type Value = S::Ok;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<S::Ok, A::Error> {
        let Self { serializer, level } = self;
        let mut list = serializer.serialize_seq(None).map_err(de::Error::custom)?;
        while let Some(json) = items.next_element()? {
            let item = JsonPart { json, level };
            list.serialize_element(&item).map_err(de::Error::custom)?;
        }
        list.end().map_err(de::Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<S::Ok, A::Error> {
        let Self { serializer, level } = self;
        let mut object = serializer.serialize_map(None).map_err(de::Error::custom)?;
        while let Some((key, json)) = members.next_entry::<String, _>()? {
            let member = JsonPart { json, level };
            object
                .serialize_entry(&key, &member)
                .map_err(de::Error::custom)?;
        }
        object.end().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> serde_json::Result<ReportData> {
        serde_json::from_str(text)
    }

    #[test]
    fn it_is_shown_as_a_value_would_be() {
        let nested =
            r#" { "z": [ 1, -2.50, 1e3, [ ], { } ], "a\n": { "b": [null, true, "\u00e9\""] } } "#;
        for text in [nested, "[]", "7", r#""text""#] {
            let data = parse(text).unwrap();
            let value: Value = serde_json::from_str(text).unwrap();
            assert_eq!(data.to_string(), value.to_string());
            assert_eq!(format!("{data:#}"), format!("{value:#}"));
            assert_eq!(serde_json::to_value(&data).unwrap(), value);
        }
    }

    #[test]
    fn what_no_value_can_hold_is_refused() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        for text in ["[1e999]", r#"{"\ud800": 1}"#, &deep] {
            assert!(parse(text).is_err());
        }
    }

    #[test]
    fn only_an_objects_own_string_is_a_verdict() {
        let approved = parse(r#"{"notes": [1], "verdict": "approved"}"#).unwrap();
        assert_eq!(approved.verdict(), Some("approved"));
        for text in [
            r#"["ok"]"#,
            r#"{"verdict": 1}"#,
            r#"{"a": {"verdict": "ok"}}"#,
        ] {
            assert_eq!(parse(text).unwrap().verdict(), None);
        }
    }
}
