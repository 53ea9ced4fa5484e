//! Options, which are spelled as on the `rcc` command's line.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Parser;
use rcc_compiler::{Options, Stage};
use rcc_driver::Flags;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct Words {
    #[arg(long, value_name = "STAGE", default_value = "bundle", value_parser = rcc_driver::stage())]
    emit: Stage,

    #[command(flatten)]
    flags: Flags,
}

pub fn parse(words: Vec<&OsStr>) -> Result<Options> {
    let Words { emit, flags } = Words::try_parse_from(words).map_err(|error| {
        // The paragraphs after the first are about a command.
        let text = error.to_string();
        anyhow!("{}", text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim_end())
    })?;
    let mut options = flags.options()?;
    options.emit = emit;
    // The release archive has lib/librcc_compile.so and lib/rcc/ocml.bc.
    options.fallback_device_libs = this_library().map(|path| path.with_file_name("rcc"));
    Ok(options)
}

fn this_library() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`. The loader's name for this library lasts while it is loaded.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(this_library as *const _, &mut found);
        CStr::from_ptr(found.dli_fname.as_ref()?)
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}
