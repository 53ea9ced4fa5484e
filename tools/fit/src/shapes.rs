//! Seeded random layers of the kinds and sizes that networks have.

use std::ops::Range;

use fastrand::Rng;
use rcc_check::convolution::{Axis, Convolution, Direction, Numbers};
use rcc_runtime::ElementType::{Bf16, F16, F32, I8};

/// The range of a layer's work. A smaller layer's time is all launch overhead.
const MULTIPLY_ADDS: Range<f64> = 2e7..2e10;
/// Seeds from this one up give layers that fill the chip. Few ordinary draws do, yet such layers take most of a
/// network's time.
const FIRST_LARGE_SEED: u64 = 1 << 32;
const LARGE_MULTIPLY_ADDS: Range<f64> = 2e9..5e10;
/// Seeds from this one up give small layers whose filter outweighs their image. Those are rare draws too, yet they
/// are the later half of a network at batch 1.
const FIRST_SMALL_SEED: u64 = 2 << 32;
const SMALL_MULTIPLY_ADDS: Range<f64> = 2e7..1e9;
const MOST_ELEMENTS: usize = 1 << 25;

/// The seed that a fit uses in place of this one. Half of its layers are large, and a quarter are small.
pub fn for_fit(seed: u64) -> u64 {
    seed + [0, FIRST_LARGE_SEED, FIRST_SMALL_SEED, FIRST_LARGE_SEED][seed as usize % 4]
}

pub fn may_use_winograd(seed: u64) -> bool {
    seed.is_multiple_of(3)
}

/// A large layer that may use Winograd's method is drawn to suit it.
pub fn layer(seed: u64) -> Convolution {
    let mut rng = Rng::with_seed(seed);
    let is_sensible = |it: &Convolution| {
        let pixels: usize = it.axes.iter().map(|axis| axis.size).product();
        let elements = it.batch * it.groups * it.channels.max(it.filters) * pixels;
        let taps: usize = it.axes.iter().map(|axis| axis.window).product();
        let (work, is_of_kind) = match seed {
            ..FIRST_LARGE_SEED => (MULTIPLY_ADDS, true),
            FIRST_SMALL_SEED.. => (SMALL_MULTIPLY_ADDS, it.filters * taps > it.batch * pixels),
            _ => (LARGE_MULTIPLY_ADDS, !may_use_winograd(seed) || suits_winograd(it)),
        };
        work.contains(&it.multiply_adds()) && elements <= MOST_ELEMENTS && is_of_kind
    };
    std::iter::repeat_with(|| draw(&mut rng)).find(is_sensible).expect("the draws never end")
}

fn suits_winograd(layer: &Convolution) -> bool {
    layer.axes.iter().all(|axis| axis.window == 3 && axis.stride == 1)
        && layer.direction != Direction::FilterGradient
        && layer.filters >= 16
        && [F16, F32].map(Numbers::of).contains(&layer.numbers)
}

fn draw(rng: &mut Rng) -> Convolution {
    let (is_grouped, is_stem) = (rng.u8(..8) == 0, rng.u8(..14) == 0);
    let space = pick(rng, &[("hw", 16), ("w", 1), ("dhw", 1)]);
    let g = if is_grouped { "g" } else { "" };
    let layouts = [
        ((format!("n{g}c{space}"), format!("{g}fc{space}")), 5),
        ((format!("n{space}{g}c"), format!("{g}f{space}c")), 4),
        ((format!("n{space}{g}c"), format!("{space}c{g}f")), 2),
    ];
    let (image, filter) = pick(rng, &layouts);
    let mut layer = Convolution::new(&image, &filter);
    let element = pick(rng, &[(F16, 9), (Bf16, 2), (F32, 6), (I8, 1)]);
    layer.numbers = Numbers::of(element);
    if element != I8 && !is_stem {
        let directions =
            [(Direction::Forward, 5), (Direction::InputGradient, 1), (Direction::FilterGradient, 1)];
        layer.direction = pick(rng, &directions);
    }
    layer.batch = pick(rng, &[(1, 5), (2, 1), (4, 1), (8, 2), (12, 1), (16, 2), (32, 3), (64, 2), (128, 1)]);
    layer.channels = width(rng);
    layer.filters = if rng.bool() { layer.channels } else { width(rng) };
    let mut window = pick(rng, &[(1, 6), (3, 11), (5, 1), (7, 1)]);
    if is_grouped {
        let each = pick(rng, &[(1, 4), (4, 1), (8, 1), (16, 1)]);
        (layer.groups, layer.channels, layer.filters) = ((layer.channels / each).max(2), each, each);
        (layer.form.merged_groups, window) = (true, window.max(3));
    } else if is_stem {
        (layer.channels, layer.filters, window) = (3, layer.filters.min(96), window.max(3));
    }
    let side =
        (pick(rng, &[(7, 3), (8, 3), (5, 1), (6, 1)]) << rng.u32(..5)) + pick(rng, &[(0, 8), (1, 1), (3, 1)]);
    let size = match space.len() {
        1 => side * side / 2,
        2 if is_stem => side * 4,
        _ => side,
    };
    let stride = pick(rng, &[(1, 4), (2, if is_stem { 12 } else { 1 })]);
    layer.axes.fill(Axis { stride, padding: [window / 2; 2], ..Axis::new(size, window) });
    layer.epilogue.narrow = matches!(element, F16 | Bf16) && layer.direction != Direction::FilterGradient;
    layer.epilogue.relu = layer.direction == Direction::Forward && rng.bool();
    layer.epilogue.bias = layer.epilogue.relu;
    layer
}

fn width(rng: &mut Rng) -> usize {
    pick(rng, &[(16, 6), (24, 2), (20, 1), (18, 1)])
        << pick(rng, &[(0, 1), (1, 2), (2, 4), (3, 4), (4, 4), (5, 3), (6, 1)])
}

/// Picks one of the choices at random, in proportion to the weight that comes with it.
fn pick<T: Clone>(rng: &mut Rng, choices: &[(T, usize)]) -> T {
    let lots: Vec<_> =
        choices.iter().flat_map(|(choice, weight)| std::iter::repeat_n(choice, *weight)).collect();
    lots[rng.usize(..lots.len())].clone()
}
