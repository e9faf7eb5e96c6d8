import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.utils import parse_wheel_filename

from crawler.model import names
from crawler.model.variants import cuda_of, plain_variant


@pytest.mark.parametrize(
    "path",
    [
        "cu121/torch-2.1.0.dev20230601+cu121-cp39-cp39-linux_x86_64.whl",
        "cpu/TorchCodec-0.1.2.dev20250110-cp39-cp39-macosx_11_0_arm64.whl",
        "triton-2.1.0-0-cp38-cp38-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
        "/torch_nightly-1.2.0.dev20190731+cpu-cp27-cp27mu-linux_x86_64.whl",
        "cu124/nvidia_cusparselt_cu12-0.6.3-py3-none-manylinux2014_x86_64 (1).whl",
        "cpu-cxx11-abi/torch-2.5.0.dev20240819+cpu.cxx11.abi-cp39-cp39-linux_x86_64.whl",
        "six-1.16.0-py2.py3-none-any.whl",
    ],
)
def test_real_oddities_parse_and_join_back(path):
    assert str(names.parse_wheel_path(path)) == path


@pytest.mark.parametrize(
    "path",
    [
        "torchrec_nightly_3.7_cu11.whl",
        "torchrec_cpu-0.1.0-3.7-none-any.whl",
        "../a-1-py3-none-any.whl",
        "-r/a-1-py3-none-any.whl",
        "=cmd/a-1-py3-none-any.whl",
        "a-1-py3-none-any.whl\n",
        "a-1-py3-none-any --index-url=x.whl",
        "a-1+'x-py3-none-any.whl",
        "a-\u0661-py3-none-any.whl",
        "a" * 500 + "-1-py3-none-any.whl",
    ],
)
def test_invalid_names_are_refused(path):
    assert names.parse_wheel_path(path) is None


@pytest.mark.parametrize(
    ("package", "version", "day"),
    [
        ("torch", "2.1.0.dev20230601+cu121", dt.date(2023, 6, 1)),
        ("torcharrow", "0.2.0a0.dev20230825", dt.date(2023, 8, 25)),
        ("fbgemm-gpu-genai", "2026.4.2+rocm7.2.53211", dt.date(2026, 4, 2)),
        ("nestedtensor", "0.0.1.dev202091419", None),
        ("torch", "2.0.dev655", None),
        ("torch", "2.0.dev20231399", None),
        ("triton", "3.6.0+git20230601", None),
        ("regex", "2023.12.25", None),
    ],
)
def test_build_dates(package, version, day):
    assert names.build_date(package, version) == day


@pytest.mark.parametrize(
    ("variant", "cuda"),
    [("cu92", "9.2"), ("cu100", "10.0"), ("cu128_full", "12.8"), ("cpu", None), (None, None)],
)
def test_cuda_of_a_folder(variant, cuda):
    assert cuda_of(variant) == cuda


@pytest.mark.parametrize(
    "name", ["cuda-bindings", "cupy-cuda12x", "rocm", "rocm-sdk-core", "cu2qu"]
)
def test_packages_that_look_like_variants(name):
    assert plain_variant(name) is None


@given(
    st.from_regex(
        r"[a-zA-Z]{1,4}-[0-9]{1,2}(\.[0-9a-z]{1,5}){0,3}(\+[a-z0-9._]{1,6})?(-[0-9a-z]{1,2})?"
        r"-(cp39|py3)-none-[a-z0-9_.]{1,8}\.whl",
        fullmatch=True,
    )
)
def test_whatever_is_accepted_packaging_accepts(filename):
    if wheel := names.parse_wheel_path(filename):
        assert parse_wheel_filename(filename)[0] == wheel.package
