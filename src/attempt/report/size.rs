//! Measures JSON without keeping it. A parsed value can take forty times the memory of its text.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::model::limits;

/// The size of a JSON value. Deserializing one reads any JSON and keeps only these numbers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DataSize {
    /// The value itself and all the values inside it.
    pub values: usize,
    /// The bytes of all strings and keys.
    pub text: usize,
    /// How many arrays and objects lie around the innermost value.
    pub depth: usize,
}

impl DataSize {
    const SCALAR: Self = Self {
        values: 1,
        text: 0,
        depth: 0,
    };
    const EMPTY_CONTAINER: Self = Self {
        depth: 1,
        ..Self::SCALAR
    };

    /// Says which limit on a report's `data` this is over, if any.
    pub fn check(self) -> Result<(), String> {
        const ADVICE: &str = "write it to a file, and name that in \"documents\"";
        if self.depth > limits::NESTING {
            let limit = limits::NESTING;
            return Err(format!(
                "\"data\" is nested deeper than the limit of {limit}"
            ));
        }
        if self.values > limits::DATA_VALUES {
            let limit = limits::DATA_VALUES;
            return Err(format!(
                "\"data\" is over the limit of {limit} values; {ADVICE}"
            ));
        }
        if self.text > limits::DATA_TEXT {
            let limit = limits::size(limits::DATA_TEXT);
            return Err(format!(
                "\"data\" is over the limit of {limit} of text; {ADVICE}"
            ));
        }
        Ok(())
    }

    fn add_member(&mut self, member: Self) {
        self.values += member.values;
        self.text += member.text;
        self.depth = self.depth.max(member.depth + 1);
    }
}

impl<'de> Deserialize<'de> for DataSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SizeVisitor)
    }
}

struct SizeVisitor;

impl<'de> Visitor<'de> for SizeVisitor {
    type Value = DataSize;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<DataSize, E> {
        Ok(DataSize::SCALAR)
    }

    fn visit_bool<E>(self, _: bool) -> Result<DataSize, E> {
        Ok(DataSize::SCALAR)
    }

    fn visit_i64<E>(self, _: i64) -> Result<DataSize, E> {
        Ok(DataSize::SCALAR)
    }

    fn visit_u64<E>(self, _: u64) -> Result<DataSize, E> {
        Ok(DataSize::SCALAR)
    }

    fn visit_f64<E>(self, _: f64) -> Result<DataSize, E> {
        Ok(DataSize::SCALAR)
    }

    fn visit_str<E>(self, text: &str) -> Result<DataSize, E> {
        Ok(DataSize {
            text: text.len(),
            ..DataSize::SCALAR
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<DataSize, A::Error> {
        let mut size = DataSize::EMPTY_CONTAINER;
        while let Some(item) = items.next_element()? {
            size.add_member(item);
        }
        Ok(size)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<DataSize, A::Error> {
        let mut size = DataSize::EMPTY_CONTAINER;
        while let Some((key, value)) = members.next_entry::<DataSize, DataSize>()? {
            size.text += key.text;
            size.add_member(value);
        }
        Ok(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_a_parsed_value_measure_the_same() {
        let json = r#"{"ab": [1, -2, 0.5, null, true, {"c": "é"}], "d": []}"#;
        let expected = DataSize {
            values: 10,
            text: 6,
            depth: 3,
        };
        assert_eq!(serde_json::from_str::<DataSize>(json).unwrap(), expected);
        let parsed: serde_json::Value = serde_json::from_str(json).unwrap();
        assert_eq!(DataSize::deserialize(&parsed).unwrap(), expected);
    }

    #[test]
    fn each_limit_admits_its_own_size_and_no_more() {
        let most = DataSize {
            values: limits::DATA_VALUES,
            text: limits::DATA_TEXT,
            depth: limits::NESTING,
        };
        assert_eq!(most.check(), Ok(()));
        let over = [
            (
                DataSize {
                    values: most.values + 1,
                    ..most
                },
                "2000000 values",
            ),
            (
                DataSize {
                    text: most.text + 1,
                    ..most
                },
                "64 MiB",
            ),
            (
                DataSize {
                    depth: most.depth + 1,
                    ..most
                },
                "nested",
            ),
        ];
        for (size, words) in over {
            assert!(size.check().unwrap_err().contains(words), "{words}");
        }
    }
}
