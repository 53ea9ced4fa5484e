//! Executes AMD GPU machine code behind HIP's C interface, checks it for faults, and models its time.
//!
//! Built as `librcc_emulator.so`, this stands in for `libamdhip64.so` and presents the GPUs named by
//! `RCC_EMU_DEVICES`. Linked into a Rust program, it gives the same functions through [`symbol`], and a
//! [`Gpu`] is a private device to call them on.
//!
//! A launch passes through these modules in order:
//!
//! | Module | Job |
//! |---|---|
//! | `hip` | The C functions. |
//! | `device` | Streams, which hold work back until someone waits for it. |
//! | `loader` | Code objects and argument layouts. |
//! | `decode` | Kernel descriptors, LLVM's disassembler, and a parser of what it prints. |
//! | `isa` | What each instruction means, as steps bound once per kernel. |
//! | `execute` | Workgroups, and the threads that run them. |
//! | `check` | The shadow state behind each kind of fault. |
//! | [`timing`] | The time that the executed instructions would take. |
//!
//! Beneath them, `spec` describes a device, `wave` holds a wave's registers and counters, `memory` holds the
//! allocations, and `simd` compiles lane loops for the host.

mod check;
mod chip;
mod decode;
mod device;
mod error;
mod execute;
mod float8;
mod gpu;
mod hip;
mod isa;
mod loader;
mod memory;
mod number;
mod shuffle;
mod simd;
mod spec;
mod sync;
pub mod timing;
mod wave;

pub use chip::chips;
pub use device::LaunchInfo;
pub use execute::Choice;
pub use gpu::Gpu;
pub use hip::symbol;
pub use spec::SpecError;
