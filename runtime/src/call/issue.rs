//! A target's code objects on a device, and the queueing of one launch. The device must be current.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::launch::{Launch, Operand};
use crate::format::{Buffer, Bundle, Plan};
use crate::hip::{Address, Code, Context, Kernel, Stream};
use crate::{Error, Result};

/// Every kernel that a target's plans launch, by its code object and its name.
pub(crate) struct Kernels(HashMap<Option<usize>, (Code, HashMap<String, Kernel>)>);

impl Kernels {
    /// # Safety
    /// `bundle` must be valid, and outlive the result.
    pub unsafe fn load(context: &Context, bundle: &Bundle, target: usize) -> Result<Self> {
        let (target, mut objects) = (&bundle.targets[target], HashMap::new());
        for launch in target.plans.iter().flat_map(Plan::launches) {
            let (code, kernels) = match objects.entry(launch.object) {
                Entry::Occupied(loaded) => loaded.into_mut(),
                Entry::Vacant(place) => {
                    let elf = launch.object.map_or(&target.code, |index| &bundle.constants[index]);
                    // SAFETY: validation found a whole ELF file, and the caller keeps it.
                    let code = unsafe { context.load(elf) }.map_err(|error| match launch.object {
                        Some(_) => error.context(format_args!("the code object of {:?}", launch.kernel)),
                        None => error,
                    });
                    place.insert((code?, HashMap::new()))
                }
            };
            if !kernels.contains_key(&launch.kernel) {
                kernels.insert(launch.kernel.clone(), code.kernel(&launch.kernel)?);
            }
        }
        Ok(Self(objects))
    }

    /// Queues a launch. It waits for the stream only if the launch has [scalars](Launch::scalars).
    ///
    /// # Safety
    /// The launch must be of this target. `address` must give memory of the call's sizes, and `status` be that of
    /// a u32, until the stream has done the work.
    pub unsafe fn issue(
        &self,
        launch: &Launch,
        address: impl Fn(Buffer) -> Address,
        status: Address,
        stream: Stream,
    ) -> Result<()> {
        let word = |operand: &Operand| match *operand {
            Operand::Buffer(buffer) => Ok(address(buffer) as u64),
            Operand::Status => Ok(status as u64),
            Operand::Size(value) => Ok(value as u64),
            Operand::Scalar(..) if stream.is_under_capture()? => Err(Error::arguments(
                "it takes by value a scalar that is in the device's memory, which a HIP graph cannot read; \
                 pass it a tensor of rank 0 instead",
            )),
            Operand::Scalar(buffer, bytes) => {
                let mut word = [0; size_of::<u64>()];
                // SAFETY: `Call::new` found the buffer to be large enough.
                unsafe { stream.download(&mut word[..bytes], address(buffer))? };
                Ok(u64::from_le_bytes(word))
            }
        };
        let kernel = self.0[&launch.object].1[&launch.kernel];
        let issued = launch.pieces().try_for_each(|(first_workgroup, grid)| {
            let last = launch.object.is_none().then_some(Ok(first_workgroup.into()));
            let mut words = launch.operands.iter().map(word).chain(last).collect::<Result<Vec<_>>>()?;
            // SAFETY: the compiler wrote the plan to agree with the kernel.
            unsafe { stream.launch(kernel, grid, launch.workgroup_size, &mut words) }
        });
        issued.map_err(|error| error.context(format_args!("cannot launch {:?}", launch.kernel)))
    }
}
