// Running sums along the rows.
// INPUT: dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
// INPUT: dense<[10.0, 20.0]> : tensor<2xf32>
// RESULT: dense<[[11.0, 13.0, 16.0], [24.0, 29.0, 35.0]]> : tensor<2x3xf32>
// RESULT: dense<[16.0, 35.0]> : tensor<2xf32>
func.func @main(%x: tensor<2x3xf32>, %start: tensor<2xf32>) -> (tensor<2x3xf32>, tensor<2xf32>) {
  %0:2 = chlo.scan(%x) inits (%start) dimension=1 attributes {is_associative = true} {
  ^bb0(%input: tensor<2xf32>, %carry: tensor<2xf32>):
    %sum = stablehlo.add %input, %carry : tensor<2xf32>
    stablehlo.return %sum, %sum : tensor<2xf32>, tensor<2xf32>
  } : (tensor<2x3xf32>, tensor<2xf32>) -> (tensor<2x3xf32>, tensor<2xf32>)
  return %0#0, %0#1 : tensor<2x3xf32>, tensor<2xf32>
}

// -----

// From the end of an axis of any length, in the generic form. Each output is the value before the step.
// INPUT: dense<[1, 2, 4]> : tensor<3xi32>
// INPUT: dense<100> : tensor<i32>
// RESULT: dense<[94, 96, 100]> : tensor<3xi32>
// RESULT: dense<93> : tensor<i32>
func.func @main(%x: tensor<?xi32>, %start: tensor<i32>) -> (tensor<?xi32>, tensor<i32>) {
  %0:2 = "chlo.scan"(%x, %start) <{dimension = 0 : i64, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>,
                                   resultSegmentSizes = array<i32: 1, 1>}> ({
  ^bb0(%input: tensor<i32>, %carry: tensor<i32>):
    %rest = stablehlo.subtract %carry, %input : tensor<i32>
    stablehlo.return %carry, %rest : tensor<i32>, tensor<i32>
  }) : (tensor<?xi32>, tensor<i32>) -> (tensor<?xi32>, tensor<i32>)
  return %0#0, %0#1 : tensor<?xi32>, tensor<i32>
}

// -----

// Without an input.
// INPUT: dense<3> : tensor<i32>
// RESULT: dense<[3, 6, 12, 24]> : tensor<4xi32>
func.func @main(%start: tensor<i32>) -> tensor<4xi32> {
  %0:2 = chlo.scan() inits (%start) dimension = 0 attributes {scan_dim_size = 4 : i64} {
  ^bb0(%carry: tensor<i32>):
    %twice = stablehlo.add %carry, %carry : tensor<i32>
    stablehlo.return %carry, %twice : tensor<i32>, tensor<i32>
  } : (tensor<i32>) -> (tensor<4xi32>, tensor<i32>)
  return %0#0 : tensor<4xi32>
}

// -----

// Without a step.
// INPUT: dense<> : tensor<0xi32>
// INPUT: dense<3> : tensor<i32>
// RESULT: dense<> : tensor<0xi32>
// RESULT: dense<3> : tensor<i32>
func.func @main(%x: tensor<0xi32>, %start: tensor<i32>) -> (tensor<0xi32>, tensor<i32>) {
  %0:2 = chlo.scan(%x) inits (%start) dimension = 0 {
  ^bb0(%input: tensor<i32>, %carry: tensor<i32>):
    stablehlo.return %carry, %input : tensor<i32>, tensor<i32>
  } : (tensor<0xi32>, tensor<i32>) -> (tensor<0xi32>, tensor<i32>)
  return %0#0, %0#1 : tensor<0xi32>, tensor<i32>
}

// -----

// FAILS: chlo.scan: its lengths along axis 0 differ: [3, 2]
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %0 = chlo.scan(%x) inits () dimension = 0 attributes {scan_dim_size = 2 : i64} {
  ^bb0(%input: tensor<i32>):
    stablehlo.return %input : tensor<i32>
  } : (tensor<3xi32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}

// -----

// FAILS: chlo.scan: its body gives slices of shape [2], which do not make a tensor<4x3xi32>
func.func @main(%x: tensor<2x3xi32>) -> tensor<4x3xi32> {
  %0 = chlo.scan(%x) inits () dimension = 1 {
  ^bb0(%input: tensor<2xi32>):
    stablehlo.return %input : tensor<2xi32>
  } : (tensor<2x3xi32>) -> tensor<4x3xi32>
  return %0 : tensor<4x3xi32>
}
