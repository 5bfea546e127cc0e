//! The few calls of libwebp that upsamp makes, made safe.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::{NonNull, null, null_mut};

use anyhow::{Context, Result, anyhow, ensure};
use libwebp_sys as sys;
use sys::{VP8StatusCode as Status, WEBP_CSP_MODE as Mode, WebPEncodingError as EncodingError};

use crate::error::Error;
use crate::memory::{self, Buffer};
use crate::problem::damaged;

/// What a file's first chunks say.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub width: usize,
    pub height: usize,
    pub has_alpha: bool,
    pub is_animated: bool,
    pub is_lossy: bool,
}

impl Header {
    pub(super) fn of(file: &[u8]) -> Result<Self> {
        const LOSSY: c_int = 1;
        let mut found = new_config()?.input;
        // SAFETY: the pointer and the length are a slice's.
        let status = unsafe { sys::WebPGetFeatures(file.as_ptr(), file.len(), &mut found) };
        ensure!(status == Status::VP8_STATUS_OK, damaged("its header does not decode"));
        Ok(Self {
            width: found.width as usize,
            height: found.height as usize,
            has_alpha: found.has_alpha != 0,
            is_animated: found.has_animation != 0,
            is_lossy: found.format == LOSSY,
        })
    }

    pub(super) fn channels(&self) -> usize {
        3 + usize::from(self.has_alpha)
    }

    /// The bytes across and the rows down of each plane.
    pub(super) fn planes(&self, form: Form) -> [[usize; 2]; 3] {
        let size = [self.width, self.height];
        match form {
            Form::Pixels => [[self.width * self.channels(), self.height], [0; 2], [0; 2]],
            Form::Yuv => [1, 2, 2].map(|shared_by| size.map(|length| length.div_ceil(shared_by))),
        }
    }
}

fn new_config() -> Result<sys::WebPDecoderConfig> {
    sys::WebPDecoderConfig::new().ok().context("libwebp has another version than its bindings")
}

/// What a picture is decoded to.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// One plane of RGB or RGBA.
    Pixels,
    /// Luma, and two planes of chroma that are half as wide and high, as a lossy file holds them.
    Yuv,
}

/// Decodes a picture from the top down. libwebp reads as far as it has been shown the file, so it is
/// shown a little more each time.
pub(super) struct Decoder {
    state: NonNull<sys::WebPIDecoder>,
    /// `state` points into these three. Unlike a box, a vector may move while pointers into it are used.
    _config: Vec<sys::WebPDecoderConfig>,
    file: Vec<u8>,
    planes: [Buffer; 3],
    header: Header,
    shown: usize,
    rows: usize,
    is_done: bool,
}

// SAFETY: it owns all that its pointers lead to, and libwebp keeps nothing by thread.
unsafe impl Send for Decoder {}

impl Decoder {
    /// `header` is the file's. `two_threads` lets libwebp filter one row of blocks while it reads the next.
    pub(super) fn new(file: Vec<u8>, header: Header, form: Form, two_threads: bool) -> Result<Self> {
        let sizes = header.planes(form);
        let [first, second, third] = sizes.map(|[across, down]| Buffer::zeroed(across * down));
        let mut planes = [first?, second?, third?];
        let mut config = vec![new_config()?];
        config[0].options.use_threads = two_threads.into();
        set_output(&mut config[0].output, header, form, &mut planes);
        // SAFETY: the configuration and the planes that it names outlive the state, which `drop` deletes.
        // libwebp checks their sizes against the picture's.
        let state = unsafe { sys::WebPIDecode(null(), 0, config.as_mut_ptr()) };
        let state = NonNull::new(state).ok_or(Error::OutOfMemory(size_of::<Self>()))?;
        Ok(Self { state, _config: config, file, planes, header, shown: 0, rows: 0, is_done: false })
    }

    /// The planes, of which at least the top `rows` of the picture are decoded. With the last row, the
    /// file has been checked to its end.
    pub(super) fn decode_to(&mut self, rows: usize) -> Result<[&[u8]; 3]> {
        while !self.is_done && (self.rows < rows || rows >= self.header.height) {
            self.show_more()?;
        }
        Ok(self.planes.each_ref().map(|plane| &plane[..]))
    }

    fn show_more(&mut self) -> Result<()> {
        /// Each stop makes libwebp's threads wait for each other, so it goes about this far at once.
        const ROWS_AT_ONCE: usize = 96;
        const LEAST_BYTES: usize = 2 << 10;
        let step = (self.file.len() * ROWS_AT_ONCE / self.header.height).max(LEAST_BYTES);
        self.shown = self.file.len().min(self.shown + step);
        let mut rows = 0;
        // SAFETY: the file stays where it is, and has `shown` bytes. When the call returns, libwebp's
        // thread is at rest, so nothing writes to the planes until the next one.
        let status = unsafe {
            let status = sys::WebPIUpdate(self.state.as_ptr(), self.file.as_ptr(), self.shown);
            sys::WebPIDecodedArea(self.state.as_ptr(), null_mut(), null_mut(), null_mut(), &mut rows);
            status
        };
        (self.rows, self.is_done) = (rows as usize, status == Status::VP8_STATUS_OK);
        match status {
            Status::VP8_STATUS_OK => Ok(()),
            Status::VP8_STATUS_SUSPENDED if self.shown < self.file.len() => Ok(()),
            Status::VP8_STATUS_OUT_OF_MEMORY => Err(out_of_memory(self.header.width, self.header.height)),
            _ => Err(damaged("its pixels do not decode")),
        }
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: the state is libwebp's, and is not used again.
        unsafe { sys::WebPIDelete(self.state.as_ptr()) };
    }
}

fn set_output(output: &mut sys::WebPDecBuffer, header: Header, form: Form, planes: &mut [Buffer; 3]) {
    let [y_stride, u_stride, v_stride] = header.planes(form).map(|[across, _]| across as c_int);
    let [(y, y_size), (u, u_size), (v, v_size)] =
        planes.each_mut().map(|plane| (plane.as_mut_ptr(), plane.len()));
    output.is_external_memory = 1;
    match form {
        Form::Pixels => {
            output.colorspace = if header.has_alpha { Mode::MODE_RGBA } else { Mode::MODE_RGB };
            output.u.RGBA = sys::WebPRGBABuffer { rgba: y, stride: y_stride, size: y_size };
        }
        Form::Yuv => {
            let (a, a_stride, a_size) = (null_mut(), 0, 0);
            output.colorspace = Mode::MODE_YUV;
            output.u.YUVA = sys::WebPYUVABuffer {
                y,
                u,
                v,
                a,
                y_stride,
                u_stride,
                v_stride,
                a_stride,
                y_size,
                u_size,
                v_size,
                a_size,
            };
        }
    }
}

/// libwebp does not say how much it lacked. It takes about 4 bytes a pixel.
fn out_of_memory(width: usize, height: usize) -> anyhow::Error {
    Error::OutOfMemory(4 * width * height).into()
}

/// From 0 to 6. libwebp's own 4 takes over twice as long, for a photo that is about 5% smaller and 0.3 dB truer.
const EFFORT: c_int = 2;

/// A whole lossy file of RGB or RGBA `pixels`.
pub(super) fn encode_lossy(
    pixels: &[u8],
    [width, height]: [usize; 2],
    has_alpha: bool,
    quality: u8,
) -> Result<Vec<u8>> {
    let row_bytes = width * (3 + usize::from(has_alpha));
    assert_eq!(pixels.len(), row_bytes * height);
    let (Ok(mut config), Ok(mut picture)) = (sys::WebPConfig::new(), sys::WebPPicture::new()) else {
        return Err(anyhow!("libwebp has another version than its bindings"));
    };
    let mut file = Vec::new();
    (config.quality, config.method) = (quality.into(), EFFORT);
    (picture.width, picture.height) = (width.try_into()?, height.try_into()?);
    picture.writer = Some(append);
    picture.custom_ptr = (&raw mut file).cast();
    let import = if has_alpha { sys::WebPPictureImportRGBA } else { sys::WebPPictureImportRGB };
    // SAFETY: `pixels` has the picture's size, and `append` gets the vector that it expects.
    let is_done = unsafe {
        let is_done = import(&mut picture, pixels.as_ptr(), row_bytes as c_int) != 0
            && sys::WebPEncode(&config, &mut picture) != 0;
        sys::WebPPictureFree(&mut picture);
        is_done
    };
    match picture.error_code {
        _ if is_done => Ok(file),
        EncodingError::VP8_ENC_ERROR_OUT_OF_MEMORY
        | EncodingError::VP8_ENC_ERROR_BITSTREAM_OUT_OF_MEMORY
        | EncodingError::VP8_ENC_ERROR_BAD_WRITE => Err(out_of_memory(width, height)),
        error => Err(anyhow!("the WebP encoder failed: {error:?}")),
    }
}

/// Adds bytes to the `Vec<u8>` that is the picture's `custom_ptr`. It gives 0 if memory runs out.
unsafe extern "C" fn append(bytes: *const u8, len: usize, picture: *const sys::WebPPicture) -> c_int {
    if len == 0 {
        return 1;
    }
    // SAFETY: libwebp passes `len` bytes, and the picture that `encode_lossy` has set up.
    let (bytes, file) =
        unsafe { (std::slice::from_raw_parts(bytes, len), &mut *(*picture).custom_ptr.cast::<Vec<u8>>()) };
    memory::reserve(file, len).map(|()| file.extend_from_slice(bytes)).is_ok().into()
}
