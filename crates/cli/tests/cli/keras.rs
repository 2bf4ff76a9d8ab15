//! Keras files: Keras's recorded answers, and files that are not what they should be.

use std::io::Write;

use crate::fixtures::{Case, workdir_with};
use crate::{Workdir, assert_has, repository};

const REFUSED: [&str; 2] = ["custom", "linked"];
const WITH_STRINGS: [&str; 2] = ["text2", "text3"];

fn fixtures() -> Vec<String> {
    let entries = repository().join("tests/fixtures/keras").read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.retain(|name| !REFUSED.contains(&name.as_str()));
    assert!(names.len() > 30, "{names:?}");
    names
}

fn fixture(name: &str) -> Workdir {
    workdir_with(&format!("keras/{name}"))
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Replaces text in a file, where it must stand.
fn edit(dir: &Workdir, file: &str, from: &str, to: &str) {
    let text = String::from_utf8(dir.read(file)).unwrap();
    assert_has(&text, &[from]);
    dir.write(file, text.replacen(from, to, 1));
}

/// A model of TensorFlow.js without weights, whose layers follow an input of `[?, 4]`.
fn with_layers(layers: &str) -> Workdir {
    let dir = Workdir::new();
    let input = r#"{"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [null, 4]}}"#;
    let model = format!(r#"{{"class_name": "Sequential", "config": [{input}, {layers}], "keras_version": "2.2.4"}}"#);
    dir.write("model.json", format!(r#"{{"modelTopology": {model}}}"#));
    dir.write("x.json", "[[1, -2, 3, 4]]");
    dir
}

#[test]
fn every_fixture_gives_the_answers_of_keras() {
    for name in &fixtures() {
        let dir = fixture(name);
        let case = Case::of(&dir);
        case.check(&dir, &case.arguments);
    }
}

#[test]
fn every_fixture_gives_them_once_converted() {
    for name in fixtures().iter().filter(|name| !WITH_STRINGS.contains(&name.as_str())) {
        let dir = fixture(name);
        let case = Case::of(&dir);
        dir.succeeds(&format!("convert {} -o m.tflite --no-verify --narrow-float64", case.arguments));
        case.check(&dir, "m.tflite");
    }
}

#[test]
fn sparsemax_means_what_it_meant_in_the_release_that_wrote_the_file() {
    for (release, expected) in [("3.16.0", "[0, 0.25, 0.75, 0]"), ("3.10.0", "[0, 0, 0.25, 0]")] {
        let dir = with_layers(r#"{"class_name": "Activation", "config": {"activation": "sparsemax"}}"#);
        edit(&dir, "model.json", "2.2.4", release);
        dir.write("x.json", "[[-3, 0.5, 1, -2]]");
        assert_has(&dir.succeeds("run model.json --input x.json"), &[expected]);
    }
}

#[test]
fn a_file_is_known_by_its_contents() {
    for (name, file) in [("model_h52", "model.h5"), ("stored", "model.keras")] {
        let dir = fixture(name);
        for other in ["a.keras", "b.hdf5", "no_ending"] {
            dir.write(other, dir.read(file));
            Case::of(&dir).check(&dir, other);
        }
    }
}

#[test]
fn a_folder_may_be_zipped_again_or_named_by_its_config() {
    let dir = fixture("model3");
    let files = ["config.json", "metadata.json", "model.weights.h5"]
        .map(|name| (format!("model/{name}"), dir.read(&format!("model/{name}"))));
    dir.write("again.keras", zip(&Vec::from_iter(files.iter().map(|(name, contents)| (&**name, &**contents)))));
    for model in ["again.keras", "model/config.json"] {
        Case::of(&dir).check(&dir, model);
    }
}

#[test]
fn json_may_be_encoded_twice_or_saved_on_windows() {
    let dir = fixture("model_json2");
    let text = String::from_utf8(dir.read("model.json")).unwrap();
    let utf16 = Vec::from_iter(format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    for contents in [serde_json::to_vec(&text).unwrap(), utf16] {
        dir.write("model.json", contents);
        Case::of(&dir).check(&dir, "model.json");
    }
}

#[test]
fn inspect_shows_the_layers_as_a_summary_does() {
    let dir = fixture("stored");
    let shown = dir.succeeds("inspect model.keras");
    let rows = Vec::from_iter(shown.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "))).join("\n");
    assert_has(
        &rows,
        &["5 Keras layers", "filter (Conv1D) float32 [?, 4, 2] 14", "both (Bidirectional) float32 [?, 4] 72"],
    );
    let json: serde_json::Value = serde_json::from_str(&dir.succeeds("inspect model.keras --json")).unwrap();
    assert_eq!(json["format"], "keras");
    assert_eq!(json["summary"][4]["inputs"][0], "both");
}

#[test]
fn it_is_cut_differentiated_quantised_and_compared_like_any_model() {
    let dir = fixture("stored");
    for (layer, shape) in [("norm", "[2, 4, 2]"), ("both", "[2, 4]")] {
        assert_has(&dir.succeeds(&format!("run model.keras --input in0.npz --output-names {layer}")), &[layer, shape]);
    }
    dir.succeeds("convert model.keras -o gradient.tflite --gradient output_0 --wrt in0 --wrt head/kernel");
    dir.succeeds("convert model.keras -o small.tflite --quantize float16");
    dir.succeeds("--keras_model_file=model.keras --output_file=m.tflite");
    dir.succeeds("diff model.keras m.tflite");
}

#[test]
fn custom_classes_are_listed_at_once_and_what_comes_before_them_runs() {
    let dir = fixture("custom");
    let parts = [
        "\"scale\": the code of Scale",
        "\"pool\": the code of Attention",
        "doubled",
        "model.export",
        "register_layer",
    ];
    dir.fails(1, "run model.keras --input in0.npz", &parts);
    dir.fails(1, "convert model.keras -o m.tflite", &parts);
    assert_has(&dir.succeeds("inspect model.keras"), &["head (Dense)", "the code of Scale"]);
    assert_has(&dir.succeeds("run model.keras --input in0.npz --output-names first"), &["[2, 6, 2]"]);
}

#[test]
fn an_option_that_is_not_read_is_refused_by_name() {
    let dir = with_layers(r#"{"class_name": "ReLU", "config": {"name": "gate", "sharpness": 3}}"#);
    dir.fails(1, "run model.json --input x.json", &["\"gate\"", "`sharpness` = 3"]);
    let dir = with_layers(r#"{"class_name": "ReLU", "config": {"name": "gate", "max_value": "six"}}"#);
    dir.fails(1, "run model.json --input x.json", &["gate", "`max_value` must be a number", "\"six\""]);
}

#[test]
fn a_lambda_that_is_more_than_an_expression_is_refused_by_its_layers_name() {
    // `x / size`, `x if x else -x` and `os.system("touch ran")`, from Python 3.8.
    let functions = [
        (
            "YwEAAAAAAAAAAAAAAAEAAAACAAAAQwAAAHMIAAAAfAB0ABsAUwApAU4pAdoEc2l6ZSkB2gF4qQByAgAAANoBbdoIPGxhbWJkYT4BAAAA8wAAAAA=",
            "the global `size`",
        ),
        (
            "YwEAAAAAAAAAAAAAAAEAAAABAAAAQwAAAHMOAAAAfAByCHwAUwB8AAsAUwApAU6pACkB2gF4cgAAAAByAAAAANoBbdoIPGxhbWJkYT4BAAAA8wAAAAA=",
            "a branch",
        ),
        (
            "YwEAAAAAAAAAAAAAAAEAAAADAAAAQwAAAHMKAAAAdACgAWQBoQFTACkCTnoJdG91Y2ggcmFuKQLaAm9z2gZzeXN0ZW0pAdoBeKkAcgMAAADaAW3aCDxsYW1iZGE+AQAAAPMAAAAA",
            "does not know the function `os.system`",
        ),
    ];
    for (code, reason) in functions {
        let dir = with_layers(&format!(
            r#"{{"class_name": "Lambda", "config": {{"name": "odd", "function": ["{code}", null, null]}}}}"#
        ));
        dir.fails(1, "run model.json --input x.json", &["\"odd\"", reason]);
        assert!(!dir.path("ran").exists());
    }
}

#[test]
fn dropout_that_the_graph_asks_for_is_random() {
    let dir = Workdir::new();
    let model = r#"{"modelTopology": {"class_name": "Model", "keras_version": "2.4.0", "config": {"layers": [
        {"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [null, 1000]}},
        {"class_name": "Dropout", "name": "y", "config": {"rate": 0.75}, "inbound_nodes": [[["x", 0, 0, {"training": true}]]]}
        ], "input_layers": [["x", 0, 0]], "output_layers": [["y", 0, 0]]}}}"#;
    dir.write("model.json", model);
    dir.write("x.json", format!("{:?}", [[1; 1000]]));
    dir.succeeds("run model.json --input x.json --output y.npz");
    let outputs = crate::recorded::read_tensors(&dir.path("y.npz"));
    let values = outputs["y"].values::<f32>().unwrap();
    assert!(values.iter().all(|&value| value == 0.0 || value == 4.0));
    assert!((150..350).contains(&values.iter().filter(|&&value| value == 4.0).count()));
}

#[test]
fn weights_alone_and_layers_alone_say_what_is_missing() {
    let dir = fixture("model_json2");
    dir.fails(1, "inspect model.h5", &["only weights", "name model.json"]);
    std::fs::rename(dir.path("model.h5"), dir.path("other.h5")).unwrap();
    dir.fails(1, "inspect other.h5", &["only weights", "model.save"]);
    dir.fails(1, "inspect model.json", &["no weights beside it", "model.h5"]);
    fixture("model3").fails(1, "inspect model/model.weights.h5", &["only weights", "name its folder"]);
}

#[test]
fn a_subclassed_model_is_told_to_export() {
    let dir = fixture("model3");
    dir.write("model/config.json", r#"{"module": null, "class_name": "Translator", "config": {"depth": 4}}"#);
    dir.fails(1, "inspect model", &["subclassed", "Translator", "model.export"]);
}

#[test]
fn weights_that_do_not_fit_name_their_layer() {
    let dir = fixture("model3");
    edit(&dir, "model/config.json", r#""filters": 2"#, r#""filters": 3"#);
    dir.fails(1, "inspect model", &["do not fit", "filter", "[2, 3, 3]", "[2, 3, 2]"]);
    let dir = fixture("model_json2");
    edit(&dir, "model.json", r#""use_bias": true"#, r#""use_bias": false"#);
    dir.fails(1, "inspect model.json", &["do not fit", "\"filter\"", "holds 2"]);
}

#[test]
fn a_file_that_is_cut_off_or_damaged_says_so() {
    for (name, file) in [("model_h52", "model.h5"), ("stored", "model.keras"), ("tfjs", "group1-shard2of2.bin")] {
        let dir = fixture(name);
        let whole = dir.read(file);
        dir.write(file, &whole[..whole.len() - 100]);
        dir.fails(1, &format!("inspect {}", Case::of(&dir).arguments), &["cut off", "again"]);
    }
    let dir = fixture("stored");
    let mut bytes = dir.read("model.keras");
    let middle = bytes.len() * 3 / 4;
    bytes[middle] ^= 1;
    dir.write("model.keras", bytes);
    dir.fails(1, "inspect model.keras", &["model.weights.h5", "checksum"]);
}

#[test]
fn a_zip_bomb_is_refused_before_it_is_unpacked() {
    let dir = Workdir::new();
    let mut bomb = zip(&[("config.json", &[b' '; 1000])]);
    // The size in the archive's directory.
    let entry = bomb.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
    bomb[entry + 24..][..4].copy_from_slice(&3_000_000_000u32.to_le_bytes());
    dir.write("bomb.keras", bomb);
    dir.fails(1, "inspect bomb.keras --max-memory 100M", &["zip bomb", "3000000000"]);
}

#[test]
fn no_shard_is_read_from_outside_the_models_folder() {
    let dir = fixture("tfjs");
    edit(&dir, "model.json", "group1-shard1of2.bin", "../group1-shard1of2.bin");
    dir.fails(1, "inspect model.json", &["leads out of the model's folder"]);
    let dir = fixture("shards");
    edit(&dir, "model.weights.json", "model_00000", "/model_00000");
    dir.fails(1, "inspect model.json", &["leads out of the model's folder"]);
}

#[test]
fn no_link_to_another_file_is_followed() {
    let dir = fixture("linked");
    dir.succeeds("inspect whole.h5");
    for file in ["storage.h5", "virtual.h5"] {
        dir.fails(1, &format!("inspect {file}"), &[file, "kernel:0"]);
    }
    dir.fails(1, "inspect link.h5", &["link.h5", "behind an external link", "save it with Keras"]);
    dir.fails(1, "inspect storage.h5", &["is stored in another file"]);
    dir.fails(1, "inspect virtual.h5", &["\"kernel:0\" is a virtual dataset", "save it with Keras"]);
}

#[test]
fn an_unknown_filter_is_named() {
    fixture("linked").fails(1, "inspect lzf.h5", &["lzf.h5", "compressed", "filter id 32000", "with gzip"]);
}

#[test]
fn cycles_and_models_that_double_at_each_level_are_refused() {
    let model = |layers: &str, last: &str| {
        let input = r#"{"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [null, 4]}}"#;
        format!(
            r#""class_name": "Model", "config": {{"layers": [{input}, {layers}], "input_layers": [["x", 0, 0]], "output_layers": [{last}]}}"#
        )
    };
    let called = |layer: &str, nodes: &str| format!(r#"{{{layer}, "name": "y", "inbound_nodes": [{nodes}]}}"#);
    let identity = r#""class_name": "Identity", "config": {}"#;
    let dir = with_layers(&format!("{{{}}}", model(&called(identity, r#"[["y", 0, 0]]"#), r#"["y", 0, 0]"#)));
    dir.fails(1, "inspect model.json", &["cycle"]);
    let twice = |inner: String, _| model(&called(&inner, r#"[["x", 0, 0]], [["y", 0, 0]]"#), r#"["y", 1, 0]"#);
    let dir = with_layers(&format!("{{{}}}", (0..40).fold(identity.to_owned(), twice)));
    dir.fails(1, "inspect model.json", &["more than 200000 calls"]);
}
