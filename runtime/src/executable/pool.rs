//! Device memory that an executable keeps from call to call.

use std::ops::Range;

use crate::hip::{Address, Allocation, Stream};
use crate::{Device, Result};

pub(super) struct Pools {
    pub arguments: Pool,
    pub results: Pool,
    pub intermediates: Pool,
}

/// Allocations that only grow.
pub(super) struct Pool {
    /// What the message calls them if memory runs out.
    purpose: &'static str,
    allocations: Vec<Allocation>,
}

impl Pools {
    pub fn empty() -> Self {
        let pool = |purpose| Pool { purpose, allocations: Vec::new() };
        Self {
            arguments: pool("an argument"),
            results: pool("a result"),
            intermediates: pool("intermediate tensors"),
        }
    }
}

impl Pool {
    /// Memory of each of these sizes. It waits for `users` before it frees any.
    pub fn reserve(
        &mut self,
        sizes: &[usize],
        device: &Device,
        users: Stream,
    ) -> Result<Vec<Range<Address>>> {
        if self.allocations.len() < sizes.len() {
            self.allocations.resize_with(sizes.len(), Allocation::default);
        }
        let reserve = |(memory, &bytes): (&mut Allocation, &usize)| {
            if memory.bytes() < bytes {
                users.synchronize()?;
                *memory = Allocation::default(); // Freed first, to make room.
                *memory = device.allocate(bytes, self.purpose)?;
            }
            Ok(memory.address()..memory.address() + bytes)
        };
        self.allocations.iter_mut().zip(sizes).map(reserve).collect()
    }
}
