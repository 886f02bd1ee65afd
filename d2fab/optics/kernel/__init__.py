"""The fast path on the CPU: machine code, generated for one grid size, that carries fields through plates.

Each kernel gives the result of a plain torch class in `d2fab.optics`, which is the place to read the physics, and a
test holds the two together:

- `FusedCascade` equals `TorchCascade`: a thin mask and then free space, several times over.
- `FusedSlices` equals `TorchSlices`: the slices of one thick plate.
- `FusedSuperposition` equals `TorchSuperposition`: the way to a tilted or bowed plate.
- `FusedSweeps` equals `TorchSweeps`: one step towards the solution of Maxwell's equations in a plate.
- `FusedPasses` equals `TorchPasses`: the sums that combine those steps.

Torch makes a pass over memory for each multiplication and each Fourier transform. A kernel *fuses* them: it takes one
field at a time through every step, while that field lies in the processor's cache. Its transforms run down several
columns at once, one column in each *lane* of a vector register.

Most of these modules do not compute anything. They *emit* code: when Python runs `a + b` on their values, an
instruction to add is written in LLVM's intermediate representation (IR). So a Python loop is unrolled into straight
code, and only `Emitter.loop` makes a loop that the processor runs. Read them in this order:

    vectors         complex vectors, arrays and loops, over LLVM's IR builder
    batch           how a field lies in memory, and the arguments that the first three kernels take
    scaled          arithmetic that merges known factors into additions
    fft, slices     the ordinary FFT, and the kernel for thick plates
    superposition   the kernel for tilted plates
    planes, sweeps, passes      the two kernels for Maxwell's equations
    packed          vectors that hold both parts of their complex numbers
    shifted_fft     the transform that gives a linear convolution without padding
    convolution     one propagation through free space
    cascade         the kernel for masks and free space
    jit, launch     compile and cache the code, and spread a batch over the cores
    fused, fused_slices     the first two kernels under autograd
    fused_sweeps    the sweeps, with their memory

The rest of d2fab imports only `loading`, `engines`, `lengths` and `stores`, which do without llvmlite.
"""
