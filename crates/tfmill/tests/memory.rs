//! The limit on memory holds for a whole process, so its test has one of its own.

use tfmill::{ErrorKind, Model, Tensor, Tensors, set_max_memory};

/// Each grows with `%n`: an output, an arena, a string and a list of scalars.
const GROWING: [(&str, i32, i32); 4] = [
    ("%s = core.stack(%n, %n) {axis = 0}  %y = core.broadcast_to(%x, %s)", 100, 4000),
    (
        "%s = core.stack(%n, %n) {axis = 0}  %b = core.broadcast_to(%x, %s)  %p = core.softmax(%b)
         %all = core.constant dense<[0, 1]> : tensor<2xi32>  %y = core.reduce(%p, %all) {kind = \"sum\"}",
        100,
        4000,
    ),
    (
        "%a = core.constant dense<\"a\"> : tensor<!tf_type.string>
         %i, %y = core.while(%zero, %a) ({ ^bb0(%j: tensor<i32>, %t: tensor<!tf_type.string>):
           %go = core.less(%j, %n)  core.yield(%go) }, { ^bb0(%j: tensor<i32>, %t: tensor<!tf_type.string>):
           %k = core.add(%j, %one)  %u = core.add(%t, %t)  core.yield(%k, %u) })",
        10,
        27,
    ),
    (
        "%any = core.constant dense<-1> : tensor<i32>  %a = core.list_new(%zero, %any) {dtype = f32}
         %i, %l = core.while(%zero, %a) ({ ^bb0(%j: tensor<i32>, %t: !core.list<?, tensor<*xf32>>):
           %go = core.less(%j, %n)  core.yield(%go) }, { ^bb0(%j: tensor<i32>, %t: !core.list<?, tensor<*xf32>>):
           %k = core.add(%j, %one)  %f = core.cast(%j) {to = f32}  %u = core.list_set(%t, %j, %f) {grow = true}
           core.yield(%k, %u) })
         %y = core.list_get(%l, %one, %any)",
        10,
        1_000_000,
    ),
];

#[test]
fn a_call_past_the_limit_fails_and_the_next_one_works() {
    let folder = tempfile::tempdir().unwrap();
    set_max_memory(Some(4 << 20));
    for (body, small, large) in GROWING {
        let text = format!(
            "func.func @main(%x: tensor<f32>, %n: tensor<i32>) {{
               %zero = core.constant dense<0> : tensor<i32>  %one = core.constant dense<1> : tensor<i32>
               {body}  core.yield(%y) }}"
        );
        std::fs::write(folder.path().join("m.mlir"), text).unwrap();
        let model = Model::load(folder.path().join("m.mlir")).unwrap();
        let run =
            |n| model.run(&Tensors::from([("arg0".into(), Tensor::scalar(1f32)), ("arg1".into(), Tensor::scalar(n))]));
        let expected = run(small).unwrap();
        for _ in 0..3 {
            let error = run(large).unwrap_err();
            assert!(error.kind() == ErrorKind::Execution && error.to_string().contains("out of memory"), "{error}");
        }
        assert_eq!(run(small).unwrap(), expected);
    }

    // Weights are packed at the first call, which may be the one that lacks memory.
    let inputs = Tensors::from([("image".into(), Tensor::new(&[1, 8, 8, 1], vec![0f32; 64]).unwrap())]);
    for limit in [100, 20_000] {
        let model = Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/digits/model")).unwrap();
        model.prepare(None).unwrap();
        set_max_memory(Some(limit));
        assert_eq!(model.run(&inputs).unwrap_err().kind(), ErrorKind::Execution);
        set_max_memory(None);
        assert_eq!(model.run(&inputs).unwrap()["probabilities"].shape(), [1, 10]);
    }
    let too_large = tfmill_tensor::try_with_capacity::<u8>(1 << 44).unwrap_err();
    assert!(too_large.to_string().contains("the machine has"), "{too_large}");
}
