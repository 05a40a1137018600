//! JSON with comments and trailing commas. It reads tokens, not a whole syntax tree, so that limits stop it early.

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use super::builder::Builder;
use super::{Fault, Node, Value};
use crate::model::text::quoted;

pub fn parse(text: &str) -> Result<Node, Fault> {
    let scanner = Scanner::new(text, &ScannerOptions::default());
    let mut parser = JsonParser {
        text,
        scanner,
        counted: 0,
        line: 1,
        tree: Builder::default(),
    };
    while let Some(token) = parser.next_token()? {
        parser.value(Some(token))?;
    }
    Ok(parser.tree.finish())
}

struct JsonParser<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
    /// The bytes whose line breaks `line` includes.
    counted: usize,
    line: usize,
    tree: Builder,
}

impl<'a> JsonParser<'a> {
    /// The next token that is no comment, or `None` at the end of the text.
    fn next_token(&mut self) -> Result<Option<Token<'a>>, Fault> {
        loop {
            let token = self.scanner.scan().map_err(|error| {
                let message = format!("invalid JSON: {}", error.kind());
                Fault::new(error.line_display(), message)
            })?;
            match token {
                None => return Ok(None),
                Some(Token::CommentLine(_) | Token::CommentBlock(_)) => {}
                Some(token) => {
                    self.count_lines_up_to(self.scanner.token_start());
                    return Ok(Some(token));
                }
            }
        }
    }

    fn count_lines_up_to(&mut self, position: usize) {
        let passed = self.text.get(self.counted..position).unwrap_or_default();
        self.line += passed.matches('\n').count();
        self.counted = position;
    }

    /// Reads the value that starts with `token`.
    fn value(&mut self, token: Option<Token<'a>>) -> Result<(), Fault> {
        let scalar = match token {
            Some(Token::OpenBrace) => {
                return self.container(Value::Map(Vec::new()), &Token::CloseBrace, Self::member);
            }
            Some(Token::OpenBracket) => {
                return self.container(Value::List(Vec::new()), &Token::CloseBracket, Self::value);
            }
            Some(Token::String(text)) => Value::Text(text.into_owned()),
            Some(Token::Number(written)) => Value::Number(written.into()),
            Some(Token::Boolean(flag)) => Value::Bool(flag),
            Some(Token::Null) => Value::Null,
            other => return Err(self.unexpected("a value", other)),
        };
        self.tree.scalar(scalar, self.line)
    }

    /// Reads the `key: value` that starts with `token`.
    fn member(&mut self, token: Option<Token<'a>>) -> Result<(), Fault> {
        match token {
            Some(Token::String(key)) => self.tree.key(key.into_owned(), self.line)?,
            Some(Token::Word(key)) => self.tree.key(key.into(), self.line)?,
            other => return Err(self.unexpected("a key", other)),
        }
        match self.next_token()? {
            Some(Token::Colon) => {
                let first_of_value = self.next_token()?;
                self.value(first_of_value)
            }
            other => Err(self.unexpected("`:`", other)),
        }
    }

    /// Reads a list or object up to the token `end`, calling `item` for each entry.
    fn container(
        &mut self,
        empty: Value,
        end: &Token<'a>,
        item: fn(&mut Self, Option<Token<'a>>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.tree.open(empty, self.line)?;
        let mut token = self.next_token()?;
        while token.as_ref() != Some(end) {
            item(self, token)?;
            token = match self.next_token()? {
                Some(Token::Comma) => self.next_token()?,
                Some(closing) if closing == *end => Some(closing),
                other => return Err(self.unexpected(&format!("`,` or `{}`", end.as_str()), other)),
            };
        }
        self.tree.close()
    }

    fn unexpected(&self, expected: &str, found: Option<Token<'_>>) -> Fault {
        let found = found.map_or("the end of the file".into(), |token| quoted(token.as_str()));
        Fault::new(
            self.line,
            format!("invalid JSON: expected {expected}, found {found}"),
        )
    }
}
