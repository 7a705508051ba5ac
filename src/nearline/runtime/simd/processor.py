"""What the processor that kernels are compiled for can do."""

import platform

from numba.core import codegen, config

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")

# Of the widest x86 register that the operations on small integers can use, or 0.
REGISTER_BITS = 512 if "+avx512bw" in _FEATURES else 256 if "+avx2" in _FEATURES else 0
HAS_VNNI = {512: "+avx512vnni", 256: "+avxvnni"}.get(REGISTER_BITS) in _FEATURES
HAS_ARM_DOT_PRODUCT = _IS_ARM and "+dotprod" in _FEATURES
# Whether one instruction adds four products of bytes to a lane.
HAS_BYTE_PRODUCTS = HAS_VNNI or HAS_ARM_DOT_PRODUCT
HAS_HALF_CONVERSION = _IS_ARM or "+f16c" in _FEATURES
