//! One launch, with the values of its grid and its sizes.

use super::Sizes;
use crate::Result;
use crate::format::{self, Buffer, KernelArgument};

/// The format's limit on one launch of a generated kernel.
const MAX_WORKGROUPS: u32 = i32::MAX as u32;
/// What every version of HIP allows along y and z.
const MAX_OUTER_WORKGROUPS: u32 = u16::MAX as u32;

pub(crate) struct Launch {
    pub kernel: String,
    /// As [`format::Launch::object`].
    pub(super) object: Option<usize>,
    grid: [u32; 3],
    pub(super) workgroup_size: [u32; 3],
    pub(super) operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Buffer(Buffer),
    Status,
    Size(i64),
    /// This many bytes from the start of the buffer, by value.
    Scalar(Buffer, usize),
}

impl Launch {
    /// `None` if there is nothing to do: HIP refuses an empty grid.
    pub(super) fn new(launch: &format::Launch, sizes: &Sizes) -> Result<Option<Self>> {
        let format::Launch { ref kernel, object, workgroup_size, .. } = *launch;
        let [x, y, z] = launch.workgroups.each_ref().map(|count| sizes.count(count));
        let counts = [x?, y?, z?];
        if counts.contains(&0) {
            return Ok(None);
        }
        // A user's kernel does not know its first workgroup, so its grid cannot be cut.
        let along_x = if object.is_some() { u32::MAX / workgroup_size[0] } else { MAX_WORKGROUPS };
        let limits = [('x', along_x), ('y', MAX_OUTER_WORKGROUPS), ('z', MAX_OUTER_WORKGROUPS)];
        if let Some((count, (axis, limit))) =
            counts.into_iter().zip(limits).find(|&(n, (_, most))| n > most as usize)
        {
            return Err(sizes.refusal(match object {
                Some(_) => {
                    format!("{kernel:?} needs {count} workgroups along {axis}, and the limit is {limit}")
                }
                None => format!("it needs {count} workgroups, and the limit is 2^31"),
            }));
        }
        let operands = launch.arguments.iter().map(|argument| match argument {
            KernelArgument::Buffer(buffer) => Ok(Operand::Buffer(*buffer)),
            KernelArgument::Status => Ok(Operand::Status),
            KernelArgument::Size(expr) => sizes.eval(expr).map(Operand::Size),
            KernelArgument::Scalar { buffer, bytes } => Ok(Operand::Scalar(*buffer, *bytes)),
        });
        let (operands, grid) = (operands.collect::<Result<_>>()?, counts.map(|count| count as u32));
        Ok(Some(Self { kernel: kernel.clone(), object, grid, workgroup_size, operands }))
    }

    /// Along all axes together.
    pub fn workgroups(&self) -> u32 {
        self.grid.into_iter().fold(1, u32::saturating_mul)
    }

    /// Cuts the grid into pieces that HIP accepts, of under 2^32 lanes along x: (first workgroup, grid).
    pub(super) fn pieces(&self) -> impl Iterator<Item = (u32, [u32; 3])> {
        let ([x, y, z], most) = (self.grid, u32::MAX / self.workgroup_size[0]);
        (0..x).step_by(most as usize).map(move |first| (first, [most.min(x - first), y, z]))
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.operands.iter().filter_map(|operand| match *operand {
            Operand::Buffer(buffer) | Operand::Scalar(buffer, _) => Some(buffer),
            Operand::Status | Operand::Size(_) => None,
        })
    }

    /// The buffer and the bytes of each scalar that has to be read from the device first.
    pub fn scalars(&self) -> impl Iterator<Item = (Buffer, usize)> {
        self.operands.iter().filter_map(|operand| match *operand {
            Operand::Scalar(buffer, bytes) => Some((buffer, bytes)),
            _ => None,
        })
    }

    pub(super) fn rename_buffers(&mut self, rename: impl Fn(Buffer) -> Buffer) {
        for operand in &mut self.operands {
            if let Operand::Buffer(buffer) | Operand::Scalar(buffer, _) = operand {
                *buffer = rename(*buffer);
            }
        }
    }
}
