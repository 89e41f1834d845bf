"""Finds out what the host has, and builds Reel there from the bundle."""

import importlib.util
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from runner import Log, Verdict

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build-gpu"
BUNDLE = WORK / "bundle"
BUILD = WORK / "build"
BIN = BUILD / "bin"
MODULE = BUILD / "lib/libreel_cuda.so"
NCCL_MODULE = BUILD / "lib/libreel_nccl.so"
CORES = len(os.sched_getaffinity(0))

ASK_PYTORCH = """
import json, sys, torch
gpu = torch.cuda.get_device_properties(0) if sys.argv[1] == "cuda" else None
print(json.dumps([torch.__version__, gpu and gpu.name, gpu and f"{gpu.major}{gpu.minor}"]))
"""
UNPACK = "import sys, tarfile; tarfile.open(sys.argv[1]).extractall(sys.argv[2])"


@dataclass
class Host:
    device: str
    bundle: Path
    gpu: str | None = None
    architecture: str | None = None
    has_mpi: bool = False

    @property
    def rehearsal(self) -> bool:
        return self.device == "cpu"


def set_environment() -> None:
    # Any of Reel's own variables could put something else in place of the GPU or the module, and
    # Check's could leave tests out.
    for name in [name for name in os.environ if name.startswith(("REEL_", "CK_"))]:
        del os.environ[name]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    os.environ["PATH"] += f":{Path(sys.executable).parent}:{toolkit / 'bin'}"
    os.environ["PYTHONUNBUFFERED"] = "1"


def gather_pytorch_libraries(folder: Path) -> None:
    """Links the cuDNN, cuBLAS and NCCL of PyTorch's pip packages into a prefix for CMake.

    A toolkit may lack them, and this way both sides of the benchmark use the same ones.
    """
    nvidia = importlib.util.find_spec("nvidia")
    shutil.rmtree(folder, ignore_errors=True)
    for kind in "include", "lib":
        (folder / kind).mkdir(parents=True)
    for packages in (nvidia and nvidia.submodule_search_locations) or []:
        for prefix, name in product(["include/", "lib/lib"], ["cudnn", "cublas", "nccl"]):
            for path in Path(packages).glob(f"*/{prefix}{name}*"):
                link_once(folder / path.parent.name / path.name, path)
        for path in Path(packages).glob("*/lib/libnvrtc*"):  # cuDNN looks for it beside itself
            link_once(folder / "lib" / path.name, path)
    for path in list(folder.glob("lib/*.so.*")):
        link_once(path.with_name(f"{path.name.partition('.so')[0]}.so"), path)


def link_once(link: Path, target: Path) -> None:
    if not link.exists():
        link.symlink_to(target)


async def set_up(host: Host, log: Log) -> str:
    if not host.bundle.is_file():
        raise Verdict(f"there is no {host.bundle}: scripts/gpu-bundle makes it")
    shutil.rmtree(BUNDLE, ignore_errors=True)
    await log.run(sys.executable, "-c", UNPACK, host.bundle, BUNDLE)
    answer = await log.attempt(sys.executable, "-W", "ignore", "-c", ASK_PYTORCH, host.device)
    if answer.status:
        raise Verdict(f"python3 has no PyTorch that can use {host.device}")
    version, host.gpu, host.architecture = json.loads(answer.output.splitlines()[-1])
    if shutil.which("nvidia-smi"):
        await log.attempt("nvidia-smi")
    return f"{CORES} cores, PyTorch {version}"


async def adopt_mpi(log: Log) -> bool:
    """Describes the host's Open MPI, if it has one, to the bundle's pkg-config."""
    if not (shutil.which("mpicc") and shutil.which("mpirun")):
        return False
    answers = [
        await log.attempt("mpicc", f"--showme:{part}") for part in ("version", "compile", "link")
    ]
    version = re.search(r"Open MPI (\d+\.\d+)", answers[0].output)
    if not version or any(answer.status for answer in answers):
        return False
    cflags, libs = (answer.output.strip() for answer in answers[1:])
    (BUNDLE / "lib/pkgconfig/ompi-c.pc").write_text(
        f"Name: ompi-c\nDescription: the host's\nVersion: {version[1]}\n"
        f"Cflags: {cflags}\nLibs: {libs}\n"
    )
    return True


async def build(host: Host, log: Log) -> str:
    libraries = WORK / "nvidia"
    gather_pytorch_libraries(libraries)
    host.has_mpi = await adopt_mpi(log)
    options = {
        "REEL_TESTS": "ON",
        "REEL_CUDA": "AUTO" if host.rehearsal else "ON",
        "PKG_CONFIG_EXECUTABLE": BUNDLE / "bin/pkg-config",
        "REEL_PROTOC": BUNDLE / "bin/protoc-c",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,-rpath-link,{BUNDLE / 'lib'}",
        "CMAKE_PREFIX_PATH": libraries,
        "CUDNN_ROOT": libraries,
        "NCCL_ROOT": libraries,
        "REEL_MPI": "ON" if host.has_mpi else "OFF",
    }
    if host.architecture:
        options["REEL_CUDA_ARCHITECTURES"] = f"{host.architecture}-real"
    flags = [f"-D{name}={value}" for name, value in options.items()]
    generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
    await log.run("cmake", "-S", ROOT, "-B", BUILD, "-G", generator, *flags)
    await log.run("cmake", "--build", BUILD, "--parallel", str(CORES))
    if not MODULE.exists():
        return "without the CUDA module"
    await log.run("ldd", BUILD / "lib/libreel.so", MODULE)
    return "with the CUDA module"
