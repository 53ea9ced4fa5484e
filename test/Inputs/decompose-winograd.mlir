// Has mlir-opt rewrite the Winograd ops as loops of small matmuls.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %all = transform.structured.match ops{[
      "linalg.winograd_filter_transform", "linalg.winograd_input_transform", "linalg.winograd_output_transform"
    ]} in %root : (!transform.any_op) -> !transform.any_op
    transform.foreach %all : !transform.any_op {
    ^bb0(%op: !transform.any_op):
      transform.structured.decompose_winograd_op %op : (!transform.any_op) -> !transform.any_op
    }
    transform.yield
  }
}
