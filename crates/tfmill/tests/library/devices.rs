//! The PJRT back end, on OpenXLA's plugin for the CPU. `scripts/test` installs that, and runs these.

use std::time::{Duration, Instant};

use tfmill::{Compile, Counts, DType, ErrorKind, LoadOptions, Model, Session, Tensor, Tensors};

use crate::{assert_close, digits, floats, from_text, in_repository, noise, one};

fn options(compile: Compile) -> LoadOptions {
    let mut options = LoadOptions::default();
    // Not the plugin's first device, so that its number matters.
    options.device = Some("xla-cpu:1".into());
    options.compile = compile;
    options
}

fn on_device(text: &str) -> Model {
    Model::from_bytes(text.to_owned(), &options(Compile::Always)).unwrap()
}

fn digits_on_device(compile: Compile) -> Model {
    Model::load_with(in_repository("examples/digits/model"), &options(compile)).unwrap()
}

fn images(count: usize) -> Tensors {
    one("image", noise(&[count, 8, 8, 1], 255.0))
}

fn counts(model: &Model) -> Counts {
    model.counts(None).unwrap()
}

fn ints(shape: &[usize], values: &[i32]) -> Tensors {
    one("arg0", Tensor::new(shape, values.to_vec()).unwrap())
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn weights_are_uploaded_once_for_all_shapes() {
    let model = digits_on_device(Compile::Always);
    model.compile_for(None, &images(2)).unwrap();
    let weights = counts(&model).bytes_to_device;
    assert!(weights > 20_000);
    for count in [2, 3, 2] {
        let [found, expected] = [&model, &digits()].map(|model| model.run(&images(count)).unwrap());
        assert_close(&found["probabilities"], &expected["probabilities"]);
    }
    let Counts { launches, compiles, fallbacks, bytes_to_device, bytes_from_device, .. } = counts(&model);
    assert_eq!([launches, compiles, fallbacks], [3, 2, 0]);
    assert_eq!([bytes_to_device - weights, bytes_from_device], [7 * 64 * 4, 7 * 10 * 4]);
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn calls_do_not_wait_for_compilations_and_rare_shapes_get_none() {
    let model = digits_on_device(Compile::Auto);
    (1..=20).for_each(|count| drop(model.run(&images(count)).unwrap()));
    let Counts { launches, compiles, fallbacks, .. } = counts(&model);
    assert_eq!([launches, compiles, fallbacks], [0, 1, 20]);
    let start = Instant::now();
    while counts(&model).launches == 0 {
        assert!(start.elapsed() < Duration::from_secs(120), "the compilation never ended");
        std::thread::sleep(Duration::from_millis(20));
        model.run(&images(7)).unwrap();
    }
    assert_eq!(counts(&model).compiles, 2);

    let never = digits_on_device(Compile::Never);
    (0..3).for_each(|_| drop(never.run(&images(1)).unwrap()));
    assert_eq!([counts(&never).compiles, counts(&never).fallbacks], [0, 3]);
}

/// Adds a row of a table to two totals.
const TOTALS: &str = r#"
"tfmill.variable"() {name = "a", type = tensor<2xf32>, value = dense<0.0> : tensor<2xf32>} : () -> ()
"tfmill.variable"() {name = "b", type = tensor<2xf32>, value = dense<0.0> : tensor<2xf32>} : () -> ()
func.func @main(%row: tensor<i32>) {
  %table = core.constant dense<[[1.0, 2.0], [10.0, 20.0]]> : tensor<2x2xf32>
  %axis = core.constant dense<0> : tensor<i32>
  %step = core.gather(%table, %row, %axis)
  %a = core.variable() {name = "a", ty = tensor<2xf32>}
  %b = core.variable() {name = "b", ty = tensor<2xf32>}
  %old_a = core.read(%a) {ty = tensor<2xf32>}
  %old_b = core.read(%b) {ty = tensor<2xf32>}
  %new_a = core.add(%old_a, %step)
  %new_b = core.sub(%old_b, %step)
  core.assign(%a, %new_a)
  core.assign(%b, %new_b)
  return %step : tensor<*xf32>
}"#;

fn add_row(session: &Session, row: i32) -> tfmill::Result<Tensors> {
    session.run(&ints(&[], &[row]))
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn variables_stay_on_the_device_and_are_donated() {
    let model = on_device(TOTALS);
    (0..5).for_each(|_| drop(add_row(model.default_session(), 1).unwrap()));
    let Counts { donations, bytes_to_device, bytes_from_device, .. } = counts(&model);
    // The first values and each index go there. Each output and each verdict come back.
    assert_eq!([donations, bytes_to_device, bytes_from_device], [2 * 4, 16 + 5 * 4, 5 * (8 + 1)]);
    assert_eq!(floats(&model.variable("a").unwrap()), [50.0, 100.0]);
    model.assign("a", &Tensor::vector([1f32, 1.0])).unwrap();
    add_row(model.default_session(), 0).unwrap();
    let copy = Model::from_bytes(model.to_bytes().unwrap(), &LoadOptions::default()).unwrap();
    assert_eq!(floats(&copy.variable("a").unwrap()), [2.0, 3.0]);
    assert_eq!(floats(&copy.variable("b").unwrap()), [-51.0, -102.0]);
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn donating_loses_nothing_that_a_failure_a_fork_or_a_refusal_needs() {
    let model = on_device(TOTALS);
    let session = model.session();
    add_row(&session, 0).unwrap();
    assert!(add_row(&session, 2).unwrap_err().to_string().contains("index 2 is not in [0, 2)"));
    assert_eq!(counts(&model).donations, 2);
    add_row(&session, 0).unwrap();
    let fork = session.fork().unwrap();
    session.call_and_keep_if(None, &ints(&[], &[1]), &Default::default(), |_| false).unwrap();
    for _ in 0..2 {
        add_row(&session, 0).unwrap();
    }
    for _ in 0..2 {
        add_row(&fork, 1).unwrap();
    }
    assert_eq!(floats(&session.variable("a").unwrap()), [4.0, 8.0]);
    assert_eq!(floats(&fork.variable("a").unwrap()), [22.0, 44.0]);
    assert_eq!(counts(&model).donations, 8);
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn readers_see_whole_calls_while_others_donate() {
    let model = on_device(TOTALS);
    let session = model.default_session();
    std::thread::scope(|scope| {
        let writers = [(); 2].map(|()| scope.spawn(|| (0..300).for_each(|_| drop(add_row(session, 0).unwrap()))));
        while writers.iter().any(|writer| !writer.is_finished()) {
            session.variable("a").unwrap();
            let fork = session.fork().unwrap();
            std::thread::sleep(Duration::from_millis(1));
            let [a, b] = ["a", "b"].map(|name| floats(&fork.variable(name).unwrap())[0]);
            assert_eq!(a, -b);
        }
    });
    assert_eq!(floats(&model.variable("b").unwrap()), [-600.0, -1200.0]);
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn what_the_cpu_rejects_is_the_same_error_on_a_device() {
    let in_a_loop = r#"%n, %y = core.while(%zero, %x) ({
        ^bb0(%a: tensor<i32>, %b: tensor<3xi32>):
          %go = core.less(%a, %i)
          core.yield(%go)
        }, {
        ^bb0(%c: tensor<i32>, %d: tensor<3xi32>):
          %item = core.gather(%x, %c, %zero)
          %sum = core.add(%d, %item)
          %next = core.add(%c, %unit)
          core.yield(%next, %sum)
        })"#;
    let cases = [
        ("%y = core.gather(%x, %i, %zero)", 2, vec![3, -1]),
        ("%y = core.gather_nd(%x, %v)", 2, vec![3, -1]),
        ("%y = core.scatter_nd(%x, %v, %i) {combine = \"add\"}", 0, vec![3, -1]),
        ("%y = core.slice(%x, %v, %ones)", 2, vec![3, -1]),
        ("%y = core.strided_slice(%x, %v, %v, %ones) {masks = {shrink = 1}}", -3, vec![3, -4]),
        ("%y = core.segment(%ones, %v, %unit) {combine = \"add\"}", -1, vec![1]),
        ("%y = core.floor_div(%x, %i)", -2, vec![0]),
        ("%l = core.list_from_tensor(%x)\n %y = core.list_get(%l, %i, %any)", 1, vec![3, -1]),
        ("%c = core.less(%i, %unit)\n core.assert(%c, %i) {message = \"big\"}\n %y = core.add(%x, %i)", 0, vec![1]),
        (in_a_loop, 3, vec![4]),
    ];
    for (ops, good, bad) in cases {
        let text = format!(
            "func.func @main(%i: tensor<i32>) {{
              %x = core.constant dense<[5, 6, 7]> : tensor<3xi32>
              %zero = core.constant dense<0> : tensor<i32>
              %unit = core.constant dense<1> : tensor<i32>
              %any = core.constant dense<-1> : tensor<i32>
              %ones = core.constant dense<1> : tensor<1xi32>
              %v = core.reshape(%i, %ones)
              {ops}
              return %y : tensor<*xi32>
            }}"
        );
        let device = on_device(&text);
        let cpu = Model::from_bytes(text, &LoadOptions::default()).unwrap();
        assert_eq!(device.run(&ints(&[], &[good])).unwrap(), cpu.run(&ints(&[], &[good])).unwrap(), "{ops}");
        assert_eq!([counts(&device).launches, counts(&device).fallbacks], [1, 0], "{ops}");
        for index in bad {
            let [found, expected] = [&device, &cpu].map(|model| model.run(&ints(&[], &[index])).unwrap_err());
            assert_eq!(found.kind(), ErrorKind::Execution, "{ops}");
            assert_eq!(found.to_string(), expected.to_string());
        }
    }
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn the_last_of_several_updates_to_one_place_stays() {
    let model = on_device(
        r#"func.func @main(%places: tensor<4x1xi32>) {
          %x = core.constant dense<0.0> : tensor<3x2xf32>
          %updates = core.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]> : tensor<4x2xf32>
          %y = core.scatter_nd(%x, %places, %updates) {combine = "replace"}
          return %y : tensor<*xf32>
        }"#,
    );
    let outputs = model.run(&ints(&[4, 1], &[2, 0, 2, 0])).unwrap();
    assert_eq!(floats(&outputs["result0"]), [7.0, 8.0, 0.0, 0.0, 5.0, 6.0]);
    assert_eq!(counts(&model).launches, 1);
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn host_ops_run_between_launches_and_only_their_values_move() {
    let text = r#"func.func @main(%x: tensor<64x64xf32>) {
      %zero = core.constant dense<0> : tensor<i32>
      %product = core.matmul(%x, %x)
      %sums = core.reduce(%product, %zero) {kind = "sum"}
      %text = core.format(%sums) {precision = 0, width = -1, flag = ""}
      %lengths = core.string_length(%text)
      %scales = core.cast(%lengths) {to = f32}
      %scaled = core.mul(%product, %scales)
      %y = core.matmul(%scaled, %product)
      return %y : tensor<*xf32>
    }"#;
    let model = on_device(text);
    let inputs = one("arg0", noise(&[64, 64], 1.0));
    assert_close(&model.run(&inputs).unwrap()["result0"], &from_text(text).run(&inputs).unwrap()["result0"]);
    let Counts { launches, bytes_to_device, bytes_from_device, .. } = counts(&model);
    assert_eq!([launches, bytes_to_device, bytes_from_device], [2, 65 * 64 * 4, 65 * 64 * 4]);
    assert!(model.plan(None, &inputs).unwrap().lines().nth(1).unwrap().ends_with("it works on strings"));
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn little_work_between_host_ops_gets_no_launch() {
    let light_stage = |at: usize| {
        format!(
            "%text{at} = core.format(%v{at}) {{precision = 0, width = -1, flag = \"\"}}
            %lengths{at} = core.string_length(%text{at})
            %scales{at} = core.cast(%lengths{at}) {{to = f32}}
            %v{} = core.mul(%v{at}, %scales{at})
            ",
            at + 1
        )
    };
    let light_stages = String::from_iter((0..6).map(light_stage));
    let text = format!(
        "func.func @main(%x: tensor<4x4xf32>) {{
          %v0 = core.matmul(%x, %x)
          {light_stages}
          %y = core.matmul(%v6, %v6)
          return %y : tensor<*xf32>
        }}"
    );
    let model = on_device(&text);
    let inputs = one("arg0", Tensor::new(&[4, 4], vec![2f32; 16]).unwrap());
    assert_eq!(model.run(&inputs).unwrap(), from_text(&text).run(&inputs).unwrap());
    assert_eq!(counts(&model).launches, 2);
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn a_model_with_nothing_to_offload_runs() {
    let model = on_device(
        "func.func @main(%x: tensor<!tf_type.string>) {\n %y = core.string_length(%x)\n return %y : tensor<*xi32>\n}",
    );
    let inputs = one("arg0", Tensor::scalar(tfmill::Bytes::from("mill")));
    assert_eq!(model.run(&inputs).unwrap()["result0"], Tensor::scalar(4));
    assert_eq!([counts(&model).launches, counts(&model).fallbacks], [0, 1]);
    assert!(model.plan(None, &inputs).unwrap().starts_with("on the CPU, as no part of it runs on the device"));
}

#[test]
#[ignore = "needs `pip install xla-cpu-pjrt`"]
fn running_out_of_memory_on_the_device_fails_one_call() {
    let model = on_device(
        "func.func @main(%x: tensor<?x1xf32>) {
          %square = core.matmul(%x, %x) {transpose_b = true}
          %bent = core.tanh(%square)
          %y = core.matmul(%bent, %bent)
          return %y : tensor<*xf32>
        }",
    );
    let call = |rows| model.run(&one("arg0", Tensor::zeros(DType::F32, &[rows, 1]).unwrap()));
    // No address space has room for this square.
    let error = call(1 << 24).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert!(error.to_string().contains("on the device"), "{error}");
    assert_eq!(floats(&call(2).unwrap()["result0"]), [0.0; 4]);
}
