"""The fused CPU kernel: machine code, generated for one grid size, that takes a field through every plate.

`vectors` wraps LLVM's IR builder, `fft` and `program` write the code with it, `jit` compiles and caches that code,
and `fused` runs it under autograd. `d2fab.optics.cascade.TorchCascade` is the plain reference.
"""
