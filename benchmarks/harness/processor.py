"""What the processor is, and the switches that hold every library to AVX2 without VNNI."""

import platform
from pathlib import Path

from llvmlite import binding

# Each is read once, as its library loads. SciPy's trees, scikit-learn's own loops, napf and pykdtree are built
# without AVX-512. oneDAL, under scikit-learn-intelex, has no such switch for its own loops: it takes AVX2 on
# AMD's processors, but keeps AVX-512 on Intel's.
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",  # NumPy, SciPy and faiss each bring an OpenBLAS
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",  # as NumPy names them from 2.4 on
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",  # the MKL inside oneDAL
    "FAISS_SIMD_LEVEL": "AVX2",
}


def has(feature):
    """Whether the processor has a feature, by LLVM's name for it."""
    return binding.get_host_cpu_features().get(feature, False)


def describe():
    """The processor's model name, and whether it has AVX-512 and VNNI."""
    avx512 = "with" if has("avx512f") else "without"
    vnni = "with" if has("avx512vnni") or has("avxvnni") else "without"
    return f"{_model_name()} ({binding.get_host_cpu_name()}, {avx512} AVX-512, {vnni} VNNI)"


def _model_name():
    listing = Path("/proc/cpuinfo")
    if listing.exists():
        for line in listing.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or "An unnamed processor"
