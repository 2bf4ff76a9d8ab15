//! Models that are very long, deep or wide.

use crate::{Workdir, assert_has};

fn repeated(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|at| line(at, at + 1) + "\n").collect()
}

fn workdir_with_text(text: &str) -> Workdir {
    let dir = Workdir::new();
    dir.write("m.mlir", text);
    dir
}

/// Functions `f0` to `f{count}`, of which each but the last has `body` around calls of the next.
fn calling(count: usize, body: impl Fn(&str) -> String) -> Workdir {
    let head = |at| format!("func.func {} @f{at}(%c: tensor<i1>) -> tensor<i1>", if at == 0 { "" } else { "private" });
    let call = |next| format!("func.call @f{next}(%c) : (tensor<i1>) -> tensor<i1>");
    let all = repeated(count, |at, next| format!("{} {{ {} }}", head(at), body(&call(next))));
    workdir_with_text(&format!("{all}{} {{ core.yield(%c) }}", head(count)))
}

#[test]
fn calls_that_multiply_or_nest_are_refused_before_they_are_inlined() {
    let doubling = calling(50, |call| format!("%a = {call}  %b = {call}  %r = core.and(%a, %b)  core.yield(%r)"));
    doubling.fails(1, "run m.mlir -i arg0=true", &["more than 20000000 ops"]);
    let branch = |inner, at| format!("%r{at} = core.if(%c) ({{ {inner} }}, {{ core.yield(%c) }})  core.yield(%r{at})");
    let nesting = calling(20, |call| (0..20).fold(format!("%r = {call}  core.yield(%r)"), branch));
    nesting.fails(1, "run m.mlir -i arg0=true", &["nest more than 100 deep"]);
}

#[test]
fn loops_whose_shapes_grow_may_nest_deeply() {
    let nest = |inner: String, at: usize| {
        let part = at.checked_sub(1).map_or("%x".into(), |below| format!("%w{below}"));
        format!(
            "%w{at} = core.while(%x) ({{ ^bb0(%p{at}: tensor<?xf32>): core.yield(%c) }},
               {{ ^bb0(%a{at}: tensor<?xf32>): {inner}  %n{at} = core.concat(%a{at}, {part}, %z)  core.yield(%n{at}) }})"
        )
    };
    let dir = workdir_with_text(&format!(
        "func.func @main(%c: tensor<i1>, %x: tensor<1xf32>) {{
           %z = core.constant dense<0> : tensor<i32>  {}  core.yield(%w39) }}",
        (0..40).fold(String::new(), nest)
    ));
    assert_has(&dir.succeeds("run m.mlir -i arg0=false -i arg1=[7]"), &["[7"]);
}

#[test]
fn a_rank_cannot_double_without_end() {
    let dir = workdir_with_text(&format!(
        "func.func @main(%g0: tensor<1x1xi32>) {{ %z = core.constant dense<0> : tensor<i32>  {}  core.yield(%g40) }}",
        repeated(40, |at, next| format!("%g{next} = core.gather(%g{at}, %g{at}, %z) {{batch_dims = 0}}"))
    ));
    dir.fails(1, "inspect m.mlir", &["cannot have 257 axes"]);
}

#[test]
fn a_choice_among_many_converts() {
    let branch = |at| format!("{{ %c{at} = core.constant dense<{at}> : tensor<i32>  core.yield(%c{at}) }}");
    let branches = Vec::from_iter((0..200).map(branch)).join(", ");
    let dir = workdir_with_text(&format!(
        "func.func @main(%i: tensor<i32>) {{ %r = core.case(%i) ({branches})  core.yield(%r) }}"
    ));
    dir.succeeds("convert m.mlir -o m.tflite");
    for (index, taken) in [(0, 0), (77, 77), (199, 199), (200, 199), (-1, 199)] {
        assert_has(&dir.succeeds(&format!("run m.tflite -i arg0={index}")), &[&format!("\n  {taken}\n")]);
    }
}

#[test]
fn a_default_of_another_type_than_its_table_is_refused() {
    let dir = Workdir::new();
    let text = r#""tfmill.initializer"() {function = @init} : () -> ()
        func.func private @init() {
          %keys = core.constant dense<[3, 7]> : tensor<2xi32>
          %values = core.constant dense<[1.0, 2.0]> : tensor<2xf16>
          %table = core.table() {name = "t", key = i32, value = f32}
          core.table_insert(%table, %keys, %values)
          core.yield()
        }
        func.func @main(%x: tensor<5xi32>) {
          %default = core.constant dense<-1.0> : tensor<f32>
          %table = core.table() {name = "t", key = i32, value = f32}
          %y = core.table_find(%table, %x, %default)
          core.yield(%y)
        }"#;
    dir.write("m.mlir", text);
    dir.fails(1, "convert m.mlir -o m.tflite --no-verify", &["holds float16, but the default value is float32"]);
}

#[test]
fn long_chains_do_not_use_up_the_stack() {
    let strings = workdir_with_text(&format!(
        "func.func @main(%i: tensor<2xi32>, %c: tensor<2xi1>) {{ %z = core.constant dense<0> : tensor<i32>
           %s0 = core.constant dense<[\"a\", \"b\"]> : tensor<2x!tf_type.string>
           {}  %r = core.select(%c, %s8000, %s0)  core.yield(%r) }}",
        repeated(8000, |at, next| format!("%s{next} = core.gather(%s{at}, %i, %z) {{batch_dims = 0}}"))
    ));
    strings.succeeds_on_a_small_stack("convert m.mlir -o m.tflite --no-verify");
    let casts = workdir_with_text(&format!(
        "func.func @main(%x0: tensor<2xi32>) {{ {}  core.yield(%x8000) }}",
        repeated(8000, |at, next| format!("%x{next} = core.cast(%x{at}) {{to = i32}}"))
    ));
    casts.succeeds_on_a_small_stack("convert m.mlir -o copy.mlir");
    let islands = workdir_with_text(&format!(
        "func.func @main(%x: tensor<f32>) {{ tf_executor.graph {{
           %v0:2 = tf_executor.island wraps \"tf.Neg\"(%x) {{_tpu_replicate = \"c\"}} : (tensor<f32>) -> tensor<f32>
           {}  tf_executor.fetch }}  return }}",
        repeated(8000, |at, next| format!(
            "%v{next}:2 = tf_executor.island {{ tf_executor.yield %v{at}#0 : tensor<f32> }}"
        ))
    ));
    islands.succeeds_on_a_small_stack("opt m.mlir --pass tf-validate-tpu -o copy.mlir");
}

impl Workdir {
    #[track_caller]
    fn succeeds_on_a_small_stack(&self, line: &str) {
        let script = format!("ulimit -s 1024; exec '{}' {line}", env!("CARGO_BIN_EXE_tfmill"));
        let output =
            std::process::Command::new("sh").args(["-c", &script]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }
}

#[test]
fn constants_that_differ_only_in_the_middle_stay_apart_and_twins_merge() {
    let row =
        |at: usize| Vec::from_iter((0..200).map(|place| if place == 70 + at % 20 { "1" } else { "0" })).join(", ");
    let step = |at, next| {
        format!("%c{at} = core.constant dense<[{}]> : tensor<200xi32>  %x{next} = core.add(%x{at}, %c{at})", row(at))
    };
    let dir = workdir_with_text(&format!(
        "func.func @main(%x0: tensor<200xi32>) {{ {}  core.yield(%x40) }}",
        repeated(40, step)
    ));
    assert_eq!(dir.succeeds("opt m.mlir --pass merge-duplicates").matches("core.constant").count(), 20);
}

#[test]
fn a_very_long_name_is_shown() {
    let name = "n".repeat(70_000);
    let dir = workdir_with_text(&format!(
        "func.func @main(%x: tensor<f32> {{tfmill.name = \"{name}\"}}) {{ core.yield(%x) }}"
    ));
    assert_has(&dir.succeeds("inspect m.mlir"), &[&name]);
}

#[test]
fn nested_short_loops_are_unrolled_for_a_microcontroller() {
    let nest = |inner: String, at: usize| {
        let start = if at == 2 { "%x".into() } else { format!("%b{}", at + 1) };
        let result = at.checked_sub(1).map_or("%e".into(), |below| format!("%y{below}"));
        format!(
            "%i{at}, %y{at} = core.while(%zero, {start})
               ({{ ^bb0(%p{at}: tensor<i32>, %q{at}: tensor<3xf32>): %m{at} = core.less(%p{at}, %count)  core.yield(%m{at}) }},
                {{ ^bb0(%a{at}: tensor<i32>, %b{at}: tensor<3xf32>): %n{at} = core.add(%a{at}, %one)  {inner}
                   core.yield(%n{at}, {result}) }})"
        )
    };
    let dir = workdir_with_text(&format!(
        "func.func @main(%x: tensor<3xf32>) {{ %zero = core.constant dense<0> : tensor<i32>
           %one = core.constant dense<1> : tensor<i32>  %count = core.constant dense<18> : tensor<i32>
           {}  core.yield(%y2) }}",
        (0..3).fold("%e = core.sin(%b0)".into(), nest)
    ));
    dir.succeeds("convert m.mlir -o m.tflite --target micro");
}
