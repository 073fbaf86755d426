from support.harness import optional_module

gguf = optional_module("gguf")


def write_gguf(path, tensors, alignment=None, architecture="test", **options):
    """Each tensor is an array, or its rows of blocks as bytes and their type."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_array("words", ["a", "bc"])
    writer.add_array("nested", [[1, 2], [3]])
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
