//! Where the socket and the files are.

use std::env::var_os;
use std::path::PathBuf;

pub fn home() -> PathBuf {
    var_os("HOME").expect("HOME is set").into()
}

pub fn config_dir() -> PathBuf {
    var_os("XDG_CONFIG_HOME")
        .map_or_else(|| home().join(".config"), PathBuf::from)
        .join("herdr")
}

pub fn socket() -> PathBuf {
    var_os("HERDR_SOCKET_PATH").map_or_else(|| config_dir().join("herdr.sock"), PathBuf::from)
}

pub fn saved_session() -> PathBuf {
    config_dir().join("stand-in-session.json")
}

pub fn notifications() -> PathBuf {
    home().join("notifications.jsonl")
}
