//! Stream capture, and HIP's rules about it.
//!
//! Captured work is not run, but becomes the nodes of a graph. A stream joins a capture by waiting for one of its
//! events. A call that HIP forbids during a capture fails, and spoils the capture. The rules apply to the captures
//! on the call's own device.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ThreadId};

use super::graph::Node;
use super::handles::Handle;
use crate::device::{Device, NULL_STREAM};
use crate::error::{Result, Status};
use crate::sync::lock;

/// `hipStreamCaptureMode`: whose unsafe calls a capture forbids, and whose captures a thread heeds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

struct Capture {
    id: u64,
    ordinal: c_int,
    /// The stream on which it began, and must end.
    origin: Handle,
    /// The streams that take part, and what the next node of each would follow.
    streams: BTreeMap<Handle, Progress>,
    /// In the order of their capture, which respects every dependency.
    nodes: Vec<Node>,
    mode: Mode,
    thread: ThreadId,
    is_spoilt: bool,
}

/// A number of nodes for each stream, counted from its first.
type Progress = BTreeMap<Handle, usize>;

/// Where an event was recorded in a capture.
#[derive(Clone)]
pub(super) struct Place {
    capture: u64,
    progress: Progress,
}

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());

thread_local! {
    static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

impl Mode {
    pub fn new(code: c_int) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        Ok(modes.into_iter().find(|&mode| mode as c_int == code).ok_or(Status::InvalidValue)?)
    }
}

pub(super) fn begin(device: &Device, origin: Handle, mode: Mode) -> Result {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    if origin == NULL_STREAM {
        return Err(Status::StreamCaptureUnsupported.because("the default stream cannot be captured"));
    }
    let mut captures = lock(&CAPTURES);
    if position(&captures, origin).is_some() {
        return Err(Status::IllegalState.into());
    }
    captures.push(Capture {
        id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        ordinal: device.ordinal,
        origin,
        streams: [(origin, Progress::new())].into(),
        nodes: Vec::new(),
        mode,
        thread: thread::current().id(),
        is_spoilt: false,
    });
    Ok(())
}

/// Gives the graph's nodes.
pub(super) fn end(stream: Handle) -> Result<Vec<Node>> {
    let mut captures = lock(&CAPTURES);
    let index = position(&captures, stream).ok_or(Status::IllegalState)?;
    if captures[index].origin != stream {
        return Err(Status::StreamCaptureUnmatched.into());
    }
    if captures[index].mode != Mode::Relaxed && captures[index].thread != thread::current().id() {
        return Err(Status::StreamCaptureWrongThread.into());
    }
    let Capture { streams, nodes, is_spoilt, .. } = captures.remove(index);
    if is_spoilt {
        return Err(Status::StreamCaptureInvalidated.into());
    }
    if streams[&stream].values().sum::<usize>() < nodes.len() {
        let message = "the capture ends before its stream has waited for the work of those that joined it";
        return Err(Status::StreamCaptureUnjoined.because(message));
    }
    Ok(nodes)
}

/// Ends the capture that began on a stream, if there is one, with no result.
pub(super) fn abandon(stream: Handle) {
    lock(&CAPTURES).retain(|capture| capture.origin != stream);
}

fn position(captures: &[Capture], stream: Handle) -> Option<usize> {
    captures.iter().position(|capture| capture.streams.contains_key(&stream))
}

/// Visits the capture that a stream takes part in, if any. An error if that capture has been spoilt.
fn visit<T>(stream: Handle, visit: impl FnOnce(&mut Capture) -> T) -> Result<Option<T>> {
    let mut captures = lock(&CAPTURES);
    match position(&captures, stream).map(|index| &mut captures[index]) {
        Some(Capture { is_spoilt: true, .. }) => Err(Status::StreamCaptureInvalidated.into()),
        capture => Ok(capture.map(visit)),
    }
}

/// The id of a stream's capture, if it has one. An error if that has been spoilt.
pub(super) fn id_of(stream: Handle) -> Result<Option<u64>> {
    visit(stream, |capture| capture.id)
}

/// Adds a node to a stream's capture, and says whether it has one.
pub(super) fn add(stream: Handle, node: impl FnOnce() -> Node) -> Result<bool> {
    let added = visit(stream, |capture| {
        capture.nodes.push(node());
        *capture.streams.entry(stream).or_default().entry(stream).or_default() += 1;
    });
    Ok(added?.is_some())
}

/// How far a stream has come in its capture, if it has one.
pub(super) fn place_of(stream: Handle) -> Result<Option<Place>> {
    visit(stream, |capture| Place { capture: capture.id, progress: capture.streams[&stream].clone() })
}

/// Makes a stream's later work follow `place`, which draws the stream into that capture if it still goes on.
pub(super) fn follow(stream: Handle, place: Place) -> Result {
    let mut captures = lock(&CAPTURES);
    let Some(index) = captures.iter().position(|capture| capture.id == place.capture) else { return Ok(()) };
    if stream == NULL_STREAM {
        return Err(Status::InvalidHandle.because("the default stream cannot join a capture"));
    }
    if let Some(other) = position(&captures, stream).filter(|&other| other != index) {
        (captures[index].is_spoilt, captures[other].is_spoilt) = (true, true);
        return Err(Status::StreamCaptureMerge.because("a capture cannot wait for an event of another"));
    }
    let progress = captures[index].streams.entry(stream).or_default();
    for (source, count) in place.progress {
        let known = progress.entry(source).or_default();
        *known = count.max(*known);
    }
    Ok(())
}

/// The streams under capture with which work on the default stream would be ordered.
pub(super) fn blocking_streams(device: &Device) -> Vec<Handle> {
    let streams: Vec<_> =
        lock(&CAPTURES).iter().flat_map(|capture| capture.streams.keys().copied()).collect();
    streams.into_iter().filter(|&stream| device.is_blocking(stream)).collect()
}

/// For `doing` something that allocates, frees or waits, which the modes decide on.
pub(super) fn check_unsafe(device: &Device, doing: &str) -> Result {
    let heeded = THREAD_MODE.get();
    forbid(Status::StreamCaptureUnsupported, doing, |capture| {
        capture.ordinal == device.ordinal
            && match (heeded, capture.mode) {
                (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
                (Mode::Global, Mode::Global) => true,
                _ => capture.thread == thread::current().id(),
            }
    })
}

/// For `doing` something that no capture allows on its device, whatever the modes.
pub(super) fn forbid_on_device(device: &Device, status: Status, doing: &str) -> Result {
    forbid(status, doing, |capture| capture.ordinal == device.ordinal)
}

/// For `doing` something that no capture allows on its own stream.
pub(super) fn forbid_on_stream(stream: Handle, status: Status, doing: &str) -> Result {
    forbid(status, doing, |capture| capture.streams.contains_key(&stream))
}

fn forbid(status: Status, doing: &str, objects: impl Fn(&Capture) -> bool) -> Result {
    let mut outcome = Ok(());
    for capture in lock(&CAPTURES).iter_mut().filter(|capture| objects(capture)) {
        capture.is_spoilt = true;
        outcome = Err(status.because(format!("{doing} is not allowed while a stream is being captured")));
    }
    outcome
}

hip_functions! {
    fn hipThreadExchangeStreamCaptureMode(mode: Option<&mut c_int>) {
        let mode = mode.ok_or(Status::InvalidValue)?;
        *mode = THREAD_MODE.replace(Mode::new(*mode)?) as c_int;
        Ok(())
    }
}
