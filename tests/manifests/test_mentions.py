import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.manifests.mentions import find_mentions
from crawler.manifests.user_text import decode
from crawler.model.names import public_version
from crawler.model.packages import KNOWN_NIGHTLIES

V = "2.10.0.dev20251101"
URL = f"https://mirror.example/x/nightly/cu128/torch-{V}%2Bcu128-cp312-cp312-win_amd64.whl"


def found(text):
    mentions = find_mentions(text, KNOWN_NIGHTLIES)
    variants = {pin.variant for pin in mentions.pins} - {None} or set(mentions.variants)
    return {public_version(str(pin.bare)) for pin in mentions.pins}, variants, mentions.days


@pytest.mark.parametrize(
    "text",
    [
        f"torch=={V}+cu128",
        f"Torch[opt-einsum] == {V}+cu128 ; python_version > '3.9' \\\n  --hash=sha256:00",
        "torch==2.10dev20251101%2Bcu128\r\n# torch==2.9.0.dev20250101+cpu\r\n",
        f"Package  Version\n-------  ---\ntorch    {V}+cu128\nonnxscript 0.5.0.dev20251022\n",
        f"| torch | {V}+cu128 |",
        f'[{{"name": "numpy", "version": "2.0"}}, {{"name": "torch", "version": "{V}+cu128"}}]',
        f"Name: torch\nVersion: {V}+cu128\n",
        f"PyTorch version: {V}+cu128\nIs debug build: False\n[pip3] torch=={V}+cu128\n"
        f"[conda] torch   {V}+cu128   pypi_0   pypi\nNvidia driver version: 535.104.05",
        f"PyTorch version: {V}\nCUDA used to build PyTorch: 12.8\n",
        f"**PyTorch version**: `{V}+cu128`",
        f">>> torch.__version__\ntorch.__version__ = '{V}+cu128'",
        f"RUN pip install --pre \\\n  torch=={V} \\\n  --index-url https://h.example/whl/nightly/cu128",
        f"ARG TORCH_VERSION={V}+cu128\nRUN pip install torch==${{TORCH_VERSION}}",
        f'subprocess.run([pip, "install", "torch=={V}+cu128"])',
        f"# pip install torch=={V}+cu128",
        f"dependencies:\n  - pytorch={V}=py3.12_cuda12.8_cudnn9_0\n",
        f'[[package]]\nname = "torch"\nversion = "{V}+cu128"\nwheels = [{{ url = "{URL}" }}]',
        f'"torch": {{\n "hashes": ["sha256:00"],\n "version": "=={V}+cu128"\n}}',
        f'torch = {{ version = "{V}+cu128", source = "nightly" }}',
        f'torch = "=={V}+cu128"',
        f"Successfully installed numpy-2.0 torch-{V}+cu128 tf-nightly-2.21.0.dev20251020",
        f"\x1b[31mERROR: Could not find a version that satisfies the requirement torch=={V}+cu128"
        " (from versions: 2.11.0.dev20260301+cu128,\n 2.11.0.dev20260302+cu128)\x1b[0m",
        f"torch @ {URL}",
        f"Processing C:\\wheels\\torch-{V}+cu128-cp312-cp312-win_amd64.whl",
        f"\u201ctorch=={V}+cu128\u201d\u00a0",
    ],
)
def test_every_form_gives_the_same_pin(text):
    assert found(text) == ({f"torch=={V}"}, {"cu128"}, [])


@pytest.mark.parametrize(
    "text",
    [
        'NIGHTLY_VERSION = "dev20251015"\npins = [f"torch==2.10.0.{NIGHTLY_VERSION}"]',
        "DAY=20251015\npip install torch==2.10.0.dev${DAY}",
        "NIGHTLY=2.10.0.dev20251015\npip install torch==$NIGHTLY",
        "V=2.10.0.dev20251015\npip install torch==$V",
    ],
)
def test_a_pin_that_a_script_puts_together_gives_its_day(text):
    assert found(text) == (set(), set(), [dt.date(2025, 10, 15)])


def test_each_package_has_its_own_version():
    text = f"""torch=={V}\ntorchvision==0.25.0.dev20251102\nfbgemm_gpu==2025.11.1+cu128
        regex==2025.11.3\npytorch-triton==3.5.0+git7416ffcb\ntriton==3.1.0\ntorchao>=0.15.0.dev20251001"""
    assert found(text)[0] == {
        f"torch=={V}",
        "torchvision==0.25.0.dev20251102",
        "fbgemm-gpu==2025.11.1",
        "pytorch-triton==3.5.0",
        "torchao>=0.15.0.dev20251001",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@given(st.text("aé #=\r\n\x1b"))
def test_a_file_is_written_back_as_it_was_saved(encoding, text):
    data = text.encode(encoding)
    assert decode(data).encode(decode(data).text) == data


@pytest.mark.parametrize(
    "text",
    [
        '[{"version": "1.0", "name": "a"}, {"version": "2.10.0.dev20251101", "name": "torch"}]',
        '[{"name": " torch ", "version": " 2.10.0.dev20251101 "}, {"name": "a", "version": "1"}]',
        "version,name\n1.0,a\n2.10.0.dev20251101,torch\n",
        '"2.10.0.dev20251101";"torch"\r\n',
        "mine==1.0.dev20251015+cu128\ntorch==2.10.0.dev20251101\n",
    ],
)
def test_a_version_finds_its_package_on_either_side(text):
    pins = find_mentions(text, {"torch"}).pins
    assert [str(pin.bare) for pin in pins] == ["torch==2.10.0.dev20251101"]
