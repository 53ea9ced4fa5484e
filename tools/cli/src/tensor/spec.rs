//! The value of `--input`: `1x3xf32=1.5`, `2x2xi32=1 2 3 4`, `@x.npy` or `2x2xbf16=@x.bin`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rcc_runtime::{ElementType, Tensor, TensorType};

use super::{npy, number};

/// A tensor whose type is known. It is only filled later, so that a wrong type is refused at no cost.
#[derive(Debug)]
pub enum Spec {
    /// The bytes of one element, for all of them.
    Splat {
        ty: TensorType,
        element: Vec<u8>,
    },
    Whole(Tensor),
}

impl Spec {
    /// Parses a flag's value, and reads the file that it names, if any.
    pub fn parse(text: &OsStr) -> Result<Self> {
        if let Some(path) = file_name(text.as_bytes()) {
            return read_npy(path).map(Self::Whole);
        }
        let mut halves = text.as_bytes().splitn(2, |&byte| byte == b'=');
        let ty = parse_type(String::from_utf8_lossy(halves.next().unwrap_or_default()).trim())?;
        let Some(contents) = halves.next() else { bail!("it has no value; write {ty}=0 for zeros") };
        match file_name(contents) {
            Some(path) => read_typed(path, ty).map(Self::Whole),
            None => Self::from_values(ty, &String::from_utf8_lossy(contents)),
        }
    }

    /// The file that a flag's value names, if any.
    pub fn file(text: &OsStr) -> Option<&Path> {
        let text = text.as_bytes();
        file_name(text).or_else(|| file_name(text.splitn(2, |&byte| byte == b'=').nth(1)?))
    }

    pub fn ty(&self) -> &TensorType {
        match self {
            Self::Splat { ty, .. } => ty,
            Self::Whole(tensor) => tensor.ty(),
        }
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Self::Whole(tensor) => Ok(tensor),
            Self::Splat { ty, element } => splat(ty, &element),
        }
    }

    /// The same values as elements of this type, if theirs is the one that NumPy has in its place.
    pub fn standing_in_for(self, element: ElementType) -> Result<Self> {
        match self {
            Self::Whole(tensor) if tensor.element() != element && tensor.element() == element.widened() => {
                Ok(Self::Whole(tensor.narrowed(element)?))
            }
            other => Ok(other),
        }
    }

    fn from_values(ty: TensorType, text: &str) -> Result<Self> {
        let words =
            text.split(|c: char| c.is_whitespace() || ",[]".contains(c)).filter(|word| !word.is_empty());
        let mut bytes = Vec::new();
        for word in words {
            number::parse(ty.element, word, &mut bytes)?;
        }
        let (given, needed) = (bytes.len() / ty.element.bytes(), ty.bytes()? / ty.element.bytes());
        if given == 1 {
            return Ok(Self::Splat { ty, element: bytes });
        }
        ensure!(given == needed, "{ty} needs {needed} values, or one for all, but has {given}");
        Ok(Self::Whole(Tensor::new(ty.element, ty.shape, bytes)?))
    }
}

/// Unlike `repeat`, it gives an error if the host has no room.
fn splat(ty: TensorType, element: &[u8]) -> Result<Tensor> {
    let mut bytes = Tensor::zeros(ty.clone())?.into_bytes();
    let size = bytes.len();
    // Doubling takes a few large copies, and zeros leave the pages untouched.
    if size > 0 && element.iter().any(|&byte| byte != 0) {
        bytes.clear();
        bytes.extend(element);
        while bytes.len() < size {
            bytes.extend_from_within(..bytes.len().min(size - bytes.len()));
        }
    }
    Ok(Tensor::new(ty.element, ty.shape, bytes)?)
}

fn file_name(text: &[u8]) -> Option<&Path> {
    text.strip_prefix(b"@").map(|name| Path::new(OsStr::from_bytes(name)))
}

/// Reads a type such as `1x3x8x8xf32`.
pub fn parse_type(text: &str) -> Result<TensorType> {
    let (mut shape, mut rest) = (Vec::new(), text);
    // The `x` of `index` separates nothing.
    while let Some((extent, after)) = rest.split_once('x').filter(|_| rest != "index") {
        let Ok(extent) = extent.parse() else { break };
        shape.push(extent);
        rest = after;
    }
    let Some(element) = ElementType::from_name(rest) else {
        let floats = ElementType::ALL.into_iter().filter(|element| element.is_float());
        let names = floats.fold("i1 to i64".to_owned(), |names, float| format!("{names}, {float}"));
        bail!(
            "{text:?} is not a type such as 1x3x8x8xf32, or a file such as @x.npy; elements can be {names}"
        );
    };
    Ok(TensorType { element, shape })
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn read_npy(path: &Path) -> Result<Tensor> {
    File::open(path).map_err(Into::into).and_then(npy::read).with_context(|| cannot_read(path))
}

fn read_typed(path: &Path, ty: TensorType) -> Result<Tensor> {
    if npy::is_named(path) {
        let tensor = Spec::Whole(read_npy(path)?).standing_in_for(ty.element)?.into_tensor()?;
        ensure!(*tensor.ty() == ty, "{} holds {}, not {ty}", path.display(), tensor.ty());
        return Ok(tensor);
    }
    let (needed, mut bytes) = (ty.bytes()?, Vec::new());
    File::open(path)
        .and_then(|file| file.take(needed as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| cannot_read(path))?;
    let found = if bytes.len() > needed { "more".into() } else { bytes.len().to_string() };
    ensure!(bytes.len() == needed, "{ty} takes {needed} bytes, but {} has {found}", path.display());
    Ok(Tensor::new(ty.element, ty.shape, bytes)?)
}
