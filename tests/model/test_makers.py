import pytest

from crawler.model.packages import other_maker


@pytest.mark.parametrize(
    ("package", "version", "maker"),
    [
        ("torch", "2.10.0+rocm7.14.0a20261226", "AMD"),
        ("torchvision", "0.25.0a0+rocm7.10.0rc20251015", "AMD"),
        ("torch", "2.9.0+rocmsdk20251116", "AMD"),
        ("torch", "2.6.0+rocm6.4.2.git76481f7c", "AMD"),
        ("torch", "2.9.0.dev20250821+rocm7.0.0.lw.git125803b7", "AMD"),
        ("torch", "2.6.0a0+ecf3bae40a.nv25.01", "NVIDIA"),
        ("torch", "2.0.0+nv23.5", "NVIDIA"),
        ("torch", "2.5.1+cxx11.abi", "Intel"),
        ("torch", "2.10.0a0+git1a2b3c4", "source"),
        ("torch", "2.9.0+acme.3", "another maker"),
        ("torch", "2.15.0.dev20260920+rocm10.2.0a20260916", None),
        ("fbgemm-gpu", "2026.9.20+rocm10.2.0a20260916", None),
        ("torchvision", "0.26.0.dev20260301+rocm7.1.52802", None),
        ("torch", "2.1.0+cpu.cxx11.abi", None),
        ("torch", "2.1.0+cu121.with.pypi.cudnn", None),
        ("torch", "2.9.0", None),
        ("torchvision", "0.24.0+0429d73", None),
        ("triton", "3.6.0+git1a2b3c4d", None),
    ],
)
def test_a_version_shows_who_built_it(package, version, maker):
    assert other_maker(package, version) == maker
