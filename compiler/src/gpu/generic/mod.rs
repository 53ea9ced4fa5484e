//! The generic strategy: any loop nest, with operands read straight from global memory.
//!
//! A thread has a few neighbouring rows, which a team of threads may share. It computes their reductions
//! first, and then stores its share of their columns. Most kernels have no columns: a row is then one output.

mod reduce;

use itertools::{Itertools, iproduct};

use self::reduce::Team;
use super::emit::Emitter;
use super::point::Point;
use crate::config::Distribution;
use crate::ir::analysis::strides;
use crate::ir::{Index, Kernel, LoopId, Variable};

/// Enough for a thread's loads to be in flight together, and few enough for full occupancy.
const LOAD_REGISTERS: usize = 64;

/// Loops from slowest to fastest, with their extents.
type Loops = Vec<(LoopId, Index)>;

#[derive(Clone, Debug)]
pub(super) struct Generic {
    distribution: Distribution,
    /// The loop over the slices of a reduction, if there is one. A workgroup stays in one slice.
    slices: Loops,
    rows: Loops,
    columns: Loops,
}

impl Generic {
    pub fn new(kernel: &Kernel, distribution: Distribution) -> Self {
        let (rows, columns) = strides::rows_and_columns(kernel);
        let with_extents =
            |ids: Vec<LoopId>| ids.into_iter().map(|id| (id, kernel.parallel[id].clone())).collect();
        let sliced = kernel
            .reduction()
            .and_then(|it| it.slice.clone())
            .map(|it| it.number.used_loops())
            .unwrap_or_default();
        let (slices, rows) = rows.into_iter().partition(|id| sliced.contains(id));
        Self {
            distribution,
            slices: with_extents(slices),
            rows: with_extents(rows),
            columns: with_extents(columns),
        }
    }

    pub fn workgroups(&self) -> Index {
        self.workgroups_per_slice() * count(&self.slices)
    }

    pub fn workgroup_of(&self, point: &[Index], slice: &Index) -> Index {
        let at = self
            .rows
            .iter()
            .map(|(id, extent)| (point.get(id.0).map_or(0.into(), Index::clone), extent.clone()));
        let (at, extents): (Vec<_>, Vec<_>) = at.unzip();
        slice * self.workgroups_per_slice() + Index::linearize(&at, &extents) / self.rows_per_workgroup()
    }

    pub fn points_of(&self, workgroup: i64, sizes: &[i64]) -> Vec<Vec<i64>> {
        let value = |index: &Index| index.value_at(&[], sizes);
        let first = workgroup % value(&self.workgroups_per_slice()) * self.rows_per_workgroup();
        let rows = first..value(&count(&self.rows)).min(first + self.rows_per_workgroup());
        let points = iproduct!(rows, 0..value(&count(&self.columns))).map(|(row, column)| {
            Point::default().within(&self.rows, &row.into()).within(&self.columns, &column.into())
        });
        points.map(|point| point.loops.iter().sorted().map(|(_, index)| value(index)).collect()).collect()
    }

    fn rows_per_workgroup(&self) -> i64 {
        self.distribution.vector * self.distribution.output_threads
    }

    fn workgroups_per_slice(&self) -> Index {
        count(&self.rows).div_ceil(self.rows_per_workgroup())
    }

    pub fn emit(&self, e: &Emitter, kernel: &Kernel, workgroup: &Index, thread: &Index) {
        let Distribution { vector, output_threads, reduction_threads, unroll } = self.distribution;
        let (slice, workgroup) = match self.slices[..] {
            [] => (0.into(), workgroup.clone()),
            _ => workgroup.div_mod(&self.workgroups_per_slice()),
        };
        let (number, member) = match strides::reduces_along_memory(kernel) {
            true => (thread / reduction_threads, thread % reduction_threads),
            false => (thread % output_threads, thread / output_threads),
        };
        let outer = Point {
            loops: self.slices.iter().map(|(id, _)| (*id, slice.clone())).collect(),
            ..Point::default()
        };
        let row = |n| outer.within(&self.rows, &((&workgroup * output_threads + &number) * vector + n));
        let mut rows = (0..vector).map(row).collect_vec();
        let team = Team {
            e,
            teams: output_threads,
            number: number.clone(),
            size: reduction_threads,
            member,
            unroll,
            depth: 0,
        };
        team.reduce_all(&kernel.roots(), &mut rows);

        let width = unroll.min(count(&self.columns).range().max).max(1);
        let steps = count(&self.columns).div_ceil(reduction_threads * width);
        let step = Index::variable(Variable::Step(0), &steps);
        e.repeat(&step, &steps, &[], |_| {
            let first = (&step * reduction_threads + &team.member) * width;
            let points = iproduct!(&rows, 0..width).map(|(row, n)| row.within(&self.columns, &(&first + n)));
            e.store(&points.flat_map(|point| point.stores(kernel)).collect_vec(), LOAD_REGISTERS);
            Vec::new()
        });
    }
}

fn count(loops: &Loops) -> Index {
    loops.iter().map(|(_, extent)| extent.clone()).product()
}
