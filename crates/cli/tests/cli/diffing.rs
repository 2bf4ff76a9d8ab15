//! `diff`.

use crate::{Desk, assert_has};

#[test]
fn a_model_and_its_conversion_answer_the_same() {
    let desk = Desk::new();
    desk.succeeds("convert digits -o d.tflite");
    assert_has(
        &desk.succeeds("diff digits d.tflite"),
        &["signatures are the same", "tfl.conv_2d", "generated", "same    probabilities"],
    );
    assert_has(&desk.succeeds("diff d.tflite digits --input seven.png"), &["given inputs of shapes [[1, 8, 8, 1]]"]);
}

#[test]
fn the_first_tensor_that_differs_is_named() {
    let desk = Desk::new();
    let model = |size: &str, middle: &str| {
        format!(
            r#"func.func @main(%x: tensor<{size}x3xf32>) {{
          %a = core.exp(%x) loc("first")  %b = core.{middle}(%a) loc("middle")  %c = core.sin(%b) loc("last")  core.yield(%c) }}"#
        )
    };
    desk.write("a.mlir", model("?", "tanh"));
    desk.write("b.mlir", model("4", "sigmoid"));
    let outcome = desk.tfmill("diff a.mlir b.mlir");
    assert_eq!(outcome.status, 1);
    assert_has(
        &outcome.out,
        &["- serving_default input arg0: float32 [?, 3]", "+ serving_default input arg0: float32 [4, 3]"],
    );
    assert_has(
        &outcome.out,
        &["1      0  core.tanh", "[[4, 3]]", "DIFFERS result0", "differs is from node \"middle\""],
    );
    desk.succeeds("diff a.mlir b.mlir --tolerance 0.9");
    desk.fails(1, "diff a.mlir digits", &["no inputs fit both models", "[?, 8, 8, 1]"]);
}

#[test]
fn an_output_that_is_lost_is_a_difference() {
    let desk = Desk::new();
    desk.write_identity("tensor<2xf32>");
    desk.write("two.mlir", "func.func @main(%x: tensor<2xf32>) { core.yield(%x, %x) }");
    let outcome = desk.tfmill("diff two.mlir model.mlir");
    assert_eq!(outcome.status, 1);
    assert_has(&outcome.out, &["MISSING result1"]);
}
