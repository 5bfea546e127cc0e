//! Runs commands, and reads and writes the files that tests compare.

use std::path::{Path, PathBuf};
use std::process::Output;

use assert_cmd::Command;
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_upsamp");

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A fresh working folder. In commands and names, `@x` is the fixture `x`.
pub struct Folder(tempfile::TempDir);

pub struct Tensor {
    pub descr: String,
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix('@').map_or_else(|| self.0.path().join(name), |name| project("fixtures").join(name))
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        let word = |word: &str| if word.starts_with('@') { self.path(word) } else { word.into() };
        command.current_dir(self.0.path()).args(line.split_whitespace().map(word));
        command
    }

    /// Runs a line of bash, in which `upsamp` is the binary under test.
    pub fn shell(&self, script: &str) -> Output {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        Command::new("bash")
            .args(["-c", script])
            .env("PATH", path)
            .current_dir(self.0.path())
            .output()
            .unwrap()
    }

    /// Requires success, and returns the messages.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        text(&output.stderr)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Requires this exit status, these words in the message, a way out, and no new file.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, words: &[&str]) -> String {
        let (before, output) = (self.files(), self.command(line).output().unwrap());
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
        assert!(words.iter().all(|word| message.contains(word)), "{line}: {message} lacks one of {words:?}");
        assert!(message.contains("fix: ") || message.contains("--help"), "{line}: {message}");
        assert_eq!(self.files(), before, "{line}");
        message
    }

    /// Every file below the folder, hidden ones too, in order.
    pub fn files(&self) -> Vec<String> {
        let files = walkdir::WalkDir::new(self.0.path())
            .into_iter()
            .flatten()
            .filter(|entry| !entry.file_type().is_dir());
        let mut names: Vec<String> = files
            .map(|entry| entry.path().strip_prefix(self.0.path()).unwrap().display().to_string())
            .collect();
        names.sort();
        names
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, &self.read(from));
    }

    /// A copy with `bytes` written at `at`.
    pub fn patch(&self, from: &str, to: &str, at: usize, bytes: &[u8]) {
        let mut file = self.read(from);
        file[at..at + bytes.len()].copy_from_slice(bytes);
        self.write(to, &file);
    }

    pub fn write_npy(&self, name: &str, descr: &str, shape: &[usize], data: &[u8]) {
        let shape: String = shape.iter().map(|length| format!("{length},")).collect();
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape})}}\n");
        self.write(
            name,
            &[b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat(),
        );
    }

    pub fn write_f32(&self, name: &str, shape: &[usize], values: &[f32]) {
        self.write_npy(name, "'<f4'", shape, bytemuck::cast_slice(values));
    }

    /// A little-endian, C-order `.npy` file.
    pub fn tensor(&self, name: &str) -> Tensor {
        let bytes = self.read(name);
        let (header, data) = bytes[10..].split_at(u16::from_le_bytes([bytes[8], bytes[9]]).into());
        let header = text(header);
        let descr = header.split('\'').nth(3).unwrap()[1..].to_owned();
        let shape = header
            .split(['(', ')'])
            .nth(1)
            .unwrap()
            .split(',')
            .filter_map(|length| length.trim().parse().ok())
            .collect();
        let size: usize = descr[1..].parse().unwrap();
        let value = |sample: &[u8]| {
            let bits = sample.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
            match descr.as_str() {
                "f2" => half::f16::from_bits(bits as u16).into(),
                "f4" => f32::from_bits(bits as u32).into(),
                "f8" => f64::from_bits(bits),
                _ if descr.starts_with('i') => ((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
                _ => bits as f64,
            }
        };
        Tensor { values: data.chunks(size).map(value).collect(), descr, shape }
    }

    /// Any file's samples, as upsamp reads them. The golden tests check that reading.
    pub fn samples(&self, name: &str) -> Tensor {
        self.ok(&format!("resize {name} samples.npy --scale 1 --force"));
        self.tensor("samples.npy")
    }
}

impl Tensor {
    #[track_caller]
    pub fn assert_close(&self, expected: &Tensor, tolerance: f64, what: &str) {
        assert_eq!((&self.shape, self.values.len()), (&expected.shape, expected.values.len()), "{what}");
        for (at, (found, expected)) in self.values.iter().zip(&expected.values).enumerate() {
            assert!((found - expected).abs() <= tolerance, "{what}: sample {at} is {found}, not {expected}");
        }
    }

    pub fn mean_gap(&self, other: &Tensor) -> f64 {
        assert_eq!(self.shape, other.shape);
        self.values.iter().zip(&other.values).map(|(a, b)| (a - b).abs()).sum::<f64>()
            / self.values.len() as f64
    }

    pub fn distinct(&self) -> Vec<i64> {
        self.values
            .iter()
            .map(|&value| value as i64)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
