//! Checks a schedule that a user or a file gave.
//!
//! Any record that [`Config::implement`] accepts gives a correct kernel that fits the chip.

use itertools::Itertools;

use super::Config;
use crate::chip::{Chip, MultiplyStep, Unit};
use crate::config::cost::{Estimator, Footprint};
use crate::config::implement::{Implementation, REWRITES};
use crate::config::multiples;
use crate::config::product::{GemmDim, Product, Strategy};
use crate::config::schedule::{AttentionTiling, ChainSchedule, Distribution, MAX_THREADS, Schedule, Tiling};
use crate::config::select::{Paths, Selector};
use crate::diagnostic::Diagnostic;
use crate::ir::Kernel;

const MAX_TILE_POINTS: i64 = 1 << 16;

/// Returns the message as an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

impl Config {
    /// Checks this schedule against a kernel and a chip, and builds its launches. Anything that it leaves
    /// open is chosen for dynamic sizes of about `size`.
    pub fn implement(
        &self,
        kernel: &Kernel,
        chip: &Chip,
        paths: Paths,
        size: i64,
    ) -> Result<Implementation, Diagnostic> {
        let implement = || {
            multiples::check(kernel, &self.multiples)?;
            let kernel = &multiples::assume(kernel, &self.multiples);
            let rewrite = self.rewrite.iter().map(|(field, &number)| (REWRITES[field.0], number));
            let rewrite = rewrite.at_most_one().map_err(|_| "it asks for several rewrites")?;
            if let Some((rewrite, number)) = rewrite {
                require!(
                    (1..1 << 31).contains(&number),
                    "`{}` must be positive, and under 2^31",
                    rewrite.field
                );
            }
            let mut given = self.launches.iter();
            let schedule_of = &mut |kernel: &Kernel| match given.next() {
                Some(config) if config.rewrite.is_empty() && config.launches.is_empty() => {
                    config.schedule(kernel, chip)
                }
                Some(_) => Err("an entry of `launches` cannot be rewritten again".into()),
                None => Ok(Selector::new(kernel, chip, paths).schedule(size)),
            };
            Implementation::new(&kernel.flattened(), chip, self.schedule(kernel, chip)?, rewrite, schedule_of)
        };
        implement().map(|it| Implementation { multiples: self.multiples.clone(), ..it }).map_err(
            |reason: String| {
                Diagnostic::error(
                    &kernel.place,
                    format!("this {} schedule does not fit: {reason}", self.strategy),
                )
                .help("change the schedule, or remove it to let rcc choose one")
            },
        )
    }

    fn schedule(&self, kernel: &Kernel, chip: &Chip) -> Result<Schedule, String> {
        let for_generic = self.transpose_tile.iter().flatten().chain(&self.fill_workgroups);
        require!(
            self.strategy == Strategy::Generic || for_generic.clone().next().is_none(),
            "`transpose_tile` and `fill_workgroups` are for the generic strategy"
        );
        let mut numbers = self.tile_sizes.iter().chain(&self.workers).chain(for_generic);
        require!(
            numbers.all(|number| (1..=MAX_TILE_POINTS).contains(number)),
            "tile sizes and workers must be from 1 to {MAX_TILE_POINTS}"
        );
        require!(
            self.winograd_points.is_none() || matches!(self.strategy, Strategy::Igemm | Strategy::Direct),
            "`winograd_points` is for the igemm and direct strategies"
        );
        let flat = kernel.flattened();
        match self.strategy {
            Strategy::Generic => return self.distribution(&flat, chip).map(Schedule::Generic),
            Strategy::Attention => return self.attention(&flat, chip).map(Schedule::Attention),
            Strategy::Chain => return self.chain(&flat, chip).map(Schedule::Chain),
            _ => {}
        }
        let mut product = Product::recognise(&flat, chip)?;
        if let Some(points) = self.winograd_points {
            product = product.by_winograd(&flat, chip, points)?;
        }
        let batch_workers = self.workers.first().copied().unwrap_or(1);
        let product = product.shaped_for(kernel, self.strategy, &self.tile_sizes, batch_workers)?;
        let tiling = self.tiling(&product, chip)?;
        check_tile(&product, &tiling)?;
        let usage = Estimator::new(&product, &Footprint::of(&flat), chip, 1).usage(&tiling);
        check_lds(usage.lds_bytes(tiling.lds_buffers), chip)?;
        // The count is rough, and changes between releases. So a schedule near the limit may try, and spill.
        require!(
            usage.registers <= usage.register_limit * 3 / 2,
            "it needs about {} registers a thread, and {} has {} for it",
            usage.registers,
            chip.name,
            usage.register_limit
        );
        Ok(Schedule::Tiled(product.into(), tiling))
    }

    fn distribution(&self, kernel: &Kernel, chip: &Chip) -> Result<Distribution, String> {
        require!(
            self.promote_operands.is_none() && self.lds_buffers.is_none(),
            "it never promotes operands to LDS"
        );
        require!(
            self.mma_kind.is_none() && self.dot_kind.is_none() && self.wave_size.is_none(),
            "it has no choice of instruction or wave size"
        );
        let (&[outputs, terms], &[output_threads, reduction_threads]) =
            (&self.tile_sizes[..], &self.workers[..])
        else {
            return Err(
                "`tile_sizes` and `workers` each need two numbers, for the outputs and the reduction".into(),
            );
        };
        require!(
            outputs % output_threads == 0 && terms % reduction_threads == 0,
            "each tile size must be a multiple of its workers"
        );
        require!(reduction_threads.count_ones() == 1, "the reduction's workers must be a power of two");
        let (vector, unroll) = (outputs / output_threads, terms / reduction_threads);
        let most = Distribution::MAX_UNROLLED;
        let Self { fill_workgroups, transpose_tile, .. } = *self;
        let distribution = Distribution {
            vector,
            output_threads,
            reduction_threads,
            unroll,
            fill_workgroups,
            transpose_tile,
        };
        require!(distribution.unrolled() <= most, "a thread can take at most {most} terms in one step");
        require!(
            transpose_tile.is_none() || kernel.transposition().is_some(),
            "the op loads nothing across the order of its stores, so it can have no `transpose_tile`"
        );
        require!(
            reduction_threads == 1 || Distribution::can_share(kernel),
            "the op has no reduction that can be shared"
        );
        check_threads(distribution.threads())?;
        check_lds(distribution.lds_bytes(kernel, chip), chip)?;
        Ok(distribution)
    }

    fn chain(&self, flat: &Kernel, chip: &Chip) -> Result<ChainSchedule, String> {
        let chain = flat.chain().ok_or("the op is not a chain of small layers")?;
        let &[threads] = &self.workers[..] else {
            return Err("`workers` needs one number, the threads".into());
        };
        require!(
            threads >= ChainSchedule::FEWEST_THREADS,
            "it needs at least {} threads",
            ChainSchedule::FEWEST_THREADS
        );
        check_threads(threads)?;
        let schedule = ChainSchedule::new(chain, threads);
        check_lds(schedule.lds_bytes(), chip)?;
        let (rewrite, multiples) = (self.rewrite.clone(), self.multiples.clone());
        let plain = Self { rewrite, multiples, ..Schedule::Chain(schedule.clone()).config() };
        require!(*self == plain, "it has no field but `workers`");
        Ok(schedule)
    }

    fn attention(&self, flat: &Kernel, chip: &Chip) -> Result<AttentionTiling, String> {
        let attention = flat.attention().ok_or("the op is not attention")?;
        require!(
            self.promote_operands.is_none() && self.lds_buffers.is_none() && self.wave_size.is_none(),
            "it has no choice of LDS buffers or wave size"
        );
        let (&[queries, keys], &[query_waves, head_waves]) = (&self.tile_sizes[..], &self.workers[..]) else {
            return Err(
                "`tile_sizes` needs the queries and the keys, and `workers` the waves that share the \
                        queries and the head"
                    .into(),
            );
        };
        let multiply =
            self.multiply_step(AttentionTiling::multiply_steps(&attention, chip).collect(), chip)?;
        let (attention, wave_size) = (attention.into(), chip.wave_sizes[0].into());
        let tiling =
            AttentionTiling { attention, multiply, wave_size, queries, keys, query_waves, head_waves };
        let (across, granule) = (query_waves * tiling.columns(), tiling.granule());
        require!(queries % across == 0, "the queries of a tile must be a multiple of {across}");
        require!(keys % granule == 0, "the keys of a step must be a multiple of {granule}");
        check_threads(tiling.threads())?;
        tiling.misfit(chip).map_or(Ok(tiling), Err)
    }

    fn tiling(&self, product: &Product, chip: &Chip) -> Result<Tiling, String> {
        require!(
            self.promote_operands.as_ref().is_none_or(|operands| operands == &[0, 1]),
            "it always promotes operands 0 and 1"
        );
        let multiply = self.multiply_step(product.multiply_steps(chip).collect(), chip)?;
        let wave_sizes = &chip.wave_sizes[..if multiply.is_matrix() { 1 } else { chip.wave_sizes.len() }];
        let wave_size = self.wave_size.unwrap_or(wave_sizes[0].into());
        require!(
            wave_sizes.iter().any(|&size| wave_size == i64::from(size)),
            "the wave size must be one of {wave_sizes:?}"
        );
        let lds_buffers = self.lds_buffers.unwrap_or(1);
        require!((1..=2).contains(&lds_buffers), "`lds_buffers` must be 1 or 2");
        let workers = match self.workers[..] {
            [batch, rows, columns] => [batch, rows, columns, 1],
            [batch, rows, columns, depth] if depth == 1 || multiply.is_matrix() => [batch, rows, columns, depth],
            _ => return Err("`workers` needs three numbers: batch, rows and columns. On a matrix unit, a fourth shares the reduction".into()),
        };
        check_threads(workers.into_iter().fold(1, i64::saturating_mul))?;
        Ok(Tiling { multiply, wave_size, tile: self.tile_sizes.clone(), workers, lds_buffers })
    }

    fn multiply_step(
        &self,
        usable: Vec<&'static MultiplyStep>,
        chip: &Chip,
    ) -> Result<&'static MultiplyStep, String> {
        require!(
            self.mma_kind.is_none() || self.dot_kind.is_none(),
            "give `mma_kind` or `dot_kind`, not both"
        );
        let name = self.mma_kind.as_deref().or(self.dot_kind.as_deref());
        let is_named = |step: &&MultiplyStep| name.map_or(step.unit == Unit::Fma, |name| step.name == name);
        usable.iter().copied().find(is_named).ok_or_else(|| {
            let usable = usable.iter().map(|step| step.name).format(", ");
            format!("{} cannot use `{}` for this op; it can use [{usable}]", chip.name, name.unwrap_or("fma"))
        })
    }
}

fn check_threads(threads: i64) -> Result<(), String> {
    require!(threads <= MAX_THREADS, "it needs {threads} threads, and a workgroup has at most {MAX_THREADS}");
    Ok(())
}

fn check_lds(bytes: i64, chip: &Chip) -> Result<(), String> {
    let Chip { name, lds_bytes, .. } = *chip;
    require!(
        bytes <= lds_bytes.into(),
        "it needs {bytes} bytes of LDS, and {name} allows {lds_bytes} per workgroup"
    );
    Ok(())
}

fn check_tile(product: &Product, tiling: &Tiling) -> Result<(), String> {
    let loops =
        product.loops.iter().map(|each| format!("{:?} {}", each.dim, each.extent).to_lowercase()).join(", ");
    require!(
        tiling.tile.len() == product.loops.len(),
        "`tile_sizes` needs one number for each loop: {loops}"
    );
    check_threads(tiling.threads())?;
    for dim in [GemmDim::Batch, GemmDim::Rows, GemmDim::Columns, GemmDim::Reduction] {
        let points = product
            .loops_of(dim)
            .iter()
            .fold(1i64, |points, &number| points.saturating_mul(tiling.tile[number]));
        require!(points <= MAX_TILE_POINTS, "a tile can have at most {MAX_TILE_POINTS} points on each side");
    }
    if let Some(points) = product.winograd.as_ref().map(|it| it.points()) {
        require!(
            tiling.tile[0] == points && tiling.points(product, GemmDim::Batch) == points,
            "a tile must hold all {points} of Winograd's points, and no other batch"
        );
        require!(
            points % tiling.workers[0] == 0 && tiling.depth_workers() == 1,
            "`workers[0]` must divide Winograd's {points} points, and no workers may share the reduction"
        );
    }
    let k = i64::from(tiling.multiply.k);
    if let Some(number) = product.packed_loop {
        require!(
            tiling.tile[number] % k == 0,
            "`tile_sizes[{number}]` must be a multiple of {k}, the depth of {}",
            tiling.multiply.name
        );
        let width = tiling.packed_width();
        require!(
            tiling.tile[number] % width == 0,
            "`tile_sizes[{number}]` must be a multiple of {width}, for its workers to share"
        );
    }
    // A tap past the end would multiply a real input by zero, which turns an infinity into NaN.
    for number in product.loops_of(GemmDim::Reduction).into_iter().filter(|&number| product.slides(number)) {
        let extent = &product.loops[number].extent;
        require!(
            extent.divisor() % tiling.tile[number] == 0,
            "`tile_sizes[{number}]` must divide its window of {extent}"
        );
    }
    Ok(())
}
