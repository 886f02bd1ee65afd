"""The fused CPU kernels: machine code, generated for one grid size, that takes a field through plates.

`vectors` wraps LLVM's IR builder. `fft`, `batch`, `hops` and `slices` write the code with it, `jit` compiles and caches
that code, and `launch` spreads a batch over the cores. `fused` and `fused_slices` run it under autograd. Their plain
references are `d2fab.optics.cascade.TorchCascade` and `d2fab.optics.slices.TorchSlices`.
"""
