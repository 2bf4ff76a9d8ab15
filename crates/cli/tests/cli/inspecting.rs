//! `inspect`.

use serde_json::{Value, json};

use crate::fixtures::workdir_with;
use crate::{UNKNOWN_OPS, Workdir, assert_has};

fn inspected(dir: &Workdir, words: &str) -> Value {
    serde_json::from_str(&dir.succeeds(&format!("inspect {words} --json"))).unwrap()
}

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[field]).collect()
}

const DENSE: &str = r#"func.func @main(%x: tensor<?x4xf32>) -> tensor<*xf32> {
  %w = "tf.Const"() {value = dense<0.5> : tensor<4x3xf32>} : () -> tensor<4x3xf32>
  %y = "tf.MatMul"(%x, %w) : (tensor<?x4xf32>, tensor<4x3xf32>) -> tensor<*xf32> loc("dense/MatMul")
  %z = "tf.PartitionedCall"(%y) {f = @squash} : (tensor<*xf32>) -> tensor<*xf32>
  return %z : tensor<*xf32>
}
func.func private @squash(%y: tensor<*xf32>) -> tensor<*xf32> {
  %z = "tf.Tanh"(%y) : (tensor<*xf32>) -> tensor<*xf32> loc("act/\1B[31m</script>")
  return %z : tensor<*xf32>
}"#;

#[test]
fn json_has_layers_statistics_and_callees() {
    let dir = Workdir::new();
    dir.write("m.mlir", DENSE);
    let found = inspected(&dir, "m.mlir --input-shape arg0=10,4");
    assert_eq!(
        (&found["format"], &found["parameters"], &found["weight_bytes"]),
        (&json!("mlir"), &json!(12), &json!(48))
    );
    assert_eq!(
        found["signatures"][0]["inputs"],
        json!([{"name": "arg0", "dtype": "float32", "shape": [null, 4], "quantization": null}])
    );
    assert_eq!(found["layers"][0], json!({"name": "dense", "op": "core.matmul", "flops": 240, "weight_bytes": 48}));
    assert_eq!(found["ops"][0], json!({"dialect": "tf", "name": "tf.MatMul", "count": 1, "dtypes": {"float32": 1}}));
    assert_eq!(column(&found["functions"], "callees"), [&json!(["squash"]), &json!([])]);
    assert_eq!(found["blockers"], json!({"gpu": [], "micro": [], "run": [], "stablehlo": [], "tflite": []}));
}

#[test]
fn a_selector_lists_ops_with_their_shapes_and_names_stay_text() {
    let dir = Workdir::new();
    dir.write("m.mlir", DENSE);
    assert_eq!(dir.succeeds("inspect m.mlir --select matmul[name^=dense]"), "MatMul  dense/MatMul  float32 [?, 3]\n");
    assert_eq!(dir.succeeds("inspect m.mlir --select Tanh"), "Tanh  act/\\u{1b}[31m</script>  float32 [?, 3]\n");
    dir.fails(1, "inspect m.mlir --select Conv2D", &["matches no op"]);
    dir.fails(1, "inspect m.mlir --select Conv2D[", &["character 8"]);
    dir.succeeds("inspect m.mlir -o graph.html");
    assert_eq!(String::from_utf8(dir.read("graph.html")).unwrap().matches("</script>").count(), 2);
}

#[test]
fn the_column_of_op_names_is_as_wide_as_the_longest() {
    let dir = Workdir::new();
    dir.write("m.mlir", DENSE.replace("tf.Tanh", "tf.AnOpWithANameOfMoreThan32Letters"));
    assert_has(
        &dir.succeeds("inspect m.mlir"),
        &["1  tf.AnOpWithANameOfMoreThan32Letters  1 float32\n", "1  tf.MatMul                            1 float32\n"],
    );
}

#[test]
fn a_model_that_cannot_run_has_blockers() {
    let dir = Workdir::new();
    dir.write("m.mlir", UNKNOWN_OPS);
    for blockers in inspected(&dir, "m.mlir")["blockers"].as_object().unwrap().values() {
        assert_eq!(column(blockers, "node"), ["block1/frob", "head/twiddle"]);
        assert_eq!(column(blockers, "count"), [2, 1]);
    }
    assert_eq!(inspected(&dir, "m.mlir -s plain")["blockers"]["run"], json!([]));
}

#[test]
fn variables_tables_and_assets_are_listed_with_their_writers() {
    let found = inspected(&workdir_with("training"), "model");
    assert!(column(&found["variables"], "written_by").contains(&&json!(["train"])), "{found}");
    let dir = Workdir::new();
    assert!(column(&inspected(&dir, "digits")["variables"], "written_by").iter().all(|each| **each == json!([])));

    let dir = workdir_with("features");
    let found = inspected(&dir, "model");
    assert!(column(&found["tables"], "keys").contains(&&json!("string")), "{found}");
    assert!(column(&found["assets"], "bytes")[0].as_u64() > Some(0));
    assert_has(&dir.succeeds("inspect model"), &["tables", "string to int64", "assets", "what blocks", "strings"]);
}

#[test]
fn a_table_whose_shared_name_is_a_number_is_called_by_its_node() {
    let dir = Workdir::with_examples();
    assert_eq!(
        inspected(&dir, "examples/rent/model")["tables"],
        json!([{"name": "4", "node": "hash_table", "keys": "string", "values": "float32", "written_by": []}])
    );
    assert_has(&dir.succeeds("inspect examples/rent/model"), &["  hash_table (shared as \"4\")  string to float32\n"]);
}

#[test]
fn weights_are_not_read_and_a_missing_checkpoint_is_a_finding() {
    let dir = Workdir::new();
    let shard = "digits/variables/variables.data-00000-of-00001";
    let whole = inspected(&dir, "digits");
    dir.write(shard, Vec::from_iter(dir.read(shard).iter().enumerate().map(|(at, byte)| byte ^ u8::from(at == 100))));
    dir.fails(1, "run digits --input seven.png", &["checksum"]);
    assert_eq!(inspected(&dir, "digits"), whole);

    std::fs::remove_file(dir.path(shard)).unwrap();
    let found = inspected(&dir, "digits");
    assert_has(found["errors"][0]["message"].as_str().unwrap(), &["variables.data-00000-of-00001"]);
    assert_eq!((&found["signatures"], &found["ops"]), (&whole["signatures"], &whole["ops"]));
}

#[test]
fn every_format_has_the_same_heavy_layers() {
    let dir = Workdir::new();
    dir.succeeds("convert digits -o d.tflite");
    dir.succeeds("convert digits -o d.mlir");
    let most = |model| {
        column(&inspected(&dir, model)["layers"], "flops").iter().map(|each| each.as_f64().unwrap()).fold(0.0, f64::max)
    };
    for other in ["d.tflite", "d.mlir"] {
        assert!((most(other) / most("digits") - 1.0).abs() < 0.05, "{other}");
    }
}

#[test]
fn tpu_violations_are_reported_by_node() {
    let dir = Workdir::new();
    dir.write(
        "m.mlir",
        r#"!t = tensor<f32>
        func.func @main(%x: !t, %s: tensor<!tf_type.string>) -> !t {
          "tf.TPUReplicateMetadata"() {_tpu_replicate = "a", num_replicas = 2, num_cores_per_replica = 2} : () -> ()
          %good = "tf.TPUReplicatedInput"(%x, %x) : (!t, !t) -> !t loc("good")
          %few = "tf.TPUReplicatedInput"(%x) : (!t) -> !t loc("few")
          %packed = "tf.TPUReplicatedInput"(%x, %x) {is_packed = true} : (!t, !t) -> !t loc("packed")
          %cores = "tf.TPUPartitionedInputV2"(%x, %x, %x) {partition_dims = []} : (!t, !t, !t) -> !t loc("cores")
          %sum = "tf.AddN"(%good, %few, %packed, %cores) {_tpu_replicate = "a", _XlaSharding = "\08\01\1A\01\01\22\01\01"} : (!t, !t, !t, !t) -> !t loc("sum")
          %far = "tf.Neg"(%sum) {_tpu_replicate = "a", _XlaSharding = "\08\01\1A\01\01\22\01\02"} : (!t) -> !t loc("far")
          %pair = "tf.Neg"(%far) {_tpu_replicate = "a", _XlaSharding = "{{replicated}, {maximal device=0}}"} : (!t) -> !t loc("pair")
          %edge = "tf.Neg"(%pair) {_tpu_replicate = "a"} : (!t) -> !t loc("edge")
          %other = "tf.Neg"(%edge) {_tpu_replicate = "b"} : (!t) -> !t loc("other")
          %text = "tf.StringLength"(%s) {_tpu_replicate = "a"} : (tensor<!tf_type.string>) -> tensor<i32> loc("text")
          %plain = "tf.Neg"(%other) : (!t) -> !t
          %alone = "tf.Neg"(%x) {_xla_compile_device_type = "TPU"} : (!t) -> !t loc("alone")
          %out:3 = "tf.TPUReplicatedOutput"(%sum) : (!t) -> (!t, !t, !t) loc("many")
          %stray:2 = "tf.TPUReplicatedOutput"(%plain) : (!t) -> (!t, !t) loc("stray")
          return %out#0 : !t
        }"#,
    );
    let found = inspected(&dir, "m.mlir");
    assert_eq!(
        column(&found["errors"], "node"),
        ["few", "packed", "cores", "far", "pair", "edge", "text", "alone", "many", "stray"]
    );
    assert_eq!(column(&found["warnings"], "node"), ["other"]);
    dir.fails(
        1,
        "opt m.mlir -p tf-validate-tpu",
        &["\"few\"", "num_replicas = 2", "names core 2", "2 entries for 1 outputs"],
    );
}

#[test]
fn a_saved_model_shows_its_tag_sets_methods_and_tensors() {
    let dir = workdir_with("session_model");
    let found = inspected(&dir, "model");
    assert_eq!(
        found["meta_graphs"],
        json!([
            {"tags": ["train"], "signatures": [], "is_loaded": false},
            {"tags": ["serve", "cpu"], "signatures": ["embed"], "is_loaded": true},
        ])
    );
    assert_eq!(
        found["signature_names"],
        json!({"embed": {
            "method": "tensorflow/serving/predict",
            "inputs": {"words": "words:0"},
            "outputs": {"calls": "Identity_1:0", "label": "Identity:0", "vectors": "GatherV2:0"},
        }})
    );
    assert_has(
        &dir.succeeds("inspect model"),
        &[
            "tag sets\n  \"train\": no signatures\n  \"serve,cpu\" (loaded): embed\n",
            "output  vectors  float32 [?, 2]  tensor GatherV2:0\n  method  tensorflow/serving/predict\n",
        ],
    );
}

#[test]
fn tensor_names_follow_a_cut_and_are_shown_for_a_tflite_file_where_they_differ() {
    let dir = Workdir::new();
    let names =
        &inspected(&dir, "digits --output-names functional/conv2d/convolution")["signature_names"]["serving_default"];
    assert_eq!((&names["inputs"], &names["outputs"]), (&json!({"image": "serving_default_image:0"}), &json!({})));

    let said = workdir_with("jax_tflite").succeeds("inspect model.tflite");
    assert_has(
        &said,
        &["x         float32 [5, 4]  tensor serving_default_x:0\n", "tensor StatefulPartitionedCall:3\n"],
    );
    assert!(!said.contains("method") && !said.contains("tag sets"), "{said}");

    dir.succeeds("convert digits -o d.tflite");
    assert_eq!(inspected(&dir, "d.tflite")["signature_names"]["serving_default"]["inputs"], json!({"image": "image"}));
    assert_has(&dir.succeeds("inspect d.tflite"), &["image          float32 [?, 8, 8, 1]\n"]);
}

/// The nodes of that type.
fn nodes_of(found: &Value, op: &str) -> Value {
    found["nodes"].as_array().unwrap().iter().filter(|node| node["op"] == op).cloned().collect()
}

#[test]
fn each_call_of_a_function_has_its_own_shapes_flops_and_blockers() {
    let dir = Workdir::new();
    dir.write(
        "m.mlir",
        r#"!any = tensor<*xf32>
        func.func @main(%x: tensor<2x2xf32>, %y: tensor<3x3xf32>) -> (!any, !any) {
          %a = "tf.PartitionedCall"(%x) {f = @square} : (tensor<2x2xf32>) -> !any
          %b = "tf.PartitionedCall"(%y) {f = @square} : (tensor<3x3xf32>) -> !any
          return %a, %b : !any, !any
        }
        func.func private @square(%x: !any) -> !any {
          %y = "tf.MatMul"(%x, %x) : (!any, !any) -> !any loc("product")
          %z = "tf.Frobnicate"(%y) : (!any) -> !any loc("frob")
          return %z : !any
        }"#,
    );
    let found = inspected(&dir, "m.mlir --select *");
    let products = nodes_of(&found, "MatMul");
    assert_eq!(column(&products, "outputs"), [&json!(["float32 [2, 2]"]), &json!(["float32 [3, 3]"])]);
    assert_eq!(column(&products, "flops"), [16, 54]);
    assert_eq!(column(&products, "kind"), ["product", "product"]);
    let unknown = nodes_of(&found, "Frobnicate");
    assert_eq!(column(&unknown, "has_unknown_flops"), [true, true]);
    assert_eq!(column(&products, "has_unknown_flops"), [false, false]);
    assert_eq!(found["blockers"]["tflite"][0]["ids"], json!(column(&unknown, "id")));
}

#[test]
fn no_result_is_given_the_type_of_another() {
    let model = r#"!any = tensor<*xf32>
        func.func @main(%x: tensor<2x5xf32>, %labels: tensor<2xi32>) -> (tensor<*xi32>, !any) {
          %k = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
          %top:2 = "tf.TopKV2"(%x, %k) : (tensor<2x5xf32>, tensor<i32>) -> (!any, tensor<*xi32>)
          %indices = "tf.Identity"(%top#1) : (tensor<*xi32>) -> tensor<*xi32>
          %loss:2 = "tf.SparseSoftmaxCrossEntropyWithLogits"(%x, %labels) : (tensor<2x5xf32>, tensor<2xi32>) -> (!any, !any)
          return %indices, USED : tensor<*xi32>, !any
        }"#;
    let dir = Workdir::new();
    for (used, types) in [("%loss#0", ["float32 [2]", "float32 [*]"]), ("%loss#1", ["float32 [*]", "float32 [2, 5]"])] {
        dir.write("m.mlir", model.replace("USED", used));
        let found = inspected(&dir, "m.mlir --select *");
        assert_eq!(nodes_of(&found, "Identity")[0]["outputs"], json!(["int32 [2, 3]"]));
        assert_eq!(nodes_of(&found, "SparseSoftmaxCrossEntropyWithLogits")[0]["outputs"], json!(types));
    }
}

#[test]
fn of_calls_that_double_at_each_level_only_the_first_are_entered() {
    let level = |at: usize| {
        let callee = at + 1;
        let call = |x: &str| format!(r#""tf.PartitionedCall"({x}) {{f = @f{callee}}} : (!t) -> !t"#);
        let name = if at == 0 { "@main".to_owned() } else { format!("private @f{at}") };
        format!("func.func {name}(%x: !t) -> !t {{\n%a = {}\n%b = {}\nreturn %b : !t\n}}\n", call("%x"), call("%a"))
    };
    let last = "func.func private @f30(%x: !t) -> !t {\n%a = \"tf.Neg\"(%x) : (!t) -> !t\nreturn %a : !t\n}";
    let dir = Workdir::new();
    dir.write("m.mlir", format!("!t = tensor<f32>\n{}{last}", String::from_iter((0..30).map(level))));
    let found = inspected(&dir, "m.mlir --select Neg");
    assert_eq!(column(&found["nodes"], "op"), ["Neg"]);
    assert_has(found["errors"][0]["message"].as_str().unwrap(), &["once its calls are inlined"]);
}

#[test]
fn the_nodes_of_every_format_add_up_to_its_layers_and_leave_its_blockers_as_they_are() {
    let models = [
        ("recurrent", "model"),
        ("features", "model"),
        ("nested", "model"),
        ("marked", "model"),
        ("keras_on_jax", "model"),
        ("jax_generic", "model.mlir"),
        ("jax_tflite", "model.tflite"),
    ];
    for (fixture, model) in models {
        let dir = workdir_with(fixture);
        let plain = inspected(&dir, model);
        let mut numbered = inspected(&dir, &format!("{model} --select *"));
        let total = |rows: &Value| column(rows, "flops").into_iter().filter_map(Value::as_u64).sum::<u64>();
        assert_eq!(total(&numbered["nodes"]), total(&plain["layers"]), "{fixture}");
        for finding in
            numbered["blockers"].as_object_mut().unwrap().values_mut().flat_map(|all| all.as_array_mut().unwrap())
        {
            finding["ids"] = json!([]);
        }
        assert_eq!(numbered["blockers"], plain["blockers"], "{fixture}");
    }
}

#[test]
fn micro_is_blocked_by_just_the_quantised_files_that_convert_refuses() {
    let dir = Workdir::new();
    std::fs::create_dir(dir.path("images")).unwrap();
    dir.write("images/7.png", dir.read("seven.png"));
    for (flags, is_blocked) in [("int8 --uniform --calibration images", false), ("dynamic", true), ("float16", true)] {
        dir.succeeds(&format!("convert digits -o q.tflite --quantize {flags}"));
        let found = inspected(&dir, "q.tflite");
        assert_eq!(found["blockers"]["micro"] != json!([]), is_blocked, "{flags}: {}", found["blockers"]);
        assert_eq!(dir.tfmill("convert q.tflite -o m.tflite --target micro").status != 0, is_blocked, "{flags}");
        let in_layers: u64 = column(&found["layers"], "weight_bytes").into_iter().filter_map(Value::as_u64).sum();
        assert!(in_layers.abs_diff(found["weight_bytes"].as_u64().unwrap()) < 100, "{flags}: {found}");
    }
}

/// What the page is drawn from.
fn page_data(dir: &Workdir, words: &str) -> Value {
    dir.succeeds(&format!("inspect {words} -o graph.html"));
    let page = String::from_utf8(dir.read("graph.html")).unwrap();
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    serde_json::from_str(data).unwrap()
}

#[test]
fn statistics_are_of_the_finite_values() {
    let dir = Workdir::new();
    dir.write(
        "m.mlir",
        DENSE.replace("dense<0.5>", "dense<[[0., 0., 0.], [4., 4., 4.], [-2., 0., 8.], [2., 0x7FC00000, 0x7F800000]]>"),
    );
    let weight = nodes_of(&page_data(&dir, "m.mlir"), "Const")[0]["weight"].take();
    let mut histogram = [0; 32];
    for (bin, count) in [(0, 1), (6, 4), (12, 1), (19, 3), (31, 1)] {
        histogram[bin] = count;
    }
    assert_eq!(
        weight["statistics"],
        json!({"min": -2.0, "max": 8.0, "mean": 2.0, "std": 8f64.sqrt(), "zeros": 4, "non_finite": 2, "histogram": histogram})
    );
    assert_eq!((&weight["shape"], &weight["bytes"]), (&json!([4, 3]), &json!(48)));
}

#[test]
fn statistics_of_huge_values_do_not_overflow() {
    let dir = Workdir::new();
    let values = "[1.5e308, 1.5e308, -0.5e308, -0.5e308]";
    let constant = format!(r#""tf.Const"() {{value = dense<{values}> : tensor<4xf64>}} : () -> tensor<4xf64>"#);
    dir.write(
        "m.mlir",
        format!("func.func @main() -> tensor<4xf64> {{\n%w = {constant}\nreturn %w : tensor<4xf64>\n}}"),
    );
    let statistics = nodes_of(&page_data(&dir, "m.mlir"), "Const")[0]["weight"]["statistics"].take();
    for (name, wanted) in [("mean", 0.5e308), ("std", 1e308)] {
        assert!((statistics[name].as_f64().unwrap() / wanted - 1.0).abs() < 1e-12, "{statistics}");
    }
    assert_eq!((&statistics["histogram"][0], &statistics["histogram"][31]), (&json!(2), &json!(2)));
}

fn largest_weight(data: &Value) -> Value {
    column(&data["nodes"], "weight").into_iter().max_by_key(|weight| weight["bytes"].as_u64()).unwrap().clone()
}

#[test]
fn statistics_are_of_the_numbers_that_quantised_weights_stand_for() {
    let dir = Workdir::new();
    let rows = Vec::from_iter((0..64).map(|row| Vec::from_iter((0..32).map(|at| [-3.0, 1.0][(row + at) % 2]))));
    let model =
        DENSE.replace("dense<0.5>", &format!("dense<{rows:?}>")).replace("4x3x", "64x32x").replace("?x4x", "?x64x");
    dir.write("m.mlir", model);
    for (scheme, words) in [("dynamic", "32 channels along axis 0: scale 0.0236"), ("int4", "4 bits, in 64 blocks")] {
        dir.succeeds(&format!("convert m.mlir -o q.tflite --quantize {scheme}"));
        let weight = largest_weight(&page_data(&dir, "q.tflite"));
        assert_has(weight["quantization"].as_str().unwrap(), &[words]);
        assert_eq!(weight["shape"], json!([32, 64]));
        for (figure, wanted) in [("min", -3.0), ("max", 1.0), ("mean", -1.0), ("std", 2.0)] {
            assert!((weight["statistics"][figure].as_f64().unwrap() - wanted).abs() < 0.2, "{weight}");
        }
    }
}

#[test]
fn the_page_reads_a_checkpoint_and_is_written_without_one() {
    let dir = Workdir::with_examples();
    let variable = largest_weight(&page_data(&dir, "digits"));
    assert_has(variable["variable"].as_str().unwrap(), &["conv2d_1/kernel"]);
    assert_eq!(variable["statistics"], largest_weight(&page_data(&dir, "examples/digits/model.keras"))["statistics"]);

    std::fs::remove_file(dir.path("digits/variables/variables.data-00000-of-00001")).unwrap();
    let data = page_data(&dir, "digits");
    assert_has(data["problems"][0].as_str().unwrap(), &["variables.data-00000-of-00001"]);
    assert!(column(&nodes_of(&data, "VarHandleOp"), "weight").iter().all(|weight| weight.is_null()));
}
