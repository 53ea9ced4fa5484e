//! Keeps a worker's calls in order, whichever streams they are on.
//!
//! A call on a caller's stream may still be running after it has returned, and the caller may later destroy
//! that stream or capture it. HIP looks at an event's stream whenever the event is waited for. So the
//! worker's own stream is made to wait before the call returns, and stands for that work from then on.

use std::cell::Cell;

use crate::Result;
use crate::hip::{Event, Gpu, OwnStream, Stream, StreamId};

/// Its device must be current while it is used.
pub(super) struct Timeline {
    own: OwnStream,
    /// Passed from one stream to another. It is waited for at once, and never again.
    baton: Event,
    /// The stream of the last call, on which the next is in order as it is.
    last: Cell<Option<StreamId>>,
}

impl Timeline {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self { own: gpu.create_stream()?, baton: gpu.create_event()?, last: Cell::new(None) })
    }

    /// The stream that follows every call. Synchronising it waits for them all.
    pub fn own_stream(&self) -> Stream<'_> {
        self.own.get()
    }

    /// Puts what `queue` adds to `stream` after every earlier call, and before every later one.
    pub fn append(&self, stream: Stream, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let own = self.own_stream();
        let last = self.last.take();
        if stream.id() == own.id() {
            return queue();
        }
        if last.is_none() || last != stream.id() {
            self.hand_over(own, stream)?;
        }
        self.last.set(stream.id());
        // Even after a failure, the launches before it may still be using the memory.
        let queued = queue();
        queued.and(self.hand_over(stream, own).inspect_err(|_| _ = stream.synchronize()))
    }

    fn hand_over(&self, from: Stream, to: Stream) -> Result<()> {
        from.record(&self.baton)?;
        to.wait_for(&self.baton)
    }
}
