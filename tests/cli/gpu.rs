//! `--device gpu` gives the CPU's results or an error, and never runs on the CPU instead.

use crate::harness::Folder;

#[cfg(not(feature = "gpu"))]
#[test]
fn a_build_without_the_feature_says_so() {
    let folder = Folder::new();
    for command in ["resize @photo.png out.png", "resize @pictures --out-dir out", "grad 1x1x4x4 out.npy"] {
        folder.fails(&format!("{command} --scale 2 --device gpu"), 1, &["no GPU support", "--features gpu"]);
    }
}

#[cfg(feature = "gpu")]
#[test]
fn files_agree_with_the_cpu() {
    let folder = Folder::new();
    let holes: Vec<f32> = (0..600).map(|at| if at % 7 == 0 { f32::NAN } else { at as f32 }).collect();
    folder.write_f32("holes.npy", &[20, 30], &holes);
    for (command, output, tolerance) in [
        ("resize @photo.png OUT --scale 2.3 --mode bicubic", "png", 1.0),
        ("resize @pictures/rgba.png OUT --scale 0.6 --linear-light", "png", 1.0),
        ("resize @pictures/rgba.png OUT --scale 2 --mode lanczos --dtype f32 --clamp 10,200", "npy", 0.05),
        ("resize @pictures/rgba.png OUT --scale 2 --quality 100 --subsampling 444", "jpg", 4.0),
        ("resize @pictures/mask_palette.png OUT --scale 3 --mode nearest", "png", 0.0),
        ("resize @pictures/rgb16_interlaced.png OUT --size 9x31", "tif", 1.0),
        ("resize @volumes/t1.nii.gz OUT --spacing 1 --mode bspline --preview preview.png -f", "nii.gz", 1.0),
        ("resize @volumes/t1.nii.gz OUT --like @volumes/reference.nii.gz", "nii", 1.0),
        ("resize holes.npy OUT --scale 0.5 --skip-nan", "npy", 1e-2),
        ("grad 2x3x9x8x7 OUT --scale 1.7 --mode tricubic", "npy", 1e-4),
        ("grad 2x3x19x18 OUT --scale 0.3 --mode nearest", "npy", 0.0),
    ] {
        let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
            let output = format!("{device}.{output}");
            drop(std::fs::remove_file(folder.path(&output)));
            let record = folder.json(&format!("{} --device {device}", command.replace("OUT", &output)));
            assert_eq!(record["device"].is_string(), device == "gpu", "{record}");
            folder.samples(&output)
        });
        gpu.assert_close(&cpu, tolerance, command);
    }
}

#[cfg(feature = "gpu")]
#[test]
fn a_batch_gives_the_same_bytes_on_any_number_of_threads() {
    let folder = Folder::new();
    for threads in [1, 4] {
        let inputs = "@photo.png @pictures/rgba.png @volumes/t1.nii.gz @peers/x.npy";
        folder.ok(&format!("resize {inputs} --out-dir {threads} --scale 3 --device gpu --threads {threads}"));
    }
    for name in ["photo.png", "rgba.png", "t1.nii.gz", "x.npy"] {
        assert!(folder.read(&format!("1/{name}")) == folder.read(&format!("4/{name}")), "{name}");
    }
}

#[cfg(feature = "gpu")]
#[test]
fn what_the_gpu_lacks_is_refused() {
    let folder = Folder::new();
    folder.write_npy("doubles.npy", "'<f8'", &[2, 2], bytemuck::cast_slice(&[0.5f64, 1.5, 2.5, 3.5]));
    for (command, status, word) in [
        ("resize @photo.png out.png --mode label", 1, "label mode"),
        ("resize @volumes/labels.nii.gz out.nii", 1, "label map"),
        ("resize doubles.npy out.npy --dry-run", 1, "f64"),
        ("grad doubles.npy out.npy", 1, "f64"),
        ("grad 1x1x4x4 out.npy --check", 2, "--check"),
    ] {
        folder.fails(&format!("{command} --scale 2 --device gpu"), status, &[word, "leave out --device gpu"]);
    }
}

#[cfg(all(feature = "gpu", target_os = "linux"))]
#[test]
fn no_device_is_an_error() {
    let folder = Folder::new();
    let mut command = folder.command("resize @photo.png out.png --scale 2 --device gpu");
    let hidden =
        [("VK_ICD_FILENAMES", "none.json"), ("VK_DRIVER_FILES", "none.json"), ("CUDA_VISIBLE_DEVICES", "")];
    let output = command.envs(hidden).output().unwrap();
    assert!(crate::harness::text(&output.stderr).contains(": no GPU was found"), "{output:?}");
    assert_eq!((output.status.code(), folder.files()), (Some(1), vec![]));
}
