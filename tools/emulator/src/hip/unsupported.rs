//! Functions that programs such as IREE's runtime look up at start, but that the emulator does not implement.
//!
//! C's calling convention lets them ignore their arguments.

use crate::error::Status;

macro_rules! unsupported {
    ($($name:ident)*) => {
        hip_functions! {$(
            fn $name() {
                let message = concat!("the emulator does not implement ", stringify!($name));
                Err(Status::NotSupported.because(message))
            }
        )*}
    };
}

unsupported! {
    hipDeviceEnablePeerAccess hipDrvGraphAddMemcpyNode
    hipGraphAddEmptyNode hipGraphAddEventRecordNode hipGraphAddKernelNode hipGraphAddMemsetNode
    hipGraphCreate
    hipMallocFromPoolAsync hipMemPoolCreate hipMemPoolDestroy hipMemPoolGetAttribute hipMemPoolSetAttribute
    hipMemPoolTrimTo
}
