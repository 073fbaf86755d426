"""A host for CNN v2's layers on the wgpu package. It knows the shaders' interface, and nothing of ulpscope."""

import numpy as np
from support.harness import optional_module

wgpu = optional_module("wgpu")


class Host:
    def __init__(self):
        self.adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        self.device = self.adapter.request_device_sync()

    def texture(self, values):
        """Eight f16 values to a texel. Those that a shader must ignore are NaN."""
        height, width, channels = values.shape
        texels = np.full((height, width, 8), np.nan, np.float16)
        texels[..., :channels] = values
        usage = "TEXTURE_BINDING|STORAGE_BINDING|COPY_SRC|COPY_DST"
        texture = self.device.create_texture(size=(width, height, 1), format="rgba32uint", usage=usage)
        self.device.queue.write_texture({"texture": texture}, texels, {"bytes_per_row": 16 * width}, texture.size)
        return texture

    def read(self, texture):
        width, height, _ = texture.size
        data = self.device.queue.read_texture({"texture": texture}, {"bytes_per_row": 16 * width}, texture.size)
        return np.frombuffer(data, np.float16).reshape(height, width, 8)

    def load(self, shaders, image, static, weights=None):
        """Returns a function that runs a frame and waits for it, and each layer's texture.

        `weights` is the bytes for binding 3 of each layer, if the shaders have one.
        """
        features = self.texture(static)
        textures = [self.texture(image), *(self.texture(image[..., :0]) for _ in shaders)]
        passes = []
        for i, code in enumerate(shaders):
            stage = {"module": self.device.create_shader_module(code=code), "entry_point": "main"}
            pipeline = self.device.create_compute_pipeline(layout="auto", compute=stage)
            resources = [texture.create_view() for texture in (features, textures[i], textures[i + 1])]
            if weights:
                resources.append({"buffer": self.device.create_buffer_with_data(data=weights[i], usage="STORAGE")})
            entries = [{"binding": number, "resource": resource} for number, resource in enumerate(resources)]
            group = self.device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
            passes.append((pipeline, group))

        def frame():
            encoder = self.device.create_command_encoder()
            for pipeline, group in passes:
                compute = encoder.begin_compute_pass()
                compute.set_pipeline(pipeline)
                compute.set_bind_group(0, group)
                compute.dispatch_workgroups(-(-image.shape[1] // 8), -(-image.shape[0] // 8))
                compute.end()
            self.device.queue.submit([encoder.finish()])
            self.device.queue.read_texture({"texture": textures[-1]}, {"bytes_per_row": 16}, (1, 1, 1))

        return frame, textures[1:]

    def load_export(self, folder, image, static):
        shaders = [path.read_text() for path in sorted(folder.glob("cnn_v2/cnn_v2_layer_*.wgsl"))]
        file = folder / "cnn_v2" / "cnn_v2_weights.bin"
        return self.load(shaders, image, static, [file.read_bytes()] * len(shaders) if file.exists() else None)
