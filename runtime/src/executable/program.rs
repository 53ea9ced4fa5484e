//! The part of an executable that never changes: kernels and constants on the device.

use std::slice;

use crate::call::Kernels;
use crate::choice::no_match;
use crate::format::{Buffer, Launch, Plan};
use crate::hip::Allocation;
use crate::{Device, Module, Result};

pub(super) struct Program {
    // Dropped before `module`, which holds their bytes.
    pub kernels: Kernels,
    /// Indexed as the bundle's. Those that only other targets use are empty.
    pub constants: Vec<Allocation>,
    pub module: Module,
    pub device: Device,
    target: usize,
}

impl Program {
    /// The device must be current.
    pub fn load(device: &Device, module: &Module) -> Result<Self> {
        let (target, _) =
            module.target(device.chip()).ok_or_else(|| no_match(slice::from_ref(device), module))?;
        let (module, device) = (module.clone(), device.clone());
        // SAFETY: a module's bundle is valid, and `module` is kept.
        let kernels = unsafe { Kernels::load(&device.context, module.bundle(), target)? };
        let mut program = Self { kernels, constants: Vec::new(), module, device, target };
        program.upload_constants()?;
        Ok(program)
    }

    pub fn plans(&self) -> &[Plan] {
        &self.module.bundle().targets[self.target].plans
    }

    fn upload_constants(&mut self) -> Result<()> {
        let constants = &self.module.bundle().constants;
        let mut used = vec![false; constants.len()];
        for plan in self.plans() {
            let returned = plan.results.iter().map(|result| result.source);
            for buffer in plan.launches().flat_map(Launch::buffers).chain(returned) {
                if let Buffer::Constant(index) = buffer {
                    used[index] = true;
                }
            }
        }
        let stream = self.device.context.create_stream()?;
        for (bytes, used) in constants.iter().zip(used) {
            let bytes = if used { &bytes[..] } else { &[] };
            let memory = self.device.allocate(bytes.len(), "the module's constants")?;
            // SAFETY: the allocation has the constant's size.
            unsafe { stream.get().upload(memory.address(), bytes)? };
            self.constants.push(memory);
        }
        Ok(())
    }
}
