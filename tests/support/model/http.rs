//! Just enough HTTP/1.1: one request for each connection, with a body of known length.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub struct HttpRequest {
    /// Without the query.
    pub path: String,
    /// With names in lower case.
    headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl HttpRequest {
    pub fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines();
        let request_line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let path = request_line
            .split([' ', '?'])
            .nth(1)
            .unwrap_or_default()
            .to_owned();

        let mut headers = HashMap::new();
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else {
                break;
            };
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }

        let length = headers
            .get("content-length")
            .and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self {
            path,
            headers,
            body,
        })
    }

    pub fn api_key(&self) -> String {
        let header = self
            .headers
            .get("x-api-key")
            .or_else(|| self.headers.get("authorization"));
        header
            .map(|value| value.trim_start_matches("Bearer ").to_owned())
            .unwrap_or_default()
    }
}

pub struct HttpResponse {
    status: u16,
    content_type: &'static str,
    body: String,
}

impl HttpResponse {
    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            content_type: "application/json",
            body: body.to_string(),
        }
    }

    pub fn event_stream(body: String) -> Self {
        Self {
            status: 200,
            content_type: "text/event-stream",
            body,
        }
    }

    pub fn write(&self, mut stream: &TcpStream) -> io::Result<()> {
        let Self {
            status,
            content_type,
            body,
        } = self;
        let length = body.len();
        let response = format!(
            "HTTP/1.1 {status} Scripted\r\ncontent-type: {content_type}\r\n\
             content-length: {length}\r\nconnection: close\r\n\r\n{body}"
        );
        stream.write_all(response.as_bytes())
    }
}
