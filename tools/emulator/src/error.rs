//! HIP's status codes, and the errors that carry one with an explanation.

use std::ffi::CStr;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        /// A failing `hipError_t`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Status {
            $($name = $code,)*
        }

        impl Status {
            /// The name and description of a `hipError_t`.
            pub fn describe(code: i32) -> (&'static CStr, &'static CStr) {
                match code {
                    0 => (c"hipSuccess", c"no error"),
                    $($code => (const { c_str(concat!("hipError", stringify!($name), "\0")) }, $text),)*
                    _ => (c"hipErrorUnknown", c"unknown error"),
                }
            }
        }
    };
}

const fn c_str(text: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("not a C string"),
    }
}

statuses! {
    InvalidValue = 1, c"invalid argument";
    OutOfMemory = 2, c"out of memory";
    InvalidConfiguration = 9, c"invalid configuration argument";
    InvalidDeviceFunction = 98, c"invalid device function";
    NoDevice = 100, c"no ROCm-capable device is detected";
    InvalidDevice = 101, c"invalid device ordinal";
    InvalidImage = 200, c"device kernel image is invalid";
    InvalidContext = 201, c"invalid device context";
    NoBinaryForGpu = 209, c"no kernel image is available for execution on the device";
    FileNotFound = 301, c"file not found";
    InvalidHandle = 400, c"invalid resource handle";
    IllegalState = 401, c"the operation cannot be performed in the present state";
    NotFound = 500, c"named symbol not found";
    NotReady = 600, c"device not ready";
    IllegalAddress = 700, c"an illegal memory access was encountered";
    LaunchOutOfResources = 701, c"too many resources requested for launch";
    LaunchTimeOut = 702, c"the launch timed out and was terminated";
    ContextIsDestroyed = 709, c"context is destroyed";
    HostMemoryAlreadyRegistered = 712, c"part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, c"pointer does not correspond to a registered memory region";
    LaunchFailure = 719, c"unspecified launch failure";
    NotSupported = 801, c"operation not supported";
    StreamCaptureUnsupported = 900, c"operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901, c"operation failed due to a previous error during capture";
    StreamCaptureMerge = 902, c"operation would merge two separate capture sequences";
    StreamCaptureUnmatched = 903, c"capture was not ended in the stream where it began";
    StreamCaptureUnjoined = 904, c"capturing stream has unjoined work";
    StreamCaptureIsolation = 905, c"dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = 906, c"operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = 907, c"operation not permitted on an event last recorded in a capturing stream";
    StreamCaptureWrongThread = 908, c"attempt to terminate a thread-local capture sequence from another thread";
    Unknown = 999, c"unknown error";
}

impl Status {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { status: self, message: Some(message.into()) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub status: Status,
    /// What the user should be told, where the status alone does not say it.
    pub message: Option<String>,
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self { status, message: None }
    }
}

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;
