//! Queues one call: its transfers, its launches, and the check of its asserts.
//!
//! The call has been checked against its plan, and the device is current.

use std::slice;
use std::time::Duration;

use super::options::{Asserts, LoadOptions, Memory};
use super::program::Program;
use super::workspace::{Handles, Pools, Workspace};
use crate::call::{Call, Launch};
use crate::format::{Buffer, Plan};
use crate::hip::{Address, Stream};
use crate::{Error, ErrorKind, Result, Tensor, TensorType};

/// One call's use of a workspace.
pub(super) struct Session<'a> {
    program: &'a Program,
    plan: &'a Plan,
    call: &'a Call,
    options: LoadOptions,
    pools: &'a mut Pools,
    handles: &'a Handles,
}

/// A launch that has just finished, as [`call_traced`](crate::Executable::call_traced) reports it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LaunchReport<'a> {
    /// The kernel's name.
    pub kernel: &'a str,
    /// How many launches of this call came before it.
    pub index: usize,
    /// How many launches the call has.
    pub count: usize,
    /// The size of its grid.
    pub workgroups: u32,
    /// Its time on the device.
    pub time: Duration,
}

pub(super) enum Timing<'a> {
    None,
    Whole(&'a mut Duration),
    EachLaunch(&'a mut dyn FnMut(LaunchReport)),
}

/// Where one call's buffers are. The unsafe functions that take them need each to hold a tensor of the
/// call's type until the stream has done the work.
struct Addresses {
    arguments: Vec<Address>,
    results: Vec<Address>,
    intermediates: Vec<Address>,
}

impl<'a> Session<'a> {
    /// Checks a call of the function with this index.
    pub fn begin(
        program: &'a Program,
        workspace: &'a mut Workspace,
        function: usize,
        types: &[TensorType],
    ) -> Result<Self> {
        let Workspace { options, calls, pools, handles, .. } = workspace;
        let (plan, last) = (&program.plans()[function], &mut calls[function]);
        let call = match last.take() {
            Some(call) if call.arguments == types => call,
            _ => Call::new(plan, &program.module.bundle().constants, types)?,
        };
        if options.memory == Memory::Fresh {
            handles.timeline.own_stream().synchronize()?;
            *pools = Pools::empty();
        }
        Ok(Self { program, plan, call: last.insert(call), options: *options, pools, handles })
    }

    pub fn run_from_host(mut self, arguments: &[Tensor], timing: Timing) -> Result<Vec<Tensor>> {
        let sizes = |types: &[TensorType]| types.iter().map(TensorType::bytes).collect::<Result<Vec<_>>>();
        let (device, stream) = (&self.program.device, self.handles.timeline.own_stream());
        let addresses = Addresses {
            arguments: self.pools.arguments.reserve(&sizes(&self.call.arguments)?, device, stream)?,
            results: self.pools.results.reserve(&sizes(&self.call.results)?, device, stream)?,
            intermediates: self.reserve_intermediates()?,
        };
        let mut results: Vec<_> =
            self.call.results.iter().cloned().map(Tensor::zeros).collect::<Result<_>>()?;

        // SAFETY: every allocation has just been given the size of its tensor.
        unsafe {
            for (argument, &address) in arguments.iter().zip(&addresses.arguments) {
                stream.upload(address, argument.bytes())?;
            }
            self.run(&addresses, stream, timing)?;
            stream.synchronize()?;
            for (result, &address) in results.iter_mut().zip(&addresses.results) {
                stream.download(result.bytes_mut(), address)?;
            }
        }
        Ok(results)
    }

    /// # Safety
    /// The addresses must hold tensors of the call's types until the stream has done the work.
    pub unsafe fn run_on_device(
        mut self,
        arguments: Vec<Address>,
        results: Vec<Address>,
        stream: Stream,
    ) -> Result<()> {
        // A graph would go on using the workspace, which later calls share and may free.
        if stream.is_under_capture()? {
            return Err(Error::arguments(format!(
                "{:?} cannot be called on a stream that is being captured into a HIP graph, or that waits for one \
                 that is; call it before the capture begins or after it ends",
                self.plan.name
            )));
        }
        let addresses = Addresses { arguments, results, intermediates: self.reserve_intermediates()? };
        // SAFETY: the caller vouches for its addresses, and the intermediates have just been reserved.
        unsafe { self.run(&addresses, stream, Timing::None) }
    }

    fn reserve_intermediates(&mut self) -> Result<Vec<Address>> {
        let Call { intermediate_bytes, arena, .. } = self.call;
        let users = self.handles.timeline.own_stream();
        let mut reserve = |sizes| self.pools.intermediates.reserve(sizes, &self.program.device, users);
        match self.options.memory {
            Memory::Fresh => reserve(intermediate_bytes),
            Memory::Arena => {
                let base = reserve(slice::from_ref(&arena.bytes))?[0];
                Ok(arena.offsets.iter().map(|offset| base + offset).collect())
            }
        }
    }

    /// Queues the whole call. It waits for the device only to time it or to report asserts.
    unsafe fn run(&self, addresses: &Addresses, stream: Stream, timing: Timing) -> Result<()> {
        let Handles { timeline, status, .. } = self.handles;
        let has_asserts = self.options.asserts == Asserts::Report && !self.plan.assert_messages.is_empty();
        let mut word = [0; size_of::<u32>()];
        // SAFETY: the status word has four bytes, and the caller vouches for the rest.
        timeline.append(stream, || unsafe {
            if has_asserts {
                stream.upload(status.address(), &word)?;
            }
            self.launch_all(addresses, stream, timing)?;
            self.copy_results(addresses, stream)?;
            if has_asserts {
                stream.download(&mut word, status.address())?;
            }
            Ok(())
        })?;
        self.check_status(u32::from_le_bytes(word))
    }

    fn check_status(&self, word: u32) -> Result<()> {
        let Some(index) = word.checked_sub(1) else { return Ok(()) };
        let Plan { name, assert_messages, .. } = self.plan;
        let message = assert_messages.get(index as usize).map_or("(its message is unknown)", String::as_str);
        Err(Error::new(ErrorKind::Assert, format!("an assert in {name:?} failed: {message}")))
    }

    unsafe fn launch_all(&self, addresses: &Addresses, stream: Stream, timing: Timing) -> Result<()> {
        let queue = |launches: &[Launch]| {
            // SAFETY: the caller vouches for the addresses.
            launches.iter().try_for_each(|launch| unsafe { self.launch(launch, addresses, stream) })
        };
        let time = |launches| {
            let Handles { start, end, .. } = self.handles;
            stream.record(start)?;
            queue(launches)?;
            stream.record(end)?;
            end.since(start)
        };
        let launches = &self.call.launches;
        match timing {
            Timing::None => queue(launches)?,
            Timing::Whole(total) => *total = time(launches)?,
            Timing::EachLaunch(report) => {
                for (index, launch) in launches.iter().enumerate() {
                    report(LaunchReport {
                        kernel: &launch.kernel,
                        index,
                        count: launches.len(),
                        workgroups: launch.workgroups(),
                        time: time(slice::from_ref(launch))?,
                    });
                }
            }
        }
        Ok(())
    }

    unsafe fn launch(&self, launch: &Launch, addresses: &Addresses, stream: Stream) -> Result<()> {
        let (address, status) = (|buffer| self.address(buffer, addresses), self.handles.status.address());
        // SAFETY: the caller vouches for the addresses.
        unsafe { self.program.kernels.issue(launch, address, status, stream) }
    }

    /// Fills the results that no kernel writes.
    unsafe fn copy_results(&self, addresses: &Addresses, stream: Stream) -> Result<()> {
        for (index, (output, ty)) in self.plan.results.iter().zip(&self.call.results).enumerate() {
            if output.source != Buffer::Result(index) {
                let source = self.address(output.source, addresses);
                // SAFETY: `Call::new` found the source to be large enough.
                unsafe { stream.copy(addresses.results[index], source, ty.bytes()?)? };
            }
        }
        Ok(())
    }

    fn address(&self, buffer: Buffer, addresses: &Addresses) -> Address {
        match buffer {
            Buffer::Argument(index) => addresses.arguments[index],
            Buffer::Result(index) => addresses.results[index],
            Buffer::Constant(index) => self.program.constants[index].address(),
            Buffer::Intermediate(index) => addresses.intermediates[index],
        }
    }
}
