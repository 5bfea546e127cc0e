//! Many files in one run.

use serde_json::Value;

use crate::harness::{Folder, text};

fn with_pictures(names: &[&str]) -> Folder {
    let folder = Folder::new();
    names.iter().for_each(|name| folder.copy("@pictures/rgb.png", name));
    folder
}

fn below(folder: &Folder, prefix: &str) -> Vec<String> {
    folder.files().iter().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect()
}

#[test]
fn a_tree_is_mirrored_without_hidden_files_or_the_output_itself() {
    let folder = with_pictures(&[
        "in/a.b.PNG",
        "in/sub/c.png",
        "in/._a.jpg",
        "in/.cache/d.png",
        "in/notes.txt",
        "in/out/old.png",
    ]);
    folder.copy("@volumes/pair.hdr", "in/p.hdr");
    folder.copy("@volumes/pair.img", "in/p.img");
    folder.copy("@volumes/t1.nii.gz", "in/t1.NII.GZ");
    assert!(
        folder
            .ok("resize in --out-dir in/out --scale 2 --suffix _2x")
            .contains("4 resized, 0 skipped, 0 failed")
    );
    assert_eq!(
        below(&folder, "in/out/"),
        ["a.b_2x.PNG", "old.png", "p_2x.hdr", "p_2x.img", "sub/c_2x.png", "t1_2x.NII.GZ"]
    );
}

#[cfg(unix)]
#[test]
fn a_bad_file_is_reported_as_text_and_the_rest_go_on() {
    let folder = with_pictures(&["in/a.png", "in/z \"q\"\n\u{1b}[31mé.png"]);
    assert!(folder.shell(r"echo junk > in/$'\xff'.png").status.success());
    let output = folder.command("resize in --out-dir out --scale 2 --json --threads 1").output().unwrap();
    let records: Vec<Value> =
        text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let pairs: Vec<_> = records
        .iter()
        .map(|record| [&record["input"], &record["status"]].map(|value| value.as_str().unwrap()))
        .collect();
    assert_eq!(
        pairs,
        [["in/a.png", "done"], ["in/z \"q\"\n\u{1b}[31mé.png", "done"], ["in/\\xFF.png", "failed"]]
    );
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("2 resized, 0 skipped, 1 failed"));
    assert!(!folder.command("resize in --out-dir again --scale 2").output().unwrap().stderr.contains(&0x1b));
}

#[test]
fn two_inputs_for_one_output_are_refused_before_any_work() {
    let folder = with_pictures(&["a/first.png", "a/x.png", "b/x.png", "a/x.jpg"]);
    folder.fails("resize a b --out-dir out --scale 2", 1, &["a/x.png", "b/x.png"]);
    folder.fails("resize a --out-dir out --format webp --scale 2", 1, &["a/x.jpg", "out/x.webp"]);
    folder.fails("resize a --out-dir a --scale 2 --force", 1, &["also an input"]);
}

#[test]
fn lists_are_read_from_files_and_pipes() {
    let folder = with_pictures(&["a.png", "b c.png"]);
    folder.write("list.txt", "\u{feff}a.png\r\n\r\nb c.png".as_bytes());
    folder.ok("resize --files-from list.txt --out-dir one --scale 2");
    folder
        .command("resize --files-from - --null --out-dir two --scale 2")
        .write_stdin("a.png\0b c.png\0")
        .assert()
        .success();
    assert_eq!([below(&folder, "one/"), below(&folder, "two/")], [["a.png", "b c.png"]; 2]);
}

#[test]
fn shards_split_the_inputs_whatever_their_order() {
    let folder = with_pictures(&["a.png", "b.png", "c.png", "d.png", "e.png"]);
    folder.ok("resize e.png a.png c.png b.png d.png --out-dir one --shard 1/2 --scale 2");
    folder.ok("resize b.png c.png d.png e.png a.png --out-dir two --shard 2/2 --scale 2");
    assert_eq!(
        (below(&folder, "one/").join(" "), below(&folder, "two/").join(" ")),
        ("a.png c.png e.png".into(), "b.png d.png".into())
    );
    folder.fails("resize a.png --out-dir out --shard 0/2 --scale 2", 2, &["1 to N"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_run_resumes_to_the_same_tree() {
    let folder = Folder::new();
    (0..12).for_each(|number| folder.copy("@photo.png", &format!("in/{number}.png")));
    let run = "upsamp resize in --scale 6 --threads 2 --out-dir";
    let kill = "until [ -e broken/1.png ] && compgen -G 'broken/.upsamp-*'; do :; done; kill -KILL $!; wait";
    let output = folder.shell(&format!(
        "{run} broken & {kill}; {run} broken --skip-existing && {run} whole && diff -r broken whole"
    ));
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
    assert!(
        folder.ok("resize in --scale 6 --out-dir broken --skip-existing").contains("0 resized, 12 skipped")
    );
}

#[test]
fn a_like_folder_pairs_files_by_path_and_stem() {
    let folder = with_pictures(&["masks/sub/a.png", "masks/b.png"]);
    folder.copy("@pictures/orientation_6.jpg", "images/sub/a.jpg");
    let output = folder.command("resize masks --out-dir out --like images").output().unwrap();
    assert!(
        output.status.code() == Some(1) && text(&output.stderr).contains("'masks/b.png': it has no partner")
    );
    assert_eq!(folder.samples("out/sub/a.png").shape, [1, 3, 26, 19]);
}

#[test]
fn pictures_of_other_formats_fail_by_name_and_the_rest_are_counted() {
    let folder = with_pictures(&["in/a.png", "in/b.HEIC", "in/c.txt", "in/d.TXT", "in/README"]);
    let output = folder.command("resize in --out-dir out --scale 2").output().unwrap();
    let said = text(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains("'in/b.HEIC'"), "{said}");
    assert!(
        said.contains("1 resized, 0 skipped, 1 failed") && said.contains("2 .txt, 1 without extension"),
        "{said}"
    );
}

#[test]
fn outputs_beside_their_inputs_are_not_inputs_in_any_shard() {
    let folder = with_pictures(&["a.png", "b.png", "c.png"]);
    for shard in ["1/2", "2/2", "1/1"] {
        folder.ok(&format!("resize . --out-dir . --suffix _2x --scale 2 --skip-existing --shard {shard}"));
    }
    assert_eq!(folder.files(), ["a.png", "a_2x.png", "b.png", "b_2x.png", "c.png", "c_2x.png"]);
}

#[test]
fn only_an_output_that_is_done_is_skipped_and_force_redoes_the_others() {
    let folder = with_pictures(&["in/cut.png", "in/done.png", "in/empty.png", "in/old.png", "in/other.png"]);
    let run = "resize in --out-dir out --size 40 --format jpeg";
    folder.ok(run);
    let whole = folder.read("out/done.jpg");
    folder.write("out/cut.jpg", &whole[..whole.len() - 40]);
    folder.write("out/empty.jpg", b"");
    folder.ok("resize in/other.png out/other.jpg --size 10 --force");
    std::fs::File::options()
        .write(true)
        .open(folder.path("out/old.jpg"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    let words = [
        "cut short",
        "is empty",
        "older than its input",
        "these settings give 40x40x3",
        "0 resized, 1 skipped, 4 failed",
    ];
    folder.fails(&format!("{run} --skip-existing"), 1, &words);
    assert!(folder.ok(&format!("{run} --skip-existing --force")).contains("4 resized, 1 skipped"));
    assert!(below(&folder, "out/").iter().all(|name| folder.read(&format!("out/{name}")) == whole));
}

#[test]
fn resuming_finishes_half_a_pair_and_leaves_a_live_runs_files() {
    let folder = Folder::new();
    let temporary = |tail: &str| format!("out/.upsamp-{:08x}-{tail}", crc32fast::hash(b"pair.hdr"));
    ["out/pair.img".to_owned(), temporary("dead"), temporary("live")]
        .iter()
        .for_each(|name| folder.write(name, b"half"));
    let live = std::fs::File::open(folder.path(&temporary("live"))).unwrap();
    live.lock().unwrap();
    assert!(
        folder.ok("resize @volumes/pair.hdr --out-dir out --scale 1 --skip-existing").contains("1 resized")
    );
    assert_eq!(folder.files(), [&temporary("live"), "out/pair.hdr", "out/pair.img"]);
    assert_eq!(folder.read("out/pair.img"), folder.read("@volumes/pair.img"));
}

#[cfg(unix)]
#[test]
fn two_outputs_that_link_to_one_file_are_refused() {
    let folder = with_pictures(&["in/1.png", "in/2.png", "target.png"]);
    assert!(
        folder
            .shell("mkdir out; ln -s ../target.png out/1.png; ln -s ../target.png out/2.png")
            .status
            .success()
    );
    folder.fails("resize in --out-dir out --scale 2 --force", 1, &["in/1.png", "in/2.png", "target.png"]);
}

#[test]
fn a_file_that_cannot_be_told_follows_its_folder_or_says_so() {
    let folder = Folder::new();
    folder.ok("resize @pictures/text.png page.png --scale 1 --dtype u8 --range 0,255");
    ["alone/page.png", "set/page.png"].iter().for_each(|name| folder.copy("page.png", name));
    folder.copy("@pictures/mask_grey.png", "set/clear.png");
    assert_eq!(folder.json("resize set --out-dir out --scale 2 --shard 2/2")["mode"], "label");
    let record = folder.json("resize alone --out-dir json --scale 2");
    assert_eq!([&record["mode"], &record["verdict"]], ["cubic", "cannot tell"]);
    let said = folder.ok("resize alone --out-dir said --scale 2");
    assert_eq!(
        [said.matches("--mode label").count(), said.matches("--mode nearest").count()],
        [2, 2],
        "{said}"
    );
}
