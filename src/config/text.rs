//! Reads files as people save them, within limits.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Why a file is not text. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("is larger than the limit of {}", size(*.0))]
    TooLarge(usize),
    #[error("is not text; save it as UTF-8, or as UTF-16 with a byte order mark")]
    NotText,
}

fn size(bytes: usize) -> String {
    const MIB: usize = 1 << 20;
    if bytes.is_multiple_of(MIB) { format!("{} MiB", bytes / MIB) } else { format!("{bytes} bytes") }
}

/// The bytes of a file of at most `limit` bytes.
pub fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>, TextError> {
    read(File::open(path)?, limit)
}

/// Stops just past the limit, as a pipe or a device may have no end.
pub fn read(source: impl Read, limit: usize) -> Result<Vec<u8>, TextError> {
    let mut bytes = Vec::new();
    source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(TextError::TooLarge(limit)) } else { Ok(bytes) }
}

/// UTF-8, or UTF-16 with a byte order mark, as text whose lines end in `\n`.
pub fn decode(bytes: &[u8], limit: usize) -> Result<String, TextError> {
    if bytes.len() > limit {
        return Err(TextError::TooLarge(limit));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(TextError::NotText);
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for saved in ["\u{feff}a: é𝄞\r\nb: 1\r\n", "\u{feff}a: é𝄞\nb: 1\r"] {
            let little = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved.into(), saved.replace('\u{feff}', "").into_bytes(), little, big] {
                assert_eq!(decode(&bytes, 100).unwrap(), "a: é𝄞\nb: 1\n");
            }
        }
    }

    #[test]
    fn other_bytes_are_not_text() {
        for bytes in [&b"a: \xe9"[..], b"\xff\xfea\0b", b"\xff\xfe\0\xd8", b"\0\0\0\0", b"a\0:\0"] {
            assert!(matches!(decode(bytes, 100), Err(TextError::NotText)), "{bytes:?}");
        }
    }

    #[test]
    fn reading_stops_at_the_limit() {
        assert_eq!(read(&b"abc"[..], 3).unwrap(), b"abc");
        assert_eq!(read(io::repeat(0), 1 << 20).unwrap_err().to_string(), "is larger than the limit of 1 MiB");
    }
}
