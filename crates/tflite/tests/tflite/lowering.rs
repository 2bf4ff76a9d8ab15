//! Operators in forms that tfmill reads, but never writes. The expected values are LiteRT's.

use tfmill_tflite::TO_CORE;

use super::{COMPARISON, parse, run};

fn assert_means(operators: &str, core: &str) {
    COMPARISON.compare(&parse(core), &run(parse(operators), &[TO_CORE]).unwrap()).unwrap();
}

#[test]
fn a_hybrid_embedding_declared_as_uint8_holds_signed_bytes() {
    let operators = r#"func.func @main(%ids: tensor<16xi32>) -> tensor<16x1xf32> {
      %table = "tfl.pseudo_const"() {value = dense<[[0], [1], [255], [128], [127]]> : tensor<5x1xui8>}
        : () -> tensor<5x1x!quant.uniform<u8:f32, 0.5>>
      %rows = "tfl.embedding_lookup"(%ids, %table)
        : (tensor<16xi32>, tensor<5x1x!quant.uniform<u8:f32, 0.5>>) -> tensor<16x1xf32>
      return %rows : tensor<16x1xf32>
    }"#;
    let core = r#"func.func @main(%ids: tensor<16xi32>) {
      %table = core.constant dense<[[0.0], [0.5], [-0.5], [-64.0], [63.5]]> : tensor<5x1xf32>
      %axis = core.constant dense<0> : tensor<i32>
      %rows = core.gather(%table, %ids, %axis)
      core.yield(%rows)
    }"#;
    assert_means(operators, core);
}

#[test]
fn an_op_that_moves_bytes_ignores_a_change_of_scale() {
    let operators = r#"func.func @main() -> tensor<1x2x2x1x!quant.uniform<i8:f32, 0.25:-7>> {
      %x = "tfl.pseudo_const"() {value = dense<[[[[100, -50, 3, 0]]]]> : tensor<1x1x1x4xi8>}
        : () -> tensor<1x1x1x4x!quant.uniform<i8:f32, 0.1:3>>
      %y = "tfl.depth_to_space"(%x) {block_size = 2}
        : (tensor<1x1x1x4x!quant.uniform<i8:f32, 0.1:3>>) -> tensor<1x2x2x1x!quant.uniform<i8:f32, 0.25:-7>>
      return %y : tensor<1x2x2x1x!quant.uniform<i8:f32, 0.25:-7>>
    }"#;
    let core = r#"func.func @main() {
      %y = core.constant dense<[[[[100], [-50]], [[3], [0]]]]> : tensor<1x2x2x1xi8>
      core.yield(%y)
    }"#;
    assert_means(operators, core);
}
