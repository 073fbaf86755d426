// The shaders of f32.wgsl, with f16 in memory and f32 sums. f16.toml runs them.
enable f16;

struct Sizes {
  rows: u32,
  width: u32,
  classes: u32,
}

@group(0) @binding(0) var<storage, read> source: array<f16>;
@group(0) @binding(1) var<storage, read> weight: array<f16>;
@group(0) @binding(2) var<storage, read> bias: array<f16>;
@group(0) @binding(3) var<storage, read_write> result: array<f16>;
@group(0) @binding(4) var<uniform> sizes: Sizes;

const LANES = 32u;
const TILE = 8u;

var<workgroup> partial: array<f32, LANES>;
var<workgroup> left: array<array<f16, TILE>, TILE>;
var<workgroup> right: array<array<f16, TILE>, TILE>;

// The sum or the maximum of one value from each lane.
fn reduce(lane: u32, value: f32, takes_maximum: bool) -> f32 {
  partial[lane] = value;
  for (var half = LANES / 2u; half > 0u; half /= 2u) {
    workgroupBarrier();
    if lane < half {
      let pair = vec2f(partial[lane], partial[lane + half]);
      partial[lane] = select(pair.x + pair.y, max(pair.x, pair.y), takes_maximum);
    }
  }
  return workgroupUniformLoad(&partial[0]);
}

// A workgroup for each row.
@compute @workgroup_size(LANES)
fn layer_norm(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let row = group.x * sizes.width;
  var sum = 0.0;
  for (var i = lane; i < sizes.width; i += LANES) {
    sum += f32(source[row + i]);
  }
  let mean = reduce(lane, sum, false) / f32(sizes.width);
  var squares = 0.0;
  for (var i = lane; i < sizes.width; i += LANES) {
    let centred = f32(source[row + i]) - mean;
    squares += centred * centred;
  }
  let scale = inverseSqrt(reduce(lane, squares, false) / f32(sizes.width) + 1e-5);
  for (var i = lane; i < sizes.width; i += LANES) {
    result[row + i] = f16((f32(source[row + i]) - mean) * scale * f32(weight[i]) + f32(bias[i]));
  }
}

// A workgroup for each tile of the result. The tiles of the operands are padded with zeros.
@compute @workgroup_size(TILE, TILE)
fn matmul(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) at: vec3u) {
  var sum = 0.0;
  for (var start = 0u; start < sizes.width; start += TILE) {
    left[at.y][at.x] = 0.0;
    right[at.y][at.x] = 0.0;
    if id.y < sizes.rows && start + at.x < sizes.width {
      left[at.y][at.x] = source[id.y * sizes.width + start + at.x];
    }
    if id.x < sizes.classes && start + at.y < sizes.width {
      right[at.y][at.x] = weight[(start + at.y) * sizes.classes + id.x];
    }
    workgroupBarrier();
    for (var k = 0u; k < TILE; k++) {
      sum += f32(left[at.y][k]) * f32(right[k][at.x]);
    }
    workgroupBarrier();
  }
  if id.y < sizes.rows && id.x < sizes.classes {
    result[id.y * sizes.classes + id.x] = f16(sum);
  }
}

// A workgroup for each row.
@compute @workgroup_size(LANES)
fn softmax(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let row = group.x * sizes.classes;
  var largest = f32(source[row]);
  for (var i = lane; i < sizes.classes; i += LANES) {
    largest = max(largest, f32(source[row + i]));
  }
  largest = reduce(lane, largest, true);
  var sum = 0.0;
  for (var i = lane; i < sizes.classes; i += LANES) {
    sum += exp(f32(source[row + i]) - largest);
  }
  sum = reduce(lane, sum, false);
  for (var i = lane; i < sizes.classes; i += LANES) {
    result[row + i] = f16(exp(f32(source[row + i]) - largest) / sum);
  }
}
