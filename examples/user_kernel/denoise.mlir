// Converts an image to floats, filters it with the HIP kernel in median.hip, and squares the outcome.
func.func private @median(tensor<?x?x?xf32>, index, index, index) -> tensor<?x?x?xf32> attributes {rcc.kernel = {
  object = "median.co",
  workgroup_size = [16, 4],
  workgroups = affine_map<(planes, height, width) -> (width ceildiv 16, height ceildiv 4, planes)>,
  result_sizes = affine_map<(planes, height, width) -> (planes, height, width)>}}

func.func @main(%bytes: tensor<?x?x?xi8>) -> tensor<?x?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %planes = tensor.dim %bytes, %c0 : tensor<?x?x?xi8>
  %height = tensor.dim %bytes, %c1 : tensor<?x?x?xi8>
  %width = tensor.dim %bytes, %c2 : tensor<?x?x?xi8>
  %image = arith.uitofp %bytes : tensor<?x?x?xi8> to tensor<?x?x?xf32>
  %filtered = call @median(%image, %planes, %height, %width) : (tensor<?x?x?xf32>, index, index, index) -> tensor<?x?x?xf32>
  %squared = arith.mulf %filtered, %filtered : tensor<?x?x?xf32>
  return %squared : tensor<?x?x?xf32>
}
