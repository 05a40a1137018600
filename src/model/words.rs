//! Enums that appear as single words in files, flags and JSON.

use itertools::Itertools;

/// Declares such an enum, so that every front end accepts and prints the same words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, clap::ValueEnum)]
        pub enum $name {
            $($(#[$attribute])* #[serde(rename = $word)] #[value(name = $word)] $variant),+
        }

        impl $crate::model::words::Word for $name {
            const ALL: &[Self] = &[$(Self::$variant),+];

            fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad($crate::model::words::Word::word(*self))
            }
        }
    };
}
pub(crate) use words;

/// An enum that was declared with `words!`.
pub trait Word: Copy + 'static {
    const ALL: &[Self];

    fn word(self) -> &'static str;

    /// Reads a word in any case, with or without its dashes and underscores.
    fn from_word(text: &str) -> Option<Self> {
        let letters = |word: &str| word.trim().replace(['-', '_'], "").to_ascii_lowercase();
        Self::ALL
            .iter()
            .copied()
            .find(|known| letters(known.word()) == letters(text))
    }

    /// All the words, as a list for a message.
    fn choices() -> String {
        Self::ALL.iter().map(|known| known.word()).join(", ")
    }
}
