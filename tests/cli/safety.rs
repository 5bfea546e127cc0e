//! Nothing is lost, and nothing partial is left.

use crate::harness::{Folder, text};

#[test]
fn an_existing_output_is_kept_unless_forced() {
    let folder = Folder::new();
    folder.copy("@photo.png", "a.png");
    folder.copy("@pictures/rgb.png", "b.png");
    let message = folder.fails("resize a.png b.png --scale 2", 1, &["'b.png' exists"]);
    assert!(message.find("--out-dir") < message.find("--force"));
    assert_eq!(folder.read("b.png"), folder.read("@pictures/rgb.png"));
    let line = folder.ok("resize a.png b.png --scale 2 --force");
    assert!(
        line.starts_with("a.png -> b.png: 120x160x3 (HxWxC) u8 -> 240x320x3 (HxWxC) u8, cubic (auto), "),
        "{line}"
    );
    assert_eq!(folder.ok("resize a.png b.png --scale 2 --force --quiet"), "");
}

#[cfg(unix)]
#[test]
fn an_input_is_never_replaced_under_any_name() {
    let folder = Folder::new();
    folder.copy("@photo.png", "a.png");
    folder.copy("@volumes/pair.hdr", "p.hdr");
    folder.copy("@volumes/pair.img", "p.img");
    assert!(folder.shell("ln a.png hard.png && ln -s a.png soft.png && ln p.img q.img").status.success());
    for paths in [
        "a.png ./a.png",
        "a.png hard.png",
        "a.png soft.png",
        "p.hdr p.img",
        "p.hdr q.hdr",
        "a.png b.png --preview a.png",
    ] {
        folder.fails(&format!("resize {paths} --scale 2 --force"), 1, &["also an input"]);
    }
    folder.fails("resize @pictures/rgb.png a.png --like a.png --force", 1, &["also an input"]);
    folder.fails("resize a.png b.png --preview ./b.png --scale 2", 1, &["written twice"]);
    assert_eq!(folder.shell("upsamp resize - a.png --scale 2 --force < a.png").status.code(), Some(1));
    assert_eq!(folder.read("a.png"), folder.read("@photo.png"));
}

#[test]
fn a_failed_run_leaves_the_old_output() {
    let folder = Folder::new();
    let whole = folder.read("@volumes/smooth_scan.nii.gz");
    folder.write("cut.nii.gz", &whole[..whole.len() - 3]);
    folder.write("out.nii", b"old");
    folder.fails("resize cut.nii.gz out.nii --scale 2 --force", 1, &["cut.nii.gz", "cut short"]);
    assert_eq!(folder.read("out.nii"), b"old");
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let folder = Folder::new();
    let volume = "@volumes/smooth_scan.nii.gz";
    for (input, ending) in [
        ("@photo.png", "png"),
        ("@photo.png", "jpg"),
        (volume, "nii.gz"),
        ("@volumes/labels.nii.gz", "nii.gz"),
    ] {
        let [one, many] = [1, 7].map(|threads| {
            folder.ok(&format!("resize {input} out.{ending} --scale 5.3 --force --threads {threads}"));
            folder.read(&format!("out.{ending}"))
        });
        assert!(one == many, "{input} to {ending}");
    }
}

#[test]
fn usage_errors_exit_with_2() {
    let folder = Folder::new();
    for (flags, word) in [
        ("", "--scale"),
        ("--size 0x5", "at least 1"),
        ("--scale -1", "above 0"),
        ("--scale 1,5", "1.5 for a fraction, or 1x5"),
        ("--scale 2 --width 5", "two targets"),
        ("--scale 2 --mode nearest --antialias", "--antialias"),
        ("--scale 2 --cover", "--size"),
        ("--size 5 --cover --align-corners", "--coords"),
        ("--size 5 --recompute-scale", "--scale"),
        ("--scale 2 --quality 80", "--quality"),
        ("--scale 2 --format jpeg", "does not match"),
        ("extra.png --scale 2", "--out-dir"),
    ] {
        folder.fails(&format!("resize @photo.png out.png {flags}"), 2, &[word]);
    }
    folder.fails("resize @photo.png out.avif --scale 2", 2, &["out.avif"]);
}

#[test]
fn missing_unknown_and_oversized_files_are_named() {
    let folder = Folder::new();
    folder.write("notes.png", b"these are not pixels");
    folder.write("empty.png", b"");
    folder.fails("resize nowhere.png out.png --scale 2", 1, &["nowhere.png"]);
    folder.fails("resize notes.png out.png --scale 2", 1, &["notes.png", "content"]);
    folder.fails("resize empty.png out.png --scale 2", 1, &["empty.png", "empty"]);
    folder.fails("resize @photo.png no/out.png --scale 2", 1, &["no/out.png"]);
    folder.fails("resize @photo.png out.png --scale 0.001", 1, &["photo.png", "no samples"]);
    folder.fails("resize @photo.png out.png --scale 5000", 1, &["600000x800000x3", "32.00 GiB"]);
    folder.fails("resize @photo.png out.png --scale 0.1 --limit 10KiB", 1, &["the input"]);
}

#[test]
fn a_dry_run_writes_nothing() {
    let folder = Folder::new();
    let record = folder.json("resize @photo.png --out-dir new --width 50 --dry-run");
    assert_eq!(
        (record["status"].as_str(), record["output_shape"].to_string()),
        (Some("planned"), "[38,50,3]".into())
    );
    assert!(!folder.path("new").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_stopped_or_starved_run_leaves_no_file_and_no_panic() {
    let folder = Folder::new();
    folder.copy("@photo.png", "in.png");
    let slow = "upsamp resize in.png out.png --scale 150 --compression 9";
    let stopped = |signal: &str| {
        format!("{slow} & until compgen -G '.upsamp-*'; do sleep 0.01; done; kill -{signal} $!; wait $!")
    };
    for (script, status, word) in [
        (stopped("INT"), 130, ""),
        (stopped("TERM"), 143, ""),
        (format!("ulimit -f 20; {slow}"), 1, "free some space"),
        (
            "ulimit -v 600000; upsamp resize in.png out.npy --scale 200 --threads 2".into(),
            1,
            "not enough memory",
        ),
        ("upsamp resize in.png /dev/full --format png --scale 2".into(), 1, "free some space"),
        ("upsamp resize in.png /proc/out.png --scale 2".into(), 1, "cannot write"),
        (
            "set -o pipefail; upsamp resize in.png - --format tif --scale 9 | head -c 1".into(),
            1,
            "Broken pipe",
        ),
    ] {
        let output = folder.shell(&script);
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{script}: {message}");
        assert!(message.contains(word) && !message.contains("panic"), "{script}: {message}");
        assert_eq!(folder.files(), ["in.png"], "{script}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_gets_the_permissions_of_the_umask() {
    let folder = Folder::new();
    folder.copy("@photo.png", "in.png");
    assert_eq!(
        text(&folder.shell("umask 027; upsamp resize in.png out.png --scale 1; stat -c %a out.png").stdout),
        "640\n"
    );
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_permissions() {
    let folder = Folder::new();
    folder.copy("@photo.png", "in.png");
    let script = "umask 022; for mode in 600 664; do touch out.png; chmod $mode out.png; \
        upsamp resize in.png out.png --scale 1 --force; stat -c %a out.png; done";
    assert_eq!(text(&folder.shell(script).stdout), "600\n664\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_descriptor_is_written_into_and_never_replaced() {
    let folder = Folder::new();
    folder.copy("@photo.png", "in.png");
    for (path, redirection) in [("/dev/stdout", ">>"), ("/dev/fd/7", "7>>")] {
        folder.write("log", b"precious\n");
        assert!(
            folder
                .shell(&format!("upsamp resize in.png {path} --format png --scale 1 {redirection} log"))
                .status
                .success()
        );
        assert!(folder.read("log").starts_with(b"precious\n\x89PNG"), "{path}");
    }
    folder.fails("resize in.png /dev/stdout --format png --scale 1 --json", 2, &["standard output"]);
}

#[cfg(target_os = "linux")]
#[test]
fn what_the_machine_refuses_is_named() {
    let folder = Folder::new();
    folder.copy("@photo.png", "in.png");
    for (script, word) in [
        ("yes | upsamp resize - out.png --scale 2 --limit 1MiB", "longer than the limit"),
        ("TMPDIR=/nowhere upsamp resize in.png - --format png --scale 2", "set TMPDIR"),
        ("ulimit -v 400000; upsamp resize in.png out.png --scale 2 --threads 1000", "start a thread"),
    ] {
        let output = folder.shell(script);
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(word),
            "{script}: {}",
            text(&output.stderr)
        );
    }
}

#[test]
fn weights_count_against_the_limit_and_an_empty_batch_has_none() {
    let folder = Folder::new();
    folder.write_npy("line.npy", "'|u1'", &[2], &[0, 9]);
    folder.fails(
        "resize line.npy out.npy --size 20000000 --mode lanczos --limit 50MiB",
        1,
        &["weights", "--limit"],
    );
    folder.write_npy("none.npy", "'|u1'", &[0, 1, 1, 100_000_000], &[]);
    folder.ok("resize none.npy out.npy --size 8 --limit 1MiB");
}
