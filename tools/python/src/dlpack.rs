//! Reads the tensor in a DLPack capsule.
//!
//! The capsule is borrowed, not consumed, so its own destructor releases the tensor.

use std::slice;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rcc_runtime::{DeviceTensor, ElementType, Parameter, Tensor, TensorType};

use crate::error::run_error;

// From `DLDeviceType`.
const CPU: i32 = 1;
const ROCM: i32 = 10;
const ROCM_HOST: i32 = 11;

// From `DLDataTypeCode`.
const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const BOOL: u8 = 6;
const FLOAT8_E4M3FN: u8 = 10;
const FLOAT8_E8M0FNU: u8 = 14;
/// The types of those two codes and the ones between.
const FLOAT8: [&str; 5] = ["f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU"];

/// `DLTensor`, the first field of the `DLManagedTensor` in a capsule named `dltensor`.
#[repr(C)]
struct Raw {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// A tensor that stays valid for as long as this holds its capsule.
pub struct Borrowed<'py> {
    ty: TensorType,
    is_unsigned: bool,
    /// In elements. `None` if it is dense and row-major.
    strides: Option<Vec<i64>>,
    first: *mut u8,
    device_type: i32,
    device_id: i32,
    _capsule: Bound<'py, PyCapsule>,
}

impl<'py> FromPyObject<'_, 'py> for Borrowed<'py> {
    type Error = PyErr;

    fn extract(object: pyo3::Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let capsule = object.cast::<PyCapsule>()?.to_owned();
        // SAFETY: a capsule of this name holds a live DLManagedTensor.
        let raw: &Raw = unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast().as_ref() };
        let axes = |start: *const i64| {
            let present = raw.ndim > 0 && !start.is_null();
            // SAFETY: the shape, and the strides unless they are null, have `ndim` entries.
            present.then(|| unsafe { slice::from_raw_parts(start, raw.ndim as usize) })
        };
        let shape = axes(raw.shape).unwrap_or_default();
        Ok(Self {
            ty: TensorType {
                element: element(raw)?,
                shape: shape.iter().map(|&extent| extent as usize).collect(),
            },
            is_unsigned: raw.type_code == UINT,
            strides: axes(raw.strides).filter(|strides| !is_dense(shape, strides)).map(<[i64]>::to_vec),
            first: raw.data.wrapping_add(raw.byte_offset as usize),
            device_type: raw.device_type,
            device_id: raw.device_id,
            _capsule: capsule,
        })
    }
}

fn element(raw: &Raw) -> PyResult<ElementType> {
    let name = match (raw.type_code, raw.bits) {
        (INT | UINT, bits @ 8..) => format!("i{bits}"),
        (FLOAT, bits) => format!("f{bits}"),
        (BFLOAT, bits) => format!("bf{bits}"),
        (code @ FLOAT8_E4M3FN..=FLOAT8_E8M0FNU, 8) => FLOAT8[usize::from(code - FLOAT8_E4M3FN)].into(),
        (BOOL, 8) => "i1".into(),
        (code, bits) => format!("DLPack's type {code} of {bits} bits"),
    };
    ElementType::from_name(&name)
        .filter(|_| raw.lanes == 1)
        .ok_or_else(|| PyTypeError::new_err(format!("rcc has no element type for {name}")))
}

fn is_dense(shape: &[i64], strides: &[i64]) -> bool {
    if shape.contains(&0) {
        return true;
    }
    let mut dense_stride = 1i64;
    for (&extent, &stride) in shape.iter().zip(strides).rev() {
        if extent != 1 && stride != dense_stride {
            return false;
        }
        dense_stride = dense_stride.saturating_mul(extent);
    }
    true
}

impl Borrowed<'_> {
    /// A dense copy of a tensor in the host's memory, narrowed if its type stands in for the one that is wanted.
    pub fn to_host_as(&self, wanted: Option<&Parameter>) -> PyResult<Tensor> {
        match self.stands_in_for(wanted) {
            Some(element) => {
                let (wide, width) = (self.to_host()?, self.ty.element.bytes());
                // Read as signed, such a value would pass for a small negative one.
                if self.is_unsigned && wide.bytes().chunks(width).any(|value| value[width - 1] >= 0x80) {
                    return Err(PyValueError::new_err(format!("{element} cannot hold so large a value")));
                }
                wide.narrowed(element).map_err(run_error)
            }
            None => self.to_host(),
        }
    }

    fn stands_in_for(&self, wanted: Option<&Parameter>) -> Option<ElementType> {
        Some(wanted?.element)
            .filter(|&narrow| narrow != self.ty.element && narrow.widened() == self.ty.element)
    }

    fn to_host(&self) -> PyResult<Tensor> {
        if !matches!(self.device_type, CPU | ROCM_HOST) {
            return Err(PyValueError::new_err("the tensor is not in the host's memory; use call_on_device"));
        }
        let mut bytes = Tensor::zeros(self.ty.clone()).map_err(run_error)?.into_bytes();
        let width = self.ty.element.bytes();
        // A dense tensor is copied in one run, and any other an element at a time.
        let run = if self.strides.is_some() { width } else { bytes.len().max(1) };
        for (position, to) in bytes.chunks_exact_mut(run).enumerate() {
            let from = self.first.wrapping_offset(self.offset(position) * width as isize);
            // SAFETY: the run lies inside the tensor, which the capsule keeps alive.
            to.copy_from_slice(unsafe { slice::from_raw_parts(from, run) });
        }
        Tensor::new(self.ty.element, self.ty.shape.clone(), bytes).map_err(run_error)
    }

    /// The tensor in place, which must be dense and on this GPU. An `i4` may lie in an `i8`, and so on.
    pub fn on_device(&self, index: usize, wanted: Option<&Parameter>) -> PyResult<DeviceTensor> {
        if self.device_type != ROCM || self.device_id != index as i32 {
            return Err(PyValueError::new_err(format!(
                "a tensor of {} is not on ROCm device {index}",
                self.ty
            )));
        }
        if self.strides.is_some() {
            return Err(PyValueError::new_err(format!("a tensor of {} is not contiguous", self.ty)));
        }
        let element = self.stands_in_for(wanted).filter(|it| !it.is_float()).unwrap_or(self.ty.element);
        Ok(DeviceTensor { ty: TensorType { element, ..self.ty.clone() }, address: self.first.cast() })
    }

    /// How many elements from the first a strided tensor keeps the one at this row-major position.
    fn offset(&self, position: usize) -> isize {
        let strides = self.strides.as_deref().unwrap_or_default();
        let (mut rest, mut offset) = (position, 0);
        for (extent, &stride) in self.ty.shape.iter().zip(strides).rev() {
            offset += (rest % extent) as isize * stride as isize;
            rest /= extent;
        }
        offset
    }
}
