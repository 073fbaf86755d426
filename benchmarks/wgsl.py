"""CNN v2's exported shaders beside the straightforward loop over a storage buffer, in one host on one adapter."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import COMMAND, best_seconds

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.cnn_host import Host
from support.cnn_port import random_image, random_weights, save_checkpoint, static_features

SIDE = 512
FORMS = {
    "literals": [],
    "--storage-buffer": ["--storage-buffer"],
    "--compat": ["--compat"],
    "--compat --storage-buffer": ["--compat", "--storage-buffer"],
}

# A loop over taps and channels. To be fair to it, it loads each texel once, and its weights need no unpacking.
STRAIGHTFORWARD = """
@group(0) @binding(0) var static_features: texture_2d<u32>;
@group(0) @binding(1) var layer_input: texture_2d<u32>;
@group(0) @binding(2) var output_tex: texture_storage_2d<rgba32uint, write>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let size = textureDimensions(static_features);
  if any(id.xy >= size) { return; }
  var sum: vec4f;
  for (var ky = 0; ky < 3; ky++) {
    for (var kx = 0; kx < 3; kx++) {
      let at = clamp(vec2i(id.xy) + vec2i(kx, ky) - 1, vec2i(0), vec2i(size) - 1);
      let previous = textureLoad(layer_input, at, 0);
      let features = textureLoad(static_features, at, 0);
      let a = vec4f(unpack2x16float(previous.x), unpack2x16float(previous.y));
      let b = vec4f(unpack2x16float(features.x), unpack2x16float(features.y));
      let c = vec4f(unpack2x16float(features.z), unpack2x16float(features.w));
      var inputs = array(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w);
      for (var o = 0; o < 4; o++) {
        for (var i = 0; i < 12; i++) {
          sum[o] += weights[((o * 12 + i) * 3 + ky) * 3 + kx] * inputs[i];
        }
      }
    }
  }
  let result = ACTIVATION;
  textureStore(output_tex, id.xy, vec4u(pack2x16float(result.xy), pack2x16float(result.zw), 0u, 0u));
}
"""


def main() -> None:
    weights = random_weights(3, 3, 3)
    image = random_image(SIDE, SIDE)
    static = static_features(image)
    host = Host()
    shaders = [
        STRAIGHTFORWARD.replace("ACTIVATION", f) for f in ("saturate(sum)", "max(sum, vec4f())", "saturate(sum)")
    ]
    buffers = [layer.astype(np.float16).astype(np.float32).tobytes() for layer in weights]
    loaded = {"straightforward loop": host.load(shaders, image, static, buffers)}
    with tempfile.TemporaryDirectory() as name:
        checkpoint = Path(name) / "checkpoint.pth"
        save_checkpoint(checkpoint, weights)
        for form, options in FORMS.items():
            folder = Path(name) / form
            command = [str(COMMAND), "export", "wgsl", str(checkpoint), "--output-dir", str(folder), *options]
            subprocess.run(command, check=True, capture_output=True)
            loaded[form] = host.load_export(folder, image, static)

    frames = [frame for frame, _ in loaded.values()]
    seconds = best_seconds(*frames, rounds=5)
    cpu_seconds = best_seconds(*frames, rounds=3, clock=time.process_time)
    results = [host.read(textures[-1]).astype(np.float64) for _, textures in loaded.values()]
    print(f"three 3 x 3 layers at {SIDE} x {SIDE} on {host.adapter.summary}; the target is a ratio of 3")
    print(f"{'':<26} ms a frame  ratio  CPU ms  ratio  largest difference")
    for form, wall, cpu, result in zip(loaded, seconds, cpu_seconds, results, strict=True):
        times = f"{1e3 * wall:10.1f} {seconds[0] / wall:6.1f} {1e3 * cpu:7.0f} {cpu_seconds[0] / cpu:6.1f}"
        print(f"{form:<26} {times} {np.abs(result - results[0]).max():19.1e}")


if __name__ == "__main__":
    main()
