//! The input file, and diagnostics shown against it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcc_compiler::{Diagnostic, MAX_SOURCE_BYTES};

/// A file, or standard input.
pub struct Source {
    /// What diagnostics call it.
    pub name: String,
    origin: Origin,
}

enum Origin {
    /// Read whenever it is needed, so that a network's weights need not stay in memory as text.
    File(PathBuf),
    /// A stream can be read only once.
    Stream(Vec<u8>),
}

impl Source {
    /// A source that the tool itself wrote.
    pub fn from_text(name: &str, text: String) -> Self {
        Self { name: name.into(), origin: Origin::Stream(text.into_bytes()) }
    }

    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".into() } else { path.display().to_string() };
        let origin = if is_stdin {
            read(io::stdin(), 0).map(Origin::Stream)
        } else if path.is_file() {
            Ok(Origin::File(path.into()))
        } else {
            read_file(path).map(Origin::Stream)
        };
        Ok(Self { origin: origin.with_context(|| format!("cannot read {name}"))?, name })
    }

    /// Its contents. A file is read again each time.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        match &self.origin {
            Origin::File(path) => {
                Ok(read_file(path).with_context(|| format!("cannot read {}", self.name))?.into())
            }
            Origin::Stream(bytes) => Ok(bytes.into()),
        }
    }

    /// Lays diagnostics out for a person. A place in another file, such as the model that was exported, is only named.
    pub fn render(&self, diagnostics: &[Diagnostic]) -> Vec<String> {
        let is_here =
            |diagnostic: &Diagnostic| *diagnostic.place.file == self.name && diagnostic.place.line > 0;
        let needs_text = diagnostics.iter().any(is_here);
        let bytes = if needs_text { self.bytes().unwrap_or_default() } else { Cow::default() };
        let text = rcc_compiler::source_text(&bytes);
        diagnostics.iter().map(|it| it.render(if is_here(it) { &text } else { "" })).collect()
    }
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    read(file, length)
}

/// Never holds more than the compiler would accept, even of an endless stream.
fn read(reader: impl Read, expected_length: u64) -> io::Result<Vec<u8>> {
    let limit = MAX_SOURCE_BYTES as u64;
    let mut bytes = Vec::new();
    if expected_length <= limit {
        // One byte spare, for the parser's terminator.
        bytes.try_reserve_exact(expected_length as usize + 1)?;
        let mut reader = reader.take(limit);
        reader.read_to_end(&mut bytes)?;
        if reader.into_inner().read(&mut [0])? == 0 {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)))
}
