//! Runs now each launch that reads only constants, such as the one that packs a filter.
//!
//! It comes after the choice of implementations, so that what they do to a constant costs nothing at run time.

mod pack;

use std::collections::{HashMap, HashSet};

use crate::ir::{Call, Constants, Folder, Index, Kernel, Program, Step, Storage, Tensor};

/// Serves the programs of all targets, which mostly fold the same kernels.
pub(crate) struct Folding {
    pub constants: Constants,
    folder: Folder,
    /// What each kernel made of some tensors.
    done: HashMap<(Kernel, Vec<Storage>), Option<usize>>,
}

impl Folding {
    pub fn new(constants: Constants) -> Self {
        let mut folder = Folder::FRESH;
        folder.allow_for(constants.iter().map(Vec::len).sum());
        Self { constants, folder, done: HashMap::new() }
    }

    /// The program's kernels are flat.
    pub fn run(&mut self, Program { kernels, functions }: &mut Program) {
        for function in functions {
            // A tensor that is filled and then updated must be filled again at each call.
            let updates = function.calls().flat_map(|call| {
                let stores = kernels[call.kernel].stores.iter().filter(|store| store.scatters());
                stores.map(|store| call.tensors[store.tensor])
            });
            let updated: HashSet<_> = updates.chain(function.moved_tensors()).collect();
            function.steps.retain(|step| {
                let Step::Launch(call) = step else { return true };
                let kernel = &kernels[call.kernel];
                if kernel.stores.iter().any(|store| updated.contains(&call.tensors[store.tensor])) {
                    return true;
                }
                let Some(constant) = self.launch(kernel, call, &function.tensors) else { return true };
                function.tensors[call.tensors[kernel.stores[0].tensor]].storage = Storage::Constant(constant);
                false
            });
        }
    }

    /// The constant that a launch would write, if it fills one tensor in order.
    fn launch(&mut self, kernel: &Kernel, call: &Call, tensors: &[Tensor]) -> Option<usize> {
        let ([store], shape) = (&kernel.stores[..], &kernel.parallel) else { return None };
        let is_whole = store.inside.is_empty() && kernel.tensors[store.tensor].shape == [Index::count(shape)];
        if !is_whole || store.at != [Index::linearize(&Index::loops(shape), shape)] {
            return None;
        }
        let storage: Vec<_> = call.tensors.iter().map(|&tensor| tensors[tensor].storage).collect();
        *self.done.entry((kernel.clone(), storage.clone())).or_insert_with(|| {
            let bytes =
                self.folder.fold(shape, &store.value, Folder::SMALL_BYTES, |tensor| match storage[tensor] {
                    Storage::Constant(number) => {
                        Some((&kernel.tensors[tensor].shape, &self.constants[number]))
                    }
                    _ => None,
                });
            Some(self.constants.insert_full(bytes?.ok()?).0)
        })
    }
}
